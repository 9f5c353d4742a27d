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
