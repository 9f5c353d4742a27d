"""The unit square with a goal in its corner, for the algorithm from sampled trajectories."""

import numpy as np

from ragirl_ray.classic import trajectories
from ragirl_ray.classic.experiments.grid import MOVES
from ragirl_ray.classic.experiments.outcome import Outcome, correlation, gaussians
from ragirl_ray.classic.planning import Planner
from ragirl_ray.mdp import FiniteMDP

STEP, NOISE, CORNER, GAMMA, STEPS = 0.2, 0.1, 0.8, 0.9, 30
CELLS = 50  # along each side, for the solver
MIDDLES = (np.arange(CELLS) + 0.5) / CELLS
CENTRES, WIDTH = np.linspace(0, 1, 15), 1.0


def square() -> FiniteMDP:
    """State `x * CELLS + y`, moving as its middle does. The one feature is being in the goal."""
    reach = round(NOISE * CELLS)
    offsets = np.arange(-reach, reach + 1)
    chances = np.where(abs(offsets) == reach, 0.5, 1) / (2 * reach)  # the noise ends mid-cell
    cells = np.stack(np.divmod(np.arange(CELLS**2), CELLS), -1)
    aimed = cells[:, None] + round(STEP * CELLS) * MOVES
    x, y = np.moveaxis(np.clip(aimed[..., None] + offsets, 0, CELLS - 1), 2, 0)
    successors = (CELLS * x[..., None] + y[..., None, :]).reshape(CELLS**2, len(MOVES), -1)
    goal = 1.0 * (MIDDLES[cells] >= CORNER).all(-1)
    return FiniteMDP(
        successors=successors,
        probabilities=np.broadcast_to(np.outer(chances, chances).ravel(), successors.shape),
        features=np.broadcast_to(goal[:, None, None, None], (*successors.shape, 1)),
        feature_names=("goal",),
        start=np.full(CELLS**2, 1 / CELLS**2),
    )


def simulate(policy: np.ndarray, count: int, seed: tuple[int, int]) -> np.ndarray:
    """Positions [step, trajectory, 2] in the continuous square, under actions [cell]."""
    rng = np.random.default_rng(seed)
    path = [rng.random((count, 2))]
    for noise in rng.uniform(-NOISE, NOISE, (STEPS - 1, count, 2)):
        cell = np.minimum(path[-1] * CELLS, CELLS - 1).astype(int) @ (CELLS, 1)
        path.append(np.clip(path[-1] + STEP * MOVES[policy[cell]] + noise, 0, 1))
    return np.array(path)


def run(seed: int, count: int = 5000, rounds: int = 30, trials: int = 50_000) -> Outcome:
    planner = Planner(square(), GAMMA)
    true = planner.features[..., 0]
    expert = planner.best(true)[0]

    def rival(policy: np.ndarray) -> np.ndarray:
        return _totals(simulate(policy, count, (seed, 0)))

    def optimal(weights: np.ndarray) -> np.ndarray:
        return planner.best(_reward(weights).reshape(-1, 1))[0]

    chance = np.random.default_rng((seed, 1)).integers(len(MOVES), size=CELLS**2)
    shown = _totals(simulate(expert, count, (seed, 2)))
    found = trajectories.from_totals(shown, rival(chance), lambda w: rival(optimal(w)), rounds)
    weights = found.weights
    policy = optimal(weights)
    # Both policies meet the same fresh draws, so the loss is known far better than either value.
    ideal, gained = (_returns(simulate(each, trials, (seed, 3))) for each in (expert, policy))
    figures = {
        "correlation": correlation(true[:, 0], _reward(weights)),
        "share of states with another action": float(np.mean(policy != expert)),
        "value of the expert": float(ideal.mean()),
        "value of the recovered policy": float(gained.mean()),
        "standard error of a value": float(ideal.std() / np.sqrt(trials)),
        "standard error of the loss": float((ideal - gained).std() / np.sqrt(trials)),
    }
    maps = true[:, 0].reshape(CELLS, CELLS), _reward(weights)
    return Outcome("Continuous grid", {"x": MIDDLES, "y": MIDDLES}, *maps, figures)


def _totals(path: np.ndarray) -> np.ndarray:
    """[15 * 15]: mean discounted features. Each is a Gaussian of x times a Gaussian of y."""
    x, y = gaussians(np.moveaxis(path, -1, 0), CENTRES, WIDTH)
    return np.tensordot(GAMMA ** np.arange(STEPS), x.mT @ y, 1).ravel() / path.shape[1]


def _reward(weights: np.ndarray) -> np.ndarray:
    """[x, y], at the middle of each cell."""
    bumps = gaussians(MIDDLES, CENTRES, WIDTH)
    return bumps @ weights.reshape(len(CENTRES), -1) @ bumps.T


def _returns(path: np.ndarray) -> np.ndarray:
    return GAMMA ** np.arange(STEPS) @ (path >= CORNER).all(-1)
