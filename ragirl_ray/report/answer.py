"""A sweep's estimates against their truths."""

from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ragirl_ray.estimates import Result
from ragirl_ray.report.findings import (
    compared,
    family,
    find,
    grouped,
    main_fit,
    settled,
)
from ragirl_ray.report.marks import (
    BARS,
    MOST_PANELS,
    VERDICTS,
    Chart,
    Look,
    Marks,
    extent,
    frame,
    intervals,
    joined,
    key_above,
    standing,
    undrawn,
)
from ragirl_ray.report.names import parameter_name
from ragirl_ray.report.style import GREY, panels
from ragirl_ray.report.text import plain

TRUTH: Look = {"color": GREY, "lw": 0.8, "zorder": 1}

Methods = dict[str, Marks]


def charts(results: list[Result]) -> list[Chart]:
    """Aversion, and then the other parameters if there are any; nothing without a truth."""
    if not (aversions := _known(results, aversion=True)):
        return []
    caption = f"A perfect estimate lies on the line. {BARS} Seeds and methods stand side by side."
    heading = "Estimated against true aversion"
    found = [Chart.drawn("aversion", heading, caption, partial(_truths, aversions))]
    if others := _known(results, aversion=False):
        caption = f"The line joins the true values. {BARS}{undrawn(len(others))}"
        heading = "Weights and temperature"
        found.append(Chart.drawn("parameters", heading, caption, partial(_truths, others)))
    return found


def _known(results: list[Result], aversion: bool) -> dict[tuple[str, str], Methods]:
    """By family and parameter: the estimates that have a truth, at their expert's aversion.

    Methods without verdicts join the main fit where they estimate on its scale.
    """
    found: dict[tuple[str, str], Methods] = {}
    for result in results:
        if (main := main_fit(result)) is None:
            continue
        rivals = {fit.risk for fit in compared(result)} - {main.risk}
        for own in main.estimates:
            if own.truth is None or (own.parameter == "aversion") != aversion:
                continue
            for fit in sorted(result.fits, key=lambda fit: fit is not main):
                e = find(fit, own.parameter)
                if e is None or e.truth != own.truth or fit.risk in rivals:
                    continue
                if fit is not main and e.verdict:  # its marks would pass for the main fit's
                    continue
                if not e.fixed or (aversion and fit is main):
                    methods = found.setdefault((family(result), e.parameter), {})
                    place = own.truth if aversion else result.aversion or 0.0
                    methods.setdefault(fit.method, []).append((place, e))
    return found


def _truths(groups: dict[tuple[str, str], Methods], narrow: bool) -> Figure:
    headline = all(parameter == "aversion" for _, parameter in groups)
    shown = list(groups.items())[: None if headline else MOST_PANELS]
    columns = 2 if len(shown) in (1, 2, 4) else 3 if headline or len(shown) < 7 else 4
    columns = 1 if narrow else columns
    width = {1: 3.1, 2: 3.9, 3: 2.4, 4: 1.65}[columns]
    size, gap = (width, 2.2 if headline else 1.3), (0.85 if headline else 0.95, 0.85)
    figure, axes = panels(len(shown), columns, size, gap, left=0.95, top=0.35)
    everything = [(m, e) for _, methods in shown for m, marks in methods.items() for _, e in marks]
    others = grouped((m for m, e in everything if standing(e) == "no interval"), str)
    bare = {m: VERDICTS["no interval"] | {"marker": s} for m, s in zip(others, cycle("x+123"))}
    key: dict[str, Look] = {}
    for ax, ((name, parameter), methods) in zip(axes, shown, strict=True):
        key |= _truth_panel(ax, methods, bare, diagonal=headline)
        label = f"estimated {parameter}" if headline else parameter_name(parameter)
        ax.set(title=plain(name, int(width * 17)), xlabel="true aversion", ylabel=plain(label, 22))
    key_above(figure, key)
    return figure


def _truth_panel(
    ax: Axes, methods: Methods, bare: dict[str, Look], diagonal: bool
) -> dict[str, Look]:
    marks = [mark for group in methods.values() for mark in group]
    places, truths = [at for at, _ in marks], [e.truth for _, e in marks]
    estimates = [e for _, e in marks]
    # A lone truth gives no range, and a close-up would make a small error look large.
    context = [0, 2 * places[0]] if diagonal and len(set(places)) == 1 else []
    frame(ax, "x", places + context)
    frame(
        ax,
        "y",
        [*truths, *context, *extent(filter(settled, estimates))],
        extent(estimates),
        typical=truths,
    )
    ax.grid(True)
    if diagonal:
        across = ax.transAxes.transform([(x, 0) for x in np.linspace(0, 1, 40)])
        line = ax.transData.inverted().transform(across)[:, 0]
        key, points = {"truth": TRUTH}, np.array([line, line])
    else:
        key = {"truth": TRUTH | {"marker": "_", "ms": 14}}
        points = joined([sorted(set(zip(places, truths, strict=True)))])
    ax.plot(*points, **key["truth"])
    for method, group in methods.items():
        aside = 7 if method in bare and len(methods) > 1 else 0
        moved = side_by_side(ax, group, aside)
        key |= intervals(ax, "y", moved, bare=(method, bare.get(method, {})))
    return key


def side_by_side(ax: Axes, marks: Marks, aside: float) -> Marks:
    """Marks that share a place, moved a few pixels apart and `aside` pixels to the right."""
    moved: Marks = []
    for at, group in grouped(marks, lambda mark: mark[0]).items():
        shifts = aside + np.linspace(-1, 1, len(group)) * min(2.5 * (len(group) - 1), 7)
        pixels = ax.transData.transform((at, 0)) + np.outer(shifts, (1, 0))
        places = ax.transData.inverted().transform(pixels)[:, 0]
        moved += zip(places, (e for _, e in group), strict=True)
    return moved
