"""Everything found about one expert or group, in plain words."""

from ragirl_ray.estimates import Fit, Result
from ragirl_ray.report import departures, population
from ragirl_ray.report.advice import advised, withheld
from ragirl_ray.report.commands import Commands
from ragirl_ray.report.findings import (
    asked_effects,
    attitude,
    bounds_hold,
    compared,
    cross_checks,
    find,
    held,
    leading,
    main_fit,
    misfit,
    of_kind,
    rivals,
    settled,
    side,
)
from ragirl_ray.report.headline import headline, nothing_found, preference, price
from ragirl_ray.report.levels import where
from ragirl_ray.report.names import neutral, parameter_name
from ragirl_ray.report.statements import clause, readable, sentence, stated, unit
from ragirl_ray.report.text import (
    counted,
    digits_between,
    figures,
    listing,
    number,
    percent,
    plain,
)

INDENT = "    "  # before a command, which must not be folded
UNCONVERGED = (
    "An expert that is not converged ran out of training before it stopped improving. There, ok "
    "says that the estimate describes what the expert does, which may still differ from the truth "
    "that it was trained towards."
)
ODDS = {
    "stated": "with the odds that the task states",
    "supplied": "with the odds of --dynamics",
    "counted": "with odds counted from the episodes",
    "sampled": "with no model of the odds",
    "exogenous": "from what other positions would have earned",
}
SCOPES = {
    "episode": "The chooser is taken to judge whole episodes.",
    "decision": "The chooser is taken to judge one decision at a time.",
}


def describe(result: Result, commands: Commands | None = None) -> str:
    """One finding to a line. The first is the answer; a next step follows if any is withheld."""
    fit = main_fit(result := result.unsigned)
    blocked = fit and withheld(fit.estimates)
    words, command = advised([result], commands or Commands()) if blocked else ("", "")
    lines = [headline(result), words and f"Next: {words}", command and INDENT + command]
    return "\n".join(plain(line) for line in [*lines, *details(result, words)] if line)


def details(result: Result, said: str = "") -> list[str]:
    """What follows the answer, without the notes that `said` already holds."""
    if (fit := main_fit(result)) is None:
        return result.warnings
    lines = [] if misfit(fit) else _parameters(result, fit)
    lines += [_preferences(result, fit), _method(result, fit), _cross_check(result, fit)]
    lines += [note for each in fit.notes if (note := readable(fit, each)) not in said]
    lines += [*result.warnings, UNCONVERGED * (result.converged is False)]
    return list(filter(None, lines))


def _parameters(result: Result, fit: Fit) -> list[str]:
    headed, types = asked_effects(fit)[: population.MOST_EFFECTS], of_kind(fit, "type")
    lines = [population.effect(fit, row) for row in of_kind(fit, "effect") if row not in headed]
    lines += departures.details(fit)
    if types:
        return [*lines, *population.each_type(fit), *population.details(fit)]
    if leading(fit) and (own := preference(result, fit)) != headline(result):
        lines.append(own if any(map(bounds_hold, leading(fit))) else "")
    unexplained = (e for e in leading(fit) if not departures.rivals(fit, e))
    if any(attitude(e) and not side(e, neutral(e.parameter)) for e in unexplained):
        lines.append("The interval holds neutrality. Four times the data would about halve it.")
    lines += [price(result, fit), _reward(fit)]
    if (temperature := find(fit, "temperature")) and temperature not in leading(fit):
        said = stated(temperature) + where(fit, "temperature")
        lines.append(f"The temperature, or noise in the choices, is {said}.")
    named = {each.parameter for each in fit.departures} | {e.parameter for e in leading(fit)}
    lines += [sentence(fit, e) for e in of_kind(fit, "rule") if e.parameter not in named]
    return [*lines, _equivalent(fit), *population.details(fit)]


