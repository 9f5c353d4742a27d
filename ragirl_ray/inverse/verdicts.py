"""From moments to a `Fit`: estimates, intervals, and the rules that judge them."""

from collections.abc import Collection

import numpy as np
from scipy.stats import chi2

from ragirl_ray.estimates import Estimate, Fit, Verdict
from ragirl_ray.inverse.gmm import Criterion, Solution, alike, judge, solutions
from ragirl_ray.inverse.intervals import Profile, profile
from ragirl_ray.inverse.moments import CLUSTERS_PER_DIRECTION, Moments
from ragirl_ray.inverse.problem import AVERSION, Problem
from ragirl_ray.inverse.space import Space
from ragirl_ray.risk import Measure

WIDEST = 0.5  # an `ok` half-width, as a share of the estimate
NEGLIGIBLE = 0.05  # or, for an estimate near zero, as a share of its natural unit
MOST_UNEXPLAINED = 0.1
REJECTED = 1e-3  # the p-value of J under which a misfit is more than noise


def fit_gmm(moments: Moments, problem: Problem, wanted: Collection[str] | None = None) -> Fit:
    """Estimates every unknown, and gives intervals for those `wanted` (all, by default)."""
    held = problem.held(moments.measure)
    if len(moments.directions.lengths) < max(np.isnan(held[0]).sum(), 1):
        return unidentified(moments.measure, problem, _too_little(moments, np.isnan(held[0]).sum()))
    best, criteria, points = _minima(moments, held)
    space, floor = best.space, criteria[0](points[0])
    theta, notes = space.theta(best.x), list(moments.doubts)
    if moments.vacuous(theta):
        reason = "At its best fit this measure values every episode alike, which explains nothing."
        return unidentified(moments.measure, problem, reason)
    misfit = rejected(best.statistic, best.freedom) and best.unexplained > MOST_UNEXPLAINED
    estimates, shown = {}, None
    for unknown, index in enumerate(space.free):
        if index >= len(problem.names) or (wanted and problem.names[index] not in wanted):
            continue
        found = [profile(criteria[0], best, best.x, unknown, floor)]
        found += [
            profile(criterion, best, x, unknown, floor)
            for criterion, x in zip(criteria[1:], points[1:], strict=True)
            if criterion(x) - floor <= found[0].cutoff
        ]
        name = problem.names[index]
        estimates[name] = _estimate(name, index, space, theta, found)
        shown = found[0] if name == "aversion" else shown
    flipped = any(
        not np.array_equal(criterion.space.held, space.held, equal_nan=True)
        and criterion(x) - floor <= (shown.cutoff if shown else 4)
        for criterion, x in zip(criteria, points, strict=True)
    )
    if flipped:
        notes.append("A reward of the opposite sign fits as well. Fix a weight to give the sign.")
    withheld: Verdict | None = "misfit" if misfit else "not identified" if notes else None
    if not best.freedom:
        notes.append("There are no more moments than unknowns, so the fit cannot be tested.")
    rows = []
    for name, value, known in zip(problem.names, theta, space.held, strict=False):
        if name in estimates:
            rows.append(withhold(estimates[name], withheld))
        elif name not in problem.fixed and not np.isnan(known) and flipped:
            rows.append(
                Estimate(
                    parameter=name, estimate=value, low=-1, high=1, verdict=withheld, fixed=True
                )
            )
        elif np.isnan(known):
            rows.append(Estimate(parameter=name, estimate=value))
        else:
            rows.append(held_at(name, value, "misfit" if misfit else "ok"))
    mean, equivalent = moments.worth(theta)
    return Fit(
        risk=moments.measure.label,
        method="gmm",
        estimates=rows,
        gradients=moments.source,
        criterion=best.statistic,
        freedom=best.freedom,
        unexplained=best.unexplained,
        curve=[(x * space.units[AVERSION], height) for x, height in shown.curve] if shown else [],
        cutoff=shown.cutoff if shown else None,
        mean_return=mean,
        certainty_equivalent=equivalent,
        notes=notes,
    )


