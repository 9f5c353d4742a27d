"""Each person's estimates, from the lowest to the highest."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ragirl_ray.estimates import Estimate, Fit, Result
from ragirl_ray.report.findings import grouped, main_fit, settled
from ragirl_ray.report.forest import NAMED_ROWS
from ragirl_ray.report.levels import levels_of, where
from ragirl_ray.report.marks import (
    MOST_PANELS,
    NEUTRAL,
    VERDICTS,
    Chart,
    Look,
    distinct,
    extent,
    frame,
    intervals,
    key_above,
    undrawn,
)
from ragirl_ray.report.names import neutral
from ragirl_ray.report.style import AMBER, BLUE, COLOURS, panels
from ragirl_ray.report.tables import own_name, personal
from ragirl_ray.report.text import plain, wrapped

MOST_DRAWN = 200  # people in a panel
LEVELS = [c for c in COLOURS if c not in (BLUE, AMBER)]  # those two are the people's own
MEDIAN: Look = {"ls": "--", "lw": 0.9, "zorder": 2}

Panel = tuple[str, Fit, str]  # its title, and the parameter


def charts(results: list[Result]) -> list[Chart]:
    found = [
        (f"{result.expert}: " * (len(results) > 1) + own_name(fit, name), fit, name)
        for result in results
        if (fit := main_fit(result)) and fit.people
        for name in personal(fit)
    ]
    if not found:
        return []
    caption = (
        "Each person's estimate and 95% interval, in order. An estimate is drawn towards the "
        "population's by as much as that person's own choices leave open."
    )
    if any(len(fit.people) > MOST_DRAWN for _, fit, _ in found):
        caption += f" Of more people, {MOST_DRAWN} are drawn, evenly spaced in that order."
    shown, caption = found[:MOST_PANELS], caption + undrawn(len(found))
    across = 2 if len(shown) == 4 else 3
    return [Chart("people", "Each person", caption, _figure(shown, across), _figure(shown, 1))]


def _figure(shown: list[Panel], across: int) -> Figure:
    count = max(len(fit.people) for _, fit, _ in shown)
    names = [plain(p.person, 14) for _, fit, _ in shown for p in fit.people[:NAMED_ROWS]]
    # Each name costs as much to draw as a small panel, and the table has them all.
    named = count <= NAMED_ROWS and across > 1
    left = 0.3 + 0.075 * max(map(len, names)) if named else 0.45
    width = 3.7 if across == 1 else 9 / across - left - 0.1
    size = (width, 0.2 + 0.135 * count if named else 2.0)
    figure, axes = panels(len(shown), across, size, (left + 0.1, 0.8), left, top=0.42, bottom=0.35)
    key: dict[str, Look] = {}
    medians: dict[str, Look] = {}
    for ax, (title, fit, parameter) in zip(axes, shown, strict=True):
        ax.set_title(wrapped(title, int(width * 14)))
        key |= _panel(ax, fit, parameter, named, medians)
    key_above(figure, key)
    return figure


def _panel(
    ax: Axes, fit: Fit, parameter: str, named: bool, looks: dict[str, Look]
) -> dict[str, Look]:
    """`looks` collects those of the median person's lines, by level."""
    index = [e.parameter for e in fit.people[0].estimates].index(parameter)
    ordered = sorted(fit.people, key=lambda person: _place(person.estimates[index]))
    kept = np.linspace(0, len(ordered) - 1, min(len(ordered), MOST_DRAWN)).round().astype(int)
    people = [ordered[i] for i in kept]
    rows = [person.estimates[index] for person in people]
    line = neutral(parameter)
    centres = list(filter(settled, levels_of(fit, parameter)))
    frame(
        ax,
        "x",
        [line, *_core(rows), *(e.estimate for e in centres)],
        extent(rows),
        typical=[_size(e) for e in rows],
    )
    ax.set(ylim=(1.01 * len(rows) - 0.4, -0.01 * len(rows) - 0.6), yticks=[])
    ax.grid(True, axis="x")
    if named:
        place = ax.get_yaxis_transform()
        for row, person in enumerate(people):
            name = plain(person.person, 14)
            ax.text(-0.02, row, name, size=7.5, ha="right", va="center", transform=place)
    else:
        ax.set_ylabel(f"{len(ordered):,} people, sorted")
    key: dict[str, Look] = {}
    types = grouped(range(len(rows)), lambda i: int(np.argmax([0, *people[i].chances])))
    for kind, members in sorted(types.items()):
        look = VERDICTS["ok"] | distinct(2 * max(kind - 1, 0))
        bare = (f"likeliest of type {kind}" if kind else "person", look)
        key |= intervals(ax, "x", [(i, rows[i]) for i in members], len(rows) > NAMED_ROWS, bare)
    for centre in centres:
        level = where(fit, centre.parameter)
        look = looks.setdefault(level, MEDIAN | {"color": LEVELS[len(looks) % len(LEVELS)]})
        ax.axvline(centre.estimate or 0, **look)
        key[f"median{level or ' person'}"] = look
    if line is not None:
        ax.axvline(line, **NEUTRAL)
        key["neutral"] = NEUTRAL
    return key


def _place(estimate: Estimate) -> float:
    return sum(estimate.ends) / 2 if estimate.estimate is None else estimate.estimate


def _core(rows: list[Estimate]) -> list[float | None]:
    """Every estimate, and all but the furthest bounds."""
    lows, highs = np.sort([e.ends for e in rows], 0).T
    return [*(e.estimate for e in rows), lows[len(rows) // 10], highs[-1 - len(rows) // 10]]


def _size(estimate: Estimate) -> float:
    return max(map(abs, estimate.ends))
