"""The log-likelihood of some choices under a task's exact chooser, with its slopes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from ragirl_ray.inference.estimators.likelihood import offsets, variance
from ragirl_ray.inference.estimators.likelihood.effort import COSTLY, Budget
from ragirl_ray.inference.estimators.likelihood.prediction import Prediction, Scores
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.mdp.evaluation import LEAST_LOG
from ragirl_ray.model import Agent
from ragirl_ray.stats.criterion import Criterion, Peak, Slopes
from ragirl_ray.stats.differences import differences, stencil
from ragirl_ray.stats.space import Space

MOST_NUMBERS = 4_000_000  # in the log-policies that are held at once

Starts = np.ndarray | None  # [point, entry]: a log-policy and then its offsets, flat


@dataclass(frozen=True, eq=False)
class Surface(Criterion):
    study: Study
    agent: Agent
    space: Space
    # Of the last single point, which is most often where a climb ends.
    _latest: list[Scores] = field(default_factory=list, init=False)

    @property
    def effort(self) -> Budget:  # type: ignore[override]
        return self.study.effort(self.agent)

    def planned(
        self, points: np.ndarray, starts: Starts = None, odds: np.ndarray | None = None
    ) -> np.ndarray:
        """[step, state, action, batch]: at points [batch, axis], or one under a batch of odds."""
        task, start = self.study.task, None
        if starts is not None and starts.size:
            logs = starts[:, : starts.shape[1] - self._pairs]
            start = np.moveaxis(logs.reshape(len(starts), -1, task.states, task.actions), 0, -1)
        found = self.study.planned(self.agent, self.space.values(points), odds, start)
        return np.broadcast_to(found, (*found.shape[:3], max(len(points), found.shape[3])))

    def predict(
        self, points: np.ndarray, starts: Starts = None, counts: np.ndarray | None = None
    ) -> tuple[Prediction, np.ndarray]:
        """Also gives the solutions. Offsets fit all the choices, or each point's own `counts`."""
        study, policies = self.study, self.planned(points, starts)
        if study.counted:
            found = self._shifted(points, starts, policies, counts)
        else:
            found = Prediction(self._acted(points, policies), *np.empty((2, len(points), 0)))
        solutions = points[:, :0]
        if self.effort.searched or (self.agent.problem.gamma < 1 and not study.task.horizon):
            flat = np.moveaxis(policies, -1, 0).reshape(len(points), -1)
            solutions = np.hstack([flat, found.offsets])
        # A floor, so that one impossible choice leaves the others a say.
        return found._replace(logs=np.maximum(found.logs, LEAST_LOG, order="C")), solutions

    def solved(self, points: np.ndarray, starts: Starts = None) -> tuple[np.ndarray, np.ndarray]:
        """The heights, and the solutions."""
        parts = (self.predict(*part) for part in self._parts(points, starts, 1))
        found = [(each.heights(self.study.choices.totals), rest) for each, rest in parts]
        return np.concatenate([each[0] for each in found]), np.vstack([each[1] for each in found])

    def heights(self, points: np.ndarray, starts: Starts = None) -> np.ndarray:
        return self.solved(points, starts)[0]

    def scores(self, points: np.ndarray, starts: Starts = None) -> Scores:
        (count, size), step = points.shape, self.effort.step
        steps = np.where(points + step > self.space.bounds[1], -step, step)
        if self.effort is COSTLY:  # its neighbours then start from it, and take few rounds
            starts = self.predict(points, starts)[1]
        starts = starts if starts is None or len(starts) == 1 else starts.repeat(size + 1, 0)
        moved = stencil(points, steps).reshape(count * (size + 1), size)
        found, solutions = self.predict(moved, starts)
        parts = (differences(x.reshape(count, size + 1, *x.shape[1:]), steps) for x in found)
        at, slopes = (Prediction(*each) for each in zip(*parts, strict=True))
        return Scores(points, at, slopes, solutions[:: size + 1].copy())

    def slopes(self, points: np.ndarray, starts: Starts = None) -> Slopes:
        counts, parts = self.study.choices.totals, self._parts(points, starts, points.shape[1] + 1)
        if len(points) == 1:
            self._latest[:] = [self.scores(points.copy(), starts)]
            return self._latest[0].of(counts)
        return Slopes.joined(self.scores(*part).of(counts) for part in parts)

    def negligible(self, heights: np.ndarray) -> float:
        """Scoring crawls in a model that fits badly, so it stops at 0.1% of the lack of fit."""
        return 0.0 if self.study.stated else 1e-3 * (self.study.expected_height - heights.max())

    def details(self, peak: Peak) -> Scores:
        known = (each for each in self._latest if np.array_equal(each.points, peak.at.points))
        return next(known, None) or self.scores(peak.at.points, peak.at.solutions)

    def cutoffs(self, peak: Peak) -> np.ndarray:
        def believing(odds: np.ndarray) -> np.ndarray:
            return self._acted(
                peak.at.points, self.planned(peak.at.points, peak.at.solutions, odds)
            )

        return variance.cutoffs(self.study, peak, believing)

    def doubts(self, points: np.ndarray, plans: np.ndarray) -> offsets.Doubts:
        """What the errors of counted odds do to these planned log-policies."""
        return offsets.doubts(self.study, self.agent, self.space.values(points), plans)

    def offset(self, points: np.ndarray, plans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[batch, step, state, action]: the logits at the odds as counted, and their errors."""
        errors, undoing, _ = self.doubts(points, plans)
        undone = plans + np.moveaxis(undoing, 0, -1)
        values = self.space.values(points)
        logs, passed = self.agent.acted(self.study.task, log_softmax(undone, 2), values)
        passed = np.moveaxis(np.broadcast_to(passed, logs.shape), -1, 0)
        return np.moveaxis(logs, -1, 0), errors * passed

    def _acted(self, points: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """[batch, cell, action]"""
        logs = self.agent.acted(self.study.task, plans, self.space.values(points))[0]
        return self.study.by_cell(logs)

    @cached_property
    def _pairs(self) -> int:
        return self.study.task.states * self.study.task.actions * bool(self.study.counted)

    def _shifted(
        self, points: np.ndarray, starts: Starts, policies: np.ndarray, counts: np.ndarray | None
    ) -> Prediction:
        study, (logits, errors) = self.study, self.offset(points, policies)
        start = np.zeros(errors[:, 0].shape)
        if starts is not None:
            start += np.nan_to_num(starts[:, -self._pairs :]).reshape(-1, *start.shape[1:])
        made = study.by_step(study.choices.totals if counts is None else counts)
        made = made if len(policies) > 1 else made.sum(-3, keepdims=True)
        logs, found = offsets.shifted(logits, errors, made, start)
        flat = (part.reshape(len(points), -1) for part in (found, np.median(errors, 1)))
        return Prediction(study.by_cell(np.moveaxis(logs, 0, -1)), *flat)

    def _parts(
        self, points: np.ndarray, starts: Starts, columns: int
    ) -> Iterator[tuple[np.ndarray, Starts]]:
        size = max(MOST_NUMBERS // (self.study.width * columns), 1)
        for part in (slice(at, at + size) for at in range(0, len(points), size)):
            yield points[part], starts if starts is None or len(starts) == 1 else starts[part]
