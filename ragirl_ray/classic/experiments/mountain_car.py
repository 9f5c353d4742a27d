"""Mountain car, for the large-state program: racing to the top, and parking at the bottom."""

import numpy as np

from ragirl_ray.classic import large
from ragirl_ray.classic.experiments.outcome import Outcome, correlation, gaussians
from ragirl_ray.classic.planning import Planner
from ragirl_ray.mdp import FiniteMDP

LEFT, GOAL, FASTEST = -1.2, 0.5, 0.07
BAY = -0.72, -0.32
CENTRES, WIDTH = np.linspace(LEFT, GOAL, 26), 0.5


def basis(positions: np.ndarray) -> np.ndarray:
    """[position, 26]."""
    return gaussians(positions, CENTRES, WIDTH)


def mountain_car(size: int) -> FiniteMDP:
    """State `position * size + velocity`. A move is shared among the four nearest grid points."""
    positions, velocities = np.linspace(LEFT, GOAL, size), np.linspace(-FASTEST, FASTEST, size)
    x, v = np.repeat(positions, size)[:, None], np.tile(velocities, size)[:, None]
    v = np.clip(v + 0.001 * np.array([-1, 0, 1]) - 0.0025 * np.cos(3 * x), -FASTEST, FASTEST)
    x = x + v
    columns, across = _between(x, positions)
    rows, along = _between(np.where(x <= LEFT, 0, v), velocities)
    shape = size * size, 3, 4
    successors = (size * columns[..., None] + rows[..., None, :]).reshape(shape)
    successors[x >= GOAL] = size * size
    features = np.repeat(basis(positions), size, axis=0)[:, None, None]
    return FiniteMDP(
        successors=successors,
        probabilities=(across[..., None] * along[..., None, :]).reshape(shape),
        features=np.broadcast_to(features, (*shape, len(CENTRES))),
        feature_names=tuple(f"near {centre:.3f}" for centre in CENTRES),
        start=np.full(size * size, 1 / size**2),
    )


def racing(seed: int, size: int = 120, samples: int = 5000) -> Outcome:
    """A cost of 1 for every step until the goal, undiscounted."""
    positions, true = np.linspace(LEFT, GOAL, size), -np.ones(size)
    recovered, figures = _invert(true, 1.0, samples, seed)
    figures["mean reward"] = float(recovered.mean())
    figures["deviation over mean"] = float(recovered.std() / abs(recovered.mean()))
    return Outcome("Mountain car", {"position": positions}, true, recovered, figures)


def parking(seed: int, size: int = 120, samples: int = 5000) -> Outcome:
    """A reward of 1 for every step in a bay at the bottom of the hill."""
    positions = np.linspace(LEFT, GOAL, size)
    true = 1.0 * ((positions >= BAY[0]) & (positions <= BAY[1]))
    recovered, figures = _invert(true, 0.99, samples, seed)
    figures["correlation"] = correlation(true, recovered)
    figures["position of the peak"] = float(positions[recovered.argmax()])
    return Outcome("Mountain car, parking", {"position": positions}, true, recovered, figures)


def _invert(
    true: np.ndarray, gamma: float, samples: int, seed: int
) -> tuple[np.ndarray, dict[str, float]]:
    """The reward [position] recovered from the true one's expert, and what acting on it loses."""
    size = len(true)
    mdp = mountain_car(size)
    planner, rewards = Planner(mdp, gamma), np.tile(np.repeat(true, size)[:, None], 3)
    expert = planner.best(rewards)[0]
    states = np.random.default_rng(seed).choice(mdp.states, samples, replace=False)
    weights = large.recover(mdp, expert, gamma, states)
    policies = {"expert": expert, "recovered policy": planner.best(planner.features @ weights)[0]}
    figures = {
        f"value of the {name}": float(mdp.start @ planner.values(np.eye(3)[actions], rewards))
        for name, actions in policies.items()
    }
    return basis(np.linspace(LEFT, GOAL, size)) @ weights, figures


def _between(points: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two grid points around each point [..., 2], and their shares of it."""
    place = np.interp(points, grid, np.arange(len(grid)))
    below = np.minimum(place.astype(int), len(grid) - 2)
    return np.stack([below, below + 1], -1), np.stack([below + 1 - place, place - below], -1)
