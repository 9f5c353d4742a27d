"""Moments from sampled gradients, for any environment. docs/maths.md derives them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dger

from ragirl_ray.inference.estimators.gmm.moments import (
    LEAST_EFFECTIVE_SIZE,
    Directions,
    Moments,
    Setting,
)
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.gmm.sums import Sums
from ragirl_ray.inference.estimators.gmm.utilities import Split, Utilities
from ragirl_ray.risk import Measure
from ragirl_ray.risk.base import Number, Quadratic

ROUGH_EPISODES = 4_000
# A lasting drift adds a variance that grows as the square of exposure, where the rest grows as
# exposure or its square. So its share of the variance's slope is once or twice its share.
LAGGED_SLOPE = 1.5
MOST_KEPT = 2_000_000  # episodes' utilities, over all the points that are remembered


def sampled_moments(
    sums: Sums, measure: Measure, directions: Directions, units: np.ndarray, setting: Setting
) -> "Sampled":
    kind = _Quadratic if isinstance(measure, Quadratic) else _General
    return kind(sums, measure, directions, units, setting)


class Sampled(Moments):
    """The part of a gradient that is a fixed combination of the columns of `Sums`."""

    source, learnt = "sampled", True

    def __init__(
        self,
        sums: Sums,
        measure: Measure,
        directions: Directions,
        units: np.ndarray,
        setting: Setting,
    ) -> None:
        self.sums, self.measure, self.setting = sums, measure, setting
        self.directions, self.feature_units = directions, units
        self.features = features = len(units)
        self.blocks, self.count = sums.logged or len(sums.episodes), sums.episodes.sum()
        pairs = features * (features + 1) // 2
        first = features + 2 if measure.per_step else -pairs
        curves = 0 if isinstance(measure, Quadratic) or not sums.curves else len(sums.curves.mixing)
        self.own = own = np.r_[: features + 2, first - curves : first + pairs]
        columns, self.totals = sums.columns[..., own], sums.totals[:, own]
        self.mean = columns.sum(0) / self.count
        # [column, block, direction]
        self.errors = np.ascontiguousarray(np.moveaxis(sums.centred(columns), 2, 0)) / self.count
        self.mass = self.totals[:, features + 1] if measure.per_step else sums.episodes
        self.powers = self.totals.sum(0) / self.mass.sum()  # the mean of each column's quantity
        i, j = self.pairs = np.triu_indices(features)
        self.twice = np.where(i == j, 1, 2)

    def spread(self, weights: np.ndarray) -> float:
        square = self.powers[-len(self.twice) :] @ self._squares(weights)
        return float(np.sqrt(max(square - (self.powers[: self.features] @ weights) ** 2, 0)))

    def with_noise_of(self, other: "Sampled") -> Self:
        columns = self.sums.columns + self.sums.centred(other.sums.columns - self.sums.columns)
        sums = replace(self.sums, columns=columns)
        return type(self)(sums, self.measure, self.directions, self.feature_units, self.setting)

    def short_sighted(self, at: Parameters, direction: np.ndarray) -> bool:
        """Whether this mixture of the moments clearly misses rewards that come late."""
        columns = np.zeros(self.sums.columns.shape[2])
        columns[self.own] = self._mixture(at)
        return bool(self.sums.echoes and self.sums.echoes.missed(direction, columns))

    def doubt(self, at: Parameters) -> float:
        if self.sums.lagged is None or self.measure.per_step:
            return 0.0
        error = np.linalg.norm(self.sums.lagged @ self._squares(at.weights)) / self.count
        return float(LAGGED_SLOPE * error / (self.spread(at.weights) ** 2 or np.inf))

    @abstractmethod
    def _mixture(self, at: Parameters) -> np.ndarray:
        """The weight of each of its own columns."""

    def _combination(
        self, at: Parameters, polynomial: tuple[Number, ...], curves: Number = ()
    ) -> np.ndarray:
        """The weight of each column, for a utility with these coefficients."""
        weights, (constant, linear, square) = at.weights, polynomial
        duration = at.offset + constant * self.measure.per_step
        squares = square * self._squares(weights)
        return np.concatenate([linear * weights, [at.temperature, duration], curves, squares])

    def _squares(self, weights: np.ndarray) -> np.ndarray:
        """[pair]: the weight of each product of features in the squared reward."""
        return self.twice * weights[self.pairs[0]] * weights[self.pairs[1]]

    def _mean_return(self, at: Parameters) -> float:
        return float(self.totals[:, : self.features].sum(0) @ at.weights / self.count)


class _Quadratic(Sampled):
    """Costs the same for any number of episodes."""

    measure: Quadratic

    def gradients(self, batch: Sequence[Parameters]) -> np.ndarray:
        return self.mean @ np.stack(list(map(self._mixture, batch)), 1)

    def noise(self, at: Parameters) -> np.ndarray:
        return self._noise(at, *self._compact)

    def block_errors(self, at: Parameters) -> np.ndarray:
        return self._noise(at, self.errors, self._pulls)

    def loaded(self, loadings: np.ndarray, batch: Sequence[Parameters]) -> np.ndarray:
        errors, pulls = (loadings[None] @ part for part in self._compact)
        return np.stack([self._noise(at, errors, pulls)[0] for at in batch], 1)

    def worth(self, at: Parameters) -> tuple[float, float]:
        mean = self._mean_return(at)
        variance = self.spread(at.weights) ** 2 * self.mass.sum() / self.count
        return mean, float(mean - at.aversion * variance)

    def _mixture(self, at: Parameters) -> np.ndarray:
        return self._columns(at, self._anchor(at))

    def _anchor(self, at: Parameters) -> Number:
        return self.powers[: self.features] @ at.weights

    @cached_property
    def _pulls(self) -> np.ndarray:
        """[block, feature]: each one's pull on the features' means, and so on the anchor."""
        means = self.powers[: self.features]
        return (self.totals[:, : self.features] - np.outer(self.mass, means)) / self.mass.sum()

    @cached_property
    def _compact(self) -> tuple[np.ndarray, np.ndarray]:
        """The errors and the pulls in far fewer rows, if there can be, with the same covariance."""
        columns, blocks, directions = self.errors.shape
        if 2 * columns * directions > blocks:
            return self.errors, self._pulls
        rows = np.linalg.qr(np.hstack([*self.errors, self._pulls]), mode="r")
        *errors, pulls = np.hsplit(rows, directions * np.arange(1, columns + 1))
        return np.array(errors), pulls

    def _noise(self, at: Parameters, errors: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        anchor = self._anchor(at)
        width = abs(anchor) + self.feature_units @ np.abs(at.weights) or 1  # any suits a parabola
        above, below = (self._columns(at, anchor + side * width) for side in (1, -1))
        slope = self.mean @ (above - below) / (2 * width)
        return _plus_outer(_combined(errors, self._columns(at, anchor)), pulls @ at.weights, slope)

    def _columns(self, at: Parameters, anchor: Number) -> np.ndarray:
        return self._combination(at, self.measure.coefficients(anchor, at.aversion))


class _General(Sampled):
    """Any utility of the return: its nearest parabola and curves go through the low-noise
    columns, and only the remainder multiplies each episode's whole score."""

    @cached_property
    def returns(self) -> np.ndarray:
        """[feature, episode]"""
        return np.ascontiguousarray(self.sums.returns.T)

    @cached_property
    def curves(self) -> tuple[np.ndarray, np.ndarray]:
        """[curve, episode]: their centred values, and the rows that regress others on those."""
        values = self.sums.curves(self.returns) if self.sums.curves else self.returns[:0]
        values = values - values.mean(1, keepdims=True)
        return values, np.linalg.pinv(values @ values.T, 1e-8) @ values

    @cached_property
    def shares(self) -> np.ndarray:
        """[block]: of the episodes."""
        return self._by_block(np.ones(len(self.sums.blocks))) / len(self.sums.blocks)

    def gradients(self, batch: Sequence[Parameters]) -> np.ndarray:
        splits = [self._utilities(at).split for at in batch]
        columns = np.stack(list(map(self._explained, batch, splits)), 1)
        return self.mean @ columns + self._scored([split.remainder for split in splits]).T

    def noise(self, at: Parameters) -> np.ndarray:
        utilities, scores, count = self._utilities(at), self.sums.contrasts, len(self.sums.blocks)
        remainder = (utilities.split.remainder / count).astype(scores.dtype, copy=False)
        entries = remainder, self.sums.blocks, np.arange(count + 1)
        blocks = sparse.csc_array(entries, (len(self.shares), count)) @ scores
        noise = _combined(self.errors, self._explained(at, utilities.split))
        noise += blocks
        noise = _plus_outer(noise, self.shares, -(np.ones(len(blocks)) @ blocks))
        pulls, change = utilities.anchoring
        slope = self.mean @ self._explained(Parameters(at.weights), change)
        return _plus_outer(
            noise, self._by_block(pulls), slope + self._scored([change.remainder])[0]
        )

    def loaded(self, loadings: np.ndarray, batch: Sequence[Parameters]) -> np.ndarray:
        """The whole batch reads the episodes' scores once."""
        summed, columns, rows = loadings @ self.errors, [], []
        each = (loadings - loadings @ self.shares)[self.sums.blocks]
        for at in batch:
            utilities = self._utilities(at)
            pulls, change = utilities.anchoring
            pull = each @ pulls
            slope = self.mean @ self._explained(Parameters(at.weights), change)
            columns.append(self._explained(at, utilities.split) @ summed + pull * slope)
            rows.append(each * utilities.split.remainder + pull * change.remainder)
        return np.transpose(columns + self._scored(rows))

    def worth(self, at: Parameters) -> tuple[float, float]:
        return self._mean_return(at), float(self._utilities(at).values.mean())

    def effective_size(self, at: Parameters) -> float:
        return self._utilities(at).carriers(1)

    def testable(self, at: Parameters) -> bool:
        return self._utilities(at).carriers(2) >= LEAST_EFFECTIVE_SIZE

    def kurtosis(self, at: Parameters) -> float:
        return len(self.sums.returns) / self._utilities(at).carriers(2)

    def rough(self) -> "_General":
        names = ("returns", "contrasts", "blocks")
        sums = replace(self.sums, **{n: getattr(self.sums, n)[:ROUGH_EPISODES] for n in names})
        if len(sums.returns) == len(self.sums.returns):
            return self
        return _General(sums, self.measure, self.directions, self.feature_units, self.setting)

    def _utilities(self, at: Parameters) -> Utilities:
        return self._remembered(tuple(at.weights), at.aversion, tuple(at.others.items()))

    @cached_property
    def _remembered(self) -> Callable[[tuple, float, tuple], Utilities]:
        """A solver asks several things of each point and its neighbours."""

        def utilities(weights: tuple, aversion: float, others: tuple) -> Utilities:
            returns = np.dot(weights, self.returns)
            return Utilities(self.measure.having(dict(others)), returns, aversion, self.curves)

        return lru_cache(min(self.features + 2, MOST_KEPT // self.returns.shape[1] + 1))(utilities)

    def _mixture(self, at: Parameters) -> np.ndarray:
        return self._explained(at, self._utilities(at).split)

    def _explained(self, at: Parameters, split: Split) -> np.ndarray:
        return self._combination(at, (0, split.linear, split.square), split.curves)

    def _by_block(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.sums.blocks, values, len(self.sums.episodes))

    def _scored(self, rows: list[np.ndarray]) -> np.ndarray:
        """[row, direction]: the mean product of each row [episode] with the scores.

        Those may be single floats. So rows go in as their differences from the first, and scaled:
        a small step would otherwise vanish.
        """
        scores, parts = self.sums.contrasts, [rows[0], *(row - rows[0] for row in rows[1:])]
        sizes = np.array([np.abs(part).max() for part in parts])
        used, found = np.flatnonzero(sizes), np.zeros((len(parts), scores.shape[1]))
        scaled = np.empty((len(used), len(scores)), scores.dtype)
        for place, part in zip(used, scaled, strict=True):
            np.divide(parts[place], sizes[place], out=part)
        found[used] = scaled @ scores * (sizes[used, None] / len(scores))
        found[1:] += found[0]
        return found


def _combined(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Errors [column, row, direction], summed with a weight for each column."""
    return (np.ascontiguousarray(weights) @ errors.reshape(len(errors), -1)).reshape(
        errors.shape[1:]
    )


def _plus_outer(matrix: np.ndarray, column: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Adds in place, several times quicker than NumPy does."""
    return dger(1.0, row, column, a=matrix.T, overwrite_a=True).T
