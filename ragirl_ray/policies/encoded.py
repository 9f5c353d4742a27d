"""A policy whose head reads any `Body`. The head alone is what is polished and inverted."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ragirl_ray.errors import InputError
from ragirl_ray.policies import CHUNK, Policy
from ragirl_ray.policies.body import Body, Memory
from ragirl_ray.policies.tangent import Tangent


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoded(Policy):
    """It has no `hidden` layers. Its methods take observations as its episodes hold them.

    Where the body remembers, or observations are too large to store, those are the `kept` columns,
    then the body's units, then any mask. Every row can then be scored alone, as for any policy.
    """

    body: Body
    kept: np.ndarray | None = None  # None: episodes hold the observations as they are

    def forward(
        self, observations: np.ndarray, out: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return super().forward(self._inputs(observations), out)

    def tangent(self, observations: np.ndarray) -> Tangent:
        return super().tangent(self._inputs(observations))

    def _inputs(self, observations: np.ndarray) -> np.ndarray:
        if self.kept is not None:
            return observations[:, len(self.kept) :]
        chunks = np.array_split(observations, len(observations) // CHUNK + 1)
        units = np.concatenate([self.body(rows)[0] for rows in chunks])
        return np.hstack([units, self._mask(observations)])

    def _mask(self, observations: np.ndarray) -> np.ndarray:
        return observations[:, observations.shape[1] - self._masks :]

    def shown(
        self, observations: np.ndarray, memory: Memory | None
    ) -> tuple[np.ndarray, Memory | None]:
        """One step of an environment's observations, as episodes hold them."""
        if self.kept is None:
            return observations, None
        units, memory = self.body(observations, memory)
        parts = observations[:, self.kept], units, self._mask(observations)
        return np.hstack(parts, dtype=np.float32), memory

    def watching(self, env: Any) -> Any:
        return env if self.kept is None else _Watched(env, self)

    def arrays(self) -> dict[str, np.ndarray]:
        kept = {} if self.kept is None else {"kept": self.kept}
        return super().arrays() | self.body.arrays() | kept


class _Watched:
    """A batched environment whose observations are `shown`."""

    markov = False  # siblings in one state may remember different pasts

    def __init__(self, env: Any, policy: Encoded) -> None:
        assert policy.kept is not None
        self.env, self.policy = env, policy
        names = env.observation_names or range(env.observed)
        self.observation_names = (
            *(str(names[column]) for column in policy.kept),
            *(f"unit_{unit}" for unit in range(policy.head.shape[1] - policy._masks - 1)),
            *(f"allowed_{action}" for action in range(policy._masks)),
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, **given: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observations, info = self.env.reset(**given)
        shown, self.memory = self.policy.shown(observations, None)
        return shown, info

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        observations, features, finished = self.env.advance(actions)
        shown, self.memory = self.policy.shown(observations, self.memory)
        return shown, features, finished


@dataclass
class Recall:
    """A policy's memory for a caller who steps the environment, and may ask twice at one step."""

    steps: np.ndarray = field(default_factory=lambda: np.empty(0))  # [row]: the latest asked
    before: Any = None  # [output and cell, row, unit], on either side of that step
    after: Any = None

    def shown(self, policy: Policy, observations: np.ndarray, steps: np.ndarray) -> np.ndarray:
        if not isinstance(policy, Encoded):
            return observations
        if not policy.body.has("lstm"):
            return policy.shown(observations, None)[0]
        memory = None
        if steps.any():
            moved = steps - self.steps if len(steps) == len(self.steps) else np.inf
            if not ((steps == 0) | (moved == 0) | (moved == 1)).all():
                raise InputError(
                    "This expert has a memory. Give it every step of an episode in order, from 0, "
                    "and keep each episode in its row of a batch."
                )
            memory = np.where((moved == 1)[:, None], self.after, self.before) * (steps > 0)[:, None]  # type: ignore[index]
        shown, after = policy.shown(observations, None if memory is None else tuple(memory))
        self.steps, self.after = steps.copy(), np.array(after)
        self.before = 0 * self.after if memory is None else memory
        return shown
