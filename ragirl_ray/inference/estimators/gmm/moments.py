"""What the solvers need from the data: the expert's gradient at any parameters, and its noise."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.risk import Measure

BLOCKS_PER_DIRECTION = 8
FEWEST_DECISIONS = 5  # that must carry a direction's information
LEAST_EFFECTIVE_SIZE = 20  # a tail carried by fewer episodes may hide a heavier one
# A fit leans on the moments in which guessed errors happen to cancel, and the real ones do not.
# This share of their variance is taken to lie in each direction alone.
UNCANCELLED = 0.005
ROUNDING = 1e-6  # of a number that was stored as a single float
CACHED = 50_000  # numbers that stay in the processor's cache
LEAST_SHARE = 1e-5  # of the largest eigenvalue; training does not converge the rest


@dataclass(frozen=True, eq=False)
class Directions:
    """The moves of a policy's head along which its gradient is taken."""

    vectors: np.ndarray  # [head entry, direction], each of Fisher length 1 per decision
    lengths: np.ndarray  # [direction]: turns a gradient back to the head's own coordinates

    def shifts(self, basis: np.ndarray) -> np.ndarray:
        """[output, row, direction]: how a head's outputs move, given its inputs [unit, row]."""
        shape = len(self.vectors) // len(basis), len(basis), len(self.lengths)
        return basis.T @ self.vectors.reshape(shape).astype(basis.dtype)

    def seen(self, basis: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """How many of the decisions that were made speak to each, given slopes [output, row]."""
        scores = (
            np.einsum("or,ord->rd", slopes[:, rows], self.shifts(basis[:, rows]))
            for rows in self._chunks(basis)
        )
        return _speakers((each, np.ones(len(each))) for each in scores)

    def expected(self, basis: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """How many decisions should speak to each, given the expected counts [row, action]."""
        chances = counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)

        def scored(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            shifts = np.pad(self.shifts(basis[:, rows]).astype(float), ((1, 0), (0, 0), (0, 0)))
            shifts -= np.einsum("ra,ard->rd", chances[rows], shifts)
            return shifts.reshape(counts[rows].size, -1), counts[rows].T.ravel()

        return _speakers(map(scored, self._chunks(basis)))

    def _chunks(self, basis: np.ndarray) -> Iterator[slice]:
        size = max(CACHED * len(basis) // (self.vectors.size + 1), 1)
        return (slice(first, first + size) for first in range(0, basis.shape[1], size))

    def only(self, kept: np.ndarray) -> Self:
        return replace(self, vectors=self.vectors[:, kept], lengths=self.lengths[kept])


def _speakers(parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """How many decisions carry each direction, from scores [kind, direction] and counts [kind]."""
    second, fourth = np.zeros(1), np.zeros(1)
    for scores, counts in parts:
        squares = np.square(scores, dtype=float)
        second, fourth = second + counts @ squares, fourth + counts @ squares**2
    return second**2 / (fourth + 1e-300)


def leading(fisher: np.ndarray, most: int) -> Directions:
    """The largest directions of a Fisher matrix that is a mean per decision."""
    values, vectors = np.linalg.eigh(fisher)
    values, vectors = values[::-1], vectors[:, ::-1]
    informed = values >= max(LEAST_SHARE * values[0], 1e-12)
    count = min(most, informed.sum())
    lengths = np.sqrt(values[:count])
    return Directions(vectors[:, :count] / lengths, lengths)


def most_directions(blocks: int, limit: int) -> int:
    """A covariance can be inverted only from many more blocks than it has rows."""
    return min(blocks // BLOCKS_PER_DIRECTION, limit)


@dataclass(frozen=True, eq=False)
class Setting:
    """What is known of the agent and its log, beyond the gradient itself."""

    has_offset: bool = False  # whether the action's unit has to be estimated
    own_error: float = 0.0  # the agent's, in each parameter's logarithm: J cannot see it
    # [block]: its cluster, where clusters were too few to serve as blocks; for the last blocks.
    nesting: np.ndarray | None = None


class Moments(ABC):
    measure: Measure
    source: Literal["sampled", "counted", "supplied", "stated"]
    directions: Directions
    blocks: int  # the independent units, or sums of them, that the noise is estimated from
    feature_units: np.ndarray  # [feature]: how much each varies in one step
    setting: Setting = Setting()
    learnt: bool = False  # they are sampled policy gradients, such as the agent itself learnt from
    most_pull: float = np.inf  # of a unit slope's variance, that one direction is counted for

    @abstractmethod
    def gradients(self, batch: Sequence[Parameters]) -> np.ndarray:
        """[direction, batch]"""

    @abstractmethod
    def noise(self, at: Parameters) -> np.ndarray:
        """Independent errors [row, direction]: the gradient's covariance is noise' noise."""

    @abstractmethod
    def spread(self, weights: np.ndarray) -> float:
        """The standard deviation of the outcome that the measure judges."""

    @abstractmethod
    def worth(self, at: Parameters) -> tuple[float, float]:
        """The mean return, and its certainty equivalent."""

    def loaded(self, loadings: np.ndarray, batch: Sequence[Parameters]) -> np.ndarray:
        """[direction, batch]: `loadings @ noise(at)`, which may cost much less than the noise."""
        return np.stack([loadings @ self.noise(at) for at in batch], 1)

    def unmeasured(self, at: Parameters) -> np.ndarray:
        """[direction]: the part of the noise's variance that is a guess, with no floor."""
        return np.zeros(len(self.directions.lengths))

    def effective_size(self, at: Parameters) -> float:
        """How many episodes carry the utility, where its tail may be unbounded."""
        return np.inf

    def testable(self, at: Parameters) -> bool:
        """Whether the noise is known well enough there for a good fit to be evidence."""
        return True

    def kurtosis(self, at: Parameters) -> float:
        """The utility's, where its tail may be unbounded; otherwise 0."""
        return 0.0

    def doubt(self, at: Parameters) -> float:
        """The deviation in aversion's logarithm, from a bias that was too small to be found."""
        return 0.0

    def troughs(self, at: Parameters) -> tuple[bool, bool]:
        """Whether a root is known to be no optimum; and whether its reward pays for acting at
        random, as a negative cost of trading does.
        """
        return False, False

    def rough(self) -> Self:
        """A cheaper stand-in, good enough to search for minima with."""
        return self

    def block_errors(self, at: Parameters) -> np.ndarray:
        """Like `noise`, with one row for each block."""
        return self.noise(at)

    def by_cluster(self, errors: np.ndarray) -> np.ndarray:
        """Sums the errors [block, ...] of each cluster's blocks."""
        if (nesting := self.setting.nesting) is None:
            return errors
        apart, sums = len(errors) - len(nesting), np.zeros((nesting.max() + 1, *errors.shape[1:]))
        np.add.at(sums, nesting, errors[apart:])
        return np.concatenate([errors[:apart], sums])


def feature_units(values: np.ndarray, mass: np.ndarray | None = None) -> np.ndarray:
    """Each feature's deviation over [row, feature], which no constant added to it can change.

    A feature that never varies is measured by its size instead.
    """
    mean = np.average(values, 0, mass)
    deviation = np.sqrt(np.average((values - mean) ** 2, 0, mass))
    sizes = np.where(deviation > ROUNDING * abs(mean), deviation, abs(mean))
    return np.where(sizes > 0, sizes, 1)
