"""Small environments, written as a user would write them."""

import gymnasium as gym
import numpy as np


class Stake(gym.Env):
    """Stake any amount, once, on a return of 0.5 ± 1."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        profit = float(action[0]) * self.np_random.normal(0.5, 1)
        return np.zeros(1, np.float32), 0.0, True, False, {"features": {"profit": profit}}


class Ladder(gym.Env):
    """Climb for a growing, risky prize, or stop. Actions are numbered from 1."""

    observation_space = gym.spaces.Discrete(5)
    action_space = gym.spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return self.rung, {}

    def step(self, action):
        assert action in (1, 2)
        if action == 1:
            return self.rung, np.zeros(2), True, False, {}
        self.rung += 1
        prize = 1 + self.rung * self.np_random.choice([-0.4, 0.4])
        return self.rung, np.array([prize, -1.0]), self.rung == 4, False, {}


class Weather(Stake):
    """The same stake, under two signs that mean nothing and differ in size."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.normal([0, 20], [1, 5]), {}

    def step(self, action):
        return np.zeros(2), *super().step(action)[1:]


class Hedge(Stake):
    """Stake on two assets that mostly move together."""

    action_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def step(self, action):
        profit = action @ [[1, 0], [0.8, 0.6]] @ self.np_random.normal(size=2)
        return np.zeros(1, np.float32), profit, True, False, {}


class Desk(gym.Env):
    """Hold -1, 0 or 1 of each of two assets. In a ban, the first cannot be sold short."""

    observation_space = gym.spaces.Discrete(2)
    action_space = gym.spaces.MultiDiscrete([3, 3], start=[-1, -1])

    def __init__(self, draws="seeded"):
        self.other = {"seeded": None, "global": np.random}[draws]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._day()

    def step(self, action):
        assert action in self.action_space and not (self.ban and action[0] < 0)
        profit = action @ (self.other or self.np_random).normal([-0.5, 0.3], [1, 0.5])
        observation, info = self._day()
        return observation, profit, False, False, info

    def _day(self):
        self.ban = int(self.np_random.integers(2))
        return self.ban, {"action_mask": (np.int8([not self.ban, 1, 1]), np.ones(3, np.int8))}


class Courier(Stake):
    """Its reward is the fare. `info` tells the fuel, and a fine when there is one."""

    action_space = gym.spaces.Discrete(2)

    def step(self, action):
        fine = {"fine": 3} if action and self.np_random.random() < 0.1 else {}
        info = {"fuel": 0.5 * action, "road": "wet", **fine}
        return np.zeros(1, np.float32), 1.0 + action, False, False, info


def doubled_lake():
    return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: 200 * reward - 4)


class Coin(Stake):
    """Every copy tosses the same coins."""

    def __init__(self):
        self.coins = np.random.default_rng(0)

    def step(self, action):
        return np.zeros(1, np.float32), self.coins.normal(), True, False, {}


class Regimes(gym.Env):
    """Short, flat or long in three regimes, in the first of which a long position is a blunder."""

    observation_space = action_space = gym.spaces.Discrete(3)
    initial_state_distrib = np.full(3, 1 / 3)
    P = {  # noqa: RUF012
        state: {
            action: [
                (1 / 6, after, (action - 1) * (mean + luck * size) - 0.05 * (action != 1), False)
                for after in range(3)
                for luck in (-1, 1)
            ]
            for action in range(3)
        }
        for state, (mean, size) in enumerate([(-0.3, 0.6), (0.1, 0.3), (0.5, 1)])
    }

    def __init__(self, shorts=True):
        self.info = {} if shorts else {"action_mask": self.action_mask(0)}

    def action_mask(self, state):
        return np.int8([0, 1, 1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(3))
        return self.state, self.info

    def step(self, action):
        _, self.state, reward, _ = self.P[self.state][action][self.np_random.integers(6)]
        return self.state, reward, False, False, self.info
