"""With effects, a parameter's row is for the reference level of each covariate. Names those."""

import math
from typing import Any

from ragirl_ray.estimates import Estimate, Fit
from ragirl_ray.report.names import parameter_name, parsed
from ragirl_ray.report.text import listing, number


def where(fit: Fit, parameter: str) -> str:
    """Such as " where arm = control and age = 34.7", or nothing for a row that is everybody's."""
    kind, of, level = parsed(parameter)
    if kind in ("effect", "spread"):
        return ""
    values = _references(fit, of)
    if kind == "median":
        column = next((c for c in values if level.startswith(f"{c}[")), level.partition("[")[0])
        values[column] = level[len(column) + 1 : -1]
    return _clause(values)


def placed_name(fit: Fit, parameter: str) -> str:
    kind, of, _ = parsed(parameter)
    return parameter_name(of if kind == "median" else parameter) + where(fit, parameter)


def own_where(fit: Fit, parameter: str) -> str:
    """Of a person's own row. It includes the effects between people, and not those within."""
    within = {parsed(e.parameter) for e in fit.people[0].estimates}
    terms = {name.where for name in within if name.kind == "effect" and name.of == parameter}
    return _clause(_references(fit, parameter, terms))


def levels_of(fit: Fit, parameter: str) -> list[Estimate]:
    """The median person's rows: one at each level, or else the parameter's own."""
    medians = [e for e in fit.estimates if parsed(e.parameter)[:2] == ("median", parameter)]
    distinct = {where(fit, e.parameter): e for e in medians}
    return list(distinct.values()) or [e for e in fit.estimates if e.parameter == parameter]


def repeats(fit: Fit, estimate: Estimate) -> bool:
    """Whether it is the row of a reference level, which the parameter's own row gives already."""
    kind, of, _ = parsed(estimate.parameter)
    return kind == "median" and where(fit, estimate.parameter) == where(fit, of)


def _references(fit: Fit, parameter: str, only: set[str] | None = None) -> dict[str, str]:
    population: dict[str, Any] = fit.population
    terms = population.get("terms", {}).get(parameter, [])
    terms = [t for t in terms if only is None or ":".join(f["name"] for f in t) in only]
    return {factor["column"]: _reference(factor) for term in terms for factor in term}


def _reference(factor: dict[str, Any]) -> str:
    origin = factor.get("origin", 0)
    value = math.exp(origin) if factor.get("log") else origin
    return factor["levels"][0] if factor.get("levels") else number(value, 4)


def _clause(values: dict[str, str]) -> str:
    return f" where {listing([f'{c} = {x}' for c, x in values.items()])}" if values else ""
