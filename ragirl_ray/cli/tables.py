"""Results as tables for a terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ragirl_ray.estimates import Estimate, Result

_COLOURS = {"ok": "green", "not identified": "yellow", "misfit": "red"}


def console(stderr: bool = False) -> Console:
    """Prints users' text as it is, and never folds a line that goes to a file."""
    terminal = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not terminal.is_terminal:
        terminal.width = 240
    return terminal


def table(*headings: str, numbers: Sequence[str] = ()) -> Table:
    """Cells fold rather than lose their ends: a cut number is a wrong number."""
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in headings:
        result.add_column(
            heading, justify="right" if heading in numbers else "left", overflow="fold"
        )
    return result


def number(value: float | None) -> str:
    return "" if value is None else f"{value + 0.0:.4g}"


def interval(estimate: Estimate) -> str:
    return "" if estimate.low is None else f"{number(estimate.low)} to {number(estimate.high)}"


def verdict(estimate: Estimate) -> Text:
    if estimate.fixed:
        return Text("fixed", "dim")
    return Text(estimate.verdict or "", _COLOURS.get(estimate.verdict or "", ""))


def print_results(results: Sequence[Result]) -> None:
    """Every parameter of each fit, under a heading for its expert or group."""
    known = any(e.truth is not None for r in results for f in r.fits for e in f.estimates)
    numbers = ["truth"] * known + ["estimate"]
    terminal = console()
    for result in results:
        terminal.print()
        marks = " (training did not converge)" if result.converged is False else ""
        terminal.print(Text.assemble((result.expert, "bold"), (marks, "yellow")))
        if result.error:
            terminal.print(f"Not fitted: {result.error}", style="red")
        rows = table("fit", "parameter", *numbers, "95% interval", "verdict", numbers=numbers)
        for fit in result.fits:
            names = [f"{fit.risk}, {fit.method}", *([f"({fit.explains})"] if fit.explains else [])]
            for row, estimate in enumerate(fit.estimates):
                rows.add_row(
                    names[row] if row < len(names) else "",
                    estimate.parameter,
                    *[number(estimate.truth)] * known,
                    number(estimate.estimate),
                    "" if estimate.fixed else interval(estimate),
                    verdict(estimate),
                )
        if result.fits:
            terminal.print(rows)
