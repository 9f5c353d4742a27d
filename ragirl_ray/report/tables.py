"""The estimates as rows of text, for the page and for LaTeX."""

from dataclasses import dataclass
from urllib.parse import quote

from ragirl_ray.estimates import Estimate, Fit, Person, Result
from ragirl_ray.report.findings import (
    compared,
    cross_checks,
    find,
    foremost,
    held,
    leading,
    main_fit,
    relative_error,
    rivals,
    settled,
)
from ragirl_ray.report.levels import own_where, placed_name, repeats
from ragirl_ray.report.names import parameter_name, parsed, subject
from ragirl_ray.report.population import scale
from ragirl_ray.report.text import chance, figures, number, percent

MOST_ACROSS = 4  # parameters in one table of people


@dataclass(frozen=True)
class Row:
    risk: str
    method: str
    parameter: str
    truth: str
    estimate: str
    finding: bool  # if not, the estimate is shown in brackets
    low: str
    high: str
    verdict: str
    reason: str
    error: str
    p: str
    reliability: str


def row(result: Result, fit: Fit, estimate: Estimate) -> Row:
    value, low, high = figures(estimate)
    error, spans = relative_error(estimate), bool(low and high and not held(estimate))
    return Row(
        risk=fit.risk,
        method=fit.method,
        parameter=scaled_name(fit, estimate.parameter),
        truth="" if estimate.truth is None else number(estimate.truth, 5),
        estimate=value,
        finding=held(estimate) or settled(estimate) and not _overruled(result, fit, estimate),
        low=low * spans,
        high=high * spans,
        verdict="fixed" if held(estimate) else estimate.verdict or "",
        reason="" if held(estimate) else estimate.reason or "",
        error="" if error is None or not value else percent(error),
        p="" if estimate.p_value is None else chance(estimate.p_value),
        reliability="" if estimate.reliability is None else f"{estimate.reliability:.2f}",
    )


def _overruled(result: Result, fit: Fit, estimate: Estimate) -> bool:
    """Whether the main method withholds this parameter, so that a cross-check must too."""
    same = (find(f, estimate.parameter) for f in compared(result) if f.risk == fit.risk)
    return any(e and e.verdict and not settled(e) for e in same)


def scaled_name(fit: Fit, parameter: str) -> str:
    """With its levels; and the scale, where an effect or a spread is not in its own unit."""
    on = scale(fit, subject(parameter)) if parsed(parameter).kind in ("effect", "spread") else ""
    return placed_name(fit, parameter) + (f" ({on} scale)" if on else "")


def rows(result: Result, fit: Fit) -> list[Row]:
    """Those that lead come first, and those that were held come last."""
    first, lead = foremost(fit), {e.parameter for e in leading(fit)}
    names = [e.parameter for e in fit.estimates]

    def place(estimate: Estimate) -> tuple[int, ...]:
        """Each level follows its parameter's own row."""
        kind, of, _ = parsed(name := estimate.parameter)
        name = of if kind == "median" and of in names else name
        return held(estimate), estimate not in first, name not in lead, names.index(name)

    ordered = sorted((e for e in fit.estimates if not repeats(fit, e)), key=place)
    return [row(result, fit, estimate) for estimate in ordered]


def extras(rows: list[Row]) -> list[str]:
    """The optional columns that these rows fill."""
    optional = ("p", "truth", "error", "reliability", "reason")
    return [name for name in optional if any(getattr(row, name) for row in rows)]


def role(result: Result, fit: Fit) -> str:
    """A fit's place among its result's."""
    if fit in cross_checks(result):
        return "a cross-check"
    if fit is main_fit(result):
        return "the answer"
    standings = {"best": "fits best", "tie": "ties", "worse": "fits worse", "misfit": "a misfit"}
    return standings.get(fit.explains or "", "not compared")


@dataclass(frozen=True)
class Answer:
    """One result in one line."""

    result: Result
    lead: Row | None = None  # of the main fit
    girl: Row | None = None  # the same parameter, by that method
    remark: str = ""


def answer(result: Result) -> Answer:
    if (fit := main_fit(result)) is None or not fit.estimates:
        return Answer(result, remark=result.error or "")
    first = (result.env and find(fit)) or [*foremost(fit), *fit.estimates][0]
    girls = (f for f in cross_checks(result) if (f.method, f.risk) == ("girl", fit.risk))
    second = next((row(result, f, e) for f in girls if (e := find(f, first.parameter))), None)
    caveat = "not the best" if fit.explains == "worse" else "tied" if rivals(result, fit) else ""
    remarks = filter(None, [caveat, *result.warnings])
    return Answer(result, row(result, fit, first), second, "; ".join(remarks))


def personal(fit: Fit) -> list[str]:
    """The parameters that each person has, with those that lead first."""
    first = {subject(e.parameter) for e in leading(fit)}
    return sorted((e.parameter for e in fit.people[0].estimates), key=lambda n: n not in first)


def own_name(fit: Fit, parameter: str) -> str:
    """Of one of a person's parameters."""
    if parsed(parameter).kind == "effect":
        return scaled_name(fit, parameter)
    return parameter_name(parameter) + own_where(fit, parameter)


def people(fit: Fit) -> list[tuple[list[str], list[tuple[str, str, list[str]]]]]:
    """Tables that fit a page: their headings, and each person's name, anchor and cells."""
    order = personal(fit)
    heads = [head for name in order for head in (own_name(fit, name), "95% interval")]
    heads += ["Likeliest type", "Its chance"] * bool(fit.people[0].chances)
    persons = [(p.person, quote(p.person, safe=""), _cells(p, order)) for p in fit.people]
    parts = (slice(at, at + 2 * MOST_ACROSS) for at in range(0, len(heads), 2 * MOST_ACROSS))
    return [(heads[part], [(n, at, cells[part]) for n, at, cells in persons]) for part in parts]


def _cells(person: Person, order: list[str]) -> list[str]:
    own = {e.parameter: figures(e) for e in person.estimates}
    cells = [cell for name in order for cell in (own[name][0] or "–", " to ".join(own[name][1:]))]
    if person.chances:
        best = max(person.chances)
        cells += [str(person.chances.index(best) + 1), f"{best:.2f}"]
    return cells
