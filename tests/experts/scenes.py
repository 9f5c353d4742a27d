"""Small environments that need what only PPO's networks have."""

import gymnasium as gym
import numpy as np


class Recall(gym.Env):
    """Shows a cue, hides it, and then pays for naming it."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1]), {}

    def step(self, action):
        self.steps += 1
        last = self.steps == 3
        return np.zeros(1, "f4"), float(last and action == self.cue), last, False, {}


class Picture(gym.Env):
    """Pays for naming the band that is lit, of three. One of the others is not allowed."""

    action_space = gym.spaces.Discrete(3)

    def __init__(self, shape=(9, 12, 2)):
        self.observation_space = gym.spaces.Box(0, 255, tuple(shape), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.drawn()

    def step(self, action):
        reward = float(action == self.band)
        picture, info = self.drawn()
        return picture, reward, False, False, info

    def drawn(self):
        self.band = int(self.np_random.integers(3))
        picture = self.np_random.integers(50, size=self.observation_space.shape, dtype=np.uint8)
        np.array_split(picture, 3)[self.band] += 200
        return picture, {"action_mask": np.arange(3) != (self.band + 1) % 3}


class Dials(gym.Env):
    """Three continuous actions: between two bounds, above one, and below one."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Box(np.float32([-2, 0, -np.inf]), np.float32([4, np.inf, 1]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 2).astype("f4"), {}

    def step(self, action):
        return self.reset()[0], -float(np.square(action - 0.5).sum()), False, False, {}
