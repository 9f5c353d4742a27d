"""A policy and a batched environment, run in lockstep, give episodes."""

from typing import Any, Protocol

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.policies import Policy


class Actor(Protocol):
    """A `Policy`, or something around one. It is asked once for each step, in order."""

    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...


def rollout(env: Any, policy: Actor, seed: int | tuple[int, ...], **options: bool) -> Episodes:
    """One whole episode from each copy of an `envs.BatchedEnv`; `options` go to its reset.

    The result is a function of the policy, the seed and the number of copies.
    """
    env = policy.watching(env) if isinstance(policy, Policy) else env
    env_seed, action_seed = np.random.SeedSequence(seed).generate_state(2)
    rng, count = np.random.default_rng(action_seed), env.num_envs
    observation, _ = env.reset(seed=int(env_seed), options=options)
    seen, taken, gained = (_Tape(env.horizon) for _ in range(3))
    lengths, running = np.zeros(count, int), np.ones(count, bool)
    while np.count_nonzero(running):
        seen.add(observation)
        taken.add(actions := policy.act(observation, rng))
        observation, features, finished = env.advance(actions)
        gained.add(features)
        if np.count_nonzero(finished):
            lengths[running & finished] = seen.steps
            running &= ~finished
    return Episodes(
        observations=seen.rows(lengths),
        actions=taken.rows(lengths),
        features=gained.rows(lengths),
        feature_names=env.feature_names,
        lengths=lengths,
        cut_off=np.zeros(count, bool),
        clusters=np.arange(count) // env.siblings,
        observation_names=env.observation_names,
        siblings=env.siblings,
        markov=env.markov,
    )


class _Tape:
    """Steps in one block of memory, which the rows then reuse: fresh memory is slow to touch."""

    def __init__(self, horizon: int) -> None:
        self.horizon, self.steps = horizon, 0

    def add(self, values: np.ndarray) -> None:
        """One step's [episode, ...]."""
        if not self.steps:
            self.block = np.empty((*values.shape[1:], self.horizon, len(values)), values.dtype)
        self.block[..., self.steps, :] = values.T
        self.steps += 1

    def rows(self, lengths: np.ndarray) -> np.ndarray:
        """[row, ...], with each column contiguous. It spends the tape."""
        if lengths.min() < self.horizon:
            live = np.arange(self.steps) < lengths[:, None]
            return self.block[..., : self.steps, :].swapaxes(-1, -2)[..., live].T
        for column in self.block.reshape(-1, self.horizon, len(lengths)):
            column.reshape(-1, self.horizon)[:] = column.copy().T  # in the cache, once copied
        return self.block.reshape(*self.block.shape[:-2], -1).T
