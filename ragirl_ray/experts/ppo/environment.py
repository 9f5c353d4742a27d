"""An expert's environment as RLlib's runners take it: one copy at a time, with one reward."""

from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np

from ragirl_ray.experts.ppo.settings import PPOExpert
from ragirl_ray.policies import continuous

PILOT_EPISODES, PILOT_STEPS = 32, 4_000  # of random actions, whichever is reached first


@dataclass(frozen=True, eq=False)
class Scales:
    """What brings a network's inputs and values near 1."""

    centre: np.ndarray  # [observed]
    spread: np.ndarray
    reward: float  # the deviation of one step's
    gains: float  # the typical size of a return

    @classmethod
    def of(cls, expert: PPOExpert) -> Self:
        example, size = expert.env.example, expert.observed
        centre, spread = (np.resize(x, size).astype("f4") for x in (example.centre, example.spread))
        if expert.image:  # one scale for all pixels, so that a filter means the same everywhere
            seen = [move.seen[: size - 1] for move in expert.env.survey.moves]
            centre[:-1], spread[:-1] = np.mean(seen), np.ptp(seen) / 2 or 1
        episodes = _at_random(expert)
        returns = [expert.gamma ** np.arange(len(rewards)) @ rewards for rewards in episodes]
        reward = float(np.concatenate(episodes).std())
        return cls(centre, spread, reward, max(np.mean(np.square(returns)) ** 0.5, reward) or 1.0)


def _at_random(expert: PPOExpert) -> list[np.ndarray]:
    """Each episode's rewards."""
    episodes: list[np.ndarray] = []
    rng = np.random.default_rng(0)
    env = expert.env.build(1, 1)
    chance = env.opening_policy(expert.observed)
    while len(episodes) < PILOT_EPISODES and sum(map(len, episodes)) < PILOT_STEPS:
        seen, _ = env.reset(seed=len(episodes))
        rewards, finished = [], np.zeros(1, bool)
        while not finished[0]:
            seen, features, finished = env.advance(chance.act(seen, rng))
            rewards.append(features[0] @ env.weights)
        episodes.append(np.array(rewards))
    return episodes


class OneCopy(gym.Env):
    """It shows the scaled observation, any mask and, for the critic alone, the gains so far.

    It takes a continuous action as it was drawn, before it is squashed into its box.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        self.expert, self.scales = config["expert"], config["scales"]
        self.batch = self.expert.env.build(1, 1)
        seen, actions = self.batch.single_observation_space, self.batch.single_action_space
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (seen.shape[0] + 1,))
        if isinstance(actions, gym.spaces.Box):
            actions = gym.spaces.Box(-np.inf, np.inf, actions.shape)
        self.action_space = actions

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.gains, self.discount = 0.0, 1.0
        return self._shown(self.batch.reset(seed=int(self.np_random.integers(2**31)))[0]), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        actions = np.array([action])
        if self.batch.box is not None:
            actions = continuous.squashed(actions.T, self.batch.box).T
        seen, features, finished = self.batch.advance(actions)
        reward = float(features[0] @ self.batch.weights)
        self.gains += self.discount * reward
        self.discount *= self.expert.gamma
        return self._shown(seen), reward, bool(finished[0]), False, {}

    def _shown(self, seen: np.ndarray) -> np.ndarray:
        row, scales = np.empty(seen.shape[1] + 1, np.float32), self.scales
        row[:-1], row[-1] = seen[0], self.gains / scales.gains
        own = row[: len(scales.centre)]
        own -= scales.centre
        own /= scales.spread
        return row
