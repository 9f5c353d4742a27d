"""Fisher scoring in a trust region, from many points at once. For GMM it is Gauss-Newton."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ragirl_ray.stats.criterion import Criterion, Peak, Slopes
from ragirl_ray.stats.space import Space

CONTENDING = 3.0  # a climb that is within this height of the best is never given up


def peaks(starts: Iterable[tuple[Criterion, Slopes]], to_beat: float = -np.inf) -> list[Peak]:
    """The maxima that these points lead to, highest first. Hopeless climbs are given up early."""
    found: list[Peak] = []
    for criterion, at in sorted(starts, key=lambda start: -start[1].heights.max()):
        to_beat = max([to_beat, *(peak.height for peak in found)])
        at, settled = climb(criterion, at, to_beat=to_beat)
        defined = np.flatnonzero(np.isfinite(at.heights))
        found += [Peak(criterion, at.take([i]), bool(settled[i])) for i in defined]
    return sorted(found, key=lambda peak: -peak.height)


def summit(criterion: Criterion, point: np.ndarray, near: Peak | None = None) -> Peak | None:
    """The maximum that one point leads to; None if the criterion is undefined there."""
    at = criterion.slopes(point[None], near.at.solutions if near else None)
    return next(iter(peaks([(criterion, at)])), None)


def climb(
    criterion: Criterion,
    at: Slopes,
    pinned: Any = False,
    tolerance: Any = None,
    to_beat: float | None = None,
    rounds: int | None = None,
) -> tuple[Slopes, np.ndarray]:
    """Where each point leads, and [point] whether it has settled.

    Coordinates that are `pinned` stay. With `to_beat`, a climb is given up once it is hopeless.
    """
    effort, space, at = criterion.effort, criterion.space, Slopes.joined([at])
    tolerance = effort.tolerance if tolerance is None else tolerance
    radii, hopeful = np.ones(len(at.points)), np.isfinite(at.heights)
    for _ in range(rounds or effort.rounds):
        steps, gains = ascent(space, at, pinned, radii)
        if to_beat is not None and effort.searched:
            aim = max(to_beat, at.heights.max() - CONTENDING)
            hopeful &= at.heights + effort.patience * gains > aim
        least = np.maximum(tolerance, criterion.negligible(at.heights))
        if not len(going := np.flatnonzero(hopeful & (gains > least))):
            break
        moved = np.clip(at.points[going] + steps[going], *space.bounds)
        trial = criterion.slopes(moved, at.solutions[going])
        rise = trial.heights - at.heights[going]
        quality, lengths = rise / gains[going], np.linalg.norm(steps[going], axis=1)
        radii[going] = np.where(
            quality < 0.25, lengths / 3 + 1e-100, np.fmax(radii[going], 2 * lengths)
        )
        better = going[rise > 0]
        for old, new in zip(at, trial, strict=True):
            old[better] = new[rise > 0]
        if to_beat is not None:
            hopeful &= ~_shadowed(at)
            behind = max(to_beat, at.heights.max()) - at.heights[better]
            hopeful[better] &= behind < np.maximum(CONTENDING, effort.patience * rise[rise > 0])
    return at, ~np.isin(np.arange(len(at.points)), going)


def ascent(
    space: Space, at: Slopes, pinned: Any = False, radii: Any = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """The best step no longer than each radius (Levenberg-Marquardt), and the gain it promises."""
    low, high = space.bounds
    free = ~(pinned | np.where(at.gradients > 0, at.points >= high, at.points <= low))
    curvatures, axes = np.linalg.eigh(at.informations * free[:, None] * free[..., None])
    pulls = ((at.gradients * free)[:, None] @ axes)[:, 0]
    dampings = (np.linalg.norm(pulls, axis=1) / radii + 1e-100)[:, None] * 0.5 ** np.arange(40)
    steps = pulls[:, None] / (np.abs(curvatures)[:, None] + dampings[..., None])
    inside = np.linalg.norm(steps, axis=2) <= np.reshape(radii, (-1, 1))
    steps = steps[np.arange(len(steps)), np.maximum(inside.sum(1) - 1, 0)]
    gains = (steps * (pulls - curvatures * steps / 2)).sum(1)
    return (axes @ steps[..., None])[..., 0] * free, gains


def _shadowed(at: Slopes) -> np.ndarray:
    """[point]: whether a higher one is so near that both must end alike."""
    near = ((at.points[:, None] - at.points) ** 2).sum(2) < 0.1**2
    return (near & (at.heights > at.heights[:, None])).any(1)
