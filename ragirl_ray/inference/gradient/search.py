"""Finds the criterion's minima, from several aversions and either sign of the reward."""

import numpy as np

from ragirl_ray.inference.checks.gradient import MOST_UNEXPLAINED
from ragirl_ray.inference.gradient.gmm import Criterion, Slack, Solution, assess, floor, weighted
from ragirl_ray.inference.gradient.parameters import OFFSET
from ragirl_ray.inference.gradient.space import Space

Minimum = tuple[Criterion, np.ndarray]


def minima(signs: list[Space]) -> tuple[Solution, list[Minimum]]:
    """The best solution; and every minimum that comes near it under its slack, itself first."""
    rough = signs[0].moments.rough()
    spaces = {space.on(rough): space for space in signs}
    found = [assess(spaces[each.space], each.x) for each in _solutions(list(spaces))]
    best, *rivals = sorted(found, key=lambda each: each.statistic)
    best.space.centre_on(best.x)
    best, slack = _refined(best)
    near = [(Criterion(best.space, slack), best.x)]
    lowest = near[0][0](best.x)
    starts = [(rival.space, rival.x) for rival in rivals]
    starts += [(space, mirrored(best, space)) for space in signs if space is not best.space]
    for space, start in starts:
        criterion = Criterion(space, slack)
        if _contends(criterion(start), lowest):
            x = criterion.minimise(start)
            if not any(c.space is space and _alike(x, y) for c, y in near):
                near.append((criterion, x))
    return best, near


def mirrored(best: Solution, space: Space) -> np.ndarray:
    """The opposite reward and aversion, which at temperature 0 have the same roots."""
    values = {name: x for name, x in best.space.values(best.x).items() if name != OFFSET}
    return space.x(space.problem.rescaled(values, -1, space.moments.measure)).clip(*space.bounds)


def _refined(first: Solution) -> tuple[Solution, Slack]:
    """The minimum under the slack that the misfit calls for, and that slack."""
    best = first
    for _ in range(2):
        slack = best.slack
        best = assess(best.space, Criterion(best.space, slack).minimise(best.x))
    nearly_fits = first.statistic <= 3 * first.freedom and first.unexplained <= MOST_UNEXPLAINED
    if first.slack.ridge and nearly_fits and not _alike(best.x, first.x, rtol=0.5):
        # A ridge grows with the noise, so it can draw a fair fit off to where that is largest.
        return first, Slack(first.slack.fixed, scale=first.statistic / first.freedom)
    return best, slack


def _solutions(spaces: list[Space]) -> list[Solution]:
    if spaces[0].floating and (found := _rescaled(spaces[0])):
        return found
    starts = [
        assess(space, _plain(space, x, hold=True)) for space in spaces for x in space.starts()
    ]
    if spaces[0].moments.source == "sampled":
        return _distinct([_iterated(start) for start in starts])
    return _exact_solutions(sorted(starts, key=lambda each: each.statistic))


def _exact_solutions(held: list[Solution]) -> list[Solution]:
    """With exact gradients and fixed weights, any smaller reward would look better. So these
    descend the continuously updated criterion, which is dear, and from the best starts first."""
    freed = [assess(each.space, _plain(each.space, each.x, hold=False)) for each in held[:2]]
    starts = _distinct(sorted([*held, *filter(_sane, freed)], key=lambda each: each.statistic))
    leaders = {each.space: each for each in reversed(starts)}.values()
    chosen = [s for s in (*starts[:2], *leaders) if _contends(s.statistic, starts[0].statistic)]
    found = list(filter(_sane, map(_updated, _distinct(chosen))))
    # Past a heavy tail, noise flatters a start. So nothing is a misfit until all have been tried.
    for start in (start for start in starts if start not in chosen):
        if any(each.statistic <= 5 * (each.freedom + 1) for each in found):
            break
        found += filter(_sane, [_updated(start)])
    return _distinct(found) or starts[:1]


def _sane(solution: Solution) -> bool:
    return solution.space.sane(solution.x)


def _plain(space: Space, x: np.ndarray, hold: bool) -> np.ndarray:
    """Least squares on the gradient as it is; with `hold`, at the start's aversion."""
    moving = space.besides("aversion") if hold else None
    return weighted(space, x, np.eye(len(space.moments.directions.lengths)), moving)


def _iterated(solution: Solution) -> Solution:
    """Iterated GMM, which cannot run off to where the noise is largest."""
    for _ in range(3):
        solution = assess(solution.space, weighted(solution.space, solution.x, solution.whiten))
    return solution


def _updated(start: Solution) -> Solution:
    criterion = Criterion(start.space, Slack(floor(start.space.terms(start.x))))
    return assess(start.space, criterion.minimise(start.x, ftol=1e-3))


def _rescaled(space: Space) -> list[Solution]:
    """Where aversion alone sets the scale: solves with a weight at ±1 instead, and converts."""
    found, moments, problem = [], space.moments, space.problem
    held = {name: value for name, value in space.held.items() if name != "aversion"}
    for each in _solutions([Space(moments, problem, held | {space.free[0]: s}) for s in (1, -1)]):
        values = each.space.values(each.x)
        if (ratio := values["aversion"] / space.held["aversion"]) > 0:
            factor, offset = ratio ** (1 / space.power), values.pop(OFFSET, 0)
            values = problem.rescaled(values, factor, moments.measure) | {OFFSET: offset * factor}
            found.append(assess(space, space.x(values).clip(*space.bounds)))
    return found


def _distinct(solutions: list[Solution]) -> list[Solution]:
    kept: list[Solution] = []
    for each in solutions:
        if not any(other.space is each.space and _alike(each.x, other.x) for other in kept):
            kept.append(each)
    return kept


def _alike(x: np.ndarray, other: np.ndarray, rtol: float = 0.05) -> bool:
    return np.allclose(x, other, rtol=rtol, atol=1e-3)


def _contends(statistic: float, best: float) -> bool:
    return statistic <= 5 * best + 100
