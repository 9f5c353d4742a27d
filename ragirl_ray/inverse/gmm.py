"""The generalised method of moments, for an expert that may be only nearly stationary.

The criterion is g' (noise covariance + slack)^-1 g. The noise follows the parameters, which stops
a noisy risk gradient from shrinking aversion. The slack, which is the expert's own error, does
not, which stops the solver from running off to where noise would hide that error.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.optimize import brentq, least_squares
from scipy.stats import chi2

from ragirl_ray.inverse.space import Space

RIDGE = 1e-6  # of the mean variance
PRECISION = 1e-6  # no gradient is known to a smaller share of its terms
DIFFERENCE = 1e-5


def descend(
    residual: Any, jacobian: Any, space: Space, x: np.ndarray, moving: np.ndarray, **tolerances: Any
) -> np.ndarray:
    """Least squares over the `moving` unknowns, within their bounds."""
    low, high = (bound[moving] for bound in space.bounds)

    def full(part: np.ndarray) -> np.ndarray:
        whole = x.copy()
        whole[moving] = part
        return whole

    start = x[moving].clip(low, high)
    if not len(moving) or not np.isfinite(residual(full(start))).all():
        return full(start)
    found = least_squares(
        lambda part: residual(full(part)),
        start,
        lambda part: jacobian(full(part), moving),
        (low, high),
        x_scale="jac",
        **{"max_nfev": 40, "gtol": None, "xtol": 1e-7, "ftol": 1e-7} | tolerances,
    )
    return full(found.x)


def weighted(space: Space, x: np.ndarray, whiten: np.ndarray) -> np.ndarray:
    """Minimises the length of `whiten @ gradient`; a vector stands for a diagonal matrix."""
    matrix = whiten if whiten.ndim == 2 else sparse.diags_array(whiten)
    return descend(
        lambda y: matrix @ space.gradient(y),
        lambda y, moving: matrix @ space.jacobian(y, moving),
        space,
        x,
        np.arange(len(x)),
    )


def whitener(covariance: np.ndarray) -> np.ndarray:
    identity = np.eye(len(covariance))
    ridge = (RIDGE * np.trace(covariance) / len(identity) + 1e-200) * identity
    return solve_triangular(np.linalg.cholesky(covariance + ridge), identity, lower=True)


class Criterion:
    """Continuously updated, around a fixed slack."""

    def __init__(self, space: Space, slack: np.ndarray) -> None:
        self.space, self.slack = space, slack
        self._at: bytes | None = None

    def __call__(self, x: np.ndarray) -> float:
        return float(np.sum(self.residual(x) ** 2))

    def residual(self, x: np.ndarray) -> np.ndarray:
        if self._at != x.tobytes():
            self._at, self.noise = x.tobytes(), self.space.noise(x)
            covariance = self.noise.T @ self.noise + self.slack
            if np.isfinite(covariance).all():
                self.whiten = whitener(covariance)
                self._residual = self.whiten @ self.space.gradient(x)
            else:
                self._residual = np.full(len(covariance), np.inf)
        return self._residual

    def jacobian(self, x: np.ndarray, moving: np.ndarray) -> np.ndarray:
        """Less the part that is the gradient's own noise; the criterion's slope is then exact."""
        residual = self.residual(x)
        loadings = self.noise @ (self.whiten.T @ residual)
        slopes = self.space.jacobian(x, moving)
        for column, unknown in enumerate(moving):
            moved = x.copy()
            moved[unknown] += (step := DIFFERENCE * max(abs(x[unknown]), 0.1))
            slopes[:, column] -= loadings @ (self.space.noise(moved) - self.noise) / step
        return self.whiten @ slopes

    def minimise(self, x: np.ndarray, holding: int | None = None, ftol: float = 1e-6) -> np.ndarray:
        moving = np.flatnonzero(np.arange(len(x)) != holding)
        return descend(self.residual, self.jacobian, self.space, x, moving, ftol=ftol, max_nfev=20)


@dataclass(frozen=True, eq=False)
class Solution:
    space: Space
    x: np.ndarray
    statistic: float  # J, with no slack
    freedom: int
    unexplained: float
    slack: np.ndarray


def solutions(space: Space) -> list[Solution]:
    """Iterated GMM from several starts: one solution for each distinct minimum."""
    identity = np.eye(len(space.moments.directions.lengths))
    firsts: list[np.ndarray] = []
    for start in space.starts():
        x = weighted(space, start, identity)
        if not any(np.allclose(x, other, rtol=0.05, atol=1e-3) for other in firsts):
            firsts.append(x)
    found = []
    for x in firsts:
        for _ in range(3):
            covariance, slack = _covariances(space, x)
            x = weighted(space, x, whitener(covariance + slack))
        found.append(judge(space, x))
    return found


def judge(space: Space, x: np.ndarray) -> Solution:
    """How well the parameters fit, and the slack that their misfit calls for."""
    (covariance, slack), gradient = _covariances(space, x), space.gradient(x)
    whiten = whitener(covariance + slack)
    residual = whiten @ gradient
    beyond = residual @ residual - np.trace(whiten @ covariance @ whiten.T)
    size = np.linalg.norm(whiten @ space.terms(x), axis=0).max() + 1e-200
    statistic = _small_sample(space) * np.sum((whitener(covariance) @ gradient) ** 2)
    unexplained = min(np.sqrt(max(beyond, 0)) / size, 1)
    return Solution(space, x, float(statistic), _freedom(space), float(unexplained), slack)


def _freedom(space: Space) -> int:
    return max(len(space.moments.directions.lengths) - len(space.free), 0)


def _small_sample(space: Space) -> float:
    """A covariance estimated from few clusters inflates a criterion by the inverse of this."""
    return 1 - len(space.moments.directions.lengths) / space.moments.clusters


def _covariances(space: Space, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The noise's covariance, and the slack that brings J down to its degrees of freedom."""
    noise, gradient = space.noise(x), space.gradient(x)
    identity = np.eye(len(gradient))
    floor = PRECISION**2 * (np.sum(space.terms(x) ** 2) + 1e-12) / len(identity) * identity
    covariance = noise.T @ noise + floor
    expected = _freedom(space) / _small_sample(space)

    def statistic(slack: np.ndarray | float) -> float:
        return float(np.sum((whitener(covariance + slack) @ gradient) ** 2))

    if not expected or (raw := statistic(0.0)) <= expected:
        return covariance, floor
    # Sampled training leaves an error shaped like the sampling noise. Exact gradients have almost
    # no noise in some directions, so a clear excess there is spread evenly over all of them.
    clear = chi2.sf(raw * _small_sample(space), _freedom(space)) < 0.01
    if space.moments.source == "sampled" or not clear:
        return covariance, floor + (raw / expected - 1) * covariance
    most = gradient @ gradient / expected
    share = brentq(lambda s: statistic(s**4 * most * identity) - expected, 0, 1.01, xtol=1e-6)
    return covariance, floor + share**4 * most * identity
