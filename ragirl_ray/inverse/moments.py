"""What the solvers need from the data: the expert's gradient at any parameters, and its noise."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ragirl_ray.risk import Measure

BLOCKS = 2048  # clusters are folded into this many sums, so memory does not grow with them
CLUSTERS_PER_DIRECTION = 8
LEAST_INFORMATION = 5  # about this many decisions that could have gone otherwise
LEAST_SHARE = 1e-5  # of the largest eigenvalue; training does not converge the rest


@dataclass(frozen=True, eq=False)
class Directions:
    """The moves of a policy's head along which its gradient is taken."""

    vectors: np.ndarray  # [head entry, direction], each of Fisher length 1 per decision
    lengths: np.ndarray  # [direction]: turns a gradient back to the head's own coordinates


def leading(fisher: np.ndarray, decisions: float, most: int) -> Directions:
    """The best informed directions of a Fisher matrix that is a mean per decision."""
    values, vectors = np.linalg.eigh(fisher)
    values, vectors = values[::-1], vectors[:, ::-1]
    informed = values >= max(LEAST_SHARE * values[0], LEAST_INFORMATION / decisions)
    count = min(most, informed.sum())
    lengths = np.sqrt(values[:count])
    return Directions(vectors[:, :count] / lengths, lengths)


def most_directions(clusters: int, limit: int) -> int:
    """A covariance can be inverted only from many more clusters than it has rows."""
    return min(clusters // CLUSTERS_PER_DIRECTION, limit)


class Moments(ABC):
    measure: Measure
    source: Literal["sampled", "counted", "supplied"]
    directions: Directions
    clusters: int
    feature_units: np.ndarray  # [feature]: the typical size of each in one step
    doubts: tuple[str, ...] = ()  # reasons to withhold `ok`

    @abstractmethod
    def gradients(self, thetas: np.ndarray) -> np.ndarray:
        """[parameter, batch], which may be complex, to [direction, batch]."""

    @abstractmethod
    def noise(self, theta: np.ndarray) -> np.ndarray:
        """Independent errors [row, direction]: the gradient's covariance is noise' noise."""

    @abstractmethod
    def spread(self, weights: np.ndarray) -> float:
        """The standard deviation of the outcome that the measure judges."""

    @abstractmethod
    def worth(self, theta: np.ndarray) -> tuple[float, float]:
        """The mean return, and its certainty equivalent."""

    def carriers(self, theta: np.ndarray) -> float:
        """How many episodes carry the utility's variance, where its tail may be unbounded."""
        return np.inf

    def block_errors(self, theta: np.ndarray) -> np.ndarray:
        """Like `noise`, with one row for each block of clusters."""
        return self.noise(theta)
