"""The ways from episodes to sampled moments. Each makes one pass, for all of its measures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.estimators.gmm.criticised import Criticised, evenly_cut
from ragirl_ray.inference.estimators.gmm.curves import Curves
from ragirl_ray.inference.estimators.gmm.moments import (
    FEWEST_DECISIONS,
    Directions,
    Setting,
    feature_units,
    leading,
    most_directions,
)
from ragirl_ray.inference.estimators.gmm.sampled_moments import Sampled, sampled_moments
from ragirl_ray.inference.estimators.gmm.search import pilot_root
from ragirl_ray.inference.estimators.gmm.sums import Reducer, Sums
from ragirl_ray.inference.evidence.observed import Observed
from ragirl_ray.inference.evidence.odds.counts import BLOCKS
from ragirl_ray.inference.evidence.sample import Sample
from ragirl_ray.model import Problem
from ragirl_ray.policies import log_softmax
from ragirl_ray.risk import Measure
from ragirl_ray.risk.base import Quadratic
from ragirl_ray.risk.mean_variance import MeanVariance

FEW_DIRECTIONS, MOST_DIRECTIONS = 14, 48
FEWEST_SAMPLED = 15  # decisions expected to speak to a direction, for a nearly normal mean
PILOT_OUTPUTS = 900_000  # rows times the head's outputs, which bounds the memory


def sampled(
    observed: Observed,
    sample: Sample,
    measures: Sequence[Measure],
    problem: Problem,
    setting: Setting,
    cut_short: bool = False,
) -> list[list[Sampled]]:
    """For each measure, moments from the least noisy to the least biased.

    Siblings that finish are each other's baselines. Other episodes need a critic.
    """
    if cut_short:
        (log,) = sample.shards()
        sample = Sample.of(evenly_cut(log))
    reducer, first, pilot, batches = _begun(observed, sample, measures, problem.gamma)
    if first.siblings == 1 or cut_short:
        reducer = Criticised.of(reducer, first, observed.shown(first), pilot)
        reducer = reducer if cut_short else _with_curves(reducer, pilot, problem)
    sums = reducer(batches)
    if observed.fitted:
        errors = np.tensordot(sums.pulls, reducer.slopes(pilot), 1)
        sums = replace(sums, columns=sums.columns + sums.episodes.sum() * errors)
    rungs = [_moments(reducer, each, pilot, setting) for each in reducer.ladder(sums)]
    return list(map(list, zip(*rungs, strict=True)))


def simulated(
    fresh: list[Episodes],
    observed: Observed,
    sample: Sample,
    measures: Sequence[Measure],
    gamma: float,
    setting: Setting,
) -> list[Sampled]:
    """Gradients from `fresh` episodes of a policy that was fitted to the log in `sample`."""
    reducer, _, _, batches = _begun(observed, sample, measures, gamma)
    sums, pulls = reducer(fresh), reducer(batches).pulls
    # Moving the policy changes each episode's gradient, and also which episodes happen.
    slopes = np.mean([reducer.slopes(batch) for batch in fresh[:: len(fresh) // 10 + 1]], 0)
    errors = sums.episodes.sum() * slopes + np.tensordot(
        sums.scores.T, sums.centred(sums.columns), 1
    )
    sums = replace(
        sums,
        columns=np.concatenate([sums.columns, np.tensordot(pulls, errors, 1)]),
        totals=np.pad(sums.totals, ((0, len(pulls)), (0, 0))),
        episodes=np.pad(sums.episodes, (0, len(pulls))),
        logged=len(pulls),
    )
    return _moments(reducer, sums, fresh[0], setting)


def _with_curves(reducer: Criticised, pilot: Episodes, problem: Problem) -> Criticised:
    """The curves need the weights' ratios only roughly, which a mean-variance pilot gives."""
    general = [each for each in reducer.measures if not isinstance(each, Quadratic)]
    if not (general and len(reducer.directions.lengths)):
        return reducer
    sums, quadratic = reducer.ladder(reducer([pilot]))[0], MeanVariance()
    weights = {name: x for name, x in problem.fixed.items() if name in problem.weights}
    problem = replace(problem, fixed=weights)
    (moments,) = _moments(replace(reducer, measures=(quadratic,)), sums, pilot, Setting())
    root = pilot_root(moments, problem)
    curves = Curves.of(general, root.gradient.at(root.point).weights, sums.returns.T)
    return replace(reducer, critic=reducer.critic.paying(curves)) if curves else reducer


def _begun(
    observed: Observed, sample: Sample, measures: Sequence[Measure], gamma: float
) -> tuple[Reducer, Episodes, Episodes, Iterator[Episodes]]:
    """Chooses directions on a pilot from the first shard, which is read only once."""
    shards = iter(sample.shards())
    first = next(shards)
    pilot = observed.pilot(first)
    clusters = len(np.unique(first.clusters)) * sample.episodes // len(first)
    directions = _directions(observed, pilot, len(pilot) / sample.episodes, clusters)
    batches = chain.from_iterable(map(observed.shown, chain([first], shards)))
    run = max(clusters // (8 * BLOCKS), 1)
    reducer = Reducer(observed.policy, directions, tuple(measures), gamma, run=run)
    return reducer, first, pilot, batches


def _moments(reducer: Reducer, sums: Sums, pilot: Episodes, setting: Setting) -> list[Sampled]:
    units = feature_units(pilot.features.astype(float))
    return [sampled_moments(sums, m, reducer.directions, units, setting) for m in reducer.measures]


def _directions(observed: Observed, pilot: Episodes, share: float, clusters: int) -> Directions:
    """`share` is the pilot's, of all episodes."""
    policy, made = observed.policy, np.arange(len(pilot.actions))[pilot.choices]
    rows = np.sort(np.random.default_rng(0).permutation(made)[: PILOT_OUTPUTS // len(policy.head)])
    basis, outputs = policy.forward(pilot.observations[rows])
    # Sampled gradients have heavy tails, so their covariance is learnt slowly.
    limit = int(np.clip(0.7 * np.sqrt(clusters), FEW_DIRECTIONS, MOST_DIRECTIONS))
    found = leading(observed.fisher(basis) / len(rows), most_directions(clusters, limit))
    kept = found.seen(basis, policy.score(outputs, pilot.actions[rows])[1]) > FEWEST_DECISIONS
    if not policy.gaussian:
        # Where a rare action was never taken, the scores are small, steady and all one way.
        counts = np.exp(log_softmax(outputs.astype(float))).T / (share * len(rows) / len(made))
        kept &= found.expected(basis, counts) > FEWEST_SAMPLED
    return found.only(kept)