def _minima(
    moments: Moments, held: list[np.ndarray]
) -> tuple[Solution, list[Criterion], list[np.ndarray]]:
    """The best solution; and every minimum under its slack, with the best first."""
    rough, spaces = moments.rough(), [Space(moments, theta) for theta in held]
    found = [judge(space, s.x) for space in spaces for s in solutions(Space(rough, space.held))]
    best = min(found, key=lambda s: s.statistic + 1e-6 * s.unexplained)
    best.space.centre_on(best.x)
    rivals = [s for s in found if s is not best]
    for _ in range(2):
        slack = judge(best.space, best.x).slack
        best = judge(best.space, Criterion(best.space, slack).minimise(best.x))
    minima = [(Criterion(best.space, slack), best.x)]
    floor = minima[0][0](best.x)
    for rival in rivals:
        criterion = Criterion(rival.space, slack)
        if criterion(rival.x) > 5 * floor + 100:
            continue
        x = criterion.minimise(rival.x, ftol=1e-4)
        if not any(c.space is rival.space and alike(x, y) for c, y in minima):
            minima.append((criterion, x))
    return best, [criterion for criterion, _ in minima], [x for _, x in minima]


def _estimate(
    name: str, index: int, space: Space, theta: np.ndarray, found: list[Profile]
) -> Estimate:
    unit, measure, value = space.units[index], space.moments.measure, theta[index]
    limits = _limits(name, measure)
    low = max(min(p.low for p in found) * unit, limits[0])
    high = min(max(p.high for p in found) * unit, limits[1])
    natural = space.spread**-measure.unit_power if name == "aversion" else unit
    narrow = (high - low) / 2 <= max(WIDEST * abs(value), NEGLIGIBLE * natural)
    ran_off = (
        np.isinf(high)
        and value > 0.9 * space.high[index]
        or np.isinf(low)
        and value < 0.9 * space.low[index]
    )
    return Estimate(
        parameter=name,
        estimate=None if (low, high) == limits or ran_off else float(np.clip(value, low, high)),
        low=low,
        high=high,
        verdict="ok" if narrow else "not identified",
    )


def rejected(statistic: float | None, freedom: int | None, level: float = REJECTED) -> bool:
    return bool(freedom and chi2.sf(statistic, freedom) < level)


def withhold(estimate: Estimate, verdict: Verdict | None) -> Estimate:
    """The estimate under a verdict that overrides `ok`; `misfit` overrides any."""
    if verdict is None or estimate.verdict == "misfit" or (estimate.fixed and verdict != "misfit"):
        return estimate
    return estimate.model_copy(update={"verdict": verdict})


def held_at(name: str, value: float, verdict: Verdict = "ok") -> Estimate:
    return Estimate(
        parameter=name, estimate=value, low=value, high=value, verdict=verdict, fixed=True
    )


def doubted(fit: Fit, doubts: list[str], notes: list[str]) -> Fit:
    """The fit with more notes; any doubt among them withholds `ok`."""
    estimates = [withhold(e, "not identified" if doubts else None) for e in fit.estimates]
    return fit.model_copy(update={"estimates": estimates, "notes": fit.notes + doubts + notes})


def unidentified(measure: Measure, problem: Problem, reason: str) -> Fit:
    """A fit in which the data bound nothing."""
    held = problem.held(measure)

    def row(name: str, value: float) -> Estimate:
        if not np.isnan(value) and (len(held) == 1 or name in problem.fixed):
            return held_at(name, value)
        low, high = _limits(name, measure)
        return Estimate(parameter=name, estimate=None, low=low, high=high, verdict="not identified")

    rows = list(map(row, problem.names, held[0]))
    return Fit(risk=measure.label, method="gmm", estimates=rows, notes=[reason])


def _limits(name: str, measure: Measure) -> tuple[float, float]:
    return {"aversion": measure.limits, "temperature": (0, np.inf)}.get(name, (-np.inf, np.inf))


def _too_little(moments: Moments, unknowns: int) -> str:
    needed = CLUSTERS_PER_DIRECTION * max(unknowns, 1)
    if moments.clusters < needed:
        return (
            f"{unknowns} unknowns need at least {needed} independent episodes or clusters, "
            f"and there are {moments.clusters}."
        )
    return (
        f"The policy varies in {len(moments.directions.lengths)} ways, too few for {unknowns} "
        "unknowns. Fix a parameter, or observe more states."
    )
