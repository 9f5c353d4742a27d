"""A population's effects, types and people, in words."""

import math
from typing import Any

from ragirl_ray.estimates import Estimate, Fit
from ragirl_ray.report.findings import bounds_hold, grouped, of_kind, settled, side
from ragirl_ray.report.levels import repeats, where
from ragirl_ray.report.names import parameter_name, parsed, subject, term_name
from ragirl_ray.report.statements import clause, sentence, stated
from ragirl_ray.report.text import chance, counted, figures, listing, number

MOST_EFFECTS = 3  # in a headline


def effects(fit: Fit, rows: list[Estimate]) -> str:
    said = " ".join(effect(fit, row) for row in rows[:MOST_EFFECTS])
    more = len(rows) - MOST_EFFECTS
    return f"{said} The table has {counted(more, 'more effect')}." if more > 0 else said


def effect(fit: Fit, row: Estimate) -> str:
    _, of, term = parsed(row.parameter)
    if not bounds_hold(row) or row.estimate is None and row.p_value is None:
        return sentence(fit, row)
    name, (value, low, high), on = parameter_name(of), figures(row), scale(fit, of)
    test = "" if row.p_value is None else f", {chance(row.p_value, 'p')}"
    where = f" on the {on} scale" if on else ""
    if not (settled(row) and side(row)):
        size = "it is" if settled(row) else "its size is"
        return f"No clear effect of {term_name(term)} on {name}{test}:{where} {size} {stated(row)}."
    assert row.estimate is not None
    change = "higher" if row.estimate > 0 else "lower"
    if on == "log" and row.estimate < 10:
        change = f"{number(100 * abs(math.expm1(row.estimate)), 2)}% {change}"
    evidence = f"an effect of {value}{where} (95% interval {low} to {high}{test})"
    return f"{_contrast(fit, of, term)}, {name} is {change}: {evidence}."


def scale(fit: Fit, parameter: str) -> str:
    """On which a parameter's effects and spread are measured; empty for its own."""
    population: dict[str, Any] = fit.population
    link = population.get("links", {}).get(parameter, {})
    low, high = link.get("low"), link.get("high")
    if low is None and high is None:
        return ""
    return "logit" if None not in (low, high) else "log" if low == 0 else "log-distance"


def _contrast(fit: Fit, parameter: str, term: str) -> str:
    population: dict[str, Any] = fit.population
    for first, *others in population.get("terms", {}).get(parameter, []):
        if first["name"] == term and first["levels"] and not others:
            return f"Where {first['column']} is {first['level']} rather than {first['levels'][0]}"
    return f"For each unit of {term_name(term)}"


def types(fit: Fit) -> str:
    """Each type's share, and the parameter that the types are numbered by."""
    kinds = _by_type(fit)
    said = [f"The people were fitted as {len(kinds)} types, under {fit.risk}."]
    for kind, own in kinds.items():
        first = min(own, key=lambda name: name.startswith("weight:"))
        share = own["share"].estimate if settled(own["share"]) else None
        who = f"type {kind}" + (f", {share:.0%} of them," if share else "")
        said.append(f"In {who} {_of_type(fit, first, own[first])}.")
    return " ".join(said)


def each_type(fit: Fit) -> list[str]:
    return [
        f"Type {kind}: {listing([_of_type(fit, name, e) for name, e in own.items()])}."
        for kind, own in _by_type(fit).items()
    ]


def _of_type(fit: Fit, parameter: str, row: Estimate) -> str:
    return f"{parameter_name(parameter)} is {stated(row)}{where(fit, parameter)}"


def _by_type(fit: Fit) -> dict[str, dict[str, Estimate]]:
    kinds = grouped(of_kind(fit, "type"), lambda row: parsed(row.parameter).where)
    return {kind: {parsed(e.parameter).of: e for e in rows} for kind, rows in kinds.items()}


def _scaled(fit: Fit, row: Estimate) -> str:
    on = scale(fit, subject(row.parameter)) if parsed(row.parameter).kind == "spread" else ""
    return f"The {clause(fit, row)}{f' on the {on} scale' * bool(on)}."


def details(fit: Fit) -> list[str]:
    """The median person at each level, and how people differ."""
    rows = [[e for e in of_kind(fit, kind) if not repeats(fit, e)] for kind in ("median", "spread")]
    lines = [" ".join(_scaled(fit, estimate) for estimate in each) for each in rows]
    rates = [
        f"{e.reliability:.2f} for {parameter_name(e.parameter)}"
        for e in fit.estimates
        if e.reliability is not None and bounds_hold(e)
    ]
    if fit.people:
        reliability = f" Their reliability is {listing(rates)}." if rates else ""
        lines.append(f"Each of the {len(fit.people):,} people has estimates too.{reliability}")
    return lines
