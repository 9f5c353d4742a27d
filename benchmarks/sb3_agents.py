"""Three small environments, and agents that Stable-Baselines3's PPO trains in them.

Nothing here imports ragirl. An agent is made averse as practitioners do it: by reshaping its
reward around a running mean. It keeps PPO's own entropy bonus, clipping and advantage estimates.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv

HORIZON, COPIES, STEPS = 12, 512, 1_500_000


class Market:
    """Holds -1 to 2 units, given a forecast and the volatility, and pays to trade."""

    weights, actions = {"profit": 1.0, "turnover": 0.05}, gym.spaces.Discrete(4)

    def start(self, count, rng):
        return np.column_stack([rng.normal(size=(count, 2)), np.zeros(count)])

    def move(self, state, action, rng):
        position = action - 1.0
        profit, outlook = self.trade(state, position, rng)
        cost = np.abs(position - state[:, 2])
        return np.column_stack([outlook, position]), np.column_stack([profit, -cost])

    def trade(self, state, position, rng):
        forecast, volatility = 0.15 + 0.25 * state[:, 0], 0.5 * np.exp(0.3 * state[:, 1])
        outlook = 0.8 * state[:, :2] + 0.6 * rng.normal(size=(len(state), 2))
        return position * rng.normal(forecast, volatility), outlook


class Allocation(Market):
    """The same market with a continuous position, and a quadratic cost of trading."""

    weights, actions = {"profit": 1.0, "impact": 0.05}, gym.spaces.Box(-20, 20, (1,))

    def move(self, state, action, rng):
        position = action[:, 0]
        profit, outlook = self.trade(state, position, rng)
        cost = (position - state[:, 2]) ** 2
        return np.column_stack([outlook, position]), np.column_stack([profit, -cost])


class Inventory:
    """Orders up to 5 perishable units, given the stock and the expected demand."""

    weights, actions = {"sales": 1.0, "orders": 0.4}, gym.spaces.Discrete(6)

    def start(self, count, rng):
        return np.column_stack([np.zeros(count), rng.normal(size=count)])

    def move(self, state, action, rng):
        stock = np.rint(2 * state[:, 0]).astype(int) + action
        sold = np.minimum(stock, rng.poisson(2.5 * np.exp(0.4 * state[:, 1])))
        left = rng.binomial(stock - sold, 0.3)
        season = 0.7 * state[:, 1] + 0.7 * rng.normal(size=len(state))
        return np.column_stack([left / 2, season]), np.column_stack([sold, -action]) / 2


WORLDS = {"market": Market(), "allocation": Allocation(), "inventory": Inventory()}


@dataclass(frozen=True)
class Agent:
    world: str
    risk: str
    aversion: float
    seed: int

    @property
    def name(self) -> str:
        return f"{self.world}-{self.risk}-{self.aversion:g}-s{self.seed}"


class Shaped(VecEnv):
    """Observes the state, the time left and, where the return is judged, the gains so far."""

    render_mode = None

    def __init__(self, agent: Agent, count: int, stream: int) -> None:
        self.agent, self.world = agent, WORLDS[agent.world]
        self.rng = np.random.default_rng([zlib.crc32(agent.name.encode()), stream])
        self.num_envs, self.anchor = count, 0.0
        seen = gym.spaces.Box(-np.inf, np.inf, self.reset().shape[1:])
        super().__init__(count, seen, self.world.actions)

    def reset(self):
        self.state = self.world.start(self.num_envs, self.rng)
        self.time, self.gains = 0, np.zeros(self.num_envs)
        return self.observe()

    def observe(self):
        gains = [self.gains / 3] * (self.agent.risk != "mean-volatility")
        left = np.full(self.num_envs, 1 - self.time / HORIZON)
        return np.column_stack([self.state, left, *gains]).astype(np.float32)

    def utility(self, outcome):
        excess, aversion = outcome - self.anchor, self.agent.aversion
        if self.agent.risk == "entropic":
            return (1 - np.exp(-aversion * excess)) / aversion
        return outcome - aversion * excess**2

    def step_async(self, actions):
        self.chosen = actions

    def step_wait(self):
        self.state, self.features = self.world.move(self.state, self.chosen, self.rng)
        reward, before = self.features @ list(self.world.weights.values()), self.gains
        self.time, self.gains = self.time + 1, before + reward
        shaped = self.utility(self.gains) - self.utility(before)
        if self.agent.risk == "mean-volatility":
            shaped = self.utility(reward)
        if done := self.time == HORIZON:
            self.anchor += 0.3 * (self.target() - self.anchor)
        seen = self.reset() if done else self.observe()
        return seen, shaped, np.full(self.num_envs, done), [{}] * self.num_envs

    def target(self):
        if self.agent.risk == "entropic":
            return -np.log(np.exp(-self.agent.aversion * self.gains).mean()) / self.agent.aversion
        return self.gains.mean() / (HORIZON if self.agent.risk == "mean-volatility" else 1)

    def get_attr(self, name, indices=None):
        return [getattr(self, name)] * self.num_envs

    def close(self):
        """Nothing is held open."""

    set_attr = env_method = env_is_wrapped = None


def trained(agent: Agent, folder: Path) -> PPO:
    """Trains the agent, or loads the weights that an earlier call kept in `folder`."""
    model = PPO(
        "MlpPolicy",
        Shaped(agent, COPIES, stream=0),
        learning_rate=lambda left: 1e-3 * left,
        n_steps=HORIZON,
        batch_size=1024,
        n_epochs=4,
        gamma=1.0,
        ent_coef=0.01,
        seed=agent.seed,
    )
    if (path := folder / f"{agent.name}.pt").exists():
        model.policy.load_state_dict(torch.load(path, weights_only=True))
    else:
        torch.save(model.learn(STEPS).policy.state_dict(), path)
    return model


def log_of(agent: Agent, model: PPO, episodes: int, sample: int = 0) -> dict[str, np.ndarray]:
    """What an observer of the agent would record."""
    env, steps = Shaped(agent, episodes, stream=1 + sample), []
    torch.manual_seed(agent.seed + 1000 * sample)
    seen = env.reset()
    for step in range(HORIZON):
        action, _ = model.predict(seen)
        row = {"episode": np.arange(episodes), "step": np.full(episodes, step)}
        row |= {f"x{i}": column for i, column in enumerate(seen.T)} | {"action": action.ravel()}
        seen = env.step(action)[0]
        steps.append(row | dict(zip(env.world.weights, env.features.T, strict=True)))
    return {name: np.stack([row[name] for row in steps], 1).ravel() for name in steps[0]}


def _cast(seed: int, aversions: dict[tuple[str, str], list[float]]) -> list[Agent]:
    return [Agent(*key, value, seed) for key, values in aversions.items() for value in values]


_FIRST = {
    ("market", "mean-volatility"): [0.8],
    ("market", "mean-variance"): [0.15],
    ("market", "entropic"): [0.5],
    ("allocation", "mean-volatility"): [0.5],
    ("allocation", "mean-variance"): [0.3],
    ("inventory", "mean-volatility"): [0.7],
    ("inventory", "mean-variance"): [0.4],
    ("inventory", "entropic"): [0.5],
}
_SECOND = {
    ("market", "mean-volatility"): [0.3, 1.0],
    ("market", "mean-variance"): [0.25],
    ("market", "entropic"): [0.35],
    ("allocation", "mean-volatility"): [0.25, 1.0],
    ("allocation", "mean-variance"): [0.2],
    ("allocation", "entropic"): [0.4],
    ("inventory", "mean-volatility"): [0.4, 1.2],
    ("inventory", "mean-variance"): [0.3],
    ("inventory", "entropic"): [0.7],
}
# The misfit's threshold and a network's own error were settled on seeds 1 to 3, the entropic
# control variates on seed 5, and the check of exploration on seeds 6 and 7.
CALIBRATION = _cast(1, _FIRST) + _cast(2, _SECOND) + _cast(3, _SECOND)
REPORTED = _cast(8, _SECOND) + _cast(9, _SECOND)
