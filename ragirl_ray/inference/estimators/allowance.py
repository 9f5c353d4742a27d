"""Intervals that allow for the departures which the data neither call for nor rule out.

One that took a departure for neutral whenever its test fell short would miss nearly every time
that a real one went unfound.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from ragirl_ray.estimates import Departure, Estimate, Fit
from ragirl_ray.inference.estimators.rows import spanning
from ragirl_ray.reasons import note
from ragirl_ray.stats.levels import SUSPECT, UPPER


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


def _suspected(departure: Departure) -> bool:
    """It was not freed, but the data lean towards it, or it cannot be tested."""
    return not departure.freed and (departure.p_value or 0) < SUSPECT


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
