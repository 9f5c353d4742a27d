"""Finds the gradient's roots, from several aversions and either sign of the reward."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ragirl_ray.inference.estimators.gmm.counted import Counted
from ragirl_ray.inference.estimators.gmm.criteria import Updated, Weighted
from ragirl_ray.inference.estimators.gmm.gradient import Gradient
from ragirl_ray.inference.estimators.gmm.implied import (
    at_implied_odds,
    final,
    is_sharp,
    is_worthwhile,
)
from ragirl_ray.inference.estimators.gmm.moments import Moments
from ragirl_ray.inference.estimators.gmm.parameters import OFFSET
from ragirl_ray.inference.estimators.gmm.roots import Root, assess, rounding
from ragirl_ray.inference.estimators.gmm.tangent import Tangent
from ragirl_ray.model import Problem
from ragirl_ray.risk.base import Quadratic
from ragirl_ray.stats.comparison import MARGIN
from ragirl_ray.stats.criterion import Peak

BEST_SCATTERED = 4  # starts that are followed up


def searched(
    moments: Moments, problem: Problem, signs: Sequence[Mapping[str, float]]
) -> tuple[Root, list[Peak]]:
    """The best root; and under its slack, every peak that comes near it, its own first.

    `signs` holds the values that are not estimated, for each sign that the reward may have.
    """
    if found := _implied_roots(moments, problem, signs):
        moments = final(found[0])
    else:
        rough = moments.rough()
        found = _roots([Gradient(rough, problem, held) for held in signs])
        if rough is not moments:
            found = [assess(replace(r.gradient, moments=moments), r.point) for r in found]
        found.sort(key=_rank)
    first, *rivals = found
    weights = first.gradient.at(first.point).weights
    gradients = [Gradient(moments, problem, held, weights) for held in signs]
    own = next(each for each in gradients if each.held == first.gradient.held)
    best = assess(own, own.space.point(_values(first)))
    for _ in range(2):  # the slack follows the misfit, and the root follows the slack
        peak = Updated(own, best.slack).best(best.point)
        best = assess(own, peak.point)
    assert isinstance(peak.criterion, Updated)
    peaks = [peak]
    for gradient in gradients:
        criterion = peak.criterion if gradient is own else Updated(gradient, peak.criterion.slack)
        starts = [_values(rival) for rival in rivals if rival.gradient.held == gradient.held]
        starts += [_rescaled(best, -1)] * (gradient is not own)  # at temperature 0, a root too
        for start in map(gradient.space.point, starts):
            if _contends(-2 * criterion.heights(start[None])[0], -2 * peak.height):
                rival = criterion.best(start)
                peaks += [rival] * (moments.troughs(gradient.at(rival.point)) <= _troughs(best))
    return best, peaks


def pilot_root(moments: Moments, problem: Problem) -> Root:
    """Roughly the best root, for choices that are made before the fit."""
    rough = moments.rough()
    signs = [Gradient(rough, problem, held) for held in problem.held(moments.measure)]
    return min(_roots(signs), key=_rank)


def _rank(root: Root) -> tuple[bool, float]:
    """A root whose reward pays for acting at random must fit clearly better to come first."""
    trough, perverse = _troughs(root)
    return trough, root.statistic + MARGIN * perverse


def _troughs(root: Root) -> tuple[bool, bool]:
    return root.gradient.moments.troughs(root.gradient.at(root.point))


def _values(root: Root) -> dict[str, float]:
    return root.gradient.space.values(root.point)


def _rescaled(root: Root, factor: float) -> dict[str, float]:
    """The root's values, for a reward that is `factor` times as large."""
    values, gradient = _values(root), root.gradient
    offset = {OFFSET: values.pop(OFFSET, 0.0) * factor}
    return gradient.problem.rescaled(values, factor, gradient.moments.measure) | offset


def _roots(signs: list[Gradient]) -> list[Root]:
    if signs[0].floating and (found := _with_a_weight_held(signs[0])):
        return found
    starts = [
        _plain(gradient, start, "aversion") for gradient in signs for start in gradient.starts()
    ]
    moments = signs[0].moments
    follow = _iterated if moments.source == "sampled" else _exact_roots
    found = follow(starts)
    lost = isinstance(moments.measure, Quadratic) and all(r.test.rejected(0.05) for r in found)
    if lost and (others := _scattered(signs)):
        found = _distinct([*found, *follow(others)])
    return list(filter(_sane, found)) if any(map(_fits, filter(_sane, found))) else found


