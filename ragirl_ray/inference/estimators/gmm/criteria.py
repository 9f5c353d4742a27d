"""The generalised method of moments, for an expert that may be only nearly stationary.

The criterion is g' (noise covariance + slack)^-1 g. The noise follows the parameters, which stops
a noisy risk gradient from shrinking aversion. The slack is the misspecification variance: the
expert's own error. On sampled gradients it stays fixed, which stops the solver from running off to
where noise would hide it.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import chdtr

from ragirl_ray.inference.estimators.gmm.gradient import STEP, Gradient
from ragirl_ray.inference.estimators.gmm.moments import LEAST_EFFECTIVE_SIZE, UNCANCELLED
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.gmm.weak import conditional_cutoff
from ragirl_ray.risk.base import Quadratic
from ragirl_ray.stats.criterion import Criterion, Effort, Peak, Slopes
from ragirl_ray.stats.differences import differences
from ragirl_ray.stats.levels import CLEAR, PLAIN, REJECTED
from ragirl_ray.stats.sandwich import quantile, squared_reach, tail_freedom
from ragirl_ray.stats.search import climb
from ragirl_ray.stats.space import Space


@dataclass(frozen=True, eq=False)
class Slack:
    """The expert's own error, as an addition to the covariance of the gradient."""

    fixed: np.ndarray
    scale: float = 1.0  # multiplies the noise's covariance
    ridge: float = 0.0  # adds this share of the noise's mean variance in every direction
    erring: bool = False  # J is over its degrees of freedom
    freedom: float = np.inf  # of its estimate

    def whitener(self, gram: np.ndarray) -> np.ndarray:
        """The inverse root of the whole covariance, given the noise's own."""
        size, even = len(gram), np.eye(len(gram)) / len(gram)
        covariance = self.scale * gram + self.ridge * np.trace(gram) * even + self.fixed
        if not np.isfinite(covariance).all():
            return np.full((size, size), np.nan)
        covariance += (1e-6 * np.trace(covariance) + 1e-200) * even  # keeps it invertible
        return dtrtri(np.linalg.cholesky(covariance), lower=True)[0]


class Linearised(NamedTuple):
    residual: np.ndarray  # [direction]: the whitened gradient
    slopes: np.ndarray  # [axis, direction]
    whiten: np.ndarray


@dataclass(frozen=True, eq=False)
class _Squares(Criterion):
    """Minus half the squared length of a whitened gradient."""

    gradient: Gradient

    @property
    def space(self) -> Space:  # type: ignore[override]
        return self.gradient.space

    @abstractmethod
    def linearised(self, point: np.ndarray) -> Linearised: ...

    def slopes(self, points: np.ndarray, starts: np.ndarray | None = None) -> Slopes:
        with np.errstate(all="ignore"):
            found = [self.linearised(point)[:2] for point in points]
            residuals, slopes = map(np.array, zip(*found, strict=True))
            gradients = -(slopes @ residuals[..., None])[..., 0]
            return Slopes.of(points, -(residuals**2).sum(1) / 2, gradients, slopes @ slopes.mT)

    def negligible(self, heights: np.ndarray) -> np.ndarray:
        return -1e-4 * heights

    def best(self, point: np.ndarray, *holding: str) -> Peak:
        """The maximum that a point leads to, with some parameters left where they are."""
        at, settled = climb(self, self.slopes(point[None]), self.space.among(*holding))
        return Peak(self, at, bool(settled[0]))


@dataclass(frozen=True, eq=False)
class Weighted(_Squares):
    """With a weighting that stays as it is, and so on no particular scale."""

    whiten: np.ndarray  # a vector stands for a diagonal matrix

    effort = Effort(tolerance=0.0, rounds=30, refits=0)

    def linearised(self, point: np.ndarray) -> Linearised:
        gradient, slopes = self.gradient.sloped(self.gradient.around(point))
        if self.whiten.ndim == 1:
            return Linearised(self.whiten * gradient, self.whiten * slopes, self.whiten)
        return Linearised(self.whiten @ gradient, slopes @ self.whiten.T, self.whiten)


