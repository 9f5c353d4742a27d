"""The finding, or the fact that there is none. Only what is `ok` is stated as a finding."""

from collections import Counter

from ragirl_ray.estimates import Fit, Result
from ragirl_ray.report import population
from ragirl_ray.report.findings import (
    Accuracy,
    accuracies,
    asked_effects,
    attitude,
    find,
    foremost,
    free,
    grouped,
    held,
    leading,
    main_fit,
    misfit,
    of_kind,
    rivals,
    settled,
    side,
)
from ragirl_ray.report.levels import levels_of, where
from ragirl_ray.report.names import parameter_name
from ragirl_ray.report.statements import clause, stated
from ragirl_ray.report.text import counted, figures, listing, number, percent

MOST_LEADING = 4  # parameters in a headline
# The measures whose aversion is a price of variance: the price per unit of aversion, and of what.
PRICES = {
    "mean-variance": (1.0, "each unit of variance in an episode's return"),
    "mean-volatility": (1.0, "each unit of squared deviation in a step's reward"),
    "entropic": (0.5, "each unit of variance in an episode's return, for small risks,"),
}


def headline(result: Result) -> str:
    """Of one expert or group."""
    if (fit := main_fit(result)) is None:
        return f"Not fitted: {result.error or 'no method ran'}"
    if misfit(fit):
        return f"There is no finding. No parameters of {fit.risk} explain the behaviour."
    if nothing_found(fit):
        return "Nothing was identified: these data support no estimate."
    if effects := asked_effects(fit):
        return population.effects(fit, effects)
    if of_kind(fit, "type"):
        return population.types(fit)
    return preference(result, fit)


def preference(result: Result, fit: Fit) -> str:
    """What the leading parameters say, of the median person if there are people."""
    if not (rows := leading(fit)):
        return "Every parameter was held fixed, so nothing was estimated."
    whose = "the median person's" if fit.people else "the"
    clauses = [clause(fit, estimate) for estimate in rows[:MOST_LEADING]]
    if rows[0].parameter == "aversion":
        said = f"{whose} {fit.risk} {listing(clauses)}."
    elif (aversion := find(fit)) and held(aversion):
        said = f"with aversion {stated(aversion)}, {whose} {listing(clauses)}."
    else:
        said = f"under {fit.risk}, {whose} {listing(clauses)}."
    if _disputed(result, fit):
        return f"Preferences that fit equally well disagree on the attitude to risk: {said}"
    alike = len({side(level) for level in (rows[0], *levels_of(fit, rows[0].parameter))}) == 1
    found = attitude(rows[0]) if alike else None
    said = f"{found.capitalize()}: {said}" if found else said[0].upper() + said[1:]
    if doubters := [f.risk for f in _doubters(result, fit)]:
        return f"{said} But {listing(doubters)} would fit as well, and cannot rule out zero."
    ties = len(rivals(result, fit))
    return f"{said} It ties with {counted(ties, 'other preference')}." if ties else said


def price(result: Result, fit: Fit) -> str:
    aversion = find(fit)
    if fit.risk not in PRICES or fit.scope == "decision" or _disputed(result, fit):
        return ""
    if not (aversion and aversion.estimate and attitude(aversion) and side(aversion)):
        return ""
    rate, risk = PRICES[fit.risk]
    amount = number(abs(rate * aversion.estimate))
    effect = "a loss" if side(aversion) > 0 else "a gain"
    at = f"the aversion{level}" if (level := where(fit, "aversion")) else "that aversion"
    return f"At {at}, {risk} counts as {effect} of {amount} in reward."


def overview(results: list[Result]) -> str:
    """Of a whole run, in a sentence or two."""
    if scores := accuracies(results):
        return _scored(*scores)
    if len(results) < 2:
        return headline(results[0]) if results else "There are no results yet."
    everyone = counted(len(results), "expert" if results[0].env else "group")
    fits = [fit for fit in map(main_fit, results) if fit]
    counts = Counter(map(_standing, results)).most_common()
    shares = [f"{'all' if n == len(results) else n} {what}" for what, n in counts]
    tally = f"Of {everyone}: {listing(shares)}."
    if all(misfit(fit) or nothing_found(fit) for fit in fits):
        return f"Nothing was identified in any of the {everyone}." + f" {tally}" * (len(counts) > 1)
    return " ".join(filter(None, [tally, _range(fits)]))


def _range(fits: list[Fit]) -> str:
    """Over the groups whose estimates share the commonest parameter and unit."""
    found = [((f.risk, e.parameter), e) for f in fits for e in foremost(f)[:1] if settled(e)]
    alike = max(grouped(found, lambda pair: pair[0]).values(), key=len, default=[])
    if len(alike) < 2:
        return ""
    risk, parameter = alike[0][0]
    rows = sorted((e for _, e in alike), key=lambda e: e.estimate or 0)
    aversion = next(find(fit) for fit in fits if fit.risk == risk)
    model = f"With aversion {stated(aversion)}" if aversion and held(aversion) else f"Under {risk}"
    return (
        f"{model}, the {len(rows):,} estimates of {parameter_name(parameter)} that are ok run "
        f"from {figures(rows[0])[0]} to {figures(rows[-1])[0]}."
    )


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
    if misfit(fit):
        return "with a misfit"
    if _disputed(result, fit):
        return "on which the preferences disagree"
    if not (rows := foremost(fit)):
        return "with every parameter held fixed"
    name = parameter_name(rows[0].parameter)
    if rows[0].verdict == "not identified":
        return f"whose {name} is not identified"
    unclaimed = f"with an estimate of {name}" if settled(rows[0]) else "without a verdict"
    return attitude(rows[0]) or unclaimed


def nothing_found(fit: Fit) -> bool:
    return {e.verdict for e in free(fit)} == {"not identified"}


def _doubters(result: Result, fit: Fit) -> list[Fit]:
    """The preferences that fit as well, and whose bounds reach zero or the other side of it."""
    aversion = find(fit)
    if aversion is None or not (attitude(aversion) and side(aversion)):
        return []
    return [f for f in rivals(result, fit) if (e := find(f)) and side(e) != side(aversion)]


def _disputed(result: Result, fit: Fit) -> bool:
    """Whether a preference that fits as well finds the opposite attitude."""
    return any(side(e) for f in _doubters(result, fit) if (e := find(f)))
