"""Checks on the estimates: rival measures, and the experts' gradients."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ragirl_ray.estimates import Fit, Result
from ragirl_ray.report.findings import (
    compared,
    family,
    find,
    fitted_as,
    grouped,
    main_fit,
    relative_error,
)
from ragirl_ray.report.marks import (
    Chart,
    Look,
    distinct,
    frame,
    key_above,
)
from ragirl_ray.report.style import AMBER, BLUE, GREY, RED, panels
from ragirl_ray.report.text import wrapped

STANDINGS: dict[str | None, Look] = {
    "best": {"color": BLUE, "marker": "o"},
    "tie": {"color": BLUE, "marker": "s", "mfc": "white"},
    "worse": {"color": AMBER, "marker": "v"},
    "misfit": {"color": RED, "marker": "X", "mew": 0, "ms": 6.5},
    None: {"color": GREY, "marker": "d"},
}
LACKS: dict[str, Callable[[Fit], float | None]] = {
    "criterion per degree of freedom": lambda f: (
        (f.criterion or 0) / f.freedom if f.freedom else None
    ),
    "gradient unexplained, %": lambda f: None if f.unexplained is None else 100 * f.unexplained,
}


def charts(results: list[Result]) -> Iterator[Chart]:
    yield from _measures(results)
    yield from _gradient(results)


def _measures(results: list[Result]) -> Iterator[Chart]:
    rows: dict[str, list[Fit]] = {}
    for result in results:
        fits = [fit for fit in compared(result) if fit.criterion is not None]
        for fit in fits:
            alone = len(fits) == 1 and fit.explains == "best"  # of one, which says nothing
            shown = fit.model_copy(update={"explains": None}) if alone else fit
            rows.setdefault(fitted_as(result, fit), []).append(shown)
    every = [fit for fits in rows.values() for fit in fits]
    values = {label: value for label, value in LACKS.items() if any(map(value, every))}
    if not values:
        return
    names = [wrapped(name, 20) for name in rows]
    left = 0.3 + 0.068 * max(len(line) for name in names for line in name.split("\n"))
    size = (2.6, 0.2 + 0.32 * len(rows))
    figure, axes = panels(len(values), 1, size, gap=(0, 0.7), left=left, top=0.1)
    key: dict[str, Look] = {}
    for ax, (label, value) in zip(axes, values.items(), strict=True):
        points = [
            (fit.explains, x, row + (i - (len(fits) - 1) / 2) * 0.55 / len(fits))
            for row, fits in enumerate(rows.values())
            for i, fit in enumerate(fits)
            if (x := value(fit)) is not None
        ]
        scores = [1, *(x for _, x, _ in points)]
        frame(ax, "x", [0, *scores], typical=np.maximum(scores, 1))
        ax.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
        ax.set_yticks(range(len(rows)), names)
        ax.grid(True)
        for kind, group in grouped(points, lambda point: point[0]).items():
            look = key[kind or "not compared"] = STANDINGS[kind] | {"ls": ""}
            ax.plot(*np.array([p[1:] for p in group], float).T, **look)
    key_above(figure, key)
    caption = (
        "A mark for each fit; further left is better. Noise alone gives a criterion of about 1 per "
        "degree of freedom, and a fit with none cannot be tested."
    )
    yield Chart("measures", "How well each preference fits", caption, figure)


def _gradient(results: list[Result]) -> Iterator[Chart]:
    errors = [(r, relative_error(find(main_fit(r)))) for r in results if r.training]
    scored = [(r, 100 * error) for r, error in errors if error is not None and math.isfinite(error)]
    if not scored:
        return
    noise = all(r.training[-1].gradient_to_noise is not None for r, _ in scored)
    field = "gradient_to_noise" if noise else "gradient_norm"
    points = [(r, (getattr(r.training[-1], field), error)) for r, error in scored]
    figure, (ax,) = panels(1, 1, (3.5, 2.3), top=0.1)
    frame(ax, "x", [0, *(x for _, (x, _) in points)])
    frame(ax, "y", [0, *(y for _, (_, y) in points)])
    looks: dict[str, Look] = {}
    for index, (name, members) in enumerate(grouped(points, lambda p: family(p[0])).items()):
        looks[name] = {**distinct(index), "ls": ""}
        for short, group in grouped(members, lambda p: p[0].converged is False).items():
            ax.plot(
                *np.array([xy for _, xy in group]).T, mfc="none" if short else None, **looks[name]
            )
    label = "last gradient over its noise" if noise else "last gradient norm"
    ax.set(xlabel=label, ylabel="error in aversion, %")
    ax.grid(True)
    if any(result.converged is False for result, _ in scored):
        looks["hollow: not converged"] = {"color": GREY, "marker": "o", "mfc": "none", "ls": ""}
    key_above(figure, looks)
    caption = (
        "Errors that grow to the right point to unfinished training. "
        "Experts with no estimate or a true aversion of zero have "
        "no relative error, and are left out."
    )
    yield Chart("gradient", "Error against the remaining gradient", caption, figure)
