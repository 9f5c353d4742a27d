"""Estimates that have no truth, as a row for each group of a log."""

from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ragirl_ray.estimates import Estimate, Fit, Result
from ragirl_ray.report.findings import free, main_fit, rivals, settled
from ragirl_ray.report.levels import levels_of, where
from ragirl_ray.report.marks import (
    BARS,
    MOST_PANELS,
    NEUTRAL,
    Chart,
    Look,
    Marks,
    drawable,
    extent,
    finite,
    frame,
    intervals,
    key_above,
    undrawn,
)
from ragirl_ray.report.names import neutral, parsed
from ragirl_ray.report.style import GREY, panels
from ragirl_ray.report.tables import scaled_name
from ragirl_ray.report.text import plain, wrapped

NAMED_ROWS = 40  # more rows than this are drawn in order of their estimates, unnamed
FIGURES = {
    "effects": ("Effects", f"{BARS} One that crosses the line shows no clear effect."),
    "aversion": (
        "Attitude to risk",
        f"{BARS} Each preference has its own unit; those that fit worse are left out.",
    ),
    "parameters": ("Weights and temperature", BARS),
}


class Panel(NamedTuple):
    marks: Marks
    levels: list[str]  # that name its rows, where those are not the groups


def charts(results: list[Result]) -> list[Chart]:
    """What was held, or has neither an estimate nor a bound, gets no panel."""
    found: dict[str, dict[str, Panel]] = {name: {} for name in FIGURES}
    for row, result in enumerate(results):
        main = main_fit(result)
        for fit in [main, *rivals(result, main)] if main else []:
            for own in free(fit):
                name = _figure(own)
                if not name or not (fit is main or name == "aversion"):
                    continue
                for e in filter(drawable, levels_of(fit, own.parameter)):
                    title, level = _title(fit, e.parameter, name), where(fit, e.parameter)
                    if len(results) == 1 and level:  # its levels are then the panel's rows
                        title, label = title.removesuffix(level), level.removeprefix(" where ")
                        panel = found[name].setdefault(title, Panel([], []))
                        panel.marks.append((len(panel.levels), e))
                        panel.levels.append(label)
                    else:
                        found[name].setdefault(title, Panel([], [])).marks.append((row, e))
    names = [result.expert for result in results]
    return [
        Chart.drawn(
            name,
            FIGURES[name][0],
            FIGURES[name][1] + undrawn(len(columns)),
            partial(_forest, names, columns),
        )
        for name, columns in found.items()
        if columns
    ]


def _figure(estimate: Estimate) -> str | None:
    """Spreads and types are seen in the figure of people."""
    kind = parsed(estimate.parameter).kind
    if kind in ("weight", "temperature"):
        return "parameters"
    return {"effect": "effects", "preference": "aversion"}.get(kind)


def _title(fit: Fit, parameter: str, figure: str) -> str:
    name = scaled_name(fit, parameter)
    return f"{fit.risk}: {name}" if figure == "aversion" else name


def _forest(names: list[str], columns: dict[str, Panel], narrow: bool) -> Figure:
    """A row for each group, or for one group each level, and a panel for each of `columns`."""
    shown, named = list(columns.items())[:MOST_PANELS], len(names) <= NAMED_ROWS
    labels = [plain(name, 22) for name in names] if named and len(names) > 1 else []
    levels = [[wrapped(level, 20) for level in panel.levels] for _, panel in shown]
    across = 1 if narrow or len(names) == 1 else min(len(shown), 3)
    lines = [line for own in (labels, *levels) for label in own for line in label.split("\n")]
    left = 0.35 + 0.075 * max(map(len, lines), default=1)
    width = min(4.5, ((4.2 if narrow or len(names) == 1 else 8.6) - left) / across)
    height = max(0.2 * len(names), 0.32 * max(map(len, levels)))
    size = (width, 0.1 + height if named else 3.0)
    figure, axes = panels(len(shown), across, size, (0.4, 0.75), left=left, top=0.42, bottom=0.35)
    key: dict[str, Look] = {}
    for index, (ax, (title, (marks, _)), own) in enumerate(zip(axes, shown, levels, strict=True)):
        ax.set_title(wrapped(title, int(width * 14)))
        rows = len(own or names) if named else len(marks)
        key |= _panel(ax, marks if named else _ranked(marks), rows)
        if index % across == 0 and (own or labels):
            ax.set_yticks(range(rows), own or labels)
        elif not named:
            ax.set_ylabel(f"{len(marks):,} groups, sorted")
    key_above(figure, key)
    return figure


def _panel(ax: Axes, marks: Marks, rows: int) -> dict[str, Look]:
    line = neutral(marks[0][1].parameter)
    firm, loose = extent(e for _, e in marks if settled(e)), extent(e for _, e in marks)
    sizes = [np.abs(finite(extent([e]))).max(initial=0) for _, e in marks]
    frame(ax, "x", [line or 0, *(firm or loose)], loose, typical=sizes)
    ax.set(ylim=(1.01 * rows - 0.4, -0.01 * rows - 0.6), yticks=[])
    ax.grid(True, axis="x")
    for row in sorted(set(range(rows)) - {at for at, _ in marks}):
        place = ax.get_yaxis_transform()
        ax.text(0.5, row, "no finding", color=GREY, ha="center", va="center", transform=place)
    key = intervals(ax, "x", marks, small=len(marks) > NAMED_ROWS)
    if line is None:
        return key
    ax.axvline(line, **NEUTRAL)
    return key | {"neutral": NEUTRAL}


def _ranked(marks: Marks) -> Marks:
    """Findings first, each kind in order of size."""
    ordered = sorted((e for _, e in marks), key=lambda e: (not settled(e), e.estimate or 0, e.ends))
    return list(enumerate(ordered))
