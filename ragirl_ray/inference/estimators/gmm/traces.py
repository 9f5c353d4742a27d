"""How far a critic can be trusted: Hausman's test between its traces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.gmm.roots import Root, rounding
from ragirl_ray.inference.estimators.gmm.sampled_moments import Sampled
from ragirl_ray.inference.estimators.gmm.search import pilot_root
from ragirl_ray.model import Problem
from ragirl_ray.stats.levels import CLEAR

TOLERANCE = 0.1  # the squared bias that is let pass, as a share of the variance
NEXT = 0.1  # the level of the test against the next trace, which costs little to move to
# The factor in aversion's variance that is worth a bias which the tests miss. Its root is asked of
# trace 0 over the next.
LEAST_SAVING = 2


def trusted(ladder: Sequence[Sampled], problem: Problem, tail: float = 0.0) -> Sampled | None:
    """The first moments that agree with all later ones, which are noisier and less biased.

    A share `tail` of the return rests on the critic at any trace. None if that would bias it.
    """
    pilot = ladder[(len(ladder) - 1) // 2]
    if len(ladder) == 1 or not len(pilot.directions.lengths):
        return ladder[-1]
    root = pilot_root(pilot, problem)
    # An action tells most on the next state, and so does an inexact critic's error about it. So
    # trace 0 may then give the estimate, but the next trace gives the interval.
    sound = ladder[pilot.sums.approximate]
    rungs = ladder if _saves(ladder[0], sound, root, LEAST_SAVING**0.5) else ladder[1:]
    fair = (each for i, each in enumerate(rungs, 1) if _agrees(each, rungs[i:], root))
    chosen = next(each for each in fair if not _short_sighted(each, root))
    if tail and agreement(chosen, sound, root.gradient.at(root.point), TOLERANCE / tail**2) < CLEAR:
        return None
    if not _saves(chosen, ladder[-1], root, LEAST_SAVING):
        return ladder[-1]
    return chosen.with_noise_of(sound) if ladder.index(chosen) < ladder.index(sound) else chosen


def _short_sighted(moments: Sampled, root: Root) -> bool:
    """A late reward shows best without the risk's noise, and a late risk only with it."""
    at, direction = root.gradient.at(root.point), _influence(moments, root)[0]
    return any(moments.short_sighted(each, direction) for each in (replace(at, aversion=0.0), at))


def _saves(moments: Sampled, fairer: Sampled, root: Root, factor: float) -> bool:
    """The tests often miss a bias of a standard error. So a critic that cannot be exact is used
    only if it saves much.
    """
    if "aversion" not in root.gradient.space.names or not moments.sums.approximate:
        return True
    return not _influence(fairer, root)[1] < factor * _influence(moments, root)[1]


def _influence(moments: Sampled, root: Root) -> tuple[np.ndarray, float]:
    """How far each moment moves aversion, or else the first unknown; and that one's variance."""
    gradient, names = root.gradient, root.gradient.space.names
    noise = replace(gradient, moments=moments).noise(gradient.at(root.point))
    whiten = rounding(gradient.terms(root.point)).whitener(noise.T @ noise)
    influences = np.linalg.pinv(gradient.sloped(gradient.around(root.point))[1] @ whiten.T)
    own = influences[:, [names.index("aversion")] if "aversion" in names else np.s_[:1]].sum(1)
    return own @ whiten, float(own @ own)


def _agrees(moments: Sampled, later: Sequence[Sampled], root: Root) -> bool:
    at, levels = root.gradient.at(root.point), [NEXT, *[CLEAR] * len(later)]
    if later and moments.sums.approximate:
        along = _influence(moments, root)[0][:, None]
        if agreement(moments, later[0], at, TOLERANCE, along) <= NEXT:
            return False
    pairs = zip(later, levels, strict=False)
    return all(agreement(moments, other, at, TOLERANCE) > level for other, level in pairs)


def agreement(
    one: Sampled, other: Sampled, at: Parameters, tolerance: float, along: np.ndarray | None = None
) -> float:
    """The p-value of Hotelling's test that two estimates of a gradient have the same mean.

    Their gap's covariance is widened by `tolerance` times that of the first. It may be taken only
    `along` some mixtures of the directions [direction, mixture].
    """
    along = np.eye(len(one.directions.lengths)) if along is None else along
    gap = (one.gradients([at]) - other.gradients([at]))[:, 0] @ along
    noise = one.block_errors(at) @ along
    errors, (blocks, size) = other.block_errors(at) @ along - noise, noise.shape
    effect = max(np.sum(one.by_cluster(errors) ** 2) / (np.sum(errors**2) or 1), 1)  # of clusters
    covariance = effect * errors.T @ errors + tolerance * noise.T @ noise
    covariance += (1e-8 * np.trace(covariance) / size + 1e-200) * np.eye(size)
    statistic = gap @ np.linalg.solve(covariance, gap)
    return float(fdtrc(size, blocks - size, statistic * (blocks - size) / (blocks * size)))
