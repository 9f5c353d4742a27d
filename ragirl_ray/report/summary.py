"""What was found, in plain words. Only a parameter whose verdict is ok is stated as a finding."""

import math
from collections import Counter

from ragirl_ray.estimates import Estimate, Fit, Result
from ragirl_ray.report.findings import (
    Accuracy,
    accuracies,
    attitude,
    bounds,
    compared,
    find,
    held,
    main_fit,
    rivals,
    settled,
)
from ragirl_ray.report.text import (
    counted,
    digits_between,
    figures,
    listing,
    number,
    parameter_name,
    percent,
    plain,
)

# The measures whose aversion is a price of variance: the price per unit of aversion, and of what.
PRICES = {
    "mean-variance": (1.0, "each unit of variance in an episode's return"),
    "mean-volatility": (1.0, "each unit of squared deviation in a step's reward"),
    "entropic": (0.5, "each unit of variance in an episode's return, for small risks,"),
}


def describe(result: Result) -> str:
    """One finding to a line, for one group of a log. The first line is the answer."""
    fit = main_fit(result)
    if fit is None:
        return plain(f"Not fitted: {result.error or 'no method ran'}")
    if _misfit(fit):
        found = [f"No parameters of {fit.risk} explain the behaviour, so none are reported."]
    else:
        found = [_aversion(result, fit), _reward(fit), _temperature(fit), _equivalent(fit)]
    lines = [*found, _measures(result, fit), _policy(result), *fit.notes]
    return "\n".join(plain(line) for line in lines if line)


def overview(results: list[Result]) -> str:
    """The answer of a whole run, in a sentence or two."""
    if scores := accuracies(results):
        return _scored(*scores)
    if len(results) == 1:
        return describe(results[0]).partition("\n")[0]
    if not results:
        return "There are no results yet."
    counts = Counter(map(_standing, results)).most_common()
    noun = "expert" if results[0].env else "group"
    return f"Of {counted(len(results), noun)}: {listing([f'{n} {what}' for what, n in counts])}."


def _scored(first: Accuracy, *others: Accuracy) -> str:
    experts = counted(first.count, "expert")
    said = f"The aversion of {experts} was estimated by {first.method}"
    if first.error is not None:
        theirs = [f"{o.method}: {percent(o.error)}" for o in others if o.error is not None]
        said += f", and the median error is {percent(first.error)}"
        said += f" ({', '.join(theirs)})" if theirs else ""
    if first.covered is not None:
        said += f". The 95% interval holds the truth for {first.covered} of them"
        said += f", and the verdict is ok for {first.ok}"
    return f"{said}."


def _standing(result: Result) -> str:
    if (fit := main_fit(result)) is None:
        return "not fitted"
    if (aversion := find(fit)) and aversion.fixed:
        return "with aversion held fixed"
    if _disputed(result, fit):
        return "on which the risk measures disagree"
    if _misfit(fit):
        return "with a misfit"
    if aversion and aversion.verdict == "not identified":
        return "whose aversion is not identified"
    return attitude(aversion) or "without a verdict on aversion"


def _misfit(fit: Fit) -> bool:
    return fit.explains == "misfit" or fit.misfit


def _doubters(result: Result, fit: Fit) -> list[Fit]:
    """The measures that fit as well, and whose bounds reach zero or the other side of it."""
    aversion = find(fit)
    if aversion is None or attitude(aversion) not in ("risk averse", "risk seeking"):
        return []
    return [f for f in rivals(result, fit) if (e := find(f)) and _side(e) != _side(aversion)]


def _disputed(result: Result, fit: Fit) -> bool:
    """Whether a measure that fits as well finds the opposite attitude."""
    return any(_side(e) for f in _doubters(result, fit) if (e := find(f)))


def _side(aversion: Estimate) -> int:
    low, high = bounds(aversion)
    return (low > 0) - (high < 0)


def _stated(estimate: Estimate) -> str:
    """What follows "the parameter is"."""
    value, low, high = figures(estimate)
    if held(estimate):
        return f"held at {value}"
    if settled(estimate):
        return f"{value} (95% interval {low} to {high})"
    if estimate.verdict is None:
        return f"not judged (a point estimate of {value}, with no interval)" if value else "missing"
    limit = {
        (True, True): f"95% bounds: {low} to {high}",
        (True, False): f"95% bound: at least {low}",
        (False, True): f"95% bound: at most {high}",
        (False, False): "the data do not bound it",
    }[math.isfinite(bounds(estimate)[0]), math.isfinite(bounds(estimate)[1])]
    return f"{estimate.verdict} ({limit})"


