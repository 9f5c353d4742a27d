"""A criterion's quadratic approximation, whose intervals are Wald's but keep to the limits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ragirl_ray.stats.criterion import Criterion, Effort, Peak, Slopes
from ragirl_ray.stats.search import ascent
from ragirl_ray.stats.space import Space


@dataclass(frozen=True, eq=False)
class Parabola(Criterion):
    space: Space
    at: Slopes  # of the one point around which it is taken
    falls: Callable[[], np.ndarray]  # gives the `cutoffs`

    effort = Effort(tolerance=1e-3, rounds=30, refits=30, roughness=np.inf)

    @classmethod
    def around(cls, near: Peak) -> Peak:
        """One step on from a point where a climb stopped."""
        parabola, space = cls(near.space, near.at, lambda: near.cutoffs), near.space
        point = np.clip(near.at.points + ascent(space, near.at)[0], *space.bounds)
        return Peak(parabola, parabola.slopes(point))

    def slopes(self, points: np.ndarray, starts: np.ndarray | None = None) -> Slopes:
        at, moves = self.at, points - self.at.points
        gradients = at.gradients - moves @ at.informations[0]
        heights = at.heights + np.vecdot(moves, at.gradients + gradients) / 2
        return Slopes.of(points, heights, gradients, at.informations.repeat(len(points), 0))

    def cutoffs(self, peak: Peak) -> np.ndarray:
        return self.falls()
