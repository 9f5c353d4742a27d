"""RA-GIRL: find the parameters at which the expert's policy gradient is zero.

Episodes become `Moments`, sampled or `Counted`; `fit` and `fit_girl` solve them.
"""

from ragirl_ray.estimates import Fit
from ragirl_ray.inverse.bounds import fit_bounds
from ragirl_ray.inverse.counted import Counted
from ragirl_ray.inverse.girl import fit_girl
from ragirl_ray.inverse.moments import Moments
from ragirl_ray.inverse.passes import Pilot, sampled, simulated, whole
from ragirl_ray.inverse.problem import Problem
from ragirl_ray.inverse.rivals import compare
from ragirl_ray.inverse.verdicts import fit_gmm
from ragirl_ray.mdp import FiniteMDP

__all__ = [
    "Counted",
    "Moments",
    "Pilot",
    "Problem",
    "compare",
    "fit",
    "fit_girl",
    "fit_gmm",
    "sampled",
    "simulated",
    "whole",
]

MOST_DEPARTURES = 0.1  # the share of decisions in which a certain policy may still differ


def fit(moments: Moments, problem: Problem, dynamics: FiniteMDP | None = None) -> Fit:
    """GMM; or, for a policy that all but never varies on known dynamics, what its choices bound."""
    found = fit_gmm(moments, problem)
    certain = isinstance(moments, Counted) and moments.departures < MOST_DEPARTURES
    if dynamics is not None and certain and not found["temperature"].low:
        return fit_bounds(moments, problem, dynamics) or found  # type: ignore[arg-type]
    return found
