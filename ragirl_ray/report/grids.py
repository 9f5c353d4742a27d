"""A sweep's estimates against each other setting that its grids vary."""

import json
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ragirl_ray.estimates import Estimate, Result
from ragirl_ray.report.answer import TRUTH, side_by_side
from ragirl_ray.report.findings import family, find, grouped, main_fit, settled
from ragirl_ray.report.marks import (
    BARS,
    MOST_PANELS,
    Chart,
    Look,
    drawable,
    extent,
    frame,
    intervals,
    joined,
    key_above,
    undrawn,
)
from ragirl_ray.report.style import panels
from ragirl_ray.report.text import number, plain, wrapped

MOST_TICKS = 6

Points = list[tuple[Any, Estimate]]  # each expert's value of the setting, and its aversion


def charts(results: list[Result]) -> list[Chart]:
    found: dict[tuple[str, str], Points] = {}
    for name, members in grouped(results, family).items():
        pairs = [(r, e) for r in members if (e := find(main_fit(r))) and drawable(e)]
        for path in dict.fromkeys(path for result, _ in pairs for path in result.settings):
            points = [(r.settings[path], e) for r, e in pairs if path in r.settings]
            if len({_label(value) for value, _ in points}) > 1:
                found[name, path] = points
    if not found:
        return []
    caption = (
        f"A panel for each setting that the job varies. The lines are the true aversions. {BARS} "
        f"Experts that share a value stand side by side.{undrawn(len(found))}"
    )
    heading = "Estimated aversion against the other settings"
    return [Chart.drawn("grids", heading, caption, partial(_figure, found))]


def _figure(found: dict[tuple[str, str], Points], narrow: bool) -> Figure:
    shown = list(found.items())[:MOST_PANELS]
    size = (3.1 if narrow else 3.9, 2.0)
    figure, axes = panels(len(shown), 1 if narrow else 2, size, (0.85, 1.0), left=0.95, bottom=0.7)
    key: dict[str, Look] = {}
    for ax, ((name, path), points) in zip(axes, shown, strict=True):
        key |= _panel(ax, points)
        ax.set(title=plain(name, 48), xlabel=plain(path, 44), ylabel="estimated aversion")
    key_above(figure, key)
    return figure


def _panel(ax: Axes, points: Points) -> dict[str, Look]:
    """The values are evenly spaced, numbers in order, since a grid often spans decades."""
    values = [value for value, _ in points]
    values = sorted(values) if all(isinstance(x, int | float) for x in values) else values
    labels = list(dict.fromkeys(map(_label, values)))
    ticks = range(0, len(labels), -(-len(labels) // MOST_TICKS))
    ax.set_xticks(ticks, [wrapped(labels[tick], 38 // len(ticks)) for tick in ticks])
    ax.set_xlim(ends := (-0.5, len(labels) - 0.5))
    estimates = [estimate for _, estimate in points]
    truths = sorted({e.truth for e in estimates if e.truth is not None})
    firm = extent(filter(settled, estimates))
    frame(ax, "y", [*truths, *firm], extent(estimates), typical=truths or None)
    ax.grid(True, axis="y")
    marks = [(float(labels.index(_label(value))), estimate) for value, estimate in points]
    key = intervals(ax, "y", side_by_side(ax, marks, 0))
    if not truths:
        return key
    ax.plot(*joined([(x, truth) for x in ends] for truth in truths), **TRUTH)
    return {"truth": TRUTH} | key


def _label(value: Any) -> str:
    if isinstance(value, float):
        return number(value, 6)
    return value if isinstance(value, str) else json.dumps(value)
