"""A fit's rows of estimates: one confidence set, united over all that is not rejected."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from ragirl_ray.estimates import Estimate, Finding, Fit
from ragirl_ray.model import Agent
from ragirl_ray.reasons import Reason
from ragirl_ray.risk import Parameter
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.profile import Profile, curve, profiled, wald


def held_at(name: str, value: float) -> Estimate:
    return Estimate(parameter=name, estimate=value, low=value, high=value, fixed=True)


def left_open(parameter: Parameter) -> Estimate:
    low, high = parameter.limits
    return Estimate(parameter=parameter.name, estimate=None, low=low, high=high)


def unidentified(agent: Agent, fit: Fit, why: Finding) -> Fit:
    """The fit, where the data bound nothing."""
    fixed = agent.problem.fixed
    rows = [
        held_at(name, fixed[name]) if name in fixed else left_open(parameter)
        for name, parameter in agent.parameters.items()
    ]
    return fit.model_copy(update={"estimates": rows}).plus(why)


def profile_of(peaks: Sequence[Peak], rough: bool) -> Profile:
    """Around the first peak, and any others of the same sign that come near it."""
    top, *others = peaks
    same = [other for other in others if other.criterion is top.criterion]
    return wald(top) if rough else profiled(top, same)


def with_intervals(
    agent: Agent, fit: Fit, profile: Profile, peaks: Sequence[Peak], drawn: bool = False
) -> Fit:
    """The profile's intervals, united with those of the opposite reward if it is not rejected."""
    top, update = profile.peak, dict[str, object](estimates=rows_of(agent, profile))
    if drawn and "aversion" in top.space.names:
        cutoff = top.cutoffs[top.space.names.index("aversion")]
        update |= {"curve": curve(profile, "aversion"), "cutoff": float(cutoff)}
    fit = fit.model_copy(update=update)
    if mirror := opposite(agent, top, peaks):
        rows = rows_of(agent, wald(mirror))
        fit = united(agent, fit, fit.model_copy(update={"estimates": rows}))
    if top.settled and not profile.higher:
        return fit
    sentence = "The search for the best parameters did not settle. Hold one with --fix."
    return fit.plus(Reason.OPTIMISER.found(sentence))


def opposite(agent: Agent, top: Peak, peaks: Sequence[Peak]) -> Peak | None:
    """The best peak whose reward has the other sign, unless the data reject it."""
    setter = agent.scale_setter
    others = [peak for peak in peaks if peak.values[setter] != top.values[setter]]
    standing = (peak for peak in others if contends(top, peak, top.criterion.level(peak)))
    return max(standing, key=lambda peak: peak.height, default=None)


def contends(top: Peak, rival: Peak, level: float) -> bool:
    """Whether a rival survives a likelihood ratio test at this level, or the peak's noise."""
    least = top.cutoffs.min() if len(top.point) else 0
    return 2 * (top.height - rival.height) < max(chdtri(1, level), least)


def united(agent: Agent, fit: Fit, rival: Fit) -> Fit:
    """The fit's estimates, with intervals that hold the rival's too."""
    others, setter = {row.parameter: row for row in rival.estimates}, agent.scale_setter
    rows = [spanning(row, others.get(row.parameter, row)) for row in fit.estimates]
    fit, own, other = fit.model_copy(update={"estimates": rows}), fit[setter], rival[setter]
    return fit if (own.low, own.high) == (other.low, other.high) else either_sign(fit, setter)


def spanning(row: Estimate, rival: Estimate) -> Estimate:
    if row.fixed:
        return row
    ends = np.array([row.low, row.high, rival.low, rival.high], float).tolist()
    tests = [each.p_value for each in (row, rival) if each.p_value is not None]
    p_value = max(tests) if len(tests) == 2 else None
    return row.model_copy(update={"low": min(ends), "high": max(ends), "p_value": p_value})


def either_sign(fit: Fit, setter: str) -> Fit:
    """The weight that sets the scale is then no longer held, but lies at -1 or 1."""
    either = Estimate(parameter=setter, estimate=fit[setter].estimate, low=-1, high=1)
    rows = [either if row.parameter == setter else row for row in fit.estimates]
    sentence = f"A reward of the opposite sign fits as well. Give it, as with --fix {setter}=1."
    return fit.model_copy(update={"estimates": rows}).plus(Reason.SIGN.found(sentence))


def rows_of(agent: Agent, profile: Profile) -> list[Estimate]:
    values, spans = profile.peak.values, profile.spans

    def row(name: str, parameter: Parameter) -> Estimate:
        if name not in spans:
            return held_at(name, values[name])
        low, high = spans[name]
        empty = any(profile.ran_off(name)) or (low, high) == parameter.limits
        estimate = None if empty else float(np.clip(values[name], low, high))
        return Estimate(parameter=name, estimate=estimate, low=low, high=high)

    return [row(*each) for each in agent.parameters.items()]
