"""A policy and a batched environment, run in lockstep, give episodes."""

from typing import Any, Protocol

import numpy as np

from ragirl_ray.episodes import Episodes


class Actor(Protocol):
    """A `Policy`, or something around one. It is asked once for each step, in order."""

    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...


def rollout(env: Any, policy: Actor, seed: int | tuple[int, ...], **options: bool) -> Episodes:
    """One whole episode from each copy of an `envs.BatchedEnv`; `options` go to its reset.

    The result is a function of the policy, the seed and the number of copies.
    """
    env_seed, action_seed = np.random.SeedSequence(seed).generate_state(2)
    rng, count = np.random.default_rng(action_seed), env.num_envs
    observation, _ = env.reset(seed=int(env_seed), options=options)
    seen, taken, gained = [], [], []
    lengths, running = np.zeros(count, int), np.ones(count, bool)
    while running.any():
        seen.append(observation.T)
        taken.append(policy.act(observation, rng).T)
        observation, features, finished = env.advance(taken[-1].T)
        gained.append(features.T)
        lengths += running
        running &= ~finished
    live = None if lengths.min() == len(seen) else np.arange(len(seen)) < lengths[:, None]
    return Episodes(
        observations=_rows(seen, live),
        actions=_rows(taken, live),
        features=_rows(gained, live),
        feature_names=env.feature_names,
        lengths=lengths,
        cut_off=np.zeros(count, bool),
        clusters=np.arange(count) // env.siblings,
        observation_names=env.observation_names,
        siblings=env.siblings,
        markov=env.markov,
    )


def _rows(steps: list[np.ndarray], live: np.ndarray | None) -> np.ndarray:
    """A list of [..., episode] arrays to [row, ...], with each column contiguous."""
    columns = np.stack(steps, -2).swapaxes(-1, -2)
    return (columns.reshape(*columns.shape[:-2], -1) if live is None else columns[..., live]).T
