"""A trained policy that acts on its environment's own observations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from ragirl_ray.envs.batched import time_left
from ragirl_ray.envs.spaces import MASK, Spaces
from ragirl_ray.envs.spec import EnvSpec
from ragirl_ray.errors import InputError
from ragirl_ray.policies import Policy
from ragirl_ray.policies.encoded import Recall


@dataclass(frozen=True, eq=False)
class Agent:
    """Each method takes one observation or a batch of them, and the step, which counts from 0.

    `info` is the environment's, or a list of them, and matters only for its action mask. An expert
    with an LSTM must be given each episode's steps in order.
    """

    env: EnvSpec
    policy: Policy
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    _recall: Recall = field(default_factory=Recall, init=False, repr=False)

    def act(self, observation: Any, step: Any, info: Any = None) -> Any:
        """An action drawn from the policy, as the environment's `step` takes it."""
        seen, single = self._seen(observation, step, info)
        actions, spaces = self.policy.act(seen, self.rng), self.env.spaces
        if self.env.task:
            actions = np.array(self.env.unrolled.labels, object)[actions]
        elif spaces:
            return spaces.each(actions)[0] if single else spaces.native(actions)
        return actions.tolist()[0] if single else actions

    def probabilities(self, observation: Any, step: Any, info: Any = None) -> np.ndarray:
        """Of each discrete action, in order."""
        if self.policy.gaussian:
            raise InputError("This expert's actions are continuous. Use act().")
        seen, single = self._seen(observation, step, info)
        return self.policy.probabilities(seen)[0 if single else slice(None)]

    def _seen(self, observation: Any, step: Any, info: Any) -> tuple[np.ndarray, bool]:
        spaces = self.env.spaces
        horizon = (spaces or self.env.example).horizon
        if not np.isin(step, np.arange(horizon)).all():
            raise InputError(f"step counts from 0 to {horizon - 1}, and cannot be {step}.")
        try:
            single = self._is_single(observation)
            rows = [observation] if single else observation
            steps = np.broadcast_to(step, len(rows))
            if spaces:
                infos = [info or {}] if single else info or [{}] * len(rows)
                seen = [_of_user(spaces, *each) for each in zip(rows, infos, steps, strict=True)]
            else:
                own = self._of_task if self.env.task else self._of_built_in
                seen = list(map(own, rows, time_left(horizon - steps, horizon)))
        except (LookupError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"That is no observation of {self.env.name}: {error}") from None
        return self._recall.shown(self.policy, np.array(seen, np.float32), steps), single

    def _is_single(self, observation: Any) -> bool:
        if self.env.task:
            return isinstance(observation, Mapping)
        spaces = self.env.spaces
        space = spaces.observations if spaces else self.env.example.single_observation_space
        if space.shape is None:
            return not isinstance(observation, list)
        return np.ndim(observation) <= len(space.shape)

    def _of_built_in(self, observation: Any, left: float) -> np.ndarray:
        """It may come with the time left, as Gymnasium gives it, or without."""
        size = len(self.env.example.observation_names)
        if len(observation) not in (size - 1, size):
            raise ValueError(f"it has {len(observation)} numbers, and not {size}.")
        return np.append(observation[: size - 1], left)

    def _of_task(self, columns: Mapping[str, Any], left: float) -> np.ndarray:
        unrolled = self.env.unrolled
        wanted = {name: columns[name] for name in unrolled.columns}
        if wanted not in (states := unrolled.states.to_pylist()):
            raise ValueError(f"the task never reaches {wanted}.")
        task, state = unrolled.mdp, states.index(wanted)
        allowed = [] if task.available is None else task.allowed[state]
        return np.r_[np.arange(task.states) == state, left, allowed]


def _of_user(spaces: Spaces, observation: Any, info: Mapping[str, Any], step: int) -> np.ndarray:
    if spaces.masked and spaces.allowed(observation, info) is None:
        raise InputError(f"This environment masks its actions. Give `info`, with its {MASK}.")
    space = spaces.observations
    if isinstance(space, gym.spaces.Discrete) and observation not in space:
        raise ValueError(f"{observation} is not in {space}.")
    return spaces.seen(observation, info, step)