def _aversion(result: Result, fit: Fit) -> str:
    if (aversion := find(fit)) is None:
        return ""
    stated = f"{fit.risk} aversion is {_stated(aversion)}."
    if _disputed(result, fit):
        return f"Risk measures that fit equally well disagree on the attitude to risk: {stated}"
    if (found := attitude(aversion)) is None:
        return f"The {stated}"
    said = f"{found.capitalize()}: the {stated}{_price(fit, aversion)}"
    if doubters := [f.risk for f in _doubters(result, fit)]:
        said += f" But {listing(doubters)} would fit as well, and cannot rule out zero."
    return said


def _price(fit: Fit, aversion: Estimate) -> str:
    low, high = bounds(aversion)
    if fit.risk not in PRICES or low <= 0 <= high or not aversion.estimate:
        return ""
    rate, risk = PRICES[fit.risk]
    amount = number(abs(rate * aversion.estimate))
    effect = "a loss" if low > 0 else "a gain"
    return f" That is, {risk} counts as {effect} of {amount} in reward."


def _weights(fit: Fit) -> list[Estimate]:
    return [e for e in fit.estimates if e.parameter.startswith("weight:")]


def _reward(fit: Fit) -> str:
    if not (weights := _weights(fit)):
        return ""
    terms = [
        f"{figures(w)[0] if settled(w) else '?'} * {w.parameter.partition(':')[2]}" for w in weights
    ]
    formula = terms[0] + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in terms[1:])
    details = [f"The {parameter_name(w.parameter)} is {_stated(w)}." for w in weights]
    return " ".join([f"Reward = {formula}.", *details])


def _unit(fit: Fit) -> str:
    scales = [w for w in _weights(fit) if w.fixed and w.estimate in (1, -1)]
    return f"units of {scales[0].parameter.partition(':')[2] if scales else 'reward'}"


def _temperature(fit: Fit) -> str:
    if (temperature := find(fit, "temperature")) is None:
        return ""
    return f"The temperature, or noise in the choices, is {_stated(temperature)}."


def _equivalent(fit: Fit) -> str:
    mean, sure, aversion = fit.mean_return, fit.certainty_equivalent, find(fit)
    if mean is None or sure is None or aversion is None:
        return ""
    if not all(map(settled, [aversion, *_weights(fit)])):
        return "No certainty equivalent is given, since it rests on parameters that are not ok."
    digits = digits_between(sure, mean)
    gap = f"{number(abs(mean - sure))} {'less' if sure < mean else 'more'}"
    if sure == mean:
        gap = "the same"
    elif attitude(aversion) == "not distinguishable from risk neutral":
        gap = "a gap that the data cannot tell from zero"
    return (
        f"In {_unit(fit)}, an episode's mean return is {number(mean, digits)} and its certainty "
        f"equivalent, the sure return that is valued as much, is {number(sure, digits)}: {gap}."
    )


def _measures(result: Result, fit: Fit) -> str:
    fits = compared(result)
    if len(fits) < 2:
        return ""
    ties = rivals(result, fit)
    good = [f.risk for f in fits if f.explains in ("best", "tie")]
    said = []
    if len(good) > 1:
        said.append(f"The data cannot choose between {listing(good)}: they tie.")
    elif good:
        said.append(f"Of the measures fitted, {good[0]} explains the behaviour best.")
    said += [f"The {f.risk} aversion is {_stated(e)}." for f in ties if (e := find(f))]
    for standing, label in (("worse", "Fitting worse"), ("misfit", "Not fitting at all")):
        if names := [f.risk for f in fits if f.explains == standing]:
            said.append(f"{label}: {listing(names)}.")
    return " ".join(said)


def _policy(result: Result) -> str:
    if result.policy == "known":
        return "The policy was known, not fitted."
    source = f" to {counted(result.episodes, 'episode')}" if result.episodes else ""
    said = f"The policy family is {result.policy}, fitted{source}."
    if own := next((p for p in result.predictions if p.family == result.policy), None):
        hits = "" if own.accuracy is None else f"predicts {percent(own.accuracy)} of actions and "
        score = number(own.log_likelihood)
        said += f" On held-out data it {hits}has a log-likelihood of {score} per decision."
    if others := [p.family for p in result.predictions if p.used and p.family != result.policy]:
        said += f" The intervals also allow for {listing(others)}."
    return said
