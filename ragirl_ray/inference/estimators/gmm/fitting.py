"""From moments to a solution: the estimates, and how well they zero the gradient."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ragirl_ray.estimates import Estimate, Finding, Fit
from ragirl_ray.inference.estimators.departures import Trial, called_for, trials, with_departures
from ragirl_ray.inference.estimators.gmm import diagnostics
from ragirl_ray.inference.estimators.gmm.criteria import Updated
from ragirl_ray.inference.estimators.gmm.gradient import Gradient
from ragirl_ray.inference.estimators.gmm.moments import Moments
from ragirl_ray.inference.estimators.gmm.roots import Root, assess
from ragirl_ray.inference.estimators.gmm.search import searched
from ragirl_ray.inference.estimators.rows import profile_of, unidentified, with_intervals
from ragirl_ray.inference.estimators.solution import Solution
from ragirl_ray.model import Agent
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.levels import PLAIN

# Why a root says nothing, if it lies on a ridge of others, however sharp the criterion is there.
Emptiness = Callable[[Agent, Peak], Finding | None]


def solved(
    moments: Moments,
    agent: Agent,
    also: Mapping[str, float] = {},
    empty: Emptiness = lambda *_: None,
) -> tuple[Solution, list[Peak]]:
    """Also gives the peaks, best first; none if the moments are too few to have any.

    The values in `also` are held besides those that the agent holds.
    """

    def signs(agent: Agent) -> list[dict[str, float]]:
        return [held | dict(also) for held in agent.problem.held(agent.preference)]

    fit = agent.described("gmm", gradients=moments.source)
    unknowns = len(Gradient(moments, agent.problem, signs(agent)[0]).space.axes)
    if few := diagnostics.too_few(moments, unknowns):
        return Solution(agent, unidentified(agent, fit, few)), []
    freed: list[Trial] = []
    while True:
        root, peaks = searched(moments, agent.problem, signs(agent))
        names = agent.problem.open_candidates * (agent.problem.auto and root.freedom > 0)
        tried = trials(agent, peaks[0], names, partial(_widened, peaks[0]))
        tried = [_unslackened(each, root) for each in tried]
        if not (trial := called_for(tried, freed)):
            break
        agent, freed = trial.agent, [*freed, trial]
    test, (mean, equivalent) = root.test, moments.worth(root.gradient.at(root.point))
    fit = fit.model_copy(
        update={
            "criterion": test.statistic,
            "freedom": test.freedom,
            "unexplained": root.unexplained,
            "mean_return": mean,
            "certainty_equivalent": equivalent,
        }
    )
    fit = fit.plus(
        diagnostics.misfit(fit, test, moments, root.gradient.sane(root.point)),
        diagnostics.untested(test),
        diagnostics.untried(moments),
    )

    if why := empty(agent, peaks[0]):
        return Solution(agent, unidentified(agent, fit, why)), peaks

    def finish(fit: Fit, rough: bool) -> Fit:
        profile = profile_of(peaks, rough)  # which may come upon a higher peak
        if profile.peak is not peaks[0] and (why := empty(agent, profile.peak)):
            return unidentified(agent, fit, why)
        fit = with_intervals(agent, fit, profile, peaks, drawn=not rough)
        rows = [_with_own_error(row, agent, root) for row in fit.estimates]
        return with_departures(fit.model_copy(update={"estimates": rows}), freed, tried)

    return Solution(agent, fit, test, finish), peaks


def _widened(base: Peak, _: Agent, name: str) -> Updated:
    """With one more weight free, under the same slack."""
    assert isinstance(base.criterion, Updated)
    held = {key: value for key, value in base.space.held.items() if key != name}
    return replace(base.criterion, gradient=replace(base.criterion.gradient, held=held))


def _unslackened(trial: Trial, root: Root) -> Trial:
    """A departure that was left out passes for slack, so the test uses only what it leaves.

    A slack that stays fixed favours a candidate that cancels a part of the reward, noise and all.
    So it is freed only if J with no slack falls too, between the same two points.
    """
    if not root.slack.erring:
        return trial
    spare = max(root.freedom - 1, 1)
    left = trial.peak.height / trial.base.height * root.freedom / spare
    trial = replace(trial, scale=1 / min(max(left, root.freedom / root.statistic), 1))
    if root.gradient.moments.source != "sampled" or trial.gain < PLAIN:
        return trial
    assert isinstance(criterion := trial.peak.criterion, Updated)
    wide = assess(criterion.gradient, trial.top.point).statistic
    return replace(trial, confirmed=max(root.statistic - wide, 0) / max(wide / spare, 1))


def _with_own_error(row: Estimate, agent: Agent, root: Root) -> Estimate:
    """Adds, in quadrature, the factor by which a network may miss its own parameter.

    It learnt from samples, so it is less sure of an aversion the rarer the episodes that carry
    it, at the largest aversion that it may have. A normal utility has a kurtosis of 3.
    """
    moments, value, (low, high) = root.gradient.moments, row.estimate, row.ends
    deviation, at = moments.setting.own_error, root.gradient.at(root.point)
    if row.parameter == "aversion":
        if deviation and np.isfinite(far := max(low, high, key=abs)):
            deviation *= max(moments.kurtosis(replace(at, aversion=far)) / 3, 1) ** 0.25
        deviation = np.hypot(deviation, moments.doubt(at))
    if not deviation or value is None or row.parameter == agent.scale_setter:
        return row
    down, up = sorted(value * np.expm1(np.sqrt(PLAIN) * deviation * np.array([-1, 1])))
    ends = value - np.hypot(value - low, down), value + np.hypot(high - value, up)
    low, high = np.clip(ends, *agent.parameters[row.parameter].limits).tolist()
    return row if row.fixed else row.model_copy(update={"low": low, "high": high})
