"""What a report may show. Words, tables and figures are all made from this, and so agree."""

from collections.abc import Mapping
from typing import Any

from ragirl_ray.estimates import Estimate, Fit, Person, Result
from ragirl_ray.report.findings import bounds_hold, family, find, grouped, settled
from ragirl_ray.report.names import column_name, parsed


def shown(results: list[Result], settings: Mapping[str, Any]) -> list[Result]:
    """Families and groups stay as given; a family's experts go by aversion and seed."""
    return [
        result if result.env else _of_log(result, settings)
        for members in grouped((each.unsigned for each in results), family).values()
        for result in sorted(members, key=lambda r: (r.aversion or 0, r.seed or 0))
    ]


def _of_log(result: Result, settings: Mapping[str, Any]) -> Result:
    """Blanks the estimates that are not ok. A sweep keeps its own, to compare with the truth."""
    asked = settings.get("method") or ()
    fits = [fit for fit in result.fits if fit.method != "girl" or "girl" in asked] or result.fits
    name = f"{column_name(by)} = {result.expert}" if (by := settings.get("by")) else result.expert
    return result.model_copy(update={"expert": name, "fits": list(map(_screened, fits))})


def _screened(fit: Fit) -> Fit:
    update: dict[str, Any] = {"estimates": list(map(_bare, fit.estimates))}
    if (aversion := find(fit)) and not bounds_hold(aversion):
        update["curve"] = []
    rows = {e.parameter: e for e in fit.estimates}
    if fit.people and not all(map(settled, fit.estimates)):
        doubted = _doubted(fit)
        people = (_person(person, rows, doubted) for person in fit.people)
        update["people"] = [person for person in people if person.estimates]
    return fit.model_copy(update=update)


def _bare(estimate: Estimate) -> Estimate:
    if estimate.verdict is None or settled(estimate):
        return estimate
    gone = () if bounds_hold(estimate) else ("low", "high", "p_value", "reliability")
    return estimate.model_copy(update=dict.fromkeys(("estimate", *gone)))


def _person(person: Person, rows: dict[str, Estimate], doubted: set[str]) -> Person:
    """Blanks a person's estimate if the population's is withheld and the spread may be 0."""
    kind = f"type:{person.chances.index(max(person.chances)) + 1}:" if person.chances else ""

    def screened(own: Estimate) -> Estimate:
        centre, spread = rows.get(kind + own.parameter), rows.get(f"spread:{own.parameter}")
        if centre and spread and not settled(centre) and not spread.low:
            return own.model_copy(update={"estimate": None, "verdict": "not identified"})
        return own

    kept = [screened(e) for e in person.estimates if e.parameter not in doubted]
    return person.model_copy(update={"estimates": kept})


def _doubted(fit: Fit) -> set[str]:
    """People have no verdicts of their own, so they share the doubts about their population."""
    names = (e.parameter for e in fit.estimates if not bounds_hold(e))
    return {parsed(name).of if parsed(name).kind in ("type", "spread") else name for name in names}
