"""Between a Gymnasium environment's own observations and actions, and a policy's."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import gymnasium as gym
import numpy as np

from ragirl_ray.envs.batched import time_left
from ragirl_ray.errors import InputError

MASK = "action_mask"
MOST_COMBINATIONS = 64
UNBOUNDED = 1e30  # spaces often write the largest float for infinity


@dataclass(frozen=True, eq=False)
class Spaces:
    """A policy sees the flat observation, the time left and, if `masked`, the allowed actions.

    Its discrete actions are numbered from 0, with one for each combination of a `MultiDiscrete`.
    """

    observations: gym.Space
    actions: Any
    horizon: int
    masked: bool = False

    def __post_init__(self) -> None:
        if not isinstance(
            self.actions, gym.spaces.Discrete | gym.spaces.MultiDiscrete | gym.spaces.Box
        ):
            raise InputError(
                f"env: actions must be Discrete, MultiDiscrete or Box, and not {self.actions}."
            )
        if self.combined and self.choices > MOST_COMBINATIONS:
            raise InputError(
                f"env: {self.actions} has {self.choices} combinations of actions, and the limit "
                f"is {MOST_COMBINATIONS}."
            )

    @cached_property
    def combined(self) -> bool:
        return isinstance(self.actions, gym.spaces.MultiDiscrete)

    @cached_property
    def choices(self) -> int:
        """How many discrete actions there are; 0 for continuous ones."""
        if isinstance(self.actions, gym.spaces.Box):
            return 0
        return int(np.prod(self.actions.nvec, dtype=object) if self.combined else self.actions.n)

    @cached_property
    def box(self) -> np.ndarray | None:
        """[low and high, dimension], unless the action is discrete or one unbounded number."""
        if self.choices:
            return None
        box = np.stack([self.actions.low, self.actions.high]).reshape(2, -1).astype(float)
        box[abs(box) > UNBOUNDED] *= np.inf
        if (box[0] >= box[1]).any():
            raise InputError(f"env: each action needs room between its bounds: {self.actions}.")
        return box if box.shape[1] > 1 or np.isfinite(box).any() else None

    @property
    def policy_actions(self) -> gym.Space:
        if self.choices:
            return gym.spaces.Discrete(self.choices)
        return gym.spaces.flatten_space(self.actions)

    @property
    def observed(self) -> int:
        return gym.spaces.flatdim(self.observations) + 1 + self.masked * self.choices

    def seen(self, observation: Any, info: Mapping[str, Any], step: int) -> np.ndarray:
        flat: Any = gym.spaces.flatten(self.observations, observation)
        parts = [flat, [time_left(self.horizon - step, self.horizon)]]
        if self.masked:
            allowed = self.allowed(observation, info)
            parts.append(np.ones(self.choices) if allowed is None else allowed)
        return np.concatenate(parts, dtype=np.float32)

    def allowed(self, observation: Any, info: Mapping[str, Any]) -> np.ndarray | None:
        """[action], from the mask in `info` or in a dict of observations, if there is one."""
        mask = info.get(MASK, observation.get(MASK) if isinstance(observation, Mapping) else None)
        if mask is None or not self.choices:
            return None
        if not isinstance(mask, np.ndarray):  # a part for each dimension, or a plain list
            mask = np.concatenate([np.ravel(part) for part in mask])
        allowed = mask.ravel().astype(bool)
        sizes = self.actions.nvec.ravel() if self.combined else [self.choices]
        if len(allowed) != sum(sizes):
            raise InputError(f"env: {MASK} has {len(allowed)} entries, and not {sum(sizes)}.")
        if self.combined:
            allowed = reduce(np.logical_and.outer, np.split(allowed, np.cumsum(sizes)[:-1])).ravel()
        if not allowed.any():
            raise InputError(f"env: {MASK} allows no action, in an episode that has not ended.")
        return allowed

    def native(self, actions: np.ndarray) -> Any:
        """A policy's actions [row, ...] as the environment takes them."""
        space, shape = self.actions, (len(actions), *self.actions.shape)
        if self.combined:
            actions = np.stack(np.unravel_index(actions, space.nvec.ravel()), -1)
        if self.choices:
            return (actions.reshape(shape) + space.start).astype(space.dtype)
        return actions.reshape(shape).clip(space.low, space.high).astype(space.dtype)

    def each(self, actions: np.ndarray) -> list[Any]:
        """`native`, for one copy at a time."""
        native = self.native(actions)
        return native.tolist() if self.choices and not self.combined else list(native)

    def random_action(self, observation: Any, info: Mapping[str, Any]) -> Any:
        """Drawn by the action space, from among those that are allowed."""
        if (allowed := self.allowed(observation, info)) is None:
            return self.actions.sample()
        return self.each(self.actions.np_random.choice(np.flatnonzero(allowed), 1))[0]

    def as_logged(self, seen: np.ndarray) -> np.ndarray:
        """[row, observed] without what `seen` adds, and with a `Discrete` as its number."""
        flat = seen[:, : gym.spaces.flatdim(self.observations)]
        if isinstance(self.observations, gym.spaces.Discrete):
            return self.observations.start + flat.argmax(1, keepdims=True)
        return flat
