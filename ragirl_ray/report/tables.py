"""The estimates as rows of text, for the page and for LaTeX."""

import re
from dataclasses import dataclass

from ragirl_ray.estimates import Estimate, Fit, Result
from ragirl_ray.report.findings import (
    find,
    grouped,
    held,
    main_fit,
    relative_error,
    rivals,
    settled,
)
from ragirl_ray.report.summary import describe
from ragirl_ray.report.text import figures, number, parameter_name, percent, plain

_TEX = {c: f"\\{c}" for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "-": "-{}",  # two would become a dash
    "[": "{[}",  # these two would be read as options of the line break before them
    "*": "{*}",
}


@dataclass(frozen=True)
class Row:
    risk: str
    method: str
    parameter: str
    truth: str
    estimate: str  # in brackets where the verdict withholds it
    interval: str
    verdict: str
    error: str


def row(fit: Fit, estimate: Estimate) -> Row:
    value, low, high = figures(estimate)
    withheld = value and estimate.verdict and not settled(estimate)
    error = relative_error(estimate)
    return Row(
        risk=fit.risk,
        method=fit.method,
        parameter=parameter_name(estimate.parameter),
        truth="" if estimate.truth is None else number(estimate.truth, 5),
        estimate=f"({value})" if withheld else value,
        interval=f"[{low}, {high}]" if low and high and not held(estimate) else "",
        verdict="fixed" if held(estimate) else estimate.verdict or "",
        error="" if error is None or not value else percent(error),
    )


def rows(result: Result) -> list[Row]:
    return [row(fit, estimate) for fit in result.fits for estimate in fit.estimates]


@dataclass(frozen=True)
class Answer:
    """One result in one line."""

    result: Result
    aversion: Row | None = None  # of the main fit
    girl: Row | None = None  # the same measure's, by that method
    caveat: str = ""


def answer(result: Result) -> Answer:
    if (fit := main_fit(result)) is None:
        return Answer(result)
    girls = (f for f in result.fits if f is not fit and (f.method, f.risk) == ("girl", fit.risk))
    first, second = (row(f, e) if f and (e := find(f)) else None for f in (fit, next(girls, None)))
    tied = "tied" if rivals(result, fit) else ""
    return Answer(result, first, second, "not the best" if fit.explains == "worse" else tied)


def latex(results: list[Result]) -> str:
    """Every estimate in one table that breaks across pages."""
    truth = any(r.truth for result in results for r in rows(result))
    heads = ["Method", "Parameter", *["Truth"] * truth, "Estimate", r"95\% interval"]
    lines = [
        r"% Needs \usepackage{longtable}. Names outside Latin scripts need LuaLaTeX or",
        r"% XeLaTeX. An estimate in brackets has a verdict other than ok, and is no finding.",
        r"\begingroup\footnotesize\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.2}",
        rf"\begin{{longtable}}{{ll{'r' * truth}rcl}}",
        r"\hline",
        _line([*heads, "Verdict"]),
        r"\endhead",
        r"\hline",
        r"\endfoot",
    ]
    for result in results:
        remark = " (not converged)" if result.converged is False else ""
        for risk, members in (grouped(rows(result), lambda r: r.risk) or {"": []}).items():
            about = f"{remark}, fitted as {risk}" if risk else f". {describe(result)}"
            heading = rf"\raggedright\textbf{{{_escaped(result.expert)}}}{_escaped(about)}"
            span = rf"\multicolumn{{{len(heads) + 1}}}{{p{{0.9\linewidth}}}}{{{heading}}}"
            lines += [r"\hline", rf"{span} \\*"]
            for r in members:
                numbers = map(_maths, [*[r.truth] * truth, r.estimate, r.interval])
                lines.append(
                    _line([_escaped(r.method), _escaped(r.parameter), *numbers, r.verdict])
                )
    return "\n".join([*lines, r"\end{longtable}", r"\endgroup", ""])


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    return re.sub(r"-\{\}(?!-)", "-", plain(text).translate(str.maketrans(_TEX)))


def _maths(numbers: str) -> str:
    powers = re.sub(r"e(-?\d+)", r"{\\times}10^{\1}", numbers).replace("inf", r"\infty")
    return f"${powers}$" if numbers else ""
