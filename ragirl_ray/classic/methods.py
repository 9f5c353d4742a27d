"""The classic methods that a sweep can list, by the names that `estimates.csv` gives them."""

from collections.abc import Callable

import numpy as np

from ragirl_ray.classic import maxent, trajectories
from ragirl_ray.episodes import Episodes
from ragirl_ray.mdp import FiniteMDP

# Each takes the MDP, the expert's episodes and gamma, and gives weights [feature] at any scale.
METHODS: dict[str, Callable[[FiniteMDP, Episodes, float], np.ndarray]] = {
    "maxent": lambda mdp, episodes, gamma: maxent.recover(mdp, episodes, gamma).weights,
    "trajectory-lp": lambda mdp, episodes, gamma: (
        trajectories.recover(mdp, episodes, gamma).weights
    ),
}
