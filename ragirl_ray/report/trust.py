"""Checks on the estimates: rival measures, the experts' gradients and a fitted policy."""

import math
from collections import Counter
from collections.abc import Iterator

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
    NAMED_GROUPS,
    Chart,
    Look,
    distinct,
    frame,
    key_above,
    key_beside,
)
from ragirl_ray.report.style import AMBER, BLUE, GREY, RED, panels
from ragirl_ray.report.text import plain

STANDINGS: dict[str | None, Look] = {
    "best": {"color": BLUE, "marker": "o"},
    "tie": {"color": BLUE, "marker": "s", "mfc": "white"},
    "worse": {"color": AMBER, "marker": "v"},
    "misfit": {"color": RED, "marker": "X", "mew": 0, "ms": 6.5},
    None: {"color": GREY, "marker": "d"},
}


def charts(results: list[Result]) -> Iterator[Chart]:
    for chart in (_measures, _gradient, _calibration):
        yield from chart(results)


def _measures(results: list[Result]) -> Iterator[Chart]:
    rows: dict[str, list[Fit]] = {}
    for result in results:
        fits = [fit for fit in compared(result) if fit.criterion is not None]
        for fit in fits:
            alone = len(fits) == 1 and fit.explains == "best"  # of one, which says nothing
            shown = fit.model_copy(update={"explains": None}) if alone else fit
            rows.setdefault(fitted_as(result, fit), []).append(shown)
    if not rows:
        return
    names = [plain(name, 52) for name in rows]
    size, left = (2.3, 0.2 + 0.27 * len(rows)), 0.3 + 0.068 * max(map(len, names))
    figure, axes = panels(2, 2, size, gap=(0.4, 0), left=left, right=2.3, top=0.45)
    values = {
        "criterion per degree of freedom": lambda f: f.criterion / f.freedom if f.freedom else None,
        "gradient unexplained, %": lambda f: None if f.unexplained is None else 100 * f.unexplained,
    }
    for ax, (label, value) in zip(axes, values.items(), strict=True):
        points = [
            (fit.explains, value(fit), row + (i - (len(fits) - 1) / 2) * 0.55 / len(fits))
            for row, fits in enumerate(rows.values())
            for i, fit in enumerate(fits)
        ]
        scores = [1, *(x for _, x, _ in points if x is not None)]
        frame(ax, "x", [0, *scores], typical=np.maximum(scores, 1))
        ax.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
        ax.set_yticks(range(len(rows)), names if ax is axes[0] else [""] * len(rows))
        ax.grid(True)
        for kind, group in grouped(points, lambda point: point[0]).items():
            ax.plot(*np.array([p[1:] for p in group], float).T, ls="", **STANDINGS[kind])
    for row, fits in enumerate(rows.values()):
        counts: Counter[str | None] = Counter(fit.explains for fit in fits)
        tally = ", ".join(f"{counts[kind]} {kind}" for kind in STANDINGS if kind and counts[kind])
        axes[1].text(
            1.04, row, tally, va="center", size=7.5, transform=axes[1].get_yaxis_transform()
        )
    present = {fit.explains for fits in rows.values() for fit in fits}
    key_above(
        figure, {str(k): look | {"ls": ""} for k, look in STANDINGS.items() if k and k in present}
    )
    caption = (
        "A mark for each fit; further left is better. Noise alone gives a criterion of about 1 per "
        "degree of freedom, and a fit with no freedom cannot be tested. Measures that tie explain "
        "the behaviour equally well."
    )
    yield Chart("measures", "How well each risk measure fits", caption, figure)


def _gradient(results: list[Result]) -> Iterator[Chart]:
    errors = [(r, relative_error(find(main_fit(r)))) for r in results if r.training]
    scored = [(r, 100 * error) for r, error in errors if error is not None and math.isfinite(error)]
    if not scored:
        return
    noise = all(r.training[-1].gradient_to_noise is not None for r, _ in scored)
    field = "gradient_to_noise" if noise else "gradient_norm"
    points = [(r, (getattr(r.training[-1], field), error)) for r, error in scored]
    figure, (ax,) = panels(1, 1, (4.4, 2.3), right=3.0, top=0.2)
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
    key_beside(ax, looks, None, 38)
    caption = (
        "Errors that grow to the right point to unfinished training. "
        "Hollow marks did not converge. Experts with no estimate or a true aversion of zero have "
        "no relative error, and are left out."
    )
    yield Chart("gradient", "Error against the remaining gradient", caption, figure)


def _calibration(results: list[Result]) -> Iterator[Chart]:
    fitted = grouped(
        (p for r in results for p in r.predictions if p.calibration), lambda p: p.family
    )
    if not fitted:
        return
    figure, axes = panels(len(fitted), 4, (1.85, 1.85), gap=(0.75, 1.0), top=0.55)
    for ax, (name, predictions) in zip(axes, fitted.items(), strict=True):
        bins = np.concatenate([p.calibration for p in predictions])
        bins = _pooled(bins) if len(results) > NAMED_GROUPS else bins
        alpha = 1 if len(results) > NAMED_GROUPS else len(predictions) ** -0.4
        areas = 3 + 50 * alpha * bins[:, 2] / max(bins[:, 2].max(), 1)
        ax.plot([0, 1], [0, 1], color=GREY, lw=0.8)
        ax.scatter(bins[:, 0], bins[:, 1], areas, BLUE, alpha=alpha, linewidths=0, zorder=3)
        used = sum(p.used for p in predictions)
        use = f"used for {used} of {len(results)} groups"
        if len(results) == 1:
            use = "used" if used else "not used"
        ax.set(xlabel="predicted", ylabel="observed", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        ax.set_title(f"{plain(name, 28)}\n{use}")
        ax.grid(True)
    caption = (
        "How often held-out actions happened, against the probability that each policy family "
        "gave them; or for an amount, how often it fell below each predicted quantile. Points on "
        "the line are well calibrated, and larger ones hold more decisions."
    ) + (" The groups are pooled." if len(results) > NAMED_GROUPS else "")
    yield Chart("calibration", "The fitted policy's calibration", caption, figure)


def _pooled(bins: np.ndarray) -> np.ndarray:
    """Many groups' (predicted, observed, count), merged by twentieths of the prediction."""
    bins = bins[bins[:, 2] > 0]
    merged = map(np.array, grouped(bins, lambda row: int(20 * row[0])).values())
    return np.array([(*np.average(m[:, :2], 0, m[:, 2]), m[:, 2].sum()) for m in merged])
