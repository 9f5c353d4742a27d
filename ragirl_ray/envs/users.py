"""Any Gymnasium environment as a batch: separate copies, or its own vector environment."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from ragirl_ray.envs.batched import BatchedEnv, Defaults, Step, default_temperature, time_left
from ragirl_ray.envs.making import CREATORS, bare
from ragirl_ray.envs.spaces import Spaces
from ragirl_ray.envs.survey import Survey

MOST_HEAD = 640  # entries, where a head has many outputs: polishing costs their cube


class UserEnv(BatchedEnv):
    spaces: Spaces

    def __init__(
        self, count: int, siblings: int, survey: Survey, spaces: Spaces, weights: np.ndarray
    ) -> None:
        self.survey, self.spaces, self.weights = survey, spaces, weights
        self.horizon, self.feature_names = spaces.horizon, survey.features.names
        self.masked, self.box = spaces.masked, spaces.box
        self.can_end = any(move.ended for move in survey.moves)
        self._declare(count, siblings, spaces.observed, spaces.policy_actions)
        centre, spread = survey.scaling
        masks = 0, spaces.observed - len(centre)
        self.centre, self.spread = np.pad(centre, masks), np.pad(spread, masks, constant_values=1)

    @property
    def defaults(self) -> Defaults:  # type: ignore[override]
        training = {"batch_steps": min(400 * self.horizon, 20_000), "polish_batches": 100}
        if self.spaces.combined or self.box is not None:
            training["width"] = int(np.clip(MOST_HEAD // self.outputs, 8, 64))
        # A scale that changed from run to run would make a new expert each time.
        moves = self.survey.moves if self.survey.seeded else []
        rewards = np.array([move.features @ self.weights for move in moves])
        return Defaults(default_temperature(rewards), 20_000, training)


class Copies(UserEnv):
    """Siblings are paired by equal reset seeds. Only the copies in `running` are run."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.running = range(self.num_envs)
        self.copies: dict[int, gym.Env] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        seeds = self.np_random.integers(2**31, size=self.num_envs // self.siblings).tolist()
        self.steps, self.finished = 0, np.ones(self.num_envs, bool)
        seen = self.spaces.blank(self.num_envs, 0)
        for i in self.running:
            if i not in self.copies:
                self.copies[i] = bare(self.survey.copy())  # `advance` counts the steps
            self.spaces.write(seen[i], *self.copies[i].reset(seed=seeds[i // self.siblings]))
            self.finished[i] = False
        return seen, {}

    def advance(self, actions: np.ndarray) -> Step:
        self.steps += 1
        seen, native = self.spaces.blank(self.num_envs, self.steps), self.spaces.each(actions)
        features, last = np.zeros((self.num_envs, len(self.weights))), self.steps == self.horizon
        copies, read, write = self.copies, self.survey.features, self.spaces.write
        for i in np.flatnonzero(~self.finished).tolist():
            observation, reward, ended, stopped, info = copies[i].step(native[i])
            features[i] = read(reward, info)
            if ended or stopped or last:
                self.finished[i] = True
            else:
                write(seen[i], observation, info)
        return seen, features, self.finished


class Vector(UserEnv):
    """Its copies share one generator, so they cannot be paired."""

    def __init__(self, count: int, siblings: int, survey: Survey, *arguments: Any) -> None:
        super().__init__(count, 1, survey, *arguments)
        limited = getattr(survey.env.spec, "max_episode_steps", None)
        options: dict[str, Any] = survey.options | (
            {"max_episode_steps": self.horizon} if limited else {}
        )
        with warnings.catch_warnings(action="ignore"):
            self.vector = gym.make_vec(survey.name, count, "vector_entry_point", **options)

    @property
    def steps_on(self) -> bool:
        """Whether a copy's last step is told as any other, and it may then be stepped again.

        Gymnasium's generic vector environments only loop over copies, which `Copies` does better.
        """
        vector = self.vector.unwrapped
        mode = getattr(vector, "autoreset_mode", self.vector.metadata.get("autoreset_mode"))
        generic = isinstance(vector, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
        return not generic and mode in (gym.vector.AutoresetMode.NEXT_STEP, "NextStep")

    @staticmethod
    def suits(survey: Survey, spaces: Spaces) -> bool:
        spec = survey.env.spec
        # A factory may have changed what it made.
        named = spec and survey.name.endswith(spec.id) and survey.name not in CREATORS
        plain = isinstance(spaces.observations, gym.spaces.Box) and not spaces.masked
        plain &= not survey.features.keyed  # its own vector environment may give another `info`
        return bool(spec and named and plain and spec.vector_entry_point) and not (
            spec and spec.additional_wrappers
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        self.left = self.horizon
        return self._seen(self.vector.reset(seed=seed)[0]), {}

    def advance(self, actions: np.ndarray) -> Step:
        observations, rewards, ended, stopped, info = self.vector.step(self.spaces.native(actions))
        features = self.survey.features(rewards, info, self.num_envs).reshape(self.num_envs, -1)
        self.left -= 1
        return self._seen(observations), features, ended | stopped | (self.left <= 0)

    def _seen(self, observations: Any) -> np.ndarray:
        left = np.full((self.num_envs, 1), time_left(self.left, self.horizon))
        return np.hstack([np.reshape(observations, (self.num_envs, -1)), left], dtype=np.float32)
