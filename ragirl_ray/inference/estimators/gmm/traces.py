"""How far a critic can be trusted: Hausman's test between its traces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from ragirl_ray.inference.estimators.gmm.moments import Moments
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.gmm.roots import Root, rounding
from ragirl_ray.inference.estimators.gmm.search import pilot_root
from ragirl_ray.model import Problem
from ragirl_ray.stats.levels import CLEAR

TOLERANCE = 0.1  # the squared bias that is let pass, as a share of the variance
NEXT = 0.1  # the level of the test against the next trace, which costs little to move to
LEAST_SAVING = 2  # the factor in aversion's variance that is worth a bias which the tests miss


def trusted(ladder: Sequence[Moments], problem: Problem, tail: float = 0.0) -> Moments | None:
    """The first moments that agree with all later ones, which are noisier and less biased.

    A share `tail` of the return rests on the critic at any trace. None if that would bias it.
    """
    pilot = ladder[(len(ladder) - 1) // 2]
    if len(ladder) == 1 or not len(pilot.directions.lengths):
        return ladder[-1]
    root = pilot_root(pilot, problem)
    at = root.gradient.at(root.point)
    chosen = next(each for i, each in enumerate(ladder, 1) if _agrees(each, ladder[i:], at))
    if tail and agreement(chosen, ladder[0], at, TOLERANCE / tail**2) < CLEAR:
        return None
    return chosen if _worthwhile(chosen, ladder[-1], root) else ladder[-1]


def _worthwhile(moments: Moments, unbiased: Moments, root: Root) -> bool:
    """The tests spread their power over every direction, and often miss a bias of a standard
    error in one. So a critic that cannot be exact is used only if it saves much.
    """
    gradient, names = root.gradient, root.gradient.space.names
    if "aversion" not in names or not moments.approximate:
        return True
    slopes, floor = (
        gradient.sloped(gradient.around(root.point))[1],
        rounding(gradient.terms(root.point)),
    )

    def variance(each: Moments) -> float:
        noise = replace(gradient, moments=each).noise(gradient.at(root.point))
        influences = np.linalg.pinv(slopes @ floor.whitener(noise.T @ noise).T)
        return float(np.sum(influences[:, names.index("aversion")] ** 2))

    return not variance(unbiased) < LEAST_SAVING * variance(moments)


def _agrees(moments: Moments, later: Sequence[Moments], at: Parameters) -> bool:
    levels = [NEXT, *[CLEAR] * len(later)]
    pairs = zip(later, levels, strict=False)
    return all(agreement(moments, other, at, TOLERANCE) > level for other, level in pairs)


def agreement(one: Moments, other: Moments, at: Parameters, tolerance: float) -> float:
    """The p-value of Hotelling's test that two estimates of a gradient have the same mean.

    Their gap's covariance is widened by `tolerance` times that of the first.
    """
    gap, noise = (one.gradients([at]) - other.gradients([at]))[:, 0], one.block_errors(at)
    errors, (blocks, size) = other.block_errors(at) - noise, noise.shape
    effect = max(np.sum(one.by_cluster(errors) ** 2) / (np.sum(errors**2) or 1), 1)  # of clusters
    covariance = effect * errors.T @ errors + tolerance * noise.T @ noise
    covariance += (1e-8 * np.trace(covariance) / size + 1e-200) * np.eye(size)
    statistic = gap @ np.linalg.solve(covariance, gap)
    return float(fdtrc(size, blocks - size, statistic * (blocks - size) / (blocks * size)))
