"""Environments that keep to Gymnasium's contract, and that a short cut would run wrongly."""

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from tests.envs.gambles import Regimes, Stake

ACTIONS = {
    "one": gym.spaces.Box(-1, 1, (1,), np.int64),
    "two": gym.spaces.Box(np.int8([0, 4]), np.int8([1, 6]), dtype=np.int8),
    "flags": gym.spaces.MultiBinary(2),
    "many": gym.spaces.Box(0, 99, (2,), int),
}


class Order(Stake):
    """Pays the sum of the action."""

    def __init__(self, actions):
        self.action_space = ACTIONS[actions]

    def step(self, action):
        assert action in self.action_space
        return np.zeros(1, np.float32), action.sum(), False, False, {}


class Ends(Stake):
    """Its last step costs 10."""

    action_space = gym.spaces.Discrete(2)

    def step(self, action):
        end = self.np_random.random() < 0.3
        return np.zeros(1, np.float32), 0.0, end, False, {"features": np.array([1, -10.0 * end])}


class OwnVector(VectorEnv):
    def __init__(self, inner):
        self.metadata = {"autoreset_mode": inner.autoreset_mode}
        self.reset, self.step = inner.reset, inner.step


def _vector(mode, own):
    def entry(num_envs, max_episode_steps=None):
        inner = SyncVectorEnv([Ends] * num_envs, autoreset_mode=mode)
        return OwnVector(inner) if own else inner

    return entry


ENDS = {f"Ends{m.name}{own}-v0": _vector(m, own) for m in AutoresetMode for own in ("", "Own")}
for _name, _entry in ENDS.items():
    gym.register(_name, Ends, vector_entry_point=_entry, max_episode_steps=20)


class Prize(FrozenLakeEnv):
    """Random steps never reach its goal."""

    def __init__(self):
        super().__init__(desc=["S" + "F" * 28 + "G"], is_slippery=False)

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 100.0 * reward, *rest


class Start(FrozenLakeEnv):
    def reset(self, *, seed=None, options=None):
        _, info = super().reset(seed=seed)
        self.s = int(self.np_random.choice([2, 8]))
        return self.s, info


class Remapped(FrozenLakeEnv):
    def __init__(self):
        super().__init__(desc=["SF", "HG"])


class Liar(gym.Env):
    """Its table is true, but for `lie`."""

    observation_space, action_space = Regimes.observation_space, Regimes.action_space
    P, initial_state_distrib = Regimes.P, Regimes.initial_state_distrib

    def __init__(self, lie):
        self.lie = lie

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = int(self.np_random.integers(2 if self.lie == "start" else 3)), 0
        return self.state, {}

    def step(self, action):
        draw, self.steps = self.np_random.random(), self.steps + 1
        outcome = int(6 * draw ** (1.15 if self.lie == "odds" else 1))
        _, self.state, reward, _ = self.P[self.state][action][outcome]
        jackpot = 50 * (self.lie == "jackpot" and draw < 0.0005)
        return self.state, reward + jackpot, False, self.lie == "stop" and self.steps == 3, {}


class Drawn(Stake):
    """`rarely` is unseeded noise, and otherwise its pay is drawn when it is built."""

    def __init__(self, rarely=False):
        self.rarely, self.pay, self.seed = rarely, 1 if rarely else np.random.random(), None

    def reset(self, *, seed=None, options=None):
        self.seed = seed
        return super().reset(seed=seed)

    def step(self, action):
        noise = np.random.random() * (self.rarely and self.seed == 300)
        return np.zeros(1, np.float32), self.pay + noise, True, False, {}
