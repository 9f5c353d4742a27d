"""Results as tables for a terminal."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from ragirl_ray.estimates import Estimate, Fit, Result
from ragirl_ray.report.levels import repeats, where
from ragirl_ray.report.names import parsed
from ragirl_ray.report.text import chance
from ragirl_ray.store.status import ExpertStatus, Status, aversion_found
from ragirl_ray.terminal import Terminal

WIDE = 115  # columns
_COLOURS = {"ok": "green", "not identified": "yellow", "misfit": "red"}


def console() -> Console:
    """Prints users' text as it is, and never folds a line that goes to a file."""
    terminal = Terminal()
    if not terminal.is_terminal:
        terminal.width = 240
    return terminal


def say(*lines: str) -> None:
    """Unfolded, so that a path can be copied."""
    for line in lines:
        console().print(line, soft_wrap=True)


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
    reason = f" ({found.reason})" if found.reason and verdict != "ok" else ""
    value = number(found.estimate)
    value = f"[{value}]" if value and verdict != "ok" else value  # not to be quoted alone
    return value, ends, Text(verdict + reason, _COLOURS.get(verdict, ""))


def print_results(results: Sequence[Result], methods: Sequence[str] = ()) -> None:
    """Every parameter of each fit, under a heading for its expert or group.

    Of a log's fits, `girl`'s have no interval or verdict, and are shown only if in `methods`.
    """
    terminal = console()
    for result in results:
        terminal.print()
        marks = " (training did not converge)" if result.converged is False else ""
        terminal.print(Text.assemble((result.expert, "bold"), (marks, "yellow")))
        if result.error:
            terminal.print(f"Not fitted: {result.error}", style="red")
        every = result.env is not None or "girl" in map(str.lower, methods)
        if fits := [fit for fit in result.unsigned.fits if every or fit.method != "girl"]:
            terminal.print(_fits_table(fits))


def _fits_table(fits: list[Fit]) -> Table:
    estimates = [estimate for fit in fits for estimate in fit.estimates]
    known = any(estimate.truth is not None for estimate in estimates)
    tested = any(estimate.p_value is not None for estimate in estimates)
    headings = ["truth"] * known + ["estimate", "95% interval"] + ["p"] * tested
    rows = table("fit", "parameter", *headings, "verdict", numbers=("truth", "estimate", "p"))
    for fit in fits:
        names = [f"{fit.risk}, {fit.method}", *([f"({fit.explains})"] if fit.explains else [])]
        for row, estimate in enumerate(e for e in fit.estimates if not repeats(fit, e)):
            value, interval, verdict = _answer(estimate)
            cells = [number(estimate.truth)] * known + [value, interval]
            cells += ["" if estimate.p_value is None else chance(estimate.p_value)] * tested
            own = parsed(name := estimate.parameter).kind != "median"  # which names its level
            name += where(fit, name) * own
            rows.add_row(names[row] if row < len(names) else "", name, *cells, verdict)
    return rows


def _names(experts: Sequence[str], narrow: bool) -> Sequence[str]:
    """Ids, which on a narrow screen lose their hashes, and a seed that they all share."""
    for tail in (r"-s\d+-[0-9a-f]{8}(-r\w{6})?$", r"-[0-9a-f]{8}(-r\w{6})?$") if narrow else ():
        if len(set(short := [re.sub(tail, "", expert) for expert in experts])) == len(experts):
            return short
    return experts


def print_aversions(results: Sequence[Result]) -> None:
    """A sweep's answer: one row for each expert, with the thesis's estimator beside the default."""
    terminal, numbers = console(), ("truth", "estimate", "girl")
    grid = list(dict.fromkeys(path for r in results for path in r.settings if path != "aversion"))
    headings = "expert", *grid, "truth", "estimate", "95% interval", "verdict", "girl"
    rows = table(*headings, numbers=numbers)
    names = _names([result.expert for result in results], terminal.width < WIDE)
    for name, result in zip(names, results, strict=True):
        found, girl = aversion_found(result), aversion_found(result, "girl")
        truth = number(next((each.truth for each in (found, girl) if each), None))
        thesis = _answer(girl)[0]
        if girl and number(girl.truth) not in ("", truth):  # the simplex is another scale
            thesis += f" (truth {number(girl.truth)})"
        chosen = (str(result.settings.get(path, "")) for path in grid)
        marked = name + "*" * (result.converged is False)
        rows.add_row(marked, *chosen, truth, *_answer(found), thesis)
    terminal.print("\nAversion, under each expert's own risk measure")
    terminal.print(rows)
    for name, result in zip(names, results, strict=True):
        for warning in result.warnings:
            terminal.print(f"{name}: {warning}", style="yellow")
    if any(result.converged is False for result in results):
        terminal.print("* Training did not converge.", style="yellow")
    terminal.print()


def status_view(status: Status, width: int, active_first: bool = False) -> Group:
    """With `active_first`, a screen too short for every expert shows those at work."""
    headings = ["expert", "stage", "progress", "converged", "estimate", "verdict"]
    headings += ["95% interval", "truth"] * (width >= WIDE)
    rows = table(*headings, numbers=("progress", "estimate", "truth"))
    names = _names([e.expert for e in status.experts], width < WIDE + 15)
    pairs = zip(names, status.experts, strict=True)
    for name, e in sorted(pairs, key=lambda p: active_first and p[1].stage in ("waiting", "done")):
        rows.add_row(*[name, *_status_cells(e)][: len(headings)])
    stages = Counter(e.stage for e in status.experts)
    tally = ", ".join(f"{count} {stage}" for stage, count in stages.items())
    lines = [f"{status.title}: {status.state} ({tally or 'not begun'})"]
    if status.state == "running" and status.dashboard:
        lines.append(f"Dashboard: {status.dashboard}")
    if status.state == "stopped":
        lines.append("Run the same command again to go on.")
    errors = [Text(f"{e.expert} {e.error}", "red") for e in status.experts if e.error]
    return Group(*map(Text, lines), rows, *errors)


def _status_cells(expert: ExpertStatus) -> list[Any]:
    converged = {True: "yes", False: "no", None: ""}[expert.converged]
    if expert.converged is None and expert.gradient_to_noise is not None:
        converged = f"at {expert.gradient_to_noise:.2f}"
    progress = f"{expert.steps / 1e6:.1f}M steps" if expert.steps else ""
    if expert.stage == "sampling":
        progress = f"{expert.shards_done}/{expert.shards} shards"
    stage = Text(expert.stage, {"failed": "red", "done": "green"}.get(expert.stage, ""))
    truth = number(expert.estimate.truth if expert.estimate else None)
    estimate, interval, verdict = _answer(expert.estimate)
    return [stage, progress, converged, estimate, verdict, interval, truth]
