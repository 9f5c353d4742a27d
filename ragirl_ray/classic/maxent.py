"""Maximum causal entropy IRL: the most random policy that gathers the expert's features."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from ragirl_ray.classic.planning import Planner, observed_totals
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.mdp import FiniteMDP

# Only infinite weights match an expert that never errs. This pull towards zero keeps them finite
# and pointing the same way, and is far too slight to move any others.
RIDGE = 1e-10


@dataclass(frozen=True, eq=False)
class SoftFit:
    weights: np.ndarray  # [feature]: the reward's weights divided by the temperature
    policy: np.ndarray  # [step, state, action]
    matched: bool  # False where no policy gathers the expert's features: trust the direction alone


def from_totals(mdp: FiniteMDP, totals: np.ndarray, gamma: float) -> SoftFit:
    """Fits the expert's expected discounted features [feature].

    It minimises the convex dual, soft value less `weights . totals`, whose gradient is the soft
    optimal policy's features less the expert's.
    """
    planner = Planner(mdp, gamma)
    if np.shape(totals) != (len(mdp.feature_names),) or not np.isfinite(totals).all():
        raise InputError(f"Totals must be one finite number for each of {mdp.feature_names}.")
    units = np.abs(planner.features).max((0, 1))  # so that the answer rescales with the features
    units[units == 0] = np.inf

    def dual(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scaled / units
        policy, value = planner.soft_best(planner.features @ weights)
        slope = (planner.totals(policy) - totals) / units + RIDGE * scaled
        return value - weights @ totals + RIDGE * scaled @ scaled / 2, slope

    found = minimize(dual, np.zeros(len(units)), jac=True, method="BFGS", options={"gtol": 1e-10})
    weights = found.x / units
    policy, _ = planner.soft_best(planner.features @ weights)
    left = np.abs(planner.totals(policy) - totals) / units
    return SoftFit(weights, policy, bool((left < 1e-6 * (1 + np.abs(totals) / units)).all()))


def recover(mdp: FiniteMDP, episodes: Episodes, gamma: float) -> SoftFit:
    """Fits whole episodes that begin as the MDP's `start` says."""
    return from_totals(mdp, observed_totals(mdp, episodes, gamma), gamma)
