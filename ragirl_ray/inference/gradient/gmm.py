"""The generalised method of moments, for an expert that may be only nearly stationary.

The criterion is g' (noise covariance + slack)^-1 g. The noise follows the parameters, which stops
a noisy risk gradient from shrinking aversion. The slack is the misspecification variance: the
expert's own error. On sampled gradients it stays fixed, which stops the solver from running off to
where noise would hide it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dtrtri
from scipy.optimize import brentq, least_squares
from scipy.stats import chi2

from ragirl_ray.inference.gradient.space import Space

RIDGE = 1e-6  # of the mean variance
PRECISION = 1e-6  # no gradient is known to a smaller share of its terms
DIFFERENCE = 1e-5
CLEAR = 0.01  # the p-value under which an excess of the criterion is taken as real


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
    found = np.errstate(all="ignore")(least_squares)(  # a flat criterion divides 0 by 0
        lambda part: residual(full(part)),
        start,
        lambda part: jacobian(full(part), moving),
        (low, high),
        x_scale="jac",
        **{"max_nfev": 40, "gtol": None, "xtol": 1e-6} | tolerances,
    )
    return full(found.x)


def weighted(
    space: Space, x: np.ndarray, whiten: np.ndarray, moving: np.ndarray | None = None
) -> np.ndarray:
    """Minimises the length of `whiten @ gradient`; a vector stands for a diagonal matrix."""
    matrix = whiten if whiten.ndim == 2 else sparse.diags_array(whiten)
    return descend(
        lambda y: matrix @ space.gradient(y),
        lambda y, moving: matrix @ space.jacobian(y, moving),
        space,
        x,
        np.arange(len(x)) if moving is None else moving,
        ftol=1e-5,
    )


def whitener(covariance: np.ndarray) -> np.ndarray:
    size = len(covariance)
    ridge = (RIDGE * np.trace(covariance) / size + 1e-200) * np.eye(size)
    return dtrtri(np.linalg.cholesky(covariance + ridge), lower=True)[0]


@dataclass(frozen=True, eq=False)
class Slack:
    """The expert's own error, as an addition to the covariance of the gradient."""

    fixed: np.ndarray
    scale: float = 1.0  # multiplies the noise's covariance
    ridge: float = 0.0  # adds this share of the noise's mean variance in every direction

    def covariance(self, gram: np.ndarray) -> np.ndarray:
        """Given the noise's own covariance."""
        even = self.ridge * np.trace(gram) / len(gram) * np.eye(len(gram))
        return self.scale * gram + even + self.fixed


class Criterion:
    """Continuously updated: the covariance is taken at the parameters being tried."""

    def __init__(self, space: Space, slack: Slack) -> None:
        self.space, self.slack = space, slack
        self._at: bytes | None = None

    def __call__(self, x: np.ndarray) -> float:
        return float(np.sum(self.residual(x) ** 2))

    def residual(self, x: np.ndarray) -> np.ndarray:
        if self._at != x.tobytes():
            self._at, self.noise = x.tobytes(), self.space.noise(x)
            covariance = self.slack.covariance(self.noise.T @ self.noise)
            if np.isfinite(covariance).all():
                self.whiten = whitener(covariance)
                self._residual = self.whiten @ self.space.gradient(x)
            else:
                self._residual = np.full(len(covariance), np.inf)
        return self._residual

    def jacobian(self, x: np.ndarray, moving: np.ndarray) -> np.ndarray:
        """Less the part that is the gradient's own noise; the criterion's slope is then exact."""
        residual = self.residual(x)
        steps = DIFFERENCE * np.maximum(abs(x[moving]), 0.1)
        points = x + np.vstack([0 * x, steps[:, None] * np.eye(len(x))[moving]])
        loaded = self._loaded(self.whiten.T @ residual, points)
        changes = (loaded[:, 1:] - loaded[:, :1]) / steps
        return self.whiten @ (self.space.jacobian(x, moving) - changes)

    def _loaded(self, pull: np.ndarray, points: np.ndarray) -> np.ndarray:
        """[direction, point]: the covariance of each point's noise with the first's, times `pull`.

        Only a ridge needs the whole noise.
        """
        space, slack, first = self.space, self.slack, self.noise
        loadings = slack.scale * (first @ pull)
        if not slack.ridge:
            return space.loaded(loadings, points)
        even = slack.ridge * np.linalg.norm(first) / len(pull) * pull
        noises = [first, *map(space.noise, points[1:])]
        return np.stack([loadings @ noise + even * np.linalg.norm(noise) for noise in noises], 1)

    def minimise(self, x: np.ndarray, holding: int | None = None, ftol: float = 1e-4) -> np.ndarray:
        moving = np.flatnonzero(np.arange(len(x)) != holding)
        return descend(self.residual, self.jacobian, self.space, x, moving, ftol=ftol, max_nfev=20)


@dataclass(frozen=True, eq=False)
class Solution:
    space: Space
    x: np.ndarray
    statistic: float  # J, with no slack
    freedom: int
    unexplained: float
    slack: Slack
    whiten: np.ndarray  # of the noise with that slack


def assess(space: Space, x: np.ndarray) -> Solution:
    """How well the parameters fit, and the slack that their misfit calls for."""
    noise, gradient, terms = space.noise(x), space.gradient(x), space.terms(x)
    gram, none = noise.T @ noise, Slack(floor(terms))
    # A covariance estimated from few blocks inflates a criterion.
    deflate = 1 - len(gradient) / space.moments.blocks
    freedom = max(len(gradient) - len(x), 0)

    def statistic(slack: Slack) -> float:
        return deflate * float(np.sum((whitener(slack.covariance(gram)) @ gradient) ** 2))

    raw, slack = statistic(none), none
    if space.moments.source == "sampled":  # training's error is shaped like sampling's
        excess = max(raw / freedom - 1, 0) if freedom else 0
        slack = Slack(none.fixed + excess * none.covariance(gram))
    elif freedom and raw > freedom:
        if chi2.sf(raw, freedom) > CLEAR:
            slack = replace(none, scale=raw / freedom)
        else:  # exact gradients have almost no noise in some directions, but the expert errs in all
            slack = _ridge(none, lambda slack: statistic(slack) - freedom, raw / freedom)
    whiten = whitener(slack.covariance(gram))
    beyond = np.sum((whiten @ gradient) ** 2) - np.sum(whiten @ gram * whiten)
    size = np.linalg.norm(whiten @ terms, axis=0).max() + 1e-200
    unexplained = float(min(np.sqrt(max(beyond, 0)) / size, 1))
    return Solution(space, x, raw, freedom, unexplained, slack, whiten)


def _ridge(none: Slack, excess: Callable[[Slack], float], ratio: float) -> Slack:
    """The ridge at which J has no excess; where there is no noise at all, a larger floor."""
    if excess(replace(none, ridge=1e12)) > 0:
        return Slack(none.fixed * ratio)
    power = brentq(lambda p: excess(replace(none, ridge=10.0**p)), -30, 12, xtol=1e-3)
    return replace(none, ridge=10.0**power)


def design_effect(best: Solution) -> float:
    """How far dependence within clusters inflates J (Rao and Scott's correction)."""
    moments = best.space.moments
    if moments.nesting is None:
        return 1.0
    errors = moments.block_errors(best.space.at(best.x)) @ best.whiten.T
    return max(float(np.sum(moments.by_cluster(errors) ** 2) / (np.sum(errors**2) or 1)), 1.0)


def floor(terms: np.ndarray) -> np.ndarray:
    return PRECISION**2 * (np.sum(terms**2) + 1e-12) / len(terms) * np.eye(len(terms))
