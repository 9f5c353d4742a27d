"""Axes that suit any range of aversion, and the marks that several figures put on them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.scale import AsinhTransform
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator
from matplotlib.transforms import IdentityTransform, offset_copy

from ragirl_ray.estimates import Estimate
from ragirl_ray.report.findings import grouped, held
from ragirl_ray.report.style import AMBER, BLUE, COLOURS, GREY, INK, MARKERS, RED
from ragirl_ray.report.text import number, plain

Look = dict[str, Any]  # keywords of a matplotlib line
Which = Literal["x", "y"]
Marks = list[tuple[float, Estimate]]  # each estimate with its place on the other axis

NAMED_GROUPS = 8  # of a log, that a legend lists
MOST_PANELS = 24
PHONE_INCHES = 4.6  # the widest figure whose labels can be read on a screen of 390 pixels
BARS = "Bars are 95% intervals."
NEUTRAL: Look = {"color": INK, "lw": 0.7, "zorder": 1}
VERDICTS: dict[str, Look] = {
    "ok": {"color": BLUE, "marker": "o", "ls": "-", "ms": 4},
    "not identified": {"color": AMBER, "marker": "D", "ls": "--", "mfc": "white", "ms": 4.5},
    "misfit": {"color": RED, "marker": "X", "ls": ":", "ms": 6, "mew": 0},
    "held fixed": {"color": INK, "marker": "s", "ls": "", "mfc": "white", "ms": 4},
    "no interval": {"color": GREY, "marker": "+", "ls": "", "ms": 4.5},
}


@dataclass(frozen=True)
class Chart:
    name: str  # of its file
    heading: str
    caption: str
    figure: Figure
    narrow: Figure | None = None  # the same in one column, for a phone

    @classmethod
    def drawn(cls, name: str, heading: str, caption: str, draw: Callable[[bool], Figure]) -> Self:
        """`draw(narrow)` is called again only if its figure would shrink too far on a phone."""
        wide = (figure := draw(False)).get_figwidth() > PHONE_INCHES
        return cls(name, heading, caption, figure, draw(True) if wide else None)


def undrawn(panels: int) -> str:
    """A caption's last sentence, if some of this many panels are left out."""
    left = panels - MOST_PANELS
    return f" The table has the {left} that are not drawn." if left > 0 else ""


def finite(values: Iterable[float | None]) -> np.ndarray:
    array = np.array(list(values), float)
    return array[np.isfinite(array)]


def frame(
    ax: Axes,
    which: Which,
    shown: Iterable[float | None],
    wanted: Iterable[float | None] = (),
    typical: Iterable[float | None] | None = None,
) -> None:
    """Fit an axis to all of `shown`, and to `wanted` as far as that leaves `shown` readable.

    Where `typical`, by default `shown`, spans over a decade, the axis turns logarithmic but
    stays linear through zero.
    """
    core, extra = finite(shown), finite(wanted)
    if len(set(core)) < 2:  # nothing to keep readable
        core, typical = finite([*core, *extra] or [-1, 1]), None
    sizes = np.abs(core if typical is None else finite(typical))
    sizes = np.minimum(sizes, np.abs(core).max())
    sizes = sizes[sizes > 0]
    knee = max(np.quantile(sizes, 0.15, method="lower"), sizes.max() / 1e4) if len(sizes) else 1.0
    curved = len(sizes) > 0 and sizes.max() > 15 * knee
    bend: Any = AsinhTransform(knee) if curved else IdentityTransform()
    core, extra = (bend.transform_non_affine(values) for values in (core, extra))
    reach = 0.4 * np.ptp(core)
    seen = np.concatenate(
        [core, extra[(extra > core.min() - reach) & (extra < core.max() + reach)]]
    )
    margin = 0.07 * np.ptp(seen) or 0.25 * abs(seen[0]) or 1.0
    ends = np.array([seen.min() - margin, seen.max() + margin])
    low, high = bend.inverted().transform_non_affine(ends)
    axis = getattr(ax, f"{which}axis")
    if curved:
        getattr(ax, f"set_{which}scale")("asinh", linear_width=knee)
        axis.set_major_locator(FixedLocator(_round_ticks(low, high, knee)))
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_locator(
            MaxNLocator(5 if which == "y" else 4, steps=[1, 2, 5, 10], min_n_ticks=3)
        )
    axis.set_major_formatter(FuncFormatter(lambda x, _: _tick(x, low, high)))
    ax.set(**{f"{which}lim": (low, high)})


def _tick(value: float, low: float, high: float) -> str:
    """One notation along a whole axis of small numbers."""
    if abs(value) <= 1e-12 * (high - low):
        return "0"
    return number(value, 7, exponent=max(-low, high) < 1e-3).replace("-", "−")


def _round_ticks(low: float, high: float, knee: float) -> list[float]:
    """The roundest numbers that keep their distance from each other."""
    powers = range(math.ceil(math.log10(max(-low, high))), math.floor(math.log10(knee)) - 1, -1)
    rounds = [sign * lead * 10.0**p for lead in (1, 3) for p in powers for sign in (1, -1)]
    room = (math.asinh(high / knee) - math.asinh(low / knee)) / (7 if knee > 1e-2 else 5)
    ticks: list[float] = []
    for tick in [0.0, *rounds]:
        apart = all(abs(math.asinh(tick / knee) - math.asinh(t / knee)) > room for t in ticks)
        if apart and low <= tick <= high:
            ticks.append(tick)
    return sorted(ticks)


