"""Any Gymnasium environment that gives features, run as a batch of separate copies."""

import contextlib
import pkgutil
import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np

from ragirl_ray.envs.batched import BatchedEnv, Defaults, Step, time_left
from ragirl_ray.errors import InputError


def make(name: str, options: dict[str, Any]) -> gym.Env:
    """One copy, from a Gymnasium id or from `package.module:factory`."""
    module, _, item = name.rpartition(":")
    if module and item.isidentifier() and hasattr(import_module(module), item):
        return pkgutil.resolve_name(name)(**options)
    if not module and name not in gym.registry:
        with contextlib.suppress(ImportError):
            import_module("mo_gymnasium")  # registers its ids
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Gymnasium's advice on versions and spaces, once a copy
        return gym.make(name, disable_env_checker=True, **options)


def features_of(reward: Any, info: dict[str, Any], names: tuple[str, ...]) -> np.ndarray:
    """A step's features: `info["features"]` by name or in order, or else the vector reward."""
    given = info.get("features", reward)
    if isinstance(given, Mapping):
        if missing := [name for name in names if name not in given]:
            raise InputError(f"weights: the features are {list(given)}, with no {missing[0]!r}.")
        given = [given[name] for name in names]
    if np.size(given) != len(names):
        raise InputError(
            f"weights: {len(names)} are named, but a step gives {np.size(given)} in "
            'info["features"] or its reward. Name one weight for each, in order.'
        )
    return np.ravel(given)


class UserEnv(BatchedEnv):
    """Siblings are paired by equal reset seeds. The time left is added to the observation."""

    def __init__(
        self,
        count: int,
        siblings: int,
        name: str,
        options: dict[str, Any],
        weights: dict[str, float],
        horizon: int | None,
    ) -> None:
        self.copies = [make(name, options) for _ in range(count)]
        first = self.copies[0]
        self.horizon = horizon or getattr(first.spec, "max_episode_steps", None) or 0
        if not self.horizon:
            raise InputError(f"horizon: {name} has no step limit of its own, so give one.")
        self.feature_names, self.weights = tuple(weights), np.array(list(weights.values()))
        self.space = first.action_space
        actions: gym.Space
        if isinstance(self.space, gym.spaces.Discrete):
            actions = gym.spaces.Discrete(int(self.space.n))
        elif isinstance(self.space, gym.spaces.Box):
            actions = gym.spaces.flatten_space(self.space)
        else:
            raise InputError(f"env: actions must be Discrete or Box, and {name} has {self.space}.")
        self._declare(count, siblings, gym.spaces.flatdim(first.observation_space) + 1, actions)
        self.centre, self.spread = self._probe(first)
        batch_steps = min(400 * self.horizon, 20_000)
        self.defaults = Defaults(0.05, 20_000, {"batch_steps": batch_steps, "polish_batches": 100})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        seeds = self.np_random.integers(2**31, size=self.num_envs // self.siblings)
        self.left, self.finished = self.horizon, np.zeros(self.num_envs, bool)
        pairs = zip(self.copies, seeds.repeat(self.siblings).tolist(), strict=True)
        self.seen = np.array([self._see(env.reset(seed=s)[0], self.left) for env, s in pairs])
        return self.seen, {}

    def advance(self, actions: np.ndarray) -> Step:
        self.seen, self.left = self.seen.copy(), self.left - 1
        features = np.zeros((self.num_envs, len(self.feature_names)))
        for i in np.flatnonzero(~self.finished):
            seen, reward, ended, stopped, info = self.copies[i].step(self._native(actions[i]))
            self.seen[i] = self._see(seen, self.left)
            features[i] = features_of(reward, info, self.feature_names)
            self.finished[i] = ended or stopped or not self.left
        return self.seen, features, self.finished

    def _native(self, action: np.ndarray) -> Any:
        if isinstance(self.space, gym.spaces.Discrete):
            return int(self.space.start + action)
        space: Any = self.space
        return action.reshape(space.shape).clip(space.low, space.high).astype(space.dtype)

    def _see(self, observation: Any, left: int) -> np.ndarray:
        flat: Any = gym.spaces.flatten(self.copies[0].observation_space, observation)
        return np.append(flat, time_left(left, self.horizon)).astype(np.float32)

    def _probe(self, env: gym.Env) -> tuple[np.ndarray, np.ndarray]:
        """The observations' centre and spread under random actions, which also tries `step`."""
        env.action_space.seed(0)
        seen: list[np.ndarray] = []
        while len(seen) < 500:
            seen.append(self._see(env.reset(seed=len(seen))[0], self.horizon))
            for left in range(self.horizon - 1, -1, -1):
                observation, reward, ended, stopped, info = env.step(env.action_space.sample())
                features_of(reward, info, self.feature_names)
                seen.append(self._see(observation, left))
                if ended or stopped:
                    break
        # Half the range, not the deviation, which would inflate a column that is rarely set.
        spread = np.ptp(seen, axis=0) / 2
        spread[-1] = 1
        return np.mean(seen, 0), np.where(spread > 0, spread, 1)
