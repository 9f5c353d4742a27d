"""Each person's choices as counts, and their chooser's policy at many draws of their parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from ragirl_ray import mdp
from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.population.layout import Covariates, Layout
from ragirl_ray.inference.estimators.population.sites import Block
from ragirl_ray.inference.evidence.odds.states import States
from ragirl_ray.model import Agent

AT_ONCE = 1 << 15  # states times draws: few enough to stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Cells:
    """A condition, a step and a state in which something was chosen. They are sorted by person."""

    people: np.ndarray  # [cell]
    conditions: np.ndarray
    steps: np.ndarray  # all 0 in a task without a horizon
    states: np.ndarray
    counts: np.ndarray  # [cell, action]

    @classmethod
    def of(
        cls, episodes: Episodes, rows: np.ndarray, states: States, covariates: Covariates
    ) -> Self:
        """From these rows of the episodes, which are the covariates' rows."""
        steps, count, _ = states.grid.shape
        shape = len(covariates.owners), steps, count
        places = covariates.conditions, episodes.steps[rows] % steps, states.numbers(episodes)[rows]
        cells, numbers = np.unique(np.ravel_multi_index(places, shape), return_inverse=True)
        flat = numbers * states.actions + episodes.actions[rows]
        counts = np.bincount(flat, minlength=len(cells) * states.actions).astype(float)
        conditions, when, where = np.unravel_index(cells, shape)
        people = covariates.owners[conditions]
        return cls(people, conditions, when, where, counts.reshape(len(cells), -1))

    @cached_property
    def edges(self) -> np.ndarray:
        """[person + 1]: each one's first cell."""
        return np.searchsorted(self.people, np.arange(self.people[-1] + 2))


@dataclass(frozen=True, eq=False)
class Panel:
    study: Study
    agent: Agent
    layout: Layout
    cells: Cells

    def blocks(self, draws: int, odds: np.ndarray | None = None) -> Iterator[Block]:
        """Everybody, in runs of a good size for this many draws.

        With `odds` [state, action, outcome, draw], each draw believes its own chances.
        """
        edges, conditions = self.cells.edges, np.bincount(self.layout.covariates.owners)
        work = np.diff(edges) if self._one_shot else conditions * self._width / 4
        runs = np.flatnonzero(np.diff((work.cumsum() - work) * draws // AT_ONCE, prepend=-1))
        for first, last in zip(runs, [*runs[1:], len(work)], strict=True):
            cells = slice(edges[first], edges[last])
            starts, solve = edges[first:last] - cells.start, partial(self._log_policy, cells, odds)
            yield Block(slice(first, last), starts, self.cells.counts[cells], solve)

    def flawless(self, points: np.ndarray) -> bool:
        """Whether, at [person, dimension], every choice made is its chooser's likeliest."""
        for block in self.blocks(1):
            logs = block.log_policy(points[block.people, None])[..., 0]
            if block.counts[logs < logs.max(1, keepdims=True)].any():
                return False
        return True

    def _log_policy(self, cells: slice, odds: np.ndarray | None, points: np.ndarray) -> np.ndarray:
        """[cell, action, draw], at points [person, draw, dimension] for these cells' people."""
        conditions, draws = self.cells.conditions[cells], points.shape[1]
        first, last, owners = conditions[0], conditions[-1] + 1, self.layout.covariates.owners
        values = self.layout.values(points[owners[first:last] - owners[first]], slice(first, last))
        found = []
        if self._one_shot:
            for part in _slices(len(conditions), 2 * AT_ONCE // draws):
                own = {n: x[conditions[part] - first] for n, x in values.items()}
                states = self.cells.states[cells][part]
                found.append(self.agent.one_shot(self.study.task, self.layout.held | own, states))
        else:
            for part in _slices(last - first, 8 * AT_ONCE // (self._width * draws)):
                own = {name: value[part] for name, value in values.items()}
                found.append(self._solved(slice(first + part.start, first + part.stop), own, odds))
        return found[0] if len(found) == 1 else np.concatenate(found)

    def _solved(
        self, conditions: slice, values: dict[str, np.ndarray], odds: np.ndarray | None
    ) -> np.ndarray:
        """[cell, action, draw] in these conditions, for values [condition, draw]."""
        count, draws = next(iter(values.values())).shape
        cells = slice(*np.searchsorted(self.cells.conditions, [conditions.start, conditions.stop]))
        study, states = self.study, self.cells.states[cells]
        if self._apart:
            task, states = mdp.reachable(study.task, states)
            study = replace(study, task=task)
        flat = {name: value.ravel() for name, value in values.items()}
        odds = None if odds is None else np.tile(odds, count)
        logs = study.planned(self.agent, self.layout.held | flat, odds, self._pooled)
        logs = self.agent.acted(study.task, logs, flat | self.layout.held)[0]
        shape = logs.shape[:3]
        logs = np.broadcast_to(logs, (*shape, count * draws)).reshape(*shape, count, draws)
        steps = self.cells.steps[cells] % len(logs)
        return logs[steps, states, :, self.cells.conditions[cells] - conditions.start]

    @cached_property
    def _known(self) -> bool:
        """Whether a state's choice rests on nothing but what is known to lie ahead of it."""
        return self.agent.scope == "decision" and not self.study.counted

    @cached_property
    def _one_shot(self) -> bool:
        task = self.study.task
        return self._known and not (task.probabilities[task.successors < task.states] > 0).any()

    @cached_property
    def _reach(self) -> int:
        """How many states lie ahead of the condition that has the most cells."""
        busiest = self.cells.conditions == np.bincount(self.cells.conditions).argmax()
        return mdp.reachable(self.study.task, self.cells.states[busiest])[0].states

    @cached_property
    def _apart(self) -> bool:
        """Whether people meet such different states that each one's are best solved alone."""
        return self._known and 4 * self._reach < self.study.task.states

    @cached_property
    def _width(self) -> int:
        """The outcomes that one solution covers."""
        task = self.study.task
        states = self._reach if self._apart else task.states
        return (task.horizon or 1) * states * task.successors[0].size

    @cached_property
    def _pooled(self) -> np.ndarray | None:
        """[step, state, action, 1]: the log-policy from which to seek each fixed point."""
        if self._apart or (self.agent.scope == "decision" and self.study.problem.gamma == 1):
            return None
        free = {name: self.layout.natural((name, ()), np.zeros(1)) for name in self.layout.links}
        return self.study.planned(self.agent, self.layout.held | free)


def _slices(count: int, size: int) -> list[slice]:
    return [slice(at, min(at + max(size, 1), count)) for at in range(0, count, max(size, 1))]
