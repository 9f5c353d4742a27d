"""Results as tables for a terminal."""

from collections import Counter
from collections.abc import Sequence

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from ragirl_ray.estimates import Estimate, Result
from ragirl_ray.store.status import Status, aversion_found

_COLOURS = {"ok": "green", "not identified": "yellow", "misfit": "red"}


def console() -> Console:
    """Prints users' text as it is, and never folds a line that goes to a file."""
    terminal = Console(markup=False, highlight=False, emoji=False)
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


def _answer(found: Estimate | None) -> tuple[str, str, Text]:
    """The cells for an estimate, its interval and its verdict."""
    if found is None:
        return "", "", Text()
    if found.fixed:
        return number(found.estimate), "", Text("fixed", "dim")
    ends = "" if found.low is None else f"{number(found.low)} to {number(found.high)}"
    verdict = found.verdict or ""
    return number(found.estimate), ends, Text(verdict, _COLOURS.get(verdict, ""))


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
                    *_answer(estimate),
                )
        if result.fits:
            terminal.print(rows)


def print_aversions(results: Sequence[Result]) -> None:
    """A sweep's answer: one row for each expert, with the thesis's estimator beside the default."""
    numbers = ("truth", "estimate", "girl")
    rows = table("expert", "truth", "estimate", "95% interval", "verdict", "girl", numbers=numbers)
    for result in results:
        found, girl = aversion_found(result), aversion_found(result, "girl")
        name = result.expert + " *" * (result.converged is False)
        rows.add_row(name, number(result.aversion), *_answer(found), _answer(girl)[0])
    terminal = console()
    terminal.print("\nAversion, under each expert's own risk measure")
    terminal.print(rows)
    if any(result.converged is False for result in results):
        terminal.print("* Training did not converge.", style="yellow")
    terminal.print()


def status_view(status: Status, active_first: bool = False) -> Group:
    """With `active_first`, a screen too short for every expert shows those at work."""
    numbers = ("steps", "shards", "truth", "estimate")
    headings = "expert", "stage", "steps", "converged", *numbers[1:], "95% interval", "verdict"
    rows, resting = table(*headings, numbers=numbers), ("waiting", "done")
    for e in sorted(status.experts, key=lambda e: active_first and e.stage in resting):
        converged = {True: "yes", False: "no", None: ""}[e.converged]
        if e.converged is None and e.gradient_to_noise is not None:
            converged = f"at {e.gradient_to_noise:.2f}"
        rows.add_row(
            e.expert,
            Text(e.stage, {"failed": "red", "done": "green"}.get(e.stage, "")),
            f"{e.steps:,}",
            converged,
            f"{e.shards_done}/{e.shards}",
            number(e.aversion),
            *_answer(e.estimate),
        )
    stages = Counter(e.stage for e in status.experts)
    tally = ", ".join(f"{count} {stage}" for stage, count in stages.items())
    lines = [f"{status.title}: {status.state} ({tally or 'not begun'})"]
    if status.state == "running" and status.dashboard:
        lines.append(f"Dashboard: {status.dashboard}")
    if status.state == "stopped":
        lines.append("Run the same command again to go on.")
    errors = [Text(f"{e.expert} {e.error}", "red") for e in status.experts if e.error]
    return Group(*map(Text, lines), rows, *errors)
