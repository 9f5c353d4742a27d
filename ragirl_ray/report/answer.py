"""The estimates: against the truth for a sweep, and by group for a log."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ragirl_ray.estimates import Estimate, Fit, Result
from ragirl_ray.report.findings import (
    bounds,
    compared,
    family,
    find,
    grouped,
    held,
    main_fit,
    settled,
)
from ragirl_ray.report.marks import (
    VERDICTS,
    Chart,
    Look,
    extent,
    finite,
    frame,
    intervals,
    joined,
    key_above,
    standing,
    verdict_key,
)
from ragirl_ray.report.style import GREY, INK, panels
from ragirl_ray.report.text import parameter_name, plain

NAMED_ROWS = 40  # more groups than this are drawn in order of their estimates, unnamed
MOST_PANELS = 24
TRUTH: Look = {"color": GREY, "lw": 0.8, "zorder": 1}
EDGES = "Bars are 95% intervals, and an arrowhead stands for whatever lies off the scale."

Marks = list[tuple[float, Estimate]]
Methods = dict[str, Marks]


def charts(results: list[Result]) -> list[Chart]:
    """The headline figure, and then the one for the other parameters if there is any."""
    if aversions := _known(results, aversion=True):
        caption = (
            f"A perfect estimate lies on the line. {EDGES} Seeds and methods stand side by side."
        )
        found = [Chart("aversion", "Estimated against true aversion", caption, _truths(aversions))]
        if others := _known(results, aversion=False):
            caption = f"The line joins the true values. {EDGES}{_cut(others)}"
            found.append(Chart("parameters", "Weights and temperature", caption, _truths(others)))
        return found
    caption = f"Each risk measure has its own unit. Right of zero is risk averse. {EDGES}"
    found = [Chart("aversion", "Aversion", caption, _forest(results, _by_measure(results)))]
    if columns := _by_parameter(results):
        caption = f"Under the measure that explains each group best. {EDGES}{_cut(columns)}"
        found.append(
            Chart("parameters", "Weights and temperature", caption, _forest(results, columns))
        )
    return found


def _cut(panels_wanted: dict) -> str:
    left = len(panels_wanted) - MOST_PANELS
    return f" The table has the {left} that are not drawn." if left > 0 else ""


def _known(results: list[Result], aversion: bool) -> dict[tuple[str, str], Methods]:
    """By family and parameter: the estimates that have a truth, at their expert's aversion.

    Other methods join the main fit where they estimate on its scale.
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
                if not e.fixed or (aversion and fit is main):
                    methods = found.setdefault((family(result), e.parameter), {})
                    place = own.truth if aversion else result.aversion or 0.0
                    methods.setdefault(fit.method, []).append((place, e))
    return found


def _truths(groups: dict[tuple[str, str], Methods]) -> Figure:
    headline = all(parameter == "aversion" for _, parameter in groups)
    shown = list(groups.items())[: None if headline else MOST_PANELS]
    columns = 2 if len(shown) in (1, 2, 4) else 3 if headline or len(shown) < 7 else 4
    width = {2: 3.9, 3: 2.4, 4: 1.65}[columns]
    size, gap = (width, 2.2 if headline else 1.3), (0.85 if headline else 0.95, 0.85)
    figure, axes = panels(
        len(shown), columns, size, gap, left=0.95, top=0.75 if len(shown) > 1 else 0.85
    )
    everything = [(m, e) for _, methods in shown for m, marks in methods.items() for _, e in marks]
    others = grouped((m for m, e in everything if standing(e) == "no interval"), str)
    bare = {m: VERDICTS["no interval"] | {"marker": s} for m, s in zip(others, cycle("x+123"))}
    for ax, ((name, parameter), methods) in zip(axes, shown, strict=True):
        _truth_panel(ax, methods, bare, diagonal=headline)
        label = f"estimated {parameter}" if headline else parameter_name(parameter)
        ax.set(title=plain(name, int(width * 17)), xlabel="true aversion", ylabel=plain(label, 22))
    key = verdict_key(e for _, e in everything if standing(e) != "no interval")
    key_above(figure, key | bare | {"truth": TRUTH}, 8 if len(shown) > 1 else 3)
    return figure


def _truth_panel(ax: Axes, methods: Methods, bare: dict[str, Look], diagonal: bool) -> None:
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
        ax.plot(line, line, **TRUTH)
    else:
        ax.plot(
            *joined([sorted(set(zip(places, truths, strict=True)))]), marker="_", ms=14, **TRUTH
        )
    for method, group in methods.items():
        aside = 7 if method in bare and len(methods) > 1 else 0
        intervals(ax, "y", _side_by_side(ax, group, aside), bare=bare.get(method, {}))


def _side_by_side(ax: Axes, marks: Marks, aside: float) -> Marks:
    """Marks that share a place, moved a few pixels apart and `aside` pixels to the right."""
    moved: Marks = []
    for at, group in grouped(marks, lambda mark: mark[0]).items():
        shifts = aside + np.linspace(-1, 1, len(group)) * min(2.5 * (len(group) - 1), 7)
        pixels = ax.transData.transform((at, 0)) + np.outer(shifts, (1, 0))
        places = ax.transData.inverted().transform(pixels)[:, 0]
        moved += zip(places, (e for _, e in group), strict=True)
    return moved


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
