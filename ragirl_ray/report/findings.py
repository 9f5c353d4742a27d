"""What the words, tables and figures all read from results: the main fit, and its standing."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

from ragirl_ray.estimates import Estimate, Fit, Result
from ragirl_ray.report.names import neutral, parsed, subject

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
# Below, around and above a parameter's neutral value.
ATTITUDES = {
    "aversion": ("risk seeking", "not distinguishable from risk neutral", "risk averse"),
    "loss-aversion": ("gain seeking", "not clearly loss averse", "loss averse"),
}
# Reasons under which an interval is valid, though too wide. Only folders before 0.4 have
# imprecise, separation and rare-episodes.
TOO_WIDE = ("imprecise", "unbounded", "bounds", "separation", "rare-episodes")
RANKS = ("best", "tie", None, "worse", "misfit")


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def family(result: Result) -> str:
    """Experts of one family have aversions in the same unit."""
    return f"{result.env}, {result.risk}" if result.env else ""


def fitted_as(result: Result, fit: Fit) -> str:
    """Names the fits that are drawn together."""
    if not result.env:
        return fit.risk
    return family(result) if fit.risk == result.risk else f"{family(result)} as {fit.risk}"


def compared(result: Result) -> list[Fit]:
    """One fit for each preference, by the main method: the first one that gives verdicts."""
    first = min(result.fits, key=lambda fit: fit.method not in ("likelihood", "gmm"), default=None)
    return [fit for fit in result.fits if first and fit.method == first.method]


def cross_checks(result: Result) -> list[Fit]:
    return [fit for fit in result.fits if fit.method != compared(result)[0].method]


def main_fit(result: Result) -> Fit | None:
    """The fit of an expert's own measure, or else of the one that explains the behaviour best.

    Of measures that tie, it is the first: taking the most confident would overstate the data.
    """
    return min(
        compared(result),
        key=lambda fit: (fit.risk != result.risk, RANKS.index(fit.explains)),
        default=None,
    )


def rivals(result: Result, fit: Fit) -> list[Fit]:
    """The other measures that explain the behaviour at least as well as any."""
    return [f for f in compared(result) if f is not fit and f.explains in ("best", "tie")]


def find(fit: Fit | None, parameter: str = "aversion") -> Estimate | None:
    return next((e for e in fit.estimates if e.parameter == parameter), None) if fit else None


def misfit(fit: Fit) -> bool:
    return fit.explains == "misfit" or fit.misfit


def of_kind(fit: Fit, kind: str) -> list[Estimate]:
    return [e for e in fit.estimates if parsed(e.parameter).kind == kind]


def free(fit: Fit) -> list[Estimate]:
    return [e for e in fit.estimates if not held(e)]


def leading(fit: Fit) -> list[Estimate]:
    """What the fit was made for: the preference's own parameters, or failing those the next."""
    own = [e for e in free(fit) if parsed(e.parameter).kind not in ("effect", "spread", "median")]
    for kind in ("preference", "weight", "temperature", "rule"):
        if rows := [e for e in own if parsed(subject(e.parameter)).kind == kind]:
            return rows
    return []


def foremost(fit: Fit) -> list[Estimate]:
    """Those that the headline is about."""
    return asked_effects(fit) or leading(fit)


def asked_effects(fit: Fit) -> list[Estimate]:
    """The user's effects, without those on the temperature and bias that were added to them."""
    effects = of_kind(fit, "effect")
    of_noise = [e for e in effects if parsed(subject(e.parameter)).kind in ("temperature", "rule")]
    return [e for e in effects if e not in of_noise] or effects


def bounds_hold(estimate: Estimate) -> bool:
    """Whether its interval may be shown, even if the estimate may not."""
    return estimate.verdict != "misfit" and estimate.reason in (None, *TOO_WIDE)


def held(estimate: Estimate) -> bool:
    """Whether it is fixed at a known value. A weight of +-1 whose sign is open is not."""
    return estimate.fixed and estimate.verdict != "not identified"


def settled(estimate: Estimate) -> bool:
    """Whether its value may be stated as a finding."""
    return estimate.estimate is not None and (held(estimate) or estimate.verdict == "ok")


def side(estimate: Estimate, of: float | None = None) -> int:
    """-1, 0 or 1: whether its interval is below, around or above a value.

    By default that is the neutral value, and the interval is the robust one.
    """
    low, high = estimate.ends if bounds_hold(estimate) else (-math.inf, math.inf)
    if of is None:
        of = neutral(estimate.parameter) or 0
        if estimate.robust_low is not None and estimate.robust_high is not None:
            low, high = min(low, estimate.robust_low), max(high, estimate.robust_high)
    return (low > of) - (high < of)


def attitude(estimate: Estimate) -> str | None:
    """What an estimated aversion shows; None unless its verdict is ok."""
    if estimate.parameter not in ATTITUDES or estimate.fixed or not settled(estimate):
        return None
    return ATTITUDES[estimate.parameter][side(estimate) + 1]


def relative_error(estimate: Estimate | None) -> float | None:
    """Infinite for a missing estimate; None where there is no error to speak of."""
    if estimate is None or estimate.fixed or not estimate.truth:
        return None
    if estimate.estimate is None:
        return math.inf
    return abs(estimate.estimate / estimate.truth - 1)


@dataclass(frozen=True)
class Accuracy:
    """How one method did on aversion, over the experts whose truth is comparable."""

    method: str
    count: int
    error: float | None  # the median relative error, over truths other than zero
    covered: int | None  # None for a method without intervals
    ok: int


def accuracies(results: list[Result]) -> list[Accuracy]:
    pairs = [
        (fit.method, aversion)
        for result in results
        for fit in (*compared(result), *cross_checks(result))
        if (aversion := find(fit)) and aversion.truth is not None and not aversion.fixed
        if fit.risk == result.risk
    ]
    methods = grouped(pairs, lambda pair: pair[0])
    misses = [
        Estimate(parameter="aversion", estimate=None, truth=result.aversion)
        for result in results
        if not result.fits
    ]
    return [_accuracy(name, [e for _, e in group] + misses) for name, group in methods.items()]


def _accuracy(method: str, estimates: list[Estimate]) -> Accuracy:
    errors = [error for e in estimates if (error := relative_error(e)) is not None]
    return Accuracy(
        method,
        count=len(estimates),
        error=median(errors) if errors else None,
        covered=sum(map(_holds_truth, estimates)) if any(e.verdict for e in estimates) else None,
        ok=sum(e.verdict == "ok" for e in estimates),
    )


def _holds_truth(estimate: Estimate) -> bool:
    """A missing estimate is a miss, although its bounds exclude nothing."""
    low, high = estimate.ends
    return estimate.estimate is not None and low <= (estimate.truth or 0) <= high