def extent(estimates: Iterable[Estimate]) -> list[float | None]:
    return [x for e in estimates for x in (e.estimate, e.low, e.high)]


def drawable(estimate: Estimate) -> bool:
    return bool(len(finite(extent([estimate]))))


def standing(estimate: Estimate) -> str:
    """Its key in VERDICTS."""
    return "held fixed" if held(estimate) else estimate.verdict or "no interval"


def intervals(
    ax: Axes,
    which: Which,
    marks: Sequence[tuple[float, Estimate]],
    small: bool = False,
    bare: tuple[str, Look] = ("no interval", VERDICTS["no interval"]),
) -> dict[str, Look]:
    """Estimates along the framed axis `which`, each at its place on the other.

    An arrowhead at the edge stands for whatever lies beyond it. `bare` is the name and look of
    estimates that have no verdict. Returns the legend of what was drawn.
    """
    low, high = ax.get_xlim() if which == "x" else ax.get_ylim()

    def draw(points: Sequence[tuple[float, float]], look: Look) -> None:
        if points:
            places, values = np.array(points).T
            xy = (values, places) if which == "x" else (places, values)
            shrunk = {"ms": look["ms"] / 2, "lw": 0.5} if small else {}
            ax.plot(*xy, clip_on=False, **look | shrunk)

    key: dict[str, Look] = {}
    for kind, group in grouped(marks, lambda mark: standing(mark[1])).items():
        name, look = bare if kind == "no interval" else (kind, VERDICTS[kind] | {"zorder": 3})
        values = [(at, e.estimate) for at, e in group if e.estimate is not None]
        key[name if values else f"{name}: range"] = look if values else look | {"marker": ""}
        ends = [(at, end) for at, e in group if look["ls"] for end in (*e.ends, math.nan)]
        draw([(at, np.clip(end, low, high)) for at, end in ends], look | {"marker": ""})
        draw([(at, x) for at, x in values if low <= x <= high], look | {"ls": ""})
        for sign, edge, head in zip(
            (-1, 1), (low, high), "<>" if which == "x" else "v^", strict=True
        ):
            beyond = {at for at, x in values + ends if sign * x > sign * edge}
            arrow = {"ls": "", "marker": head, "ms": 4, "color": look["color"]}
            draw([(at, edge) for at in sorted(beyond)], arrow)
            if beyond:
                key[f"{'below' if sign < 0 else 'above'} the scale"] = arrow | {"color": GREY}
    return key


def distinct(index: int) -> Look:
    """The look of one of several unordered series."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def ramp(count: int) -> list[Look]:
    """Looks for ordered series: dark to light, with a marker each if a legend lists them all."""
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.85, count))
    markers = MARKERS if count <= NAMED_GROUPS else "o" * count
    return [{"color": c, "marker": m} for c, m in zip(colours, markers, strict=False)]


def key_above(figure: Figure, looks: dict[str, Look]) -> None:
    """A legend in as many rows as it needs, for which the figure grows."""
    width, height = figure.get_size_inches()
    lines, names = _entries(looks, 52)
    columns = max(int((width - 0.2) / (0.55 + 0.065 * max(map(len, names)))), 1)
    taller = height + 0.1 + 0.18 * math.ceil(len(names) / columns)
    figure.set_size_inches(width, taller)
    for ax in figure.axes:
        x, y, across, up = ax.get_position(original=True).bounds
        ax.set_position((x, y * height / taller, across, up * height / taller))
    figure.legend(lines, names, loc="upper left", ncols=columns, columnspacing=1.2)


def key_beside(ax: Axes, looks: dict[str, Look], title: str | None, limit: int = 24) -> None:
    """A legend to the right of a panel. Of a long series it lists eight, evenly spaced."""
    names = list(looks)
    picked = [
        names[i]
        for i in np.linspace(0, len(names) - 1, min(len(names), NAMED_GROUPS)).round().astype(int)
    ]
    ax.legend(
        *_entries({name: looks[name] for name in picked}, limit),
        title=title,
        title_fontsize=8,
        loc="upper left",
        alignment="left",
        labelspacing=0.3,
        handlelength=1.4,
        borderpad=0,
        bbox_to_anchor=(1, 1),
        bbox_transform=offset_copy(ax.transAxes, cast(Figure, ax.figure), x=0.05),
    )


def _entries(looks: dict[str, Look], limit: int = 24) -> tuple[list[Line2D], list[str]]:
    return [Line2D([], [], **look) for look in looks.values()], [plain(n, limit) for n in looks]


def joined(lines: Iterable[Any]) -> np.ndarray:
    """[x or y, point]: many lines as one with gaps, which draws far faster."""
    gap = np.full((1, 2), np.nan)
    return np.concatenate([part for line in lines for part in (np.array(line, float), gap)]).T
