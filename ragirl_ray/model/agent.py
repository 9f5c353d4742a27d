"""The one model of a chooser, which fitting, `predict` and `simulate` all use."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ragirl_ray import mdp
from ragirl_ray.estimates import Fit
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model.problem import Problem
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
        return cls(problem, preference(fit.risk), fit.scope or "decision", fit.stationary)

    def described(self, method: str, **fields: Any) -> Fit:
        """A fit of this agent. All estimators go through here, so that none stores only part."""
        own = {"risk": self.preference.label, "scope": self.scope, "stationary": self.stationary}
        return Fit.model_validate({"estimates": [], "method": method} | own | fields)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return self.problem.parameters(self.preference)

    @property
    def scale_setter(self) -> str:
        return self.problem.scale_setter(self.preference)

    def objective(
        self, task: FiniteMDP, values: Values, odds: np.ndarray | None = None
    ) -> Objective:
        """`odds` [state, action, outcome, batch] are believed in place of the task's own."""
        paid = {f"weight:{name}" for name in task.feature_names}
        unpaid = set(self.problem.weights) - paid  # in a counterfactual task
        own = {name: value for name, value in values.items() if name not in unpaid}
        named = Objective.named(self.preference, task.feature_names, own, self.problem.gamma)
        return named if odds is None else replace(named, chances=odds)

    def log_policy(
        self, task: FiniteMDP, values: Values, odds: np.ndarray | None = None, **search: Any
    ) -> np.ndarray:
        """[step, state, action, batch]. `search` holds the options of `mdp.log_policy`."""
        objective = self.objective(task, values, odds)
        return mdp.log_policy(task, objective, self.scope, stationary=self.stationary, **search)

    def one_shot(self, task: FiniteMDP, values: Values, states: np.ndarray) -> np.ndarray:
        """[cell, action, batch] in states [cell] that end the episode, at values [cell, batch]."""
        return mdp.one_shot(task, self.objective(task, values), states)