def _scattered(signs: list[Gradient]) -> list[Root]:
    """The best of many random weights. From weights of 0, a search may settle on those under which
    the features cancel, since they leave little risk to explain. Only a quadratic measure is cheap
    enough for this.
    """
    weights = signs[0].problem.weights
    tried = [_plain(each, start, *weights) for each in signs for start in each.scattered()]
    return sorted(tried, key=lambda each: each.statistic)[:BEST_SCATTERED]


def _plain(gradient: Gradient, start: np.ndarray, *holding: str) -> Root:
    """Least squares on the gradient as it is."""
    ones = np.ones(len(gradient.moments.directions.lengths))
    return assess(gradient, Weighted(gradient, ones).best(start, *holding).point)


def _iterated(roots: list[Root]) -> list[Root]:
    """Iterated GMM, which cannot run off to where the noise is largest. Roots that meet go on as
    one.
    """
    for _ in range(3):
        peaks = (Weighted(each.gradient, each.whiten).best(each.point) for each in roots)
        roots = _distinct(assess(r.gradient, p.point) for r, p in zip(roots, peaks, strict=True))
    return roots


def _exact_roots(held: list[Root]) -> list[Root]:
    """With exact gradients and a fixed weighting, any smaller reward would look better. So these
    climb the continuously updated criterion, which is dear, from the best starts first.
    """
    held = sorted(held, key=lambda each: each.statistic)
    freed = [_plain(each.gradient, each.point) for each in held[:2]]
    starts = _distinct(sorted([*held, *filter(_sane, freed)], key=lambda each: each.statistic))
    leaders = {each.gradient: each for each in reversed(starts)}.values()
    chosen = [s for s in (*starts[:2], *leaders) if _contends(s.statistic, starts[0].statistic)]
    found = list(filter(_sane, map(_updated, _distinct(chosen))))
    # At a high aversion a few rare paths make the noise large, and so a wrong start's J small.
    # The other starts are therefore tried until one root fits well.
    for start in (start for start in starts if start not in chosen):
        if any(map(_fits, found)):
            break
        found += filter(_sane, [_updated(start)])
    return _distinct(found) or starts[:1]


def _sane(root: Root) -> bool:
    return root.gradient.sane(root.point)


def _fits(root: Root) -> bool:
    return root.statistic <= 5 * (root.freedom + 1)


def _updated(start: Root) -> Root:
    criterion = Updated(start.gradient, rounding(start.gradient.terms(start.point)))
    return assess(start.gradient, criterion.best(start.point).point)


def _implied_roots(
    moments: Moments, problem: Problem, signs: Sequence[Mapping[str, float]]
) -> list[Root]:
    """Roots at the counted odds that each implies, best first; none unless that one is sharp."""
    if not (isinstance(moments, Counted) and is_worthwhile(moments)):
        return []
    start = Tangent(*moments.arguments)
    pilots = sorted(_roots([Gradient(start, problem, held) for held in signs]), key=_rank)
    found = list(filter(_sane, map(_implied, filter(_fits, pilots))))

    def rank(root: Root) -> tuple[float, float]:
        """A steep utility's noise flatters J, so the mildest of those that fit comes first."""
        return max(root.statistic, root.freedom), abs(_values(root)["aversion"])

    found.sort(key=rank)
    if not (found and is_sharp(found[0])):
        return []
    return [each for each in found if each.statistic <= 2 * rank(found[0])[0] + MARGIN]


def _implied(pilot: Root) -> Root:
    """From a poor pilot, scoring may slide towards an empty reward. The criterion does not."""
    root = at_implied_odds(pilot)
    return root if _fits(root) else at_implied_odds(_updated(at_implied_odds(pilot, held=True)))


def _with_a_weight_held(gradient: Gradient) -> list[Root]:
    """Where aversion alone sets the scale: solves with a weight at 1 or -1, and converts."""
    held, first = dict(gradient.held), gradient.space.names[0]
    aversion, power, found = held.pop("aversion"), gradient.moments.measure.unit_power, []
    for root in _roots([replace(gradient, held=held | {first: sign}) for sign in (1, -1)]):
        if (ratio := _values(root)["aversion"] / aversion) > 0:
            point = gradient.space.point(_rescaled(root, ratio ** (1 / power)))
            found.append(assess(gradient, point))
    return found


def _distinct(roots: Iterable[Root]) -> list[Root]:
    kept: list[Root] = []
    for root in roots:
        same = (other.point for other in kept if other.gradient is root.gradient)
        if not any(np.allclose(root.point, point, rtol=0.05, atol=1e-3) for point in same):
            kept.append(root)
    return kept


def _contends(statistic: float, best: float) -> bool:
    """Whether a start is worth a climb."""
    return statistic <= 5 * best + 100
