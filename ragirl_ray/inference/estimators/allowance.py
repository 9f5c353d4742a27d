"""Intervals that allow for a departure which a test may just have missed.

Holding it whenever its test fell short would miss every time that a real one went unfound, and
allowing for each would treble the width. So an interval allows for one only where that takes its
coverage of an ordinary departure past 90%. The robust range allows for them all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ragirl_ray.estimates import Departure, Estimate, Fit
from ragirl_ray.inference.estimators.rows import spanning
from ragirl_ray.reasons import note
from ragirl_ray.stats.levels import CLEAR, UPPER

LEANING = 0.1  # the p-value, on either side of neutral, under which the data lean that way


class Ordinary(NamedTuple):
    """Values of a departure that would surprise nobody."""

    neutral: float
    values: tuple[float, ...]  # one on each side of neutral that it has
    # Of its interval, past which even a leaning would be missed about one time in four.
    widest: float

    def beside(self, row: Estimate, p_value: float) -> bool:
        """On counted odds the test is more wary than the interval, and either may lean."""
        low, high = row.ends
        leans = p_value < LEANING * len(self.values) or not low <= self.neutral <= high
        room = any(high >= x if x > self.neutral else low <= x for x in self.values)
        return leans and room and high - low < self.widest


ORDINARY = {
    "bias": Ordinary(0.0, (-1.0, 1.0), 2.0),
    "stake-power": Ordinary(0.0, (-1.0, 1.0), 2.0),
    "lapse": Ordinary(0.0, (0.1,), 0.2),
    "discount": Ordinary(1.0, (0.85,), 0.3),
    "probability-weighting": Ordinary(1.0, (0.6, 1 / 0.6), 1.0),
}


def suspected(name: str, p_value: float | None, rows: Sequence[Estimate]) -> bool:
    """Whether it cannot be tested, or is all but called for; or else the data lean towards it,
    leave room for an ordinary size or more, and are enough to tell that size from none.
    """
    if p_value is None or p_value < CLEAR:
        return True
    if not (usual := ORDINARY.get(name.partition(":")[0])):
        return False
    own = (r for r in rows if r.parameter == name or r.parameter.startswith(f"effect:{name}:"))
    return any(usual.beside(row, p_value if row.p_value is None else row.p_value) for row in own)


def allowed(fits: Sequence[Fit]) -> list[Fit]:
    """A gradient tries few departures, so it allows for those of its measure's likelihood too."""
    likely = {fit.risk: fit.departures for fit in fits if fit.method == "likelihood"}
    borrowed = (likely.get(fit.risk, []) * (fit.method == "gmm") for fit in fits)
    return [
        _for_suspects(_for_selection(fit), [*filter(_suspected, (*fit.departures, *more))])
        for fit, more in zip(fits, borrowed, strict=True)
    ]


def _for_selection(fit: Fit) -> Fit:
    """A departure is freed most often when luck overstates it. So towards the fit without it, an
    interval is as sure as the test was, after Bonferroni's correction.
    """
    rows, factor = fit.estimates, ndtri(1 - (1 - UPPER) / (len(fit.departures) or 1)) / ndtri(UPPER)
    for departure in (each for each in fit.departures if each.freed):
        without = {row.parameter: row for row in departure.estimates}
        rows = [_stretched(row, without.get(row.parameter, row), factor) for row in rows]
    return fit.model_copy(update={"estimates": rows})


def _stretched(row: Estimate, other: Estimate, factor: float) -> Estimate:
    """No further than the other's interval reaches."""
    if row.estimate is None or row.low is None or other.fixed:
        return row
    least, most = (row.estimate + factor * (end - row.estimate) for end in row.ends)
    ends = [*row.ends, *np.clip(other.ends, least, most).tolist()]
    return row.model_copy(update={"low": min(ends), "high": max(ends)})


def _suspected(held: Departure) -> bool:
    return not held.freed and suspected(held.parameter, held.p_value, held.estimates)


def _for_suspects(fit: Fit, suspects: Sequence[Departure]) -> Fit:
    rows = fit.estimates
    for departure in suspects:
        others = {row.parameter: row for row in departure.estimates if not row.fixed}
        rows = [r if r.low is None else spanning(r, others.get(r.parameter, r)) for r in rows]
    pairs = [(a, b) for a, b in zip(fit.estimates, rows, strict=True) if a.ends != b.ends]
    if not pairs:
        return fit
    most, _ = min(pairs, key=lambda pair: _kept(*pair))
    names = ", ".join(dict.fromkeys(each.parameter for each in suspects))
    sentence = (
        f"The intervals allow for {names}, which the data neither establish nor rule out. "
        f"Otherwise that of {most.parameter} would be {most.low:.3g} to {most.high:.3g}. "
        "Hold with --fix what you can rule out, or all with --free none."
    )
    return fit.model_copy(update={"estimates": rows}).plus(note("allowance", sentence))


def _kept(old: Estimate, new: Estimate) -> float:
    """The old interval's share of the new one."""
    return float(np.ptp(old.ends) / np.ptp(new.ends)) if old.bounded else 1.0
