"""Estimates that have no truth, as a row for each group of a log."""

import numpy as np
from matplotlib.figure import Figure

from ragirl_ray.estimates import Fit, Result
from ragirl_ray.report.findings import (
    bounds,
    compared,
    find,
    held,
    main_fit,
    settled,
)
from ragirl_ray.report.marks import (
    EDGES,
    MOST_PANELS,
    Chart,
    Marks,
    extent,
    finite,
    frame,
    intervals,
    key_above,
    undrawn,
    verdict_key,
)
from ragirl_ray.report.style import INK, panels
from ragirl_ray.report.text import parameter_name, plain

NAMED_ROWS = 40  # more groups than this are drawn in order of their estimates, unnamed


def charts(results: list[Result]) -> list[Chart]:
    """Aversion, and then the other parameters if there are any."""
    caption = f"Each risk measure has its own unit. Right of zero is risk averse. {EDGES}"
    found = [Chart("aversion", "Aversion", caption, _forest(results, _by_measure(results)))]
    if columns := _by_parameter(results):
        caption = f"Under the measure that explains each group best. {EDGES}{undrawn(len(columns))}"
        found.append(
            Chart("parameters", "Weights and temperature", caption, _forest(results, columns))
        )
    return found


def _by_measure(results: list[Result]) -> dict[str, Marks]:
    def heading(fit: Fit) -> str:
        alone = len(results) == 1 and fit.explains and len(compared(results[0])) > 1
        return f"{fit.risk} ({fit.explains})" if alone else fit.risk

    found: dict[str, Marks] = {}
    for row, result in enumerate(results):
        for fit in compared(result):
            if aversion := find(fit):
                found.setdefault(heading(fit), []).append((row, aversion))
    return found


def _by_parameter(results: list[Result]) -> dict[str, Marks]:
    found: dict[str, Marks] = {}
    for row, fit in enumerate(map(main_fit, results)):
        for e in fit.estimates if fit else []:
            if e.parameter != "aversion":
                found.setdefault(parameter_name(e.parameter), []).append((row, e))
    return {name: marks for name, marks in found.items() if not all(held(e) for _, e in marks)}


def _forest(results: list[Result], columns: dict[str, Marks]) -> Figure:
    """A row for each group, and a panel for each of `columns`."""
    if not columns:
        figure, (ax,) = panels(1, 1, (4, 0.2))
        ax.set_axis_off()
        ax.text(0, 0, "No aversion was estimated.")
        return figure
    shown = list(columns.items())[:MOST_PANELS]
    named = len(results) <= NAMED_ROWS
    names = [plain(result.expert, 28) for result in results] if named else []
    across = min(len(shown), 4)
    size = (min(4.5, 7.6 / across), 0.25 + 0.2 * len(results) if named else 4.0)
    left = 0.4 + 0.085 * max(map(len, names), default=2)
    figure, axes = panels(len(shown), across, size, gap=(0.4, 0.7), left=left, top=0.65, bottom=0.4)
    for index, (ax, (name, marks)) in enumerate(zip(axes, shown, strict=True)):
        firm, loose = extent(e for _, e in marks if settled(e)), extent(e for _, e in marks)
        sizes = [np.abs(finite(extent([e]))).max(initial=0) for _, e in marks]
        frame(ax, "x", [0, *(firm or loose)], loose, typical=sizes)
        rows = len(results) if named else len(marks)
        ax.set(
            title=plain(name, int(size[0] * 15)),
            ylim=(1.01 * rows - 0.4, -0.01 * rows - 0.6),
            yticks=[],
        )
        ax.grid(True)
        ax.axvline(0, color=INK, lw=0.7, zorder=1)
        if index % across == 0 and named:
            ax.set_yticks(range(rows), names)
            ax.yaxis.grid(False)
        elif index % across == 0:
            ax.set_ylabel(f"{len(results)} groups, sorted in each panel")
        intervals(ax, "x", marks if named else _ranked(marks), small=not named)
    key_above(figure, verdict_key(e for _, marks in shown for _, e in marks))
    return figure


def _ranked(marks: Marks) -> Marks:
    """Findings first, each kind in order of size."""
    ordered = sorted(
        (e for _, e in marks), key=lambda e: (not settled(e), e.estimate or 0, bounds(e))
    )
    return list(enumerate(ordered))
