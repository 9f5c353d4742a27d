"""The estimates: against the truth for a sweep, and by group for a log."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ragirl_ray.estimates import Estimate, Fit, Result
from ragirl_ray.report.findings import bounds, compared, family, find, grouped, main_fit, settled
from ragirl_ray.report.marks import Chart, Look, frame, intervals, joined, key_above, verdict_key
from ragirl_ray.report.style import GREY, INK, panels
from ragirl_ray.report.text import parameter_name, plain

NAMED_ROWS = 40  # more groups than this are drawn in order of their estimates, unnamed
MOST_PANELS = 24
TRUTH: Look = {"color": GREY, "lw": 0.8, "zorder": 1}
EDGES = "Bars are 95% intervals, and an arrowhead stands for whatever lies off the scale."

Marks = list[tuple[float, Estimate]]


def charts(results: list[Result]) -> list[Chart]:
    """The headline figure, and then the one for the other parameters if there is any."""
    if aversions := _known(results, aversion=True):
        caption = f"A perfect estimate lies on the line. {EDGES} Seeds stand side by side."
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


def _known(results: list[Result], aversion: bool) -> dict[tuple[str, str], Marks]:
    """By family and parameter: the estimates that have a truth, at their expert's aversion."""
    found: dict[tuple[str, str], Marks] = {}
    for result in results:
        own = [fit for fit in result.fits if fit.risk == result.risk]
        rivals = [fit for fit in own if aversion and fit.method == "girl"]
        for fit in [f for f in own if f is main_fit(result) or f in rivals]:
            for e in fit.estimates:
                if e.truth is None or (e.parameter == "aversion") != aversion:
                    continue
                if aversion or not e.fixed:
                    place = e.truth if aversion else result.aversion or 0.0
                    found.setdefault((family(result), e.parameter), []).append((place, e))
    return found


def _truths(groups: dict[tuple[str, str], Marks]) -> Figure:
    headline = all(parameter == "aversion" for _, parameter in groups)
    shown = list(groups.items())[: None if headline else MOST_PANELS]
    columns = 4 if len(shown) in (4, 7, 8) or len(shown) > 9 else 3
    side = 1.85 if columns == 4 else 2.5
    size = (side, side if headline else 1.3)
    figure, axes = panels(len(shown), columns, size, gap=(0.75, 0.85), top=0.75)
    for ax, ((name, parameter), marks) in zip(axes, shown, strict=True):
        _truth_panel(ax, marks, diagonal=headline)
        label = f"estimated {parameter}" if headline else parameter_name(parameter)
        ax.set(title=plain(name, int(side * 16)), xlabel="true aversion", ylabel=plain(label, 24))
    key = verdict_key(e for _, marks in shown for _, e in marks)
    names = {"no interval": "girl (no interval)"} if headline else {}
    key_above(
        figure,
        {names.get(k, k): look for k, look in key.items()} | {"truth": TRUTH},
        3 + 3 * (len(shown) > 1),
    )
    return figure


def _truth_panel(ax: Axes, marks: Marks, diagonal: bool) -> None:
    places, truths = [at for at, _ in marks], [e.truth for _, e in marks]
    values = [x for _, e in marks for x in (e.estimate, e.low, e.high)]
    frame(ax, "x", places, values if diagonal and len(set(places)) == 1 else ())
    frame(
        ax,
        "y",
        [*truths, *([] if diagonal else [e.estimate for _, e in marks if settled(e)])],
        values,
    )
    ax.grid(True)
    if diagonal:
        ends = ax.transData.inverted().transform(
            ax.transAxes.transform([(x, 0) for x in np.linspace(0, 1, 40)])
        )[:, 0]
        ax.plot(ends, ends, **TRUTH)
    else:
        line = sorted(set(zip(places, truths, strict=True)))
        ax.plot(*joined([line]), marker="_", ms=12, **TRUTH)
    intervals(ax, "y", _side_by_side(ax, marks))


def _side_by_side(ax: Axes, marks: Marks) -> Marks:
    """Marks that share a place, moved a few pixels apart."""
    moved: Marks = []
    for (at, _), group in grouped(marks, lambda m: (m[0], m[1].verdict is None)).items():
        shifts = np.linspace(-1, 1, len(group)) * min(2 * (len(group) - 1), 6)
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
    return {name: marks for name, marks in found.items() if not all(e.fixed for _, e in marks)}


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
    figure, axes = panels(len(shown), across, size, gap=(0.4, 0.7), left=left, top=0.75, bottom=0.4)
    for index, (ax, (name, marks)) in enumerate(zip(axes, shown, strict=True)):
        firm = [x for _, e in marks if settled(e) for x in (e.estimate, e.low, e.high)]
        loose = [x for _, e in marks for x in (e.estimate, e.low, e.high)]
        frame(ax, "x", [0, *(firm or loose)], loose)
        rows = len(results) if named else len(marks)
        ax.set(title=plain(name, int(size[0] * 15)), ylim=(rows - 0.4, -0.6), yticks=[])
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
