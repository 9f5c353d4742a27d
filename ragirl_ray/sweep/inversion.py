"""Inverts one expert from its policy and stored episodes, then joins the truth on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
from pydantic import BaseModel, ConfigDict

from ragirl_ray import inverse, risk
from ragirl_ray.classic.methods import METHODS as CLASSIC
from ragirl_ray.envs import BatchedEnv
from ragirl_ray.envs.finite import all_observations, states_of
from ragirl_ray.envs.gridworld import Gridworld
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError, unknown
from ragirl_ray.estimates import Estimate, Fit, Progress, Route
from ragirl_ray.experts.settings import Expert
from ragirl_ray.inverse import counts
from ragirl_ray.inverse.problem import AVERSION, rescaled
from ragirl_ray.inverse.verdicts import doubted
from ragirl_ray.policies import Policy

METHODS = ("gmm", "girl", "neutral-girl", *CLASSIC)
FAR_FROM_CONVERGED = 5  # the gradient, in units of its noise; 1 is converged
PILOT_STEPS = 50_000
Shards = Callable[[], Iterable[Episodes]]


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
            if method in CLASSIC and expert.env.example.mdp is None:
                raise InputError(f"methods: {method} needs few states, as the gridworld has.")
        for measure in self.measures(expert):
            self.problem(expert).held(measure)

    def measures(self, expert: Expert) -> list[risk.Measure]:
        return list(dict.fromkeys(map(risk.measure, self.fit or [expert.risk])))

    def problem(self, expert: Expert) -> inverse.Problem:
        env = expert.env.example
        sign = float(np.sign(env.weights[0]))
        return inverse.Problem(env.feature_names, expert.gamma, self.fix, sign)


def invert_expert(
    expert: Expert, inversion: Inversion, policy: Policy, shards: Shards
) -> list[Fit]:
    env, problem, methods = expert.env.example, inversion.problem(expert), inversion.methods
    seen = _Observed(env, problem, policy, shards)
    measures, fits = inversion.measures(expert), []
    moments = seen.moments(measures)
    if "gmm" in methods:
        fits += inverse.compare([seen.fit_gmm(each) for each in moments])
    if "girl" in methods:
        if expert.training.step == "adam":  # every layer was converged, as in the thesis
            moments = seen.whole(measures, expert.training.estimator)
        fits += [inverse.fit_girl(each, problem, env.simplex) for each in moments]
    if "neutral-girl" in methods:
        neutral = replace(problem, fixed=problem.fixed | {"aversion": 0.0})
        fits.append(inverse.fit_girl(moments[0], neutral, env.simplex, "neutral-girl"))
    fits += [seen.classic(method) for method in methods if method in CLASSIC]
    return [_with_truth(fit, expert, problem) for fit in fits]


def unless_unfinished(fits: list[Fit], last: Progress) -> list[Fit]:
    """Withholds `ok` from an expert whose training stopped far from any stationary point."""
    if last.gradient_to_noise is not None and last.gradient_to_noise <= FAR_FROM_CONVERGED:
        return fits
    doubts = ["Training stopped far from convergence. Raise training.max_steps."]
    return [doubted(fit, doubts, []) if fit.method == "gmm" else fit for fit in fits]


def route(expert: Expert, policy: Policy) -> Route | None:
    env = expert.env.example
    if not isinstance(env, Gridworld):
        return None
    choices = policy.probabilities(all_observations(env.mdp.states, env.horizon))
    return env.route(choices.reshape(env.horizon, env.mdp.states, -1))


@dataclass(frozen=True)
class _Observed:
    """All that the inverse sees. Of the environment it reads the dynamics, never the weights."""

    env: BatchedEnv
    problem: inverse.Problem
    policy: Policy
    shards: Shards

    def moments(self, measures: list[risk.Measure]) -> list[inverse.Moments]:
        exact = [m for m in measures if m.has_exact and self.env.mdp is not None]
        found = dict(zip(exact, self._counted(exact) if exact else [], strict=True))
        if rest := [m for m in measures if m not in exact]:
            found |= zip(rest, self._sampled(rest), strict=True)
        return [found[measure] for measure in measures]

    def fit_gmm(self, moments: inverse.Moments) -> Fit:
        return inverse.fit(moments, self.problem, self.env.mdp)

    def whole(self, measures: list[risk.Measure], estimator: str) -> list[inverse.Moments]:
        # One shard: a measure that is no polynomial keeps thousands of numbers for each episode.
        first = islice(self.shards(), 1)
        kind = "reinforce" if estimator == "reinforce" else "gpomdp"
        return inverse.whole(self.policy, first, measures, self.problem, kind)  # type: ignore[arg-type]

    def classic(self, method: str) -> Fit:
        assert self.env.mdp is not None
        weights = CLASSIC[method](self.env.mdp, next(iter(self.shards())), self.problem.gamma)
        values = (weights / abs(weights[0])).tolist() if weights[0] else [None] * len(weights)
        rows = [
            Estimate(parameter=name, estimate=value, fixed=name == self.problem.names[0])
            for name, value in zip(self.problem.names, values, strict=False)
        ]
        return Fit(risk="neutral", method=method, estimates=rows)

    def _sampled(self, measures: list[risk.Measure]) -> list[inverse.Moments]:
        shards = iter(self.shards())
        first = next(shards)
        clusters, pilot = len(first) // first.siblings, next(first.batches(PILOT_STEPS))
        rest = chain([first], shards)
        return inverse.sampled(self.policy, pilot, rest, clusters, measures, self.problem.gamma)

    def _counted(self, measures: list[risk.Measure]) -> list[inverse.Moments]:
        assert self.env.mdp is not None
        states, actions, horizon = self.env.mdp.states, self.env.mdp.actions, self.env.horizon
        numbered = ((shard, states_of(shard.observations)) for shard in self.shards())
        counted = counts.count(numbered, states, actions, horizon)
        model = counts.estimate(
            counted, self.env.feature_names, horizon, np.arange(states)[:, None]
        )
        grid, gamma = all_observations(states, horizon), self.problem.gamma
        return [
            inverse.Counted(model, counted, self.policy, grid, m, gamma, False) for m in measures
        ]


def _with_truth(fit: Fit, expert: Expert, problem: inverse.Problem) -> Fit:
    """The true parameters on the fit's scale. Aversion compares only within one measure."""
    true = expert.objective
    theta = np.array([*true.weights, true.aversion, true.temperature, 0.0])
    setter = problem.names[0]
    if fit.method not in CLASSIC:
        setter = problem.scale_setter(risk.measure(fit.risk))
    index, held = problem.names.index(setter), fit[setter].estimate
    if expert.env.example.simplex and "girl" in fit.method:
        factor = 1.0
    elif not theta[index] or (setter == "aversion" and fit.risk != expert.risk):
        return fit
    elif fit.method in CLASSIC or setter not in problem.fixed:
        factor = 1 / abs(theta[index])
    else:
        factor = (held / theta[index]) ** (-1 if setter == "aversion" else 1)
    if factor < 0:
        return fit
    truths = dict(zip(problem.names, rescaled(theta, factor, true.measure).tolist(), strict=False))
    if fit.risk != expert.risk and theta[AVERSION]:
        del truths["aversion"]
    rows = [row.model_copy(update={"truth": truths.get(row.parameter)}) for row in fit.estimates]
    return fit.model_copy(update={"estimates": rows})
