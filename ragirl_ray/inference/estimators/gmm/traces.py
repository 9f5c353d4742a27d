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
    fair = (each for i, each in enumerate(ladder, 1) if _agrees(each, ladder[i:], at))
    chosen = next(each for each in fair if not _short_sighted(each, root))
    if tail and agreement(chosen, ladder[0], at, TOLERANCE / tail**2) < CLEAR:
        return None
    return chosen if _worthwhile(chosen, ladder[-1], root) else ladder[-1]


def _short_sighted(moments: Moments, root: Root) -> bool:
    """A late reward shows best without the risk's noise, and a late risk only with it."""
    at, direction = root.gradient.at(root.point), _influence(moments, root)[0]
    return any(moments.short_sighted(each, direction) for each in (replace(at, aversion=0.0), at))


def _worthwhile(moments: Moments, unbiased: Moments, root: Root) -> bool:
    """The tests often miss a bias of a standard error. So a critic that cannot be exact is used
    only if it saves much.
    """
    if "aversion" not in root.gradient.space.names or not moments.approximate:
        return True
    return not _influence(unbiased, root)[1] < LEAST_SAVING * _influence(moments, root)[1]


def _influence(moments: Moments, root: Root) -> tuple[np.ndarray, float]:
    """How far each moment moves aversion, or else the first unknown; and that one's variance."""
    gradient, names = root.gradient, root.gradient.space.names
    noise = replace(gradient, moments=moments).noise(gradient.at(root.point))
    whiten = rounding(gradient.terms(root.point)).whitener(noise.T @ noise)
    influences = np.linalg.pinv(gradient.sloped(gradient.around(root.point))[1] @ whiten.T)
    own = influences[:, [names.index("aversion")] if "aversion" in names else np.s_[:1]].sum(1)
    return own @ whiten, float(own @ own)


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
