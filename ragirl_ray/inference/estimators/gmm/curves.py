"""What utilities of the return have beyond a parabola, as rewards that a critic can value.

An episode's utility times its whole score is a very noisy gradient. But a function of the return
is also the sum of the changes in its forecast, and each change belongs to one step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.ndimage import map_coordinates

from ragirl_ray.risk import Measure

# Aversions times the return's deviation. The utilities between are nearly mixtures of these.
TILTS = np.array([-0.8, 0.8, 1.5, 2.2])
LEAST_SIZE = 1e-3  # of a curve, beside the utilities that it is left over from
# Forecasts are tabulated, in units of the return's deviation.
MEANS, DEVIATIONS, NODES = np.linspace(-8, 8, 321), np.linspace(0, 2, 21), np.linspace(-4, 4, 33)


@dataclass(frozen=True, eq=False)
class Curves:
    """Functions of the return under some fixed weights. In the sample that they were made on,
    they are orthonormal, and orthogonal to every parabola.
    """

    weights: np.ndarray  # [feature]
    mean: float  # of the return
    deviation: float
    utilities: list[tuple[Measure, float, float]]  # each with its anchor and its aversion
    mixing: np.ndarray  # [curve, term]: of 1, the standard return, its square and the utilities

    @classmethod
    def of(cls, measures: Sequence[Measure], weights: np.ndarray, sums: np.ndarray) -> Self | None:
        """From the features' returns [feature, episode]. None if a parabola fits everything."""
        returns = weights @ sums
        mean, deviation, mass = returns.mean(), returns.std(), np.ones(len(returns))
        if not deviation > 1e-5 * abs(mean):
            return None
        reach = mean + deviation * (MEANS + DEVIATIONS[-1] * NODES[[0, -1], None]).ravel()
        with np.errstate(all="ignore"):  # a user's utility may not be defined everywhere
            utilities = [
                (measure, anchor, aversion)
                for measure in measures
                for aversion in np.clip(TILTS / deviation**measure.unit_power, *measure.limits)
                for anchor in [float(measure.anchor(returns, mass, aversion))]
                if np.isfinite(measure.utility(np.append(returns, reach), anchor, aversion)).all()
            ]
        plain = cls(weights, mean, deviation, utilities, np.empty(0))
        powers, values = np.split(terms := plain._terms(returns), [3])
        fitted = np.linalg.lstsq(powers.T, values.T)[0].T
        mixing = np.hstack([-fitted, np.eye(len(values))]) / (values.std(1)[:, None] + 1e-100)
        axes, sizes, _ = np.linalg.svd(mixing @ terms / np.sqrt(len(returns)), full_matrices=False)
        if not (kept := sizes > LEAST_SIZE).any():
            return None
        return replace(plain, mixing=(axes[:, kept] / sizes[kept]).T @ mixing)

    def __call__(self, sums: np.ndarray) -> np.ndarray:
        """[feature, episode] to [curve, episode]"""
        return self.mixing @ self._terms(self.weights @ sums)

    def forecast(self, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        """[curve, ...]: their means for normal returns, given [feature, ...] and [pair, ...]."""
        i, j = np.triu_indices(len(self.weights))
        squares = np.where(i == j, 1, 2) * self.weights[i] * self.weights[j]
        mean = (np.tensordot(self.weights, means, 1) - self.mean) / self.deviation
        deviation = np.sqrt(np.tensordot(squares, covariances, 1).clip(0)) / self.deviation
        places = [(x - g[0]) / (g[1] - g[0]) for x, g in ((mean, MEANS), (deviation, DEVIATIONS))]
        return np.array([map_coordinates(t, places, order=1, mode="nearest") for t in self._table])

    @cached_property
    def _table(self) -> np.ndarray:
        """[curve, mean, deviation]"""
        masses = np.exp(-(NODES**2) / 2)
        standard = np.add.outer(MEANS, np.outer(DEVIATIONS, NODES))
        terms = self._terms(self.mean + self.deviation * standard) @ masses
        return np.tensordot(self.mixing, terms / masses.sum(), 1)

    def _terms(self, returns: np.ndarray) -> np.ndarray:
        values = (measure.utility(returns, *rest) for measure, *rest in self.utilities)
        standard = (returns - self.mean) / self.deviation
        return np.stack([np.ones_like(returns), standard, standard**2, *values])
