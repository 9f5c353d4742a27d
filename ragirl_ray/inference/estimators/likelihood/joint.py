"""The likelihood of the choices and the counted odds together, by which departures are tested.

`offsets` let an action's odds err only in its own logit. But the error also passes back to the
actions that lead there, and a discount, which damps it, would be found where there is none. Here
the task is solved at the erring odds, which costs one more solution for each action in each state.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ragirl_ray.inference.estimators.likelihood.prediction import Prediction, Scores
from ragirl_ray.inference.estimators.likelihood.surface import Surface
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.mdp.evaluation import LEAST_LOG
from ragirl_ray.stats.criterion import Criterion, Effort, Peak, Slopes
from ragirl_ray.stats.differences import differences, stencil
from ragirl_ray.stats.search import summit
from ragirl_ray.stats.space import Axis, Space

MOST_NUMBERS = 50_000  # in the log-policies of one slope
STEP = 1e-5  # of a finite difference
STRIDE = 4.0  # standard errors of an offset, in a step of 1 along its axis
UNSEEN = 1.5  # over the tries: the standard error of a chance never seen, by the rule of three


@dataclass(frozen=True, eq=False)
class Joint(Criterion):
    """Its points are the surface's, followed by an offset for each state and action."""

    surface: Surface
    # What an offset of 1 does. An outcome that was never seen can only shift the reward.
    tilts: np.ndarray  # [state, action, outcome]: to each log-chance
    shifts: np.ndarray  # [state, action]: to the reward

    effort = Effort(tolerance=0.02, rounds=25, refits=0)

    @classmethod
    def at(cls, surface: Surface, peak: Peak) -> Self | None:
        """None where the odds are known, or it would be too slow."""
        study, points = surface.study, peak.at.points
        large = study.width * study.task.states * study.task.actions > MOST_NUMBERS
        if not study.counted or large or surface.agent.scope != "decision":
            return None
        errors, _, tilts = surface.doubts(points, surface.planned(points, peak.at.solutions))
        tries = study.counted.tries + 1
        # What was never seen may be as large a surprise as any that was.
        surprise = np.abs(tilts[0] * (errors[0, 0] * tries)[..., None]).max()
        return cls(surface, tilts[0], UNSEEN / tries * surprise * peak.values["temperature"])

    @cached_property
    def space(self) -> Space:  # type: ignore[override]
        own = self.surface.space
        return replace(own, axes=(*own.axes, *(Axis(name, 1.0) for name in self._names)))

    def highest(self, near: Peak) -> float:
        """From a peak of any surface of the same study."""
        joint = replace(self, surface=near.criterion)  # type: ignore[arg-type]
        found = summit(joint, np.pad(near.point, (0, self.shifts.size)))
        return found.height if found else np.nan

    def slopes(self, points: np.ndarray, starts: np.ndarray | None = None) -> Slopes:
        return Slopes.joined(map(self._sloped, points[:, None]))

    def _sloped(self, point: np.ndarray) -> Slopes:
        study, agent, own = self.surface.study, self.surface.agent, self.surface.space
        steps = np.where(point + STEP > self.space.bounds[1], -STEP, STEP)
        moved = stencil(point, steps)[0]
        offsets, values = STRIDE * moved[:, len(own.axes) :], own.values(moved)
        values |= dict(zip((f"weight:{name}" for name in self._names), offsets.T, strict=True))
        plans = agent.planned(self._task, values, self._odds(offsets))
        logs = np.maximum(study.by_cell(agent.acted(study.task, plans, values)[0]), LEAST_LOG)
        parts = (differences(each[None], steps) for each in (logs, offsets, offsets[:, :0]))
        at, slopes = (Prediction(*each) for each in zip(*parts, strict=True))
        return Scores(point, at, slopes, point[:, :0]).of(study.choices.totals)

    def _odds(self, offsets: np.ndarray) -> np.ndarray:
        """[state, action, outcome, batch], at offsets [batch, pair]."""
        counted = self.surface.study.counted
        assert counted
        tilts = self.tilts[..., None] * offsets.T.reshape(*self.shifts.shape, 1, -1)
        chances = counted.chances[..., None] * np.exp(np.clip(tilts, -5, 5))
        return chances / chances.sum(2, keepdims=True)

    @cached_property
    def _names(self) -> list[str]:
        return [f"offset of pair {pair}" for pair in range(self.shifts.size)]

    @cached_property
    def _task(self) -> FiniteMDP:
        """With a feature for each pair, whose weight is its offset."""
        task = self.surface.study.task
        own = np.diag(self.shifts.ravel()).reshape(*self.shifts.shape, 1, -1)
        own = np.broadcast_to(own, (*task.successors.shape, self.shifts.size))
        features = np.concatenate([task.features, own], -1)
        return replace(task, features=features, feature_names=(*task.feature_names, *self._names))
