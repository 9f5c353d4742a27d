"""A task with the choices made in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import xlogy

from ragirl_ray import mdp
from ragirl_ray.errors import InputError, Uninformative
from ragirl_ray.inference.estimators.likelihood.choices import Choices
from ragirl_ray.inference.estimators.likelihood.effort import (
    COSTLY,
    EXACT,
    MOST_CHEAP,
    SEARCHED,
    Budget,
)
from ragirl_ray.inference.estimators.likelihood.space import spread
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.evidence.odds.states import Source
from ragirl_ray.inference.evidence.odds.uncertainty import Uncertainty
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.mdp.chain import Chain
from ragirl_ray.model import Agent, Problem
from ragirl_ray.model.observed import paying
from ragirl_ray.model.rules import stakes
from ragirl_ray.risk.interface import Values

PILOT_CELLS, PILOT_MOVES = (500, 2_000), 100_000  # the cells' limits, and their outcomes in all


@dataclass(frozen=True, eq=False)
class Study:
    task: FiniteMDP
    choices: Choices
    problem: Problem
    counted: Uncertainty | None = None  # of the task's odds, where they are not known
    source: Source = "counted"
    # [state]: the observed numbers that could be features of the reward too
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, evidence: Evidence, needs: str) -> Self:
        """`needs` names what the odds are for."""
        if (states := evidence.states) is None:
            raise InputError(
                f"{needs} needs the odds of each option. State them with --task, give a finite "
                "--dynamics, or --observe few enough states to count them."
            )
        problem = evidence.problem
        if problem.fixed.get("temperature") == 0:
            raise InputError("The likelihood needs a temperature above 0. Use --method gmm.")
        task, choices, model = states.task, Choices.of(states.counts), states.model
        allowed = task.allowed[choices.states]
        if model.tries is None and choices.totals[~allowed].any():
            raise InputError("The log holds an action that its dynamics make unavailable.")
        if (allowed.sum(1) < 2).all():
            raise Uninformative("In no state is there a choice between two known options.")
        if len(problem.labels) != task.actions:
            problem = replace(problem, labels=tuple(map(str, range(task.actions))))
        sizes = stakes.of_states(task, choices.states)
        if (some := sizes > 0).any():
            typical = np.exp(np.average(np.log(sizes[some]), weights=choices.visits[some]))
            problem = replace(problem, stake=float(typical))
        study = cls(task, choices, problem, None, states.source, evidence.state_columns)
        study = study.posing(problem)
        for name in problem.feature_names[len(study.task.feature_names) :]:
            raise InputError(f"--free weight:{name} needs a number that differs between states.")
        if model.tries is None:
            return study
        counted = Uncertainty.of(model, (SEARCHED if study.width <= MOST_CHEAP else COSTLY).draws)
        return replace(study, choices=choices.among(allowed), counted=counted)

    def posing(self, problem: Problem) -> Self:
        """With any observed columns that the problem weighs as features of the task."""
        if (task := paying(self.task, problem, self.columns)) is self.task:
            return self
        return replace(self, task=task, problem=problem)

    @cached_property
    def stakes_vary(self) -> bool:
        sizes = stakes.of_states(self.task, self.choices.states)
        return not np.allclose(sizes / self.problem.stake, 1)

    @property
    def stated(self) -> bool:
        return self.source == "stated"

    @property
    def width(self) -> int:
        """The numbers in one log-policy."""
        return (self.task.horizon or 1) * self.task.states * self.task.actions

    @cached_property
    def sizes(self) -> dict[str, float]:
        """Each feature's spread, by the name of its weight."""
        sizes = spread(self.task, self.choices.states, self.task.features)
        return dict(zip(self.problem.weights, sizes.tolist(), strict=True))

    @cached_property
    def chance(self) -> np.ndarray:
        """[cell, action]: the log-probabilities of choosing at random; 0 for what cannot be."""
        allowed = self.task.allowed[self.choices.states]
        return allowed * -np.log(allowed.sum(1, keepdims=True))

    @cached_property
    def expected_height(self) -> float:
        """A little under the log-likelihood of a true model: a table's, less 1 for each entry."""
        made = self.choices.totals
        shares = made / np.maximum(self.choices.visits[:, None], 1)
        return float(xlogy(made, shares).sum() - np.count_nonzero(made))

    @cached_property
    def pilot(self) -> Self:
        """What is quick to search for a chooser who judges each decision: a part of the cells, or
        the odds taken as counted. Offsets can excuse anything where the fit is still far off.
        """
        if self.counted:
            return replace(self, counted=None)
        cells = np.clip(PILOT_MOVES // self.task.successors[0].size, *PILOT_CELLS)
        few = self.choices.spaced(int(cells))
        if few is self.choices or self.task.horizon:
            return self
        task, states = mdp.reachable(self.task, few.states)
        return replace(self, task=task, choices=replace(few, states=states))

    @cached_property
    def prospects(self) -> np.ndarray:
        """[state, action, outcome, feature]: a move's features and those that tend to follow."""
        made = self.by_step(self.choices.totals)
        policy = made.sum(0) + 1e-3 * self.task.allowed
        policy /= policy.sum(1, keepdims=True)
        gamma = min(self.problem.gamma, 1 - 1e-6)  # so that a loop has a value
        ahead = Chain(self.task, policy[None, ..., None], gamma).ahead(self.task.features, gamma)
        visits = made.sum(2) + 1e-3
        return np.einsum("ts,tsakf->sakf", visits / visits.sum(0), ahead)

    def by_step(self, values: np.ndarray) -> np.ndarray:
        """[..., cell, action] to [..., step, state, action]; 0 where nothing was chosen."""
        task = self.task
        dense = np.zeros((*values.shape[:-2], task.horizon or 1, task.states, task.actions))
        dense[..., self.choices.steps, self.choices.states, :] = values
        return dense

    def by_cell(self, log_policy: np.ndarray) -> np.ndarray:
        """[step, state, action, batch] to [batch, cell, action]; one step serves for all."""
        steps = self.choices.steps if len(log_policy) > 1 else 0
        return np.moveaxis(log_policy, -1, 0)[:, steps, self.choices.states]

    def effort(self, agent: Agent) -> Budget:
        if agent.scope == "decision" and not self.counted:
            return EXACT
        return SEARCHED if self.width <= MOST_CHEAP else COSTLY

    def planned(
        self,
        agent: Agent,
        values: Values,
        odds: np.ndarray | None = None,
        start: np.ndarray | None = None,
    ) -> np.ndarray:
        """[step, state, action, batch]. A fixed point must be found sooner from a `start`."""
        search = {"tolerance": self.effort(agent).precision, "rounds": 100 if start is None else 40}
        return agent.planned(self.task, values, odds, start=start, retry=False, **search)
