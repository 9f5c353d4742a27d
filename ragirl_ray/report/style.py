"""The look that every figure shares. Build a figure and call `svg` inside `with styled():`."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's colours, which stay apart under colour blindness. Pair each with a marker.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
BLUE, RED, AMBER = COLOURS[0], COLOURS[1], COLOURS[4]
INK, GREY, FAINT = "#1f2328", "#6e7781", "#e6e8eb"

_SETTINGS: dict[str, Any] = {
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "ragirl",  # the same ids in every run
    "text.parse_math": False,  # a $ in a user's name is a dollar
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 8.5,
    "text.color": INK,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # saves measuring every tick label
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "lines.linewidth": 1.2,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


@contextmanager
def styled() -> Iterator[None]:
    """Our settings over matplotlib's defaults, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(_SETTINGS, after_reset=True), warnings.catch_warnings():
        # The viewer draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def panels(
    count: int,
    columns: int,
    size: tuple[float, float] = (2.3, 1.8),
    gap: tuple[float, float] = (0.8, 0.85),
    left: float = 0.8,
    right: float = 0.3,
    top: float = 0.4,
    bottom: float = 0.55,
) -> tuple[Figure, list[Axes]]:
    """A grid of panels, measured in inches: a layout engine would double the time to draw."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width = left + columns * (size[0] + gap[0]) - gap[0] + right
    height = top + rows * (size[1] + gap[1]) - gap[1] + bottom
    figure = Figure(figsize=(width, height))
    for index in range(count):
        row, column = divmod(index, columns)
        x = left + column * (size[0] + gap[0])
        y = height - top - size[1] - row * (size[1] + gap[1])
        figure.add_axes((x / width, y / height, size[0] / width, size[1] / height))
    return figure, figure.axes


def svg(figure: Figure) -> bytes:
    """The same bytes for the same figure."""
    file = io.BytesIO()
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return file.getvalue()
