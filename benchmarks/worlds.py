"""Decision makers whose parameters are known exactly, for benchmarks and tests."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ragirl_ray import mdp
from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.estimators.gmm import passes
from ragirl_ray.inference.estimators.gmm.counted import Counted
from ragirl_ray.inference.estimators.gmm.moments import Moments, Setting
from ragirl_ray.inference.evidence import Evidence, Sample
from ragirl_ray.inference.evidence.observed import Observed
from ragirl_ray.inference.evidence.odds.states import States
from ragirl_ray.inference.evidence.odds.supplied import Finite
from ragirl_ray.inference.evidence.sources import Network
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model import Problem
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


def tail_world(rng: np.random.Generator) -> tuple[FiniteMDP, Objective, np.ndarray]:
    """A random MDP of three steps, and its exact mean-CVaR expert [1, state, action].

    Every path is listed, and the objective is taken from its definition and climbed by torch.
    """
    import torch

    task = random_mdp(rng, steps=3)
    goal = replace(random_objective(rng, "mean-cvar"), aversion=rng.uniform(0.2, 0.8))
    rewards, state = task.features @ goal.weights, np.arange(task.states)
    chances, returns, cells = task.start, np.zeros(task.states), []
    for step in range(task.horizon):
        path, action, outcome = np.indices((len(state), *rewards.shape[1:])).reshape(3, -1)
        move = state[path], action, outcome
        chances = chances[path] * task.probabilities[move]
        returns = returns[path] + goal.gamma**step * rewards[move]
        cells = [*(each[path] for each in cells), state[path] * task.actions + action]
        state = task.successors[move]
    order = returns.argsort()
    chances, returns, cells = (
        torch.tensor(np.array(x)[..., order]) for x in (chances, returns, cells)
    )
    logits = torch.zeros(task.states, task.actions, dtype=float, requires_grad=True)
    discounts = goal.gamma ** torch.arange(task.horizon, dtype=float)
    climb = torch.optim.LBFGS([logits], max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        climb.zero_grad()
        logs = logits.log_softmax(1).ravel()[cells]
        mass, alpha = chances * logs.sum(0).exp(), goal.measure.alpha
        tail = mass.cumsum(0).clamp(max=alpha).diff(prepend=mass[:1] * 0) / alpha
        value = ((1 - goal.aversion) * mass + goal.aversion * tail) @ returns
        (cost := goal.temperature * discounts @ logs @ mass - value).backward()
        return cost

    climb.step(loss)
    return task, goal, logits.detach().softmax(1).numpy()[None]


def table_policy(probabilities: np.ndarray) -> tuple[Policy, np.ndarray]:
    """A policy [step, state, action] as a `Policy` on one-hot cells, and those cells."""
    logits = np.log(probabilities.reshape(-1, probabilities.shape[-1]).clip(1e-80)).T
    return Policy((), np.pad(logits[1:] - logits[0], ((0, 0), (0, 1)))), np.eye(logits.shape[1])


def cut(episodes: Episodes, steps: np.ndarray | int) -> Episodes:
    """What an observer has who stops watching each episode after so many steps."""
    lengths = np.minimum(episodes.lengths, steps)
    kept = episodes.steps < np.repeat(lengths, episodes.lengths)
    rows = {name: getattr(episodes, name)[kept] for name in ("observations", "actions", "features")}
    return replace(episodes, **rows, lengths=lengths, cut_off=lengths < episodes.lengths)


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


def _seen(episodes: Episodes, expert: np.ndarray) -> tuple[Observed, Episodes, np.ndarray]:
    """A known expert [step, state, action], its episodes and its grid, all in one-hot cells."""
    (policy, cells), (steps, states, _) = table_policy(expert), expert.shape
    rows = episodes.steps % steps * states + episodes.observations[:, 0].astype(int)
    seen = replace(episodes, observations=cells[rows], observation_names=(), categories=())
    grid = np.tile(cells, (episodes.lengths.max() // steps, 1)).reshape(-1, states, len(cells))
    return Observed(policy), seen, grid


def known(episodes: Episodes, expert: np.ndarray, gamma: float, gridded: bool) -> Evidence:
    """What a sweep would give the inverse. It counts the odds if the states are `gridded`."""
    observed, seen, grid = _seen(episodes, expert)
    # The policy ignores a first column, which names the state whatever the step.
    seen = replace(seen, observations=np.hstack([episodes.observations, seen.observations]))
    grid = np.dstack([np.indices(grid.shape[:2])[1], grid])
    head = np.pad(observed.policy.head, ((0, 0), (1, 0)))
    policy = Network(Policy((), head), grid if gridded else None)
    return Evidence(Sample.of(seen), Problem(episodes.feature_names, gamma), policy)


def counted(
    episodes: Episodes, expert: np.ndarray, risk: str, gamma: float, task: FiniteMDP | None = None
) -> Counted:
    """The moments of a known expert, on counted or known dynamics."""
    observed, _, grid = _seen(episodes.select(episodes.lengths.argmax(keepdims=True)), expert)
    states = States(
        Sample.of(episodes),
        lambda shard: shard.observations[:, 0].astype(int),
        grid,
        expert.shape[2],
        len(grid),
        task and Finite(task, np.arange(task.states)[:, None]),
    )
    return Counted(states, observed, measure(risk), gamma, Setting())


def sampled(
    episodes: Episodes, expert: np.ndarray, risk: str, gamma: float, trace: int = 0
) -> Moments:
    """The same expert's moments from sampled gradients: at the critic's lowest trace, or -1."""
    observed, seen, _ = _seen(episodes, expert)
    problem = Problem(episodes.feature_names, gamma)
    return passes.sampled(observed, Sample.of(seen), [measure(risk)], problem, Setting())[0][trace]


def reactive(
    rng: np.random.Generator, count: int, aversion: float, temperature: float, steps: int = 4
) -> Episodes:
    """An exact mean-variance expert that sees its gains, in a log that shows only the market.

    Each step it takes a sure 0 or bets on a move of -1 or +1, whose odds depend on the market.
    """
    odds, sums = np.array([0.55, 0.7, 0.85]), np.arange(-steps, steps + 1)
    size = len(odds) * len(sums)
    transitions, features = np.zeros((2, size, size)), np.zeros((2, size, size, 1))
    for state in range(size):
        market, total = divmod(state, len(sums))
        for action, move, chance in (0, 0, 1), (1, 1, odds[market]), (1, -1, 1 - odds[market]):
            after = np.arange(len(odds)) * len(sums) + np.clip(total + move, 0, len(sums) - 1)
            transitions[action, state, after] += chance / len(odds)
            features[action, state, after] = move
    task = FiniteMDP.from_dense(
        transitions, features, ("gain",), np.tile(sums == 0, len(odds)) / len(odds), steps
    )
    goal = Objective(measure("mean-variance"), np.ones(1), aversion, temperature)
    episodes = task.sample(mdp.solve(task, goal), count, rng)
    return replace(episodes, observations=episodes.observations // len(sums))


def bus_dynamics(moves: np.ndarray, path: Path) -> Path:
    """Rust's model: 90 mileage bins, and one distribution of monthly moves for all of them."""
    transitions, features, bins = np.zeros((2, 90, 90)), np.zeros((2, 90, 2)), np.arange(90)
    for move, share in enumerate(np.bincount(moves) / len(moves)):
        transitions[0, bins, np.minimum(bins + move, 89)] += share
        transitions[1, :, move] += share
    features[1, :, 0], features[0, :, 1] = -1, -0.001 * bins
    np.savez(path, transitions=transitions, features=features)
    return path


BUSES = {
    "episode": "bus",
    "step": "month",
    "observe": "mileage_bin",
    "action": "replaced",
    "feature": ["RC=-replaced", "theta11=-0.001 * mileage_bin * (1 - replaced)"],
    "cut_off": "true",
    "gamma": 0.9999,
    "risk": "mean-variance",
    "fix": {"aversion": 0, "temperature": 1},
}
BALLOONS = {
    "episode": ["subject", "balloon"],
    "step": "step",
    "observe": ["step", "pot"],
    "action": "pump",
    "feature": "points=gain + loss",
    "cluster": "subject",
}
