"""Observed against predicted choices."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from ragirl_ray.estimates import Result
from ragirl_ray.report.findings import grouped, main_fit
from ragirl_ray.report.marks import NAMED_GROUPS, Chart, Look, key_above
from ragirl_ray.report.style import BLUE, GREY, panels
from ragirl_ray.report.text import plain

PERFECT: Look = {"color": GREY, "lw": 0.8}
READING = "Points on the line are well predicted, and larger ones hold more choices."

Bins = list[tuple[float, float, int]]  # (predicted, observed, count)


def charts(results: list[Result]) -> Iterator[Chart]:
    """Of the model, where it gives each choice a chance; otherwise of the fitted policy."""
    mains = [(result, fit) for result in results if (fit := main_fit(result))]
    pooled = len(results) > NAMED_GROUPS
    pooling = " The groups are pooled." * pooled
    if models := grouped((fit for _, fit in mains if fit.calibration), lambda fit: fit.risk):
        caption = (
            "Options are sorted into tenths by the chance that the model gave them, without "
            f"seeing that choice, and set against how often they were taken. {READING}{pooling}"
        )
        bins = {plain(risk, 28): [fit.calibration for fit in fits] for risk, fits in models.items()}
        heading = "Observed against predicted choices"
        yield Chart.drawn("choices", heading, caption, partial(_figure, bins, pooled))
    cloned = (p for result, fit in mains if not fit.calibration for p in result.predictions)
    if families := grouped((p for p in cloned if p.calibration), lambda p: p.family):
        bins = {
            f"{plain(name, 28)}\n{_use(sum(p.used for p in own), len(results))}": [
                p.calibration for p in own
            ]
            for name, own in families.items()
        }
        caption = (
            "How often held-out actions happened, against the chance that each policy family gave "
            "them; or for an amount, how often it fell below each predicted quantile. "
            f"{READING}{pooling}"
        )
        heading = "Observed against the fitted policy's choices"
        yield Chart.drawn("calibration", heading, caption, partial(_figure, bins, pooled))


def _use(used: int, groups: int) -> str:
    return f"used for {used} of {groups} groups" if groups > 1 else "used" if used else "not used"


def _figure(named: dict[str, list[Bins]], pooled: bool, narrow: bool) -> Figure:
    across = 1 if narrow else min(len(named), 2)
    side = 2.8 if across == 1 else 1.85
    figure, axes = panels(len(named), across, (side, side), gap=(0.75, 1.0), top=0.45)
    for ax, (title, groups) in zip(axes, named.items(), strict=True):
        bins = _pooled(np.concatenate(groups)) if pooled else np.concatenate(groups)
        alpha = 1 if pooled else len(groups) ** -0.4
        areas = 8 + 60 * alpha * bins[:, 2] / max(bins[:, 2].max(), 1)
        ax.plot([0, 1], [0, 1], **PERFECT)
        ax.scatter(bins[:, 0], bins[:, 1], areas, BLUE, alpha=alpha, linewidths=0, zorder=3)
        ax.set(title=title, xlabel="predicted", ylabel="observed")
        ax.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        ax.grid(True)
    dot = {"color": BLUE, "marker": "o", "ls": ""}
    key_above(figure, {"held-out choices": dot, "perfect prediction": PERFECT})
    return figure


def _pooled(bins: np.ndarray) -> np.ndarray:
    """Many groups' bins, merged by twentieths of the prediction."""
    bins = bins[bins[:, 2] > 0]
    merged = map(np.array, grouped(bins, lambda row: int(20 * row[0])).values())
    return np.array([(*np.average(m[:, :2], 0, m[:, 2]), m[:, 2].sum()) for m in merged])
