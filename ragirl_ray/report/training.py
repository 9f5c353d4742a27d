"""How the experts learned, and the trade of risk for return that they ended on."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ragirl_ray.estimates import Progress, Result, Returns
from ragirl_ray.report.findings import family, grouped
from ragirl_ray.report.marks import (
    Chart,
    Look,
    distinct,
    frame,
    joined,
    key_above,
    key_beside,
    ramp,
)
from ragirl_ray.report.style import panels
from ragirl_ray.report.text import number, plain

CURVES = {"mean": "mean return", "variance": "variance of return", "gradient_norm": "gradient norm"}
FRONTIERS = {"variance": "variance of return", "volatility": "volatility of reward"}
MOST_POINTS = 80  # of one curve


def charts(results: list[Result]) -> Iterator[Chart]:
    if trained := [result for result in results if result.training]:
        yield _learning(trained)
        yield _frontiers(trained)


def by_aversion(results: list[Result]) -> dict[str, list[Result]]:
    ordered = sorted(results, key=lambda result: result.aversion or 0)
    return grouped(ordered, lambda result: number(result.aversion or 0, 5))


def earned(result: Result) -> Returns | Progress:
    """By the saved policy. Formats 1 and 2 hold only the last batches of training."""
    return result.returns or result.training[-1]


def _learning(results: list[Result]) -> Chart:
    caption = (
        "A line for each expert, through its batches of training. "
        + "A ring is the saved policy, from its sampled episodes. "
        * any(r.returns for r in results)
        + "An expert is ready to invert when its gradient norm has stopped falling: the method "
        "assumes that it has nothing left to gain."
    )
    return Chart.drawn("learning", "Learning curves", caption, partial(_learned, results))


def _learned(results: list[Result], narrow: bool) -> Figure:
    families, across = grouped(results, family), 1 if narrow else 3
    size, gap = (2.5 if narrow else 2.3, 1.35), (0.85, 0.85)
    figure, axes = panels(3 * len(families), across, size, gap, right=1.0, left=0.9)
    for row, (name, experts) in enumerate(families.items()):
        levels = by_aversion(experts)
        looks = dict(zip(levels, ramp(len(levels)), strict=True))
        for ax, (field, label) in zip(axes[3 * row :], CURVES.items(), strict=False):
            _curves(ax, field, levels, looks)
            ax.set(ylabel=label, xlabel="million steps")
        axes[3 * row].set_title(plain(name, 48 if narrow else 90))
        key_beside(axes[3 * row + across - 1], looks, "aversion")
    return figure


def _curves(ax: Axes, field: str, levels: dict[str, list[Result]], looks: dict[str, Look]) -> None:
    lines = {level: joined(_curve(r, field) for r in experts) for level, experts in levels.items()}
    saved = [
        (level, r.training[-1].steps / 1e6, getattr(r.returns, field))
        for level, experts in levels.items()
        for r in experts
        if hasattr(r.returns, field)
    ]
    steps, values = np.concatenate(list(lines.values()), axis=1)
    frame(ax, "x", [0, np.nanmax(steps)])
    frame(ax, "y", [*values, *(value for _, _, value in saved)])
    ax.grid(True, axis="y")
    for index, (level, line) in enumerate(lines.items()):
        stride = max(1, len(levels[level][0].training[:MOST_POINTS]) // 4)
        every = (index * stride // len(lines), stride)  # staggered, so that none hides another
        ax.plot(*line, lw=0.9, ms=3.5, markevery=every, **looks[level])
    for level, members in grouped(saved, lambda each: each[0]).items():
        _, x, y = zip(*members, strict=True)
        ax.plot(x, y, "o", ms=7, mfc="none", color=looks[level]["color"], clip_on=False)


def _curve(result: Result, field: str) -> list[tuple[float, float]]:
    count = len(result.training)
    kept = np.linspace(0, count - 1, min(count, MOST_POINTS)).round().astype(int)
    return [(result.training[i].steps / 1e6, getattr(result.training[i], field)) for i in kept]


def _frontiers(results: list[Result]) -> Chart:
    point = "an expert's saved policy, from its sampled episodes"
    if not all(result.returns for result in results):
        point = "an expert's last batches of training (run the sweep again for its saved policy)"
    caption = (
        f"Each point is {point}, labelled with its aversion where there "
        "is room; the line joins each aversion's average. More aversion should move it left, to "
        "less risk, at a cost in mean return."
    )
    return Chart.drawn("frontiers", "Frontiers", caption, partial(_ended, results))


def _ended(results: list[Result], narrow: bool) -> Figure:
    envs = grouped(results, lambda result: result.env)
    risks = list(grouped(results, lambda result: result.risk))
    across, size = (1, (3.1, 1.9)) if narrow else (2, (3.9, 2.1))
    figure, axes = panels(2 * len(envs), across, size, gap=(0.9, 0.85), left=0.9, right=0.45)
    for row, (env, experts) in enumerate(envs.items()):
        measures = grouped(experts, lambda result: result.risk)
        for ax, (field, label) in zip(axes[2 * row :], FRONTIERS.items(), strict=False):
            frame(ax, "x", (getattr(earned(result), field) for result in experts))
            frame(ax, "y", (earned(result).mean for result in experts))
            taken: list[np.ndarray] = []
            for risk, group in measures.items():
                _frontier(ax, field, group, distinct(risks.index(risk)), taken)
            ax.set(title=f"{plain(env, 28)}: mean-{field}", xlabel=label, ylabel="mean return")
            ax.grid(True)
    key_above(figure, {f"trained on {risk}": distinct(i) for i, risk in enumerate(risks)})
    return figure


def _frontier(
    ax: Axes, field: str, experts: list[Result], look: Look, taken: list[np.ndarray]
) -> None:
    """`taken` collects the pixels at which the panel already has a label."""
    levels = {
        level: np.array([(getattr(earned(r), field), earned(r).mean) for r in group])
        for level, group in by_aversion(experts).items()
    }
    centres = {level: points.mean(0) for level, points in levels.items()}
    ax.plot(*np.array(list(centres.values())).T, color=look["color"], lw=0.8, alpha=0.6)
    ax.plot(*np.concatenate(list(levels.values())).T, ls="", ms=4.5, mec="white", mew=0.4, **look)
    for level, centre in centres.items():
        pixel = ax.transData.transform(centre)
        if np.isfinite(pixel).all() and all(
            (abs(pixel - other) > (30, 13)).any() for other in taken
        ):
            taken.append(pixel)
            ax.annotate(
                level, centre, (5, -6), textcoords="offset points", size=7.5, color=look["color"]
            )
