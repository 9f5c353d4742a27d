"""The 5x5 grid, for the finite-state program."""

import numpy as np

from ragirl_ray.classic import finite
from ragirl_ray.classic.experiments.outcome import Outcome, correlation
from ragirl_ray.classic.planning import Planner
from ragirl_ray.mdp import FiniteMDP

MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
NOISE = 0.3  # the chance of a random move in place of the chosen one


def grid(size: int) -> FiniteMDP:
    """State `x * size + y`. The last is the absorbing goal, and the one feature is being there."""
    states = size * size
    cells = np.stack(np.divmod(np.arange(states), size), -1)
    reached = np.clip(cells[:, None] + MOVES, 0, size - 1) @ (size, 1)
    reached[-1] = states - 1
    shape = states, 4, 4
    goal = np.arange(states) == states - 1
    return FiniteMDP(
        successors=np.broadcast_to(reached[:, None], shape),
        probabilities=np.broadcast_to((1 - NOISE) * np.eye(4) + NOISE / 4, shape),
        features=np.broadcast_to(1.0 * goal[:, None, None, None], (*shape, 1)),
        feature_names=("goal",),
        start=1.0 * goal[::-1],
    )


def run(size: int = 5, gamma: float = 0.9) -> Outcome:
    mdp = grid(size)
    planner = Planner(mdp, gamma)
    true = planner.features[..., 0]
    found = finite.recover(mdp, planner.best(true)[0], gamma)
    figures = {
        "correlation": correlation(true[:, 0], found.reward),
        "penalty that zeroes the reward": found.threshold,
    }
    axes = {"x": np.arange(size), "y": np.arange(size)}
    maps = true[:, 0].reshape(size, size), found.reward.reshape(size, size)
    return Outcome(f"{size}x{size} grid", axes, *maps, figures)
