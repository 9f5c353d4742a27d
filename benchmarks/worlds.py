"""Decision makers whose parameters are known exactly, for benchmarks and tests."""

import numpy as np
import pyarrow as pa

from ragirl_ray.episodes import Episodes
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.policies import Policy
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective

MEASURES = ("mean-variance", "entropic", "mean-volatility")


def random_mdp(
    rng: np.random.Generator, states: int = 6, actions: int = 3, features: int = 3, steps: int = 12
) -> FiniteMDP:
    """Dirichlet transitions, and normal features on each of them."""
    transitions = rng.dirichlet(np.full(states, 0.5), (actions, states))
    values = rng.normal(0, 0.5, (actions, states, states, features))
    names = tuple(f"f{i}" for i in range(features))
    return FiniteMDP.from_dense(transitions, values, names, np.full(states, 1 / states), steps)


def random_objective(rng: np.random.Generator, risk: str, gamma: float = 0.95) -> Objective:
    weights = np.array([1, *rng.uniform(-1, 1, 2)])
    return Objective(measure(risk), weights, rng.uniform(0.2, 1), rng.uniform(0.2, 0.5), gamma)


def table_policy(probabilities: np.ndarray) -> tuple[Policy, np.ndarray]:
    """A policy [step, state, action] as a `Policy` on one-hot cells, and those cells."""
    logits = np.log(probabilities.reshape(-1, probabilities.shape[-1])).T
    return Policy((), np.pad(logits[1:] - logits[0], ((0, 0), (0, 1)))), np.eye(logits.shape[1])


def as_log(episodes: Episodes) -> pa.Table:
    """Episodes of a finite MDP as a user would record them."""
    columns = {
        "trip": np.repeat(np.arange(len(episodes)), episodes.lengths),
        "t": episodes.steps,
        "state": episodes.observations[:, 0].astype(int),
        "choice": episodes.actions,
    }
    return pa.table(columns | dict(zip(episodes.feature_names, episodes.features.T, strict=True)))


def columns(episodes: Episodes) -> dict:
    """The options that read `as_log`."""
    names = {"episode": "trip", "step": "t", "observe": "state", "action": "choice"}
    return names | {"feature": episodes.feature_names}


def investor(
    rng: np.random.Generator, count: int, m: float, s: float, mu: float, sigma: float
) -> pa.Table:
    """One stake of Normal(m, s^2) in each episode, on a return of Normal(mu, sigma^2)."""
    stake = rng.normal(m, s, count)
    return pa.table({"stake": stake, "profit": stake * rng.normal(mu, sigma, count)})
