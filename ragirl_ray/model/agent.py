"""The one model of a chooser, which fitting, `predict` and `simulate` all use."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ragirl_ray import mdp
from ragirl_ray.estimates import Fit
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.mdp.bellman import backward
from ragirl_ray.model.problem import Problem
from ragirl_ray.model.rules import RULES
from ragirl_ray.model.rules.offer import Offer
from ragirl_ray.model.weighting import WEIGHTING, RankDependent
from ragirl_ray.risk import Parameter, Preference, Scope, preference
from ragirl_ray.risk.interface import Values
from ragirl_ray.risk.objective import Objective


@dataclass(frozen=True, eq=False)
class Agent:
    """All of a decision maker but the values of its parameters, which may come in batches."""

    problem: Problem
    preference: Preference
    scope: Scope = "decision"  # what it judges by its preference
    stationary: bool = False  # it cannot see the step

    @classmethod
    def of(cls, fit: Fit, problem: Problem) -> Self:
        """The inverse of `described`."""
        agent = cls(problem, preference(fit.risk), fit.scope or "decision", fit.stationary)
        linked = fit.population.get("links", ())
        return agent.setting([*(row.parameter for row in fit.estimates), *linked])  # type: ignore[misc]

    def setting(self, names: Collection[str]) -> Self:
        """With the departures among these names in use."""
        problem = self.problem
        possible = [*(each.name for each in problem.departures(self.preference)), *problem.extras]
        return self.freeing(*(n for n in possible if n in names and n not in self.parameters))

    def described(self, method: str, **fields: Any) -> Fit:
        """A fit of this agent. All estimators go through here, so that none stores only part."""
        own = {"risk": self.preference.label, "scope": self.scope, "stationary": self.stationary}
        return Fit.model_validate({"estimates": [], "method": method} | own | fields)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return self.problem.parameters(self.preference)

    @property
    def scale_setter(self) -> str:
        return self.problem.scale_setter(self.preference)

    @property
    def possible(self) -> bool:
        """Only the chances of a single decision can be weighted."""
        return self.scope == "decision" or WEIGHTING.name not in self.parameters

    def freeing(self, *names: str) -> Self:
        return replace(self, problem=self.problem.freeing(*names))

    def objective(
        self, task: FiniteMDP, values: Values, odds: np.ndarray | None = None
    ) -> Objective:
        """`odds` [state, action, outcome, batch] are believed in place of the task's own."""
        names = {"temperature", *(f"weight:{name}" for name in task.feature_names), *self._own}
        own = {name: value for name, value in values.items() if name in names}
        gamma = values.get("discount", self.problem.gamma)
        judge = RankDependent(inner=self.preference) if WEIGHTING.name in own else self.preference
        named = Objective.named(judge, task.feature_names, own, gamma)
        return named if odds is None else replace(named, chances=odds)

    def log_policy(self, task: FiniteMDP, values: Values) -> np.ndarray:
        """[step, state, action, batch]"""
        return self.acted(task, self.planned(task, values), values)[0]

    def acted(
        self,
        task: FiniteMDP,
        logs: np.ndarray,
        values: Values,
        states: np.ndarray | slice = slice(None),
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """A plan's log-probabilities [..., state, action, batch] after any lapse or other rule,
        and the factor by which a small change in each logit gets through those.
        """
        passed: np.ndarray | float = 1.0
        for rule in RULES:
            logs, share = rule.applied(logs, Offer(self.problem.labels, task, states), values)
            passed = passed * share
        return logs, passed

    def planned(
        self, task: FiniteMDP, values: Values, odds: np.ndarray | None = None, **search: Any
    ) -> np.ndarray:
        """The log-policy that it intends. `search` holds the options of `mdp.log_policy`."""
        objective = self.objective(task, values, odds)
        return mdp.log_policy(task, objective, self.scope, stationary=self.stationary, **search)

    def one_shot(self, task: FiniteMDP, values: Values, states: np.ndarray) -> np.ndarray:
        """[cell, action, batch] in states [cell] that end the episode, at values [cell, batch]."""
        planned = mdp.one_shot(task, self.objective(task, values), states)
        return self.acted(task, planned, values, states)[0]

    @cached_property
    def _own(self) -> list[str]:
        """The preference's parameters, and the weighting that it may be given."""
        own = *self.preference.parameters(self.problem.disturbances), *self.preference.departures()
        return [each.name for each in (*own, WEIGHTING)]


class Valuer(Agent):
    """Gives each option's certainty equivalent where an agent gives its log-probability."""

    def log_policy(self, task: FiniteMDP, values: Values) -> np.ndarray:
        return backward(task, self.objective(task, values), worths=True).log_policy

    def one_shot(self, task: FiniteMDP, values: Values, states: np.ndarray) -> np.ndarray:
        return mdp.one_shot(task, self.objective(task, values), states, worths=True)
