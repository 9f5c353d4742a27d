"""The criterion as a curve over aversion, from which each interval is read."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ragirl_ray.estimates import Fit, Result
from ragirl_ray.report.findings import (
    family,
    find,
    fitted_as,
    grouped,
    main_fit,
    settled,
)
from ragirl_ray.report.marks import (
    NAMED_GROUPS,
    Chart,
    Look,
    extent,
    frame,
    joined,
    key_above,
    key_beside,
    ramp,
)
from ragirl_ray.report.style import BLUE, GREY, INK, panels
from ragirl_ray.report.text import plain
from ragirl_ray.report.training import by_aversion

CEILINGS = (1.3, 4)  # the least and most height of the criterion's panels, in cutoffs
CUTOFF: Look = {"color": INK, "ls": "--", "lw": 0.7}
REPORTED: Look = {"lw": 5, "alpha": 0.35, "solid_capstyle": "butt"}


def charts(results: list[Result]) -> Iterator[Chart]:
    groups = _profiles(results)
    if not groups:
        return
    sweep = any(result.env for result in results)
    caption = (
        "How much worse each aversion fits than the best one, with the other parameters refitted. "
        "A narrow trough pins aversion down; a curve that stays low on one side only bounds it. "
        "The reported interval covers what lies under the cutoff, and is wider where it also "
        "allows for doubts about the model."
    ) + (" The marks under the curves are the true values." if sweep else "")
    draw = partial(_figure, groups, sweep, sweep or 1 < len(results) <= NAMED_GROUPS)
    yield Chart.drawn("criterion", "The criterion over aversion", caption, draw)


def _figure(
    groups: dict[str, dict[str, list[Fit]]], sweep: bool, keyed: bool, narrow: bool
) -> Figure:
    room = (0.9 if sweep else 1.6) if keyed else 0.2
    size = ((3.6 if narrow else 4.2 - 0.6 * (not keyed)) - room, 1.6)
    across = 2 if sweep and not narrow else 1
    figure, axes = panels(len(groups), across, size, gap=(room + 0.7, 0.85), right=room + 0.1)
    for ax, (name, series) in zip(axes, groups.items(), strict=True):
        looks = dict(zip(series, ramp(len(series)), strict=True))
        if not keyed:
            looks = dict.fromkeys(series, {"color": BLUE, "alpha": max(len(series) ** -0.5, 0.2)})
        _profile_panel(ax, series, looks)
        ax.set(title=plain(name, 44), xlabel="aversion", ylabel="criterion / cutoff")
        if keyed:
            key_beside(ax, looks, "true aversion" if sweep else None, 16)
    colour = GREY if keyed else BLUE
    key = {"criterion": {"color": colour, "lw": 1}, "cutoff": CUTOFF}
    key_above(figure, key | {"reported interval": REPORTED | {"color": colour}})
    return figure


def _profiles(results: list[Result]) -> dict[str, dict[str, list[Fit]]]:
    """By panel and series: a sweep's families and aversions, or a log's measures and groups."""
    found: dict[str, dict[str, list[Fit]]] = {}
    for name, members in grouped(results, family).items():
        series = by_aversion(members) if name else grouped(members, lambda r: r.expert)
        for label, group in series.items():
            for result in group:
                if (fit := main_fit(result)) and fit.curve and fit.cutoff:
                    panel = found.setdefault(fitted_as(result, fit), {})
                    panel.setdefault(label, []).append(fit)
    return found


def _smooth(fit: Fit) -> np.ndarray:
    """The curve in cutoffs, filled in along its square root, which is nearly straight."""
    aversions, heights = np.array(sorted(fit.curve)).T
    roots = np.sqrt(np.clip(heights / (fit.cutoff or 1), 0, 1e4))
    points = np.arange(len(roots))
    between = np.linspace(0, points[-1], points[-1] * (1 + 24 // len(roots)) + 1)
    return np.c_[np.interp(between, points, aversions), np.interp(between, points, roots) ** 2]


def _profile_panel(ax: Axes, series: dict[str, list[Fit]], looks: dict[str, Look]) -> None:
    curves = {label: [_smooth(fit) for fit in fits] for label, fits in series.items()}
    troughs = {label: [c[np.argsort(c[:, 1])[0]] for c in cs] for label, cs in curves.items()}
    truths = {
        label: [e.truth for fit in fits if (e := find(fit)) and e.truth is not None]
        for label, fits in series.items()
    }
    aversions, heights = joined(curve for group in curves.values() for curve in group)
    centres = [x for label in series for x in truths[label] or [t[0] for t in troughs[label]]]
    firm = [e for fits in series.values() for fit in fits if (e := find(fit)) and settled(e)]
    ceiling = np.clip(np.median([c[:, 1].max() for cs in curves.values() for c in cs]), *CEILINGS)
    under = aversions[heights <= ceiling]
    shown = centres + extent(firm) if firm else [*centres, *under]
    sizes = [np.abs(c[c[:, 1] <= 1.01, 0]).max(initial=0) for cs in curves.values() for c in cs]
    frame(ax, "x", shown, under, typical=sizes)
    ax.set(ylim=(-0.12 * ceiling, ceiling), yticks=range(int(ceiling) + 1))
    ax.axhline(1, **CUTOFF)
    for label, look in looks.items():
        x, y = joined(curves[label])
        ax.plot(x, y, lw=1, color=look["color"], alpha=look.get("alpha"))
        ends = [np.clip(e.ends, *ax.get_xlim()) for fit in series[label] if (e := find(fit))]
        bars = joined([[(low, 1), (high, 1)] for low, high in ends])
        ax.plot(*bars, **REPORTED | {"color": look["color"]})
        if truths[label]:
            ax.plot(truths[label], [-0.065 * ceiling] * len(truths[label]), ls="", ms=4, **look)
        elif "marker" in look and all(e and settled(e) for e in map(find, series[label])):
            ax.plot(*np.array(troughs[label]).T, ls="", ms=4, **look)
