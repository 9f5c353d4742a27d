"""Between a Gymnasium environment's own observations and actions, and a policy's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property, reduce
from math import prod
from typing import Any

import gymnasium as gym
import numpy as np

from ragirl_ray.envs.batched import time_left
from ragirl_ray.errors import InputError

MASK = "action_mask"
MOST_COMBINATIONS, MOST_LEVELS = 64, 256  # of actions with several dimensions, and with one
UNBOUNDED = 1e30  # spaces often write the largest float for infinity
ACTIONS = gym.spaces.Discrete, gym.spaces.MultiDiscrete, gym.spaces.MultiBinary, gym.spaces.Box
Writer = Callable[[np.ndarray, Any], None]  # puts an observation in a row of zeros


@dataclass(frozen=True, eq=False)
class Spaces:
    """A policy sees the flat observation, the time left and, if `masked`, the allowed actions.

    Its discrete actions are numbered from 0, with one for each combination of the dimensions.
    """

    observations: gym.Space
    actions: Any
    horizon: int
    masked: bool = False
    whole: bool = True  # a box of whole numbers is discrete; experts of formats 1 and 2 differ

    def __post_init__(self) -> None:
        if not isinstance(self.actions, ACTIONS):
            raise InputError(
                "env: actions must be Discrete, MultiDiscrete, MultiBinary or Box, and not "
                f"{self.actions}."
            )
        most = MOST_COMBINATIONS if len(self.sizes) > 1 else MOST_LEVELS
        if self.combined and self.choices > most:
            raise InputError(
                f"env: {self.actions} has {self.choices} combinations of actions, and the limit "
                f"is {most}. For more, give it a Box of floats, and round them in `step`."
            )

    def __reduce__(self) -> tuple[type, tuple]:
        """Without what is cached, since a `Writer` does not pickle."""
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def sizes(self) -> list[int]:
        """How many values each dimension of a discrete action has; none for a continuous one."""
        space = self.actions
        if isinstance(space, gym.spaces.Discrete):
            return [int(space.n)]
        if isinstance(space, gym.spaces.MultiDiscrete):
            return space.nvec.ravel().tolist()
        if isinstance(space, gym.spaces.MultiBinary):
            return [2] * prod(space.shape)
        if not self.whole or space.dtype.kind == "f":
            return []
        return [int(b) - int(a) + 1 for a, b in zip(space.low.flat, space.high.flat, strict=True)]

    @cached_property
    def least(self) -> Any:
        """The first value of each dimension."""
        return getattr(self.actions, "start", getattr(self.actions, "low", 0))

    @cached_property
    def combined(self) -> bool:
        """Whether the environment takes a discrete action as an array."""
        return bool(self.sizes) and not isinstance(self.actions, gym.spaces.Discrete)

    @cached_property
    def choices(self) -> int:
        """How many discrete actions there are; 0 for continuous ones."""
        return prod(self.sizes) if self.sizes else 0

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

    @cached_property
    def observed(self) -> int:
        return gym.spaces.flatdim(self.observations) + 1 + self.masked * self.choices

    def seen(self, observation: Any, info: Mapping[str, Any], step: int) -> np.ndarray:
        self.write(row := self.blank(1, step)[0], observation, info)
        return row

    def blank(self, count: int, step: int) -> np.ndarray:
        """[copy, observed] at this step, with every action allowed, for `write` to fill in."""
        rows, flat = np.zeros((count, self.observed), np.float32), self._flat
        rows[:, flat], rows[:, flat + 1 :] = time_left(self.horizon - step, self.horizon), 1
        return rows

    def write(self, row: np.ndarray, observation: Any, info: Mapping[str, Any]) -> None:
        self._writer(row, observation)
        if self.masked and (allowed := self.allowed(observation, info)) is not None:
            row[self._flat + 1 :] = allowed

    @cached_property
    def _flat(self) -> int:
        return gym.spaces.flatdim(self.observations)

    @cached_property
    def _writer(self) -> Writer:
        return _writer(self.observations, 0)

    def allowed(self, observation: Any, info: Mapping[str, Any]) -> np.ndarray | None:
        """[action], from the mask in `info` or in a dict of observations, if there is one."""
        mask = info.get(MASK, observation.get(MASK) if isinstance(observation, Mapping) else None)
        if mask is None or not self.choices:
            return None
        if not isinstance(mask, np.ndarray):  # a part for each dimension, or a plain list
            mask = np.concatenate([np.ravel(part) for part in mask])
        allowed = mask.ravel().astype(bool)
        if len(allowed) != sum(sizes := self.sizes):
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
            actions = np.stack(np.unravel_index(actions, self.sizes), -1)
        if self.choices:
            return (actions.reshape(shape) + self.least).astype(space.dtype)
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
        flat = seen[:, : self._flat]
        if isinstance(self.observations, gym.spaces.Discrete):
            return self.observations.start + flat.argmax(1, keepdims=True)
        return flat


def _writer(space: Any, first: int) -> Writer:
    """`gymnasium.spaces.flatten` into columns from `first` on, with its dispatch done once."""
    size, kind = gym.spaces.flatdim(space), type(space)
    columns, dtype, start = slice(first, first + size), space.dtype, getattr(space, "start", 0)
    parts, column = [], first
    if kind in (gym.spaces.Tuple, gym.spaces.Dict):
        for key, part in space.items() if kind is gym.spaces.Dict else enumerate(space):
            parts.append((key, _writer(part, column)))
            column += gym.spaces.flatdim(part)

    def box(row: np.ndarray, value: Any) -> None:
        if len(flat := np.asarray(value, dtype).ravel()) != size:
            raise ValueError(f"an observation of {len(flat)} numbers does not fit {space}.")
        row[columns] = flat

    def one_hot(row: np.ndarray, value: Any) -> None:
        place = (value if type(value) is int else int(np.asarray(value).item())) - start
        if not 0 <= place < size:
            raise ValueError(f"the observation {value} is not in {space}.")
        row[first + place] = 1

    def composite(row: np.ndarray, value: Any) -> None:
        for key, write in parts:
            write(row, value[key])

    def other(row: np.ndarray, value: Any) -> None:
        row[columns] = gym.spaces.flatten(space, value)

    if kind is gym.spaces.Discrete:
        start = int(start)
        return one_hot
    return box if kind is gym.spaces.Box else composite if parts else other
