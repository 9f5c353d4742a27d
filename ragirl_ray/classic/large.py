"""Ng and Russell's program for large state spaces: feature weights, from sampled states."""

import numpy as np

from ragirl_ray.classic.planning import Planner, as_choices
from ragirl_ray.classic.programs import widest_gaps
from ragirl_ray.errors import InputError
from ragirl_ray.mdp import FiniteMDP


def from_values(worth: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Weights [feature] in [-1, 1], from any estimate of the expert's values.

    `worth` [sample, action, feature] holds the discounted features expected from taking an action
    in a sampled state and then following the expert. `actions` [sample] are the expert's own.
    """
    if worth.ndim != 3 or actions.shape != worth.shape[:1] or not worth.size:
        raise InputError(
            "Values must be [sample, action, feature] and actions [sample], "
            f"not {worth.shape} and {actions.shape}."
        )
    if not np.isfinite(worth).all() or not np.isin(actions, np.arange(worth.shape[1])).all():
        raise InputError(f"Values must be finite, and actions from 0 to {worth.shape[1] - 1}.")
    gaps = worth[np.arange(len(worth)), actions.astype(int)][:, None] - worth
    distinct = np.abs(gaps).max(-1) > 1e-12 * np.abs(worth).max()
    weights = widest_gaps(gaps[distinct], np.nonzero(distinct)[0])
    if weights is None:
        raise InputError(
            "No weights on these features favour the expert's actions over the others: "
            "the program's best reward is zero. Add features, or check the policy."
        )
    return weights


def recover(
    mdp: FiniteMDP, policy: np.ndarray, gamma: float, states: np.ndarray | None = None
) -> np.ndarray:
    """Weights [feature] for a policy [state] kept for ever, over `states` (by default, all)."""
    planner, choices = Planner(mdp, gamma), as_choices(mdp, policy)
    states = np.arange(mdp.states) if states is None else np.asarray(states)
    if states.dtype.kind not in "iu" or not np.isin(states, np.arange(mdp.states)).all():
        raise InputError(f"Sampled states must be whole numbers from 0 to {mdp.states - 1}.")
    worth = planner.features + gamma * planner.ahead(planner.values(choices, planner.features))
    return from_values(worth[states], choices.argmax(1)[states])
