"""Hands one expert's policy and stored episodes to the inverse, and nothing that it may not see."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from ragirl_ray import risk
from ragirl_ray.classic.methods import METHODS as CLASSIC
from ragirl_ray.envs.finite import grid_of
from ragirl_ray.envs.gridworld import Gridworld
from ragirl_ray.errors import InputError, unknown
from ragirl_ray.estimates import Estimate, Fit, Route
from ragirl_ray.experts.ppo.settings import PPOExpert
from ragirl_ray.experts.settings import Expert
from ragirl_ray.inference import estimation
from ragirl_ray.inference.estimators.gmm import replica
from ragirl_ray.inference.evidence import Evidence, Sample
from ragirl_ray.inference.evidence.sources import Network
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model.problem import Problem
from ragirl_ray.policies import Policy
from ragirl_ray.sweep.truth import with_truth

METHODS = (*estimation.METHODS, *CLASSIC)


class Inversion(BaseModel):
    """The job file's `methods`, `fit` and `fix`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    methods: list[str] = ["gmm", "girl"]
    fit: list[str] | None = None  # by default the measure that the expert was trained on
    fix: dict[str, float] = {}

    def check(self, expert: Expert) -> None:
        for method in self.methods:
            if method not in METHODS:
                raise unknown("name in methods:", method, METHODS)
            if method in (*CLASSIC, "likelihood") and _task(expert) is None:
                raise InputError(
                    f"methods: {method} needs few states, as the gridworld has, and no LSTM."
                )
        self.problem(expert).check(list(self.measures(expert)))

    def measures(self, expert: Expert) -> list[risk.Measure]:
        return list(dict.fromkeys(map(risk.measure, self.fit or [expert.risk])))

    def problem(self, expert: Expert) -> Problem:
        return Problem(expert.env.example.feature_names, expert.gamma, self.fix)


def invert_expert(
    expert: Expert, inversion: Inversion, policy: Policy, sample: Sample
) -> list[Fit]:
    """Of the environment, the evidence takes only the features' names and the observation space."""
    env, measures, methods = expert.env.example, inversion.measures(expert), inversion.methods
    grid = None if (task := _task(expert)) is None else grid_of(task)
    evidence = Evidence(sample, inversion.problem(expert), Network(policy, grid))
    whole = expert.training.step == "adam"  # every layer was converged, as in the thesis
    replicated = ["girl"] * ("girl" in methods and (whole or env.simplex))
    own = [method for method in methods if method not in (*CLASSIC, *replicated)]
    fits = estimation.estimate(evidence, measures, own).result.fits if own else []
    if replicated:
        estimator = "reinforce" if expert.training.estimator == "reinforce" else "gpomdp"
        fits += replica.fits(evidence, measures, env.simplex, estimator if whole else None)  # type: ignore[arg-type]
    fits += [_classic(method, evidence, task) for method in methods if method in CLASSIC]
    return [with_truth(fit, expert, evidence.problem) for fit in fits]


def route(expert: Expert, policy: Policy) -> Route | None:
    env = expert.env.example
    if not isinstance(env, Gridworld) or _task(expert) is None:
        return None
    choices = policy.probabilities(np.concatenate(grid_of(env.mdp)))
    return env.route(choices.reshape(env.horizon, env.mdp.states, -1))


def _task(expert: Expert) -> FiniteMDP | None:
    """Where states are few, and the policy is a function of the state and the step alone."""
    encoded = isinstance(expert, PPOExpert) and expert.kept is not None
    return None if encoded else expert.env.example.mdp


def _classic(method: str, evidence: Evidence, task: FiniteMDP | None) -> Fit:
    """These risk-neutral methods are for comparison, and are given the true dynamics."""
    assert task is not None
    names, weights = (
        evidence.problem.weights,
        CLASSIC[method](task, evidence.episodes, evidence.problem.gamma),
    )
    values = (weights / abs(weights[0])).tolist() if weights[0] else [None] * len(weights)
    rows = [
        Estimate(parameter=name, estimate=value, fixed=name == names[0])
        for name, value in zip(names, values, strict=True)
    ]
    return Fit(risk="neutral", method=method, estimates=rows)
