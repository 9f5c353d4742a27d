"""RA-GIRL: find the parameters at which the expert's policy gradient is zero.

Episodes become `Moments`, by `sampled` or `Counted`; `fit_gmm` and `fit_girl` solve them.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Fit
from ragirl_ray.inverse.bounds import fit_bounds
from ragirl_ray.inverse.compare import compare
from ragirl_ray.inverse.counted import Counted
from ragirl_ray.inverse.girl import fit_girl
from ragirl_ray.inverse.moments import Directions, Moments, leading, most_directions
from ragirl_ray.inverse.problem import Problem
from ragirl_ray.inverse.sampled import sampled_moments
from ragirl_ray.inverse.sums import BATCH_ROWS, Reducer
from ragirl_ray.inverse.verdicts import fit_gmm
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.policies import Policy
from ragirl_ray.risk import Measure
from ragirl_ray.risk.multipliers import Estimator

__all__ = [
    "Counted",
    "Moments",
    "Problem",
    "compare",
    "fit",
    "fit_girl",
    "fit_gmm",
    "sampled",
    "whole",
]

MOST_DIRECTIONS = 48
MOST_DEPARTURES = 0.1  # the share of decisions in which a certain policy may still differ


def fit(moments: Moments, problem: Problem, dynamics: FiniteMDP | None = None) -> Fit:
    """GMM; or, for a policy that all but never varies on known dynamics, what its choices bound."""
    found = fit_gmm(moments, problem)
    certain = isinstance(moments, Counted) and moments.departures < MOST_DEPARTURES
    if dynamics is not None and certain and not found["temperature"].low:
        return fit_bounds(moments, problem, dynamics) or found  # type: ignore[arg-type]
    return found


def sampled(
    policy: Policy,
    pilot: Episodes,
    shards: Iterable[Episodes],
    clusters: int,
    measures: Sequence[Measure],
    gamma: float,
    fitted: bool = False,
) -> list[Moments]:
    """Each measure's moments from one pass. `pilot` is a fair sample, to choose directions from."""
    rows = len(pilot.actions)
    fisher = sum(policy.fisher(policy.basis(b.observations)) for b in pilot.batches(BATCH_ROWS))
    directions = leading(fisher / rows, rows, most_directions(clusters, MOST_DIRECTIONS))
    reducer = Reducer(policy, directions, tuple(measures), gamma)
    sums = reducer(shards)
    if fitted and len(directions.lengths):
        sums = reducer.with_fitting_noise(sums, pilot)
    return [sampled_moments(sums, m, directions, len(pilot.feature_names)) for m in measures]


def whole(
    policy: Policy,
    shards: Iterable[Episodes],
    measures: Sequence[Measure],
    problem: Problem,
    estimator: Estimator,
) -> list[Moments]:
    """The thesis's moments, for `fit_girl`: every parameter of the network, with no baseline."""
    sums = Reducer(policy, None, tuple(measures), problem.gamma, estimator)(shards)
    every = Directions(np.empty((0, 0)), np.ones(sums.scores.shape[1]))
    return [sampled_moments(sums, m, every, len(problem.feature_names)) for m in measures]
