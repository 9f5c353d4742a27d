"""From moments to a `Fit`: the estimates, their intervals, and how well they zero the gradient."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
from scipy.stats import chi2, norm

from ragirl_ray.estimates import Estimate, Fit
from ragirl_ray.inference.checks import gradient as checks
from ragirl_ray.inference.checks.levels import REJECTED
from ragirl_ray.inference.checks.precision import WIDEST
from ragirl_ray.inference.gradient.gmm import CLEAR, Solution, design_effect, weighted
from ragirl_ray.inference.gradient.intervals import Basin, Profile, profiled
from ragirl_ray.inference.gradient.moments import BLOCKS_PER_DIRECTION, Moments
from ragirl_ray.inference.gradient.search import minima, mirrored
from ragirl_ray.inference.gradient.space import Space
from ragirl_ray.inference.problem import Problem
from ragirl_ray.inference.rows import held_at, unidentified
from ragirl_ray.risk import Parameter


def fit_gmm(
    moments: Moments,
    problem: Problem,
    wanted: Collection[str] | None = None,
    rivals: Sequence[Fit] = (),
    voidable: bool = False,
) -> Fit:
    """Estimates every unknown. `wanted` saves time by profiling only those named.

    So does `voidable`, for a caller who keeps no interval of a fit that is `indifferent`.
    """
    measure = moments.measure
    signs = [Space(moments, problem, held) for held in problem.held(measure)]
    directions, unknowns = len(moments.directions.lengths), len(signs[0].free)
    needed = BLOCKS_PER_DIRECTION * max(unknowns, 1)
    if too_few := checks.too_few(directions, unknowns, moments.blocks, needed):
        return unidentified(measure, problem, "gmm", too_few)
    best, near = minima(signs)
    mean, equivalent = moments.worth(best.space.at(best.x))
    fit = Fit(
        risk=measure.label,
        method="gmm",
        estimates=[],
        gradients=moments.source,
        scope="episode",
        criterion=best.statistic / design_effect(best),
        freedom=best.freedom,
        unexplained=best.unexplained,
        mean_return=mean,
        certainty_equivalent=equivalent,
    )
    basins = [Basin(*minimum) for minimum in near]
    if checks.misfit(fit) or checks.beaten(fit, rivals):
        wanted = ()  # its intervals are no finding, and its criterion is slow to follow
    elif voidable and _indifferent(
        rough := _with_intervals(fit, best, basins, ()), best, basins[0]
    ):
        return rough
    return _with_intervals(fit, best, basins, wanted)


def _indifferent(rough: Fit, best: Solution, basin: Basin) -> bool:
    """By Wald's intervals, as confirmed at the two points of the criterion that decide it."""
    space = best.space
    return bool(checks.indifferent(space.problem, space.moments.measure, rough)) and all(
        basin.admits(unknown, best, (1 - WIDEST) * best.x[unknown])
        for unknown, name in enumerate(space.free)
        if name in ("aversion", "temperature")
    )


def _with_intervals(
    fit: Fit, best: Solution, basins: list[Basin], wanted: Collection[str] | None
) -> Fit:
    space, problem, measure = best.space, best.space.problem, best.space.moments.measure
    values, parameters = space.values(best.x), problem.parameters(measure)
    flipped = _flipped(best, *basins)
    found = {
        name: [_profile(basins, unknown, best, name, wanted)]
        + [rival.wald(unknown, best) for rival in flipped]
        for unknown, name in enumerate(space.free)
        if name in parameters
    }
    rows = {name: held_at(name, values[name]) for name in parameters}
    own = {name: _own_factor(best, name, each) for name, each in found.items()}
    rows |= {name: _estimate(parameters[name], best, found[name], own[name]) for name in found}
    if flipped:
        name = problem.scale_setter(measure)
        rows[name] = Estimate(parameter=name, estimate=values[name], low=-1, high=1)
    # A step at fixed weights does not rest on the slopes that the search itself used.
    stepped = basins[0].criterion(weighted(space, best.x, best.whiten))
    lowest = min([stepped, *(each[0].lowest for each in found.values())])
    update = {"estimates": list(rows.values()), "gap": max(basins[0].depth - lowest, 0)}
    if drawn := found.get("aversion"):
        curve = [(x * space.units["aversion"], y) for x, y in drawn[0].curve]
        update |= {"curve": curve, "cutoff": drawn[0].cutoff}
    return fit.model_copy(update=update).plus(checks.rare_episodes(own.get("aversion", 1.0)))


def _profile(
    basins: list[Basin], unknown: int, best: Solution, name: str, wanted: Collection[str] | None
) -> Profile:
    if wanted is None or name in wanted:
        return profiled(basins, unknown, best, drawn=name == "aversion" and wanted is None)
    return basins[0].wald(unknown, best)


def _estimate(
    parameter: Parameter, best: Solution, found: list[Profile], factor: float
) -> Estimate:
    name, space, limits = parameter.name, best.space, parameter.limits
    unit, value = space.units[name], space.values(best.x)[name]
    ends = min(p.low for p in found) * unit, max(p.high for p in found) * unit
    down, up = sorted([value / factor - value, value * factor - value])
    low = max(value - np.hypot(value - ends[0], down), limits[0])
    high = min(value + np.hypot(ends[1] - value, up), limits[1])
    far_low, far_high = 0.9 * np.array(space.limits[name])
    ran_off = (np.isinf(high) and value > far_high) or (np.isinf(low) and value < far_low)
    return Estimate(
        parameter=name,
        estimate=None if (low, high) == limits or ran_off else float(np.clip(value, low, high)),
        low=low,
        high=high,
        unit=space.spread**-space.power if name == "aversion" else unit,
    )


def _own_factor(best: Solution, name: str, found: list[Profile]) -> float:
    """By how many times the agent itself may miss a parameter, either way.

    It learnt from samples, so it is less sure of an aversion the rarer the episodes that carry
    it, at the largest aversion that it may have. A normal utility has a kurtosis of 3.
    """
    space, deviation = best.space, best.space.moments.own_error
    far = max((end for each in found for end in (each.low, each.high)), key=abs)
    if name == "aversion" and deviation and np.isfinite(far):
        at = replace(space.at(best.x), aversion=far * space.units[name])
        deviation *= np.sqrt(max(space.moments.kurtosis(at) / 3, 1))
    return float(np.exp(norm.ppf(0.975) * deviation))


def _flipped(best: Solution, main: Basin, *rivals: Basin) -> list[Basin]:
    """Minima with the opposite reward that are not rejected.

    Only the temperature tells the two apart. An agent that shows an error of its own may be too
    sharp, which looks like a temperature below 0, so more is asked of it. A minimum that is no
    mirror image is a separate root. Among several, luck picks the lowest, so most is asked there.
    """
    others = [rival for rival in rivals if rival.criterion.space is not main.criterion.space]
    others.sort(key=lambda rival: np.linalg.norm(rival.x - mirrored(best, rival.criterion.space)))
    levels = chain([CLEAR if best.statistic > best.freedom > 0 else 0.05], repeat(REJECTED))
    rises = (chi2.isf(level, 1) for level in levels)
    return [r for r, rise in zip(others, rises, strict=False) if r.depth <= main.depth + rise]