@dataclass(frozen=True, eq=False)
class Updated(_Squares):
    """Continuously updated: the covariance is taken at the parameters being tried."""

    slack: Slack

    @property
    def effort(self) -> Effort:  # type: ignore[override]
        """Where a few sampled episodes come to carry a utility, any policy fits. So a better fit
        that such a profile meets on its way out does not replace the peak.
        """
        moments = self.gradient.moments
        tailed = moments.learnt and not isinstance(moments.measure, Quadratic)
        return Effort(tolerance=1e-5, rounds=25, refits=20, roughness=np.inf if tailed else 0.5)

    def heights(self, points: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        def height(point: np.ndarray) -> float:
            noise = self.gradient.noise(self.gradient.at(point))
            return -np.sum((self.slack.whitener(noise.T @ noise) @ self.gradient(point)) ** 2) / 2

        with np.errstate(all="ignore"):
            return np.nan_to_num([height(point) for point in points], nan=-np.inf, neginf=-np.inf)

    def linearised(self, point: np.ndarray) -> Linearised:
        """The slopes lack the part that goes with the gradient's own noise (Kleibergen 2005),
        which makes the criterion's slope exact.
        """
        around = self.gradient.around(point)
        noise = self.gradient.noise(around[0])
        whiten, (gradient, slopes) = (
            self.slack.whitener(noise.T @ noise),
            self.gradient.sloped(around),
        )
        residual = whiten @ gradient
        changes = differences(self._loaded(noise, whiten.T @ residual, around)[None], STEP)[1][0]
        return Linearised(residual, (slopes - changes) @ whiten.T, whiten)

    def _loaded(self, noise: np.ndarray, pull: np.ndarray, around: list[Parameters]) -> np.ndarray:
        """[point, direction]: the covariance of each point's noise with `noise`, times `pull`."""
        gradient, slack = self.gradient, self.slack
        loadings = slack.scale * (noise @ pull)
        if not slack.ridge:
            gains = np.array([[gradient.gain(at)] for at in around])
            return gradient.moments.loaded(loadings, around).T * gains
        even = slack.ridge * np.linalg.norm(noise) / len(pull) * pull
        noises = [noise, *map(gradient.noise, around[1:])]
        return np.array([loadings @ each + even * np.linalg.norm(each) for each in noises])

    def cutoffs(self, peak: Peak) -> np.ndarray:
        """Student's quantile, raised where few blocks carry the variance, few moments the slack,
        noise the slopes, or guesses the noise. This is equation (4) of docs/maths.md.
        """
        moments, (residual, slopes, whiten) = self.gradient.moments, self.linearised(peak.point)
        sizes = np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-30
        scaled = slopes / sizes
        inverse = np.linalg.inv(scaled @ scaled.T + 1e-12 * np.eye(len(sizes))) / sizes / sizes.T
        at = self.gradient.at(peak.point)
        pulls = inverse @ slopes @ whiten
        influences = moments.block_errors(at) @ pulls.T
        blocks, spare = len(influences), len(residual) - len(peak.point)
        freedom = np.minimum(tail_freedom(influences), min(blocks - 1 - spare, self.slack.freedom))
        guessed = pulls**2 @ moments.unmeasured(at) * self.gradient.gain(at) ** 2
        cutoffs = quantile(freedom) ** 2 * (1 + UNCANCELLED * guessed / np.diag(inverse))
        if moments.setting.nesting is not None:  # clusters may vary more than their blocks show
            sums = moments.by_cluster(influences) * self.gradient.gain(at)
            shares = moments.by_cluster(np.full((blocks, 1), 1 / blocks))
            cutoffs = np.maximum(cutoffs, squared_reach(sums, shares) / np.diag(inverse))
        if spare > 0:
            shares = self._spare_noises(peak.point, slopes, inverse, whiten) / spare
            cutoffs = cutoffs * [conditional_cutoff(share, spare) / PLAIN for share in shares]
        return cutoffs * (blocks / (blocks - spare)) ** 2

    def _spare_noises(
        self, point: np.ndarray, slopes: np.ndarray, inverse: np.ndarray, whiten: np.ndarray
    ) -> np.ndarray:
        """[axis]: the variance of the gradient's slope along each profile, summed over the spare
        directions, for a slope of length 1. It too lacks the part that goes with the gradient's.
        """
        gradient, root, found = self.gradient, np.sqrt(self.slack.scale), []
        spare = whiten.T @ (np.eye(len(whiten)) - slopes.T @ inverse @ slopes)
        noise = root * gradient.noise(gradient.at(point))
        for path in inverse / np.sqrt(np.diag(inverse))[:, None]:
            step = 100 * STEP / np.abs(path).max()
            change = (root * gradient.noise(gradient.at(point + step * path)) - noise) @ spare
            shared = whiten @ (noise.T @ change)
            variances = np.linalg.eigvalsh(change.T @ change - shared.T @ shared) / step**2
            found.append(np.minimum(variances, gradient.moments.most_pull).sum())
        return np.array(found)

    def level(self, rival: Peak) -> float:
        """A reward and its negative share their roots at temperature 0, so a rival there asks only
        whether the temperature is above 0. An agent with an error of its own may be too sharp, so
        more is asked of it. Any other rival is a separate root, and among those luck picks one.
        """
        if rival.values["temperature"] > 0:
            return REJECTED
        return CLEAR if self.slack.erring else 0.05

    def is_open(self, peak: Peak, axis: int, end: np.ndarray) -> bool:
        """It is if few episodes carry the utility; or if the fit is as good again 30 times as far
        away, as it is under weak identification.
        """
        moments, (centre, near) = self.gradient.moments, np.sinh([peak.point[axis], end[axis]])
        outer = end if abs(near) > abs(centre) else peak.point
        if moments.effective_size(self.gradient.at(outer)) < LEAST_EFFECTIVE_SIZE:
            return True
        if abs(near - centre) < 0.2 * max(abs(centre), 0.1):
            return False
        onward = np.arcsinh(np.sinh(peak.point) + 30 * (np.sinh(end) - np.sinh(peak.point)))
        starts = np.array([onward, np.where(np.arange(len(end)) == axis, onward, end)])
        starts = starts.clip(*self.space.bounds)
        if not len(starts := starts[[moments.testable(self.gradient.at(x)) for x in starts]]):
            return False
        at = self.slopes(starts[[self.heights(starts).argmax()]])
        floor, pinned = peak.height - peak.cutoffs[axis] / 2, np.arange(len(end)) == axis
        height = climb(self, at, pinned, 0.01, floor)[0].heights[0]
        spare = len(moments.directions.lengths) - len(end)
        # A fit far better than noise allows is a utility that has gone flat, for any policy.
        return bool(height >= floor and not (spare > 0 and chdtr(spare, -2 * height) < REJECTED))
