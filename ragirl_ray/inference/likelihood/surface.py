"""The log-likelihood of some choices under a task's exact chooser, with its slopes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ragirl_ray.inference.likelihood import offsets
from ragirl_ray.inference.likelihood.effort import COSTLY, EXACT, Effort
from ragirl_ray.inference.likelihood.space import Space
from ragirl_ray.inference.likelihood.study import Chooser, Study
from ragirl_ray.mdp.evaluation import LEAST_LOG

MOST_NUMBERS = 4_000_000  # in the log-policies that are held at once


class Prediction(NamedTuple):
    """The leading axes are [point]; or [point, axis], for slopes. Known odds have no pairs."""

    logs: np.ndarray  # [..., cell, action]: log-probabilities
    offsets: np.ndarray  # [..., pair]: of each state and action, in standard errors
    errors: np.ndarray  # [..., pair]: those standard errors

    def heights(self, counts: np.ndarray) -> np.ndarray:
        """[point]: the log-likelihood of counts [cell, action] and the offsets; -inf for NaN."""
        heights = self.logs.reshape(len(self.logs), -1) @ counts.ravel()
        return np.where(np.isnan(heights), -np.inf, heights - (self.offsets**2).sum(1) / 2)


class Slopes(NamedTuple):
    heights: np.ndarray  # [point]
    gradients: np.ndarray  # [point, axis]
    informations: np.ndarray  # [point, axis, axis]: Fisher's

    @classmethod
    def of(cls, counts: np.ndarray, found: Prediction, slopes: Prediction) -> "Slopes":
        expected = np.exp(found.logs) * counts.sum(1, keepdims=True)
        expected = expected.reshape(len(expected), 1, -1)
        scores = slopes.logs.reshape(*slopes.logs.shape[:2], counts.size)
        # Scores have a mean of 0, and residuals cancel the error that a difference adds to it.
        gradients = scores @ (counts.ravel() - expected).mT
        gradients = (gradients - slopes.offsets @ found.offsets[..., None])[..., 0]
        informations = (scores * expected) @ scores.mT + slopes.offsets @ slopes.offsets.mT
        defined = np.isfinite(informations).all((1, 2))
        gradients[~defined], informations[~defined] = 0, 0
        return cls(np.where(defined, found.heights(counts), -np.inf), gradients, informations)

    @classmethod
    def joined(cls, parts: list["Slopes"]) -> "Slopes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class _Solved(NamedTuple):
    points: np.ndarray  # [point, axis]
    log_policies: np.ndarray  # [point, step, state, action]
    offsets: np.ndarray  # [point, pair]


@dataclass(frozen=True, eq=False)
class Surface:
    study: Study
    chooser: Chooser
    space: Space
    _solved: list[_Solved] = field(default_factory=list, init=False)  # lately, to start from

    @property
    def effort(self) -> Effort:
        return self.chooser.effort(self.study)

    def log_policy(self, points: np.ndarray, chances: np.ndarray | None = None) -> np.ndarray:
        """[step, state, action, batch]: at points [batch, axis], or one under a batch of odds."""
        objective = self.chooser.objective(self.study, self.space.values(points), chances)
        near = self._nearest(points)
        start = None if near is None else np.moveaxis(near.log_policies, 0, -1)
        found = self.chooser.log_policy(self.study, objective, start)
        return np.broadcast_to(found, (*found.shape[:3], max(len(points), found.shape[3])))

    def predict(self, points: np.ndarray, counts: np.ndarray | None = None) -> Prediction:
        """Offsets are fitted to all the choices, unless each point has its own `counts`."""
        study, policies = self.study, self.log_policy(points)
        found = Prediction(study.by_cell(policies), *np.empty((2, len(points), 0)))
        if study.counted:
            found = self._shifted(points, policies, counts)
        self._remember(_Solved(points, np.moveaxis(policies, -1, 0), found.offsets))
        # A floor, so that one impossible choice leaves the others a say.
        return found._replace(logs=np.maximum(found.logs, LEAST_LOG, order="C"))

    def heights(self, points: np.ndarray) -> np.ndarray:
        counts, parts = self.study.choices.totals, self._parts(points, 1)
        return np.concatenate([self.predict(part).heights(counts) for part in parts])

    def scores(self, points: np.ndarray) -> tuple[Prediction, Prediction]:
        """The prediction at each point, and its slopes along each axis."""
        (count, size), step = points.shape, self.effort.step
        steps = np.where(points + step > self.space.bounds[1], -step, step)
        moved = points[:, None] + np.eye(size + 1, size, -1) * steps[:, None]
        if self.effort is COSTLY:  # its neighbours then start from it, and take few rounds
            self.predict(points)
        found = self.predict(moved.reshape(count * (size + 1), size))
        parts = [part.reshape(count, size + 1, *part.shape[1:]) for part in found]
        slopes = (((part[:, 1:] - part[:, :1]).T / steps.T).T for part in parts)
        return Prediction(*(part[:, 0] for part in parts)), Prediction(*slopes)

    def slopes(self, points: np.ndarray) -> Slopes:
        counts, parts = self.study.choices.totals, self._parts(points, points.shape[1] + 1)
        return Slopes.joined([Slopes.of(counts, *self.scores(part)) for part in parts])

    def _shifted(
        self, points: np.ndarray, policies: np.ndarray, counts: np.ndarray | None
    ) -> Prediction:
        study, near = self.study, self._nearest(points)
        objective = self.chooser.objective(study, self.space.values(points))
        errors, undoing, _ = offsets.doubts(study, self.chooser, objective, policies)
        start = np.zeros(errors[:, 0].shape)
        start = start if near is None else near.offsets.reshape(start.shape)
        made = study.by_step(study.choices.totals if counts is None else counts)
        made = made if len(policies) > 1 else made.sum(-3, keepdims=True)
        logs, found = offsets.shifted(np.moveaxis(policies, -1, 0) + undoing, errors, made, start)
        flat = (part.reshape(len(points), -1) for part in (found, np.median(errors, 1)))
        return Prediction(study.by_cell(np.moveaxis(logs, 0, -1)), *flat)

    def _nearest(self, points: np.ndarray) -> _Solved | None:
        if not self._solved:
            return None
        known = _Solved(*map(np.concatenate, zip(*self._solved, strict=True)))
        nearest = ((points[:, None] - known.points) ** 2).sum(2).argmin(1)
        return _Solved(*(part[nearest] for part in known))

    def _remember(self, new: _Solved) -> None:
        if self.effort is EXACT and self.study.problem.gamma == 1:
            return  # with no loop, a start saves nothing
        defined = ~np.isnan(new.log_policies).any((1, 2, 3)) & ~np.isnan(new.offsets).any(1)
        if defined.any():
            self._solved.append(_Solved(*(part[defined] for part in new)))
            del self._solved[: -int(np.clip(MOST_NUMBERS // new.log_policies.size, 1, 4))]

    def _parts(self, points: np.ndarray, columns: int) -> list[np.ndarray]:
        size = max(MOST_NUMBERS // (self.study.width * columns), 1)
        return [points[at : at + size] for at in range(0, len(points), size)]
