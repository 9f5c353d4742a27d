"""Checks of a user's own preference on made-up outcomes, since a wrong slope gives a wrong fit
that nothing else would reveal.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ragirl_ray.errors import InputError, users_code
from ragirl_ray.risk.base import Measure, Quadratic
from ragirl_ray.risk.gamble import Gamble, Number
from ragirl_ray.risk.interface import Preference, Values
from ragirl_ray.risk.two_steps import TwoSteps

Claims = Iterator[tuple[bool, str]]  # whether each holds, and what is wrong if it does not
NAMES, NUDGE = ("first", "second"), 1e-6


def audit(preference: Preference) -> None:
    """Raises an InputError that names the first fault."""
    failed = f"{preference.label} failed on test outcomes, which may be batched"
    with users_code(failed), warnings.catch_warnings(action="ignore"):
        fault = next((fault for holds, fault in _claims(preference) if not holds), None)
    if fault:
        raise InputError(f"{preference.label} cannot be trusted: {fault}.")


def _claims(preference: Preference) -> Claims:
    yield hasattr(preference, "name"), "it has no `name`"
    parameters = preference.parameters(NAMES)
    names = [p.name for p in parameters]
    free = not any(name == "temperature" or name.startswith("weight:") for name in names)
    yield free and len(set(names)) == len(names), "each parameter needs a name of its own"
    for p in parameters:
        low, high = p.limits
        inside = all(
            low <= x <= high and (x > 0 or not p.positive) for x in (p.neutral, *p.typical)
        )
        yield inside, f"`neutral` and `typical` of {p.name} must lie within its limits"
    neutral = {p.name: p.neutral for p in parameters}
    typical = {p.name: np.interp([0.1, 0.9], [0, 1], p.typical) for p in parameters}
    if isinstance(preference, Measure):
        fields = type(preference).model_fields
        yield all(n in fields for n in names[1:]), "each parameter after aversion must be a field"
        plain = len(names) == 1 or not isinstance(preference, Quadratic)
        yield plain, "a measure with several parameters must subclass Measure itself"
        for values in ({name: typical[name][end] for name in names} for end in (0, 1)):
            yield from _of_episodes(preference, neutral, values)
            if preference.has_exact:
                yield from _of_exact(preference.having(values), values["aversion"])
    if "decision" in preference.scopes:
        yield from _of_decisions(preference, neutral, typical)


def _of_episodes(measure: Measure, neutral: Values, values: Values) -> Claims:
    outcomes, mass = np.random.default_rng(0).gamma(4, 0.5, 4000) - 1, np.ones(4000)
    plain, measure, aversion = measure.having(neutral), measure.having(values), values["aversion"]
    mean = plain.utility(outcomes, plain.anchor(outcomes, mass, 0.0), 0.0).mean()
    yield _same(mean, outcomes.mean()), "at its neutral values it is not the mean"
    # A quantile sits on a kink, so the mean utility need only turn close to the anchor.
    anchor = measure.anchor(outcomes, mass, aversion)
    near = [measure.utility(outcomes, anchor + t, aversion).mean() for t in (-0.02, 0, 0.02)]
    yield np.diff(near).prod() < 1e-16, "the mean of `utility` is not stationary at `anchor`"
    if "decision" in measure.scopes:
        few = outcomes[:20]
        found = measure.certainty_equivalent(Gamble(few, mass[:20] / 20), values)
        value = measure.utility(few, measure.anchor(few, mass[:20], aversion), aversion).mean()
        yield _same(found, value), "`certainty_equivalent` disagrees with `utility`"


def _of_exact(measure: Measure, aversion: float) -> Claims:
    rng = np.random.default_rng(0)
    chain = TwoSteps()
    rewards, way = rng.normal(size=chain.flow.shape[1:]), rng.normal(size=chain.flow.shape)
    way -= way.mean((2, 3), keepdims=True)
    outcomes, mass = chain.listed(rewards, measure.per_step)
    utility = measure.utility(outcomes, measure.anchor(outcomes, mass, aversion), aversion)
    value, slope = measure.exact(chain, rewards, aversion)
    yield _same(value, utility @ mass), "the value from `exact` disagrees with `utility`"
    moved = _slope(lambda t: TwoSteps(t * way).listed(rewards, measure.per_step)[1] @ utility)
    yield _same((slope * way).sum(), moved), "the slopes from `exact` disagree with `utility`"


def _of_decisions(preference: Preference, neutral: Values, typical: Values) -> Claims:
    rng, shape = np.random.default_rng(0), (3, 2, 4, 1)
    chances, named = rng.uniform(0.1, 1, shape), np.arange(-1, 2).reshape(3, 1, 1, 1)
    gamble = Gamble(rng.uniform(-1, 2, shape), chances / chances.sum(0), 3.0, named, NAMES)
    if np.isnan(preference.index(gamble, typical)).any():  # it may be for gains alone
        gamble = replace(gamble, payoffs=gamble.payoffs + 1.5)
    found = preference.certainty_equivalent(gamble, neutral)
    yield _same(found, gamble.mean(gamble.payoffs)), "at its neutral values it is not the mean"
    index = preference.index(gamble, typical)
    each = [preference.index(gamble, {k: v[i] for k, v in typical.items()}) for i in range(2)]
    yield _same(index, np.concatenate(each, -1)), "it mixes up the members of a batch, or is NaN"
    sure = preference.from_index(index, gamble.wealth, typical)
    found = preference.certainty_equivalent(gamble, typical)
    yield _same(sure, found), "`from_index` does not turn `index` into `certainty_equivalent`"
    way = rng.normal(size=shape)

    def moved(t: Number) -> np.ndarray:
        return preference.index(
            replace(gamble, payoffs=gamble.payoffs + t * way, later=t * way), typical
        )

    slopes = (preference.slopes(gamble, typical) * way).sum(0)
    yield _same(slopes, _slope(moved)), "`slopes` are not those of its values"


def _slope(function: Callable[[float], Number]) -> Number:
    return (function(NUDGE) - function(-NUDGE)) / (2 * NUDGE)


def _same(found: Number, expected: Number) -> bool:
    return np.allclose(found, expected, rtol=1e-5, atol=1e-6)