def _reward(fit: Fit) -> str:
    weights = of_kind(fit, "weight")
    if not weights or (nothing_found(fit) and any(map(held, weights))):  # it shows no sign
        return ""
    terms = [
        f"{figures(w)[0] if settled(w) else '?'} * {w.parameter.partition(':')[2]}" for w in weights
    ]
    formula = terms[0] + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in terms[1:])
    level = ", at the levels that follow" * any(where(fit, w.parameter) for w in weights)
    return " ".join([f"Reward = {formula}{level}.", *(sentence(fit, w) for w in weights)])


def _equivalent(fit: Fit) -> str:
    mean, sure, aversion = fit.mean_return, fit.certainty_equivalent, find(fit)
    if mean is None or sure is None or aversion is None:
        return ""
    if not all(map(settled, [aversion, *of_kind(fit, "weight")])):
        return ""
    digits = digits_between(sure, mean)
    gap = f"{number(abs(mean - sure))} {'less' if sure < mean else 'more'}"
    if sure == mean:
        gap = "the same"
    elif attitude(aversion) and not side(aversion):
        gap = "a gap that the data cannot tell from zero"
    return (
        f"In units of {unit(fit)}, an episode's mean return is {number(mean, digits)} and its "
        "certainty equivalent, the sure return that is valued as much, is "
        f"{number(sure, digits)}: {gap}."
    )


def _preferences(result: Result, fit: Fit) -> str:
    fits = compared(result)
    if len(fits) < 2:
        return ""
    good = [f.risk for f in fits if f.explains in ("best", "tie")]
    said = []
    if len(good) > 1:
        said.append(f"The data cannot choose between {listing(good)}: they tie.")
    elif good:
        said.append(f"Of the preferences fitted, {good[0]} explains the behaviour best.")
    said += [
        f"Under {rival.risk}, {own}." for rival in rivals(result, fit) if (own := _lead(rival))
    ]
    for standing, label in (("worse", "Fitting worse"), ("misfit", "Not fitting at all")):
        if names := [f.risk for f in fits if f.explains == standing]:
            said.append(f"{label}: {listing(names)}.")
    return " ".join(said)


def _lead(fit: Fit) -> str:
    return listing([f"the {clause(fit, e)}" for e in leading(fit)])


def _method(result: Result, fit: Fit) -> str:
    if result.error:
        return ""
    episodes = f" to {counted(result.episodes, 'episode')}" if result.episodes else ""
    odds = f", {ODDS[fit.gradients]}" if fit.gradients else ""
    said = f"Fitted by {fit.method}{episodes}{odds}."
    if fit.method != "likelihood":
        return f"{said} {_policy(result)}".strip()
    return f"{said} {SCOPES[fit.scope]}" if fit.scope else said


def _cross_check(result: Result, fit: Fit) -> str:
    """Its numbers are in the table, and only whether they agree is a finding."""
    other = next((f for f in cross_checks(result) if f.risk == fit.risk), None)
    if other is None or not any(e.verdict for e in other.estimates):
        return ""
    said = f"The cross-check by {other.method}"
    pairs = [(e, own) for e in leading(fit) if (own := find(other, e.parameter)) and settled(e)]
    if not pairs:
        return ""
    if not all(settled(own) for _, own in pairs):
        return f"{said} gives no answer of its own."
    if apart := [parameter_name(e.parameter) for e, own in pairs if side(own, e.estimate)]:
        return f"{said} disagrees: its interval excludes this {listing(apart)}."
    names = [parameter_name(e.parameter) for e, _ in pairs]
    return f"{said} agrees: its interval holds this {listing(names)}."


def _policy(result: Result) -> str:
    if result.policy in ("known", "none"):
        return "The policy was known, not fitted." * (result.policy == "known")
    said = f"The policy family is {result.policy}."
    if own := next((p for p in result.predictions if p.family == result.policy), None):
        hits = "" if own.accuracy is None else f"predicts {percent(own.accuracy)} of actions and "
        score = number(own.log_likelihood)
        said += f" On held-out data it {hits}has a log-likelihood of {score} per decision."
    if others := [p.family for p in result.predictions if p.used and p.family != result.policy]:
        said += f" The intervals also allow for {listing(others)}."
    return said
