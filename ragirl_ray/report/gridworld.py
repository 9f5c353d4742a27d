"""A gridworld's map, its features, and the path that each expert takes."""

import textwrap
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from ragirl_ray.estimates import Result, Route
from ragirl_ray.report.findings import grouped
from ragirl_ray.report.marks import Chart, Look, key_above
from ragirl_ray.report.style import BLUE, FAINT, GREY, INK, panels
from ragirl_ray.report.text import counted, number, plain
from ragirl_ray.report.training import by_aversion

MOST_MAPS, MOST_PATHS = 4, 12
LABELLED_CELLS = 64  # a larger grid has no room for text in every cell
WIDTH = 1.9  # of a panel, in inches
MOVES: Look = {"color": BLUE, "lw": 2.5, "alpha": 0.75, "marker": "o", "ms": 4}


def charts(results: list[Result]) -> Iterator[Chart]:
    routed = [(result, result.route) for result in results if result.route]
    worlds = list(grouped(routed, lambda pair: repr((pair[1].map, pair[1].features))).values())
    for index, world in enumerate(worlds[:MOST_MAPS], 1):
        suffix = f"-{index}" if index > 1 else ""
        which = f" (map {index} of {len(worlds)})" if len(worlds) > 1 else ""
        caption = (
            "S is the start, G the goal and X an obstacle. Each feature is shown as its value on "
            "entering a cell: orange below zero, purple above."
        )
        draw = partial(_world, world[0][1])
        yield Chart.drawn(f"gridworld{suffix}", f"The gridworld{which}", caption, draw)
        ordered = sorted(world, key=lambda pair: pair[0].aversion or 0)
        paths = list(grouped(ordered, lambda pair: tuple(pair[1].path)).values())
        caption = "Each expert's likeliest moves, with no slip. Experts that agree share a panel."
        if len(paths) > MOST_PATHS:
            caption += f" Of {len(paths)} paths, {MOST_PATHS} are drawn, from bold to cautious."
            paths = [paths[round(i)] for i in np.linspace(0, len(paths) - 1, MOST_PATHS)]
        draw = partial(_paths, paths)
        yield Chart.drawn(f"paths{suffix}", f"The experts' paths{which}", caption, draw)


def _grids(count: int, route: Route, top: float, narrow: bool) -> tuple[Figure, list[Axes]]:
    rows, columns = len(route.map), len(route.map[0])
    size = (WIDTH, min(WIDTH * rows / columns, 3))
    across, gap = (2, (0.25, top)) if narrow else (4, (0.4, top))
    figure, axes = panels(count, across, size, gap, left=0.2, top=top, bottom=0.15)
    for ax in axes:
        ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
        ax.set_axis_off()
    return figure, axes


def _cells(ax: Axes, values: np.ndarray, **look: Any) -> None:
    rows, columns = values.shape
    edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
    ax.pcolormesh(*edges, values, edgecolors=FAINT, linewidth=0.5, clip_on=False, **look)


def _map(ax: Axes, route: Route) -> None:
    cells = np.array([list(row) for row in route.map])
    _cells(
        ax, (cells == "X") * 0.6 + np.isin(cells, ["S", "G"]) * 0.2, cmap="Greys", vmin=0, vmax=1
    )
    for (row, column), cell in np.ndenumerate(cells):
        if cell in "SG" or (cell == "X" and cells.size <= LABELLED_CELLS):
            colour = "white" if cell == "X" else INK
            text = ax.text(column, row, cell, ha="center", va="center", weight="bold", color=colour)
            if cell != "X":  # paths end here, and would cross the letter
                text.set_bbox({"boxstyle": "circle,pad=0.15", "fc": "white", "lw": 0})


def _world(route: Route, narrow: bool) -> Figure:
    figure, axes = _grids(1 + len(route.features), route, 0.5, narrow)
    _map(axes[0], route)
    axes[0].set_title("map")
    for ax, (name, grid) in zip(axes[1:], route.features.items(), strict=True):
        values = np.array(grid)
        _cells(ax, values, cmap="PuOr", norm=CenteredNorm(halfrange=2 * np.abs(values).max() or 1))
        ends = dict.fromkeys(map(number, (values.min(), values.max())))
        ax.set_title(f"{plain(name, 24)}\n{' to '.join(ends)}")
        for (row, column), value in np.ndenumerate(values):
            if values.size <= LABELLED_CELLS:
                colour = INK if value else GREY
                ax.text(
                    column, row, number(value, 2), ha="center", va="center", size=7, color=colour
                )
    return figure


def _paths(paths: list[list[tuple[Result, Route]]], narrow: bool) -> Figure:
    figure, axes = _grids(len(paths), paths[0][0][1], 0.7, narrow)
    for ax, takers in zip(axes, paths, strict=True):
        route = takers[0][1]
        _map(ax, route)
        rows, columns = np.array(route.path).reshape(-1, 2).T
        ax.plot(columns, rows, markevery=slice(1, -1), **MOVES)
        ax.set_title(_takers([result for result, _ in takers]), fontsize=8.5)
    key_above(figure, {"likeliest moves": MOVES})
    return figure


def _takers(experts: list[Result]) -> str:
    named = []
    for risk, group in grouped(experts, lambda result: result.risk).items():
        levels = list(by_aversion(group))
        listed = ", ".join(levels) if len(levels) <= 5 else f"{levels[0]} to {levels[-1]}"
        named.append(f"{plain(risk)} {listed}")
    lines = textwrap.wrap(
        "; ".join(named), 30, max_lines=2, placeholder=" …", break_on_hyphens=False
    )
    return "\n".join([*lines, counted(len(experts), "expert")])
