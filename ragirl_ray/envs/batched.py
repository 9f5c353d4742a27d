"""What every environment is: many copies that step together, and give reward features."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space
from pydantic import BaseModel, ConfigDict

from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.policies import BARRIER, Policy

MOST_CORRELATED = 6  # dimensions of an action: a head has an output for each pair
State = dict[str, np.ndarray]  # the last axis of each array is the copy
Step = tuple[np.ndarray, np.ndarray, np.ndarray]  # observations, features, finished


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Defaults:
    """Settings that work for an environment, where the job gives none."""

    temperature: float
    episodes: int
    training: dict[str, Any] = field(default_factory=dict)
    solved: bool = False  # exact training starts from the task's solution, and does not explore


def default_temperature(rewards: np.ndarray) -> float:
    """A twentieth of the median reward's size: less than a step's cost, so that episodes end."""
    sizes = np.abs(rewards[np.isfinite(rewards) & (rewards != 0)])
    return float(f"{np.median(sizes) / 20:.0e}") if len(sizes) else 0.05


@dataclass(frozen=True, eq=False)
class History:
    """Days that no action changes. An episode starts on any, and the state is the last action."""

    observations: np.ndarray  # [last action, day, observed], with room for the time left
    features: np.ndarray  # [last action, action, day, feature]
    opening: int  # the last action, as the first step sees it


class BatchedEnv(gym.vector.VectorEnv):
    """Each run of `siblings` copies shares its random draws. The horizon finishes an episode."""

    feature_names: tuple[str, ...]
    weights: np.ndarray
    horizon: int
    siblings: int
    observed: int  # numbers in an observation
    defaults: Defaults
    observation_names: tuple[str, ...] = ()
    markov = False  # siblings that observe the same are in the same state
    simplex = False  # the weights are positive and sum to 1
    can_end = False  # an episode is known to be able to end before the horizon
    masked = False  # the last observed columns are 1 for each action that is allowed
    box: np.ndarray | None = None  # [low and high, dimension] of continuous actions
    mdp: FiniteMDP | None = None  # where states are few; `finite.grid_of` says how they are seen
    centre: np.ndarray | float = 0.0  # a network sees (observation - centre) / spread
    spread: np.ndarray | float = 1.0

    def _declare(self, count: int, siblings: int, observed: int, actions: gym.Space) -> None:
        self.num_envs, self.siblings, self.observed = count, siblings, observed
        largest = np.finfo(np.float32).max
        self.single_observation_space = gym.spaces.Box(-largest, largest, (observed,), np.float32)
        self.single_action_space = actions
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(actions, count)

    @property
    def outputs(self) -> int:
        """Of a policy's head."""
        space: Any = self.single_action_space
        if isinstance(space, gym.spaces.Discrete):
            return int(space.n) - 1
        size = space.shape[0]
        return 2 * size + (size <= MOST_CORRELATED) * size * (size - 1) // 2

    def opening_policy(self, units: int) -> Policy:
        """A head on so many inputs that acts at random: evenly, or as a Gaussian of 0 ± 1."""
        head = np.zeros((self.outputs, units + 1), np.float32)
        if self.masked:
            barriers = BARRIER * np.column_stack([np.ones(len(head)), -np.eye(len(head))])
            head = np.insert(head, [-1], barriers, axis=1)
        gaussian = isinstance(self.single_action_space, gym.spaces.Box)
        return Policy((), head, gaussian, self.box, self.masked)

    def history(self) -> History | None:
        """Every action's outcome on every day, where that is known and not too much to hold."""
        return None

    @abstractmethod
    def advance(self, actions: np.ndarray) -> Step:
        """One step with no automatic reset; what a finished copy returns means nothing."""


class Simulator(BatchedEnv):
    """A built-in environment, whose copies are columns of a few arrays."""

    metadata = {
        "autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP,
        "render_modes": ["ansi"],
        "render_fps": 4,
    }
    markov = True
    state: State

    @abstractmethod
    def _start(self, spread: bool) -> State:
        """Fresh states. With `spread` they may cover the starts evenly, not independently."""

    @abstractmethod
    def _move(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray | bool]:
        """Updates the state; returns features [feature, copy] and which copies ended early."""

    @abstractmethod
    def _observe(self) -> np.ndarray:
        """A new array [observed, copy], whose last row is left for the time."""

    @abstractmethod
    def _describe(self, copy: int) -> str: ...

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._fresh(bool(options and options.get("spread")))
        self._over = np.zeros(self.num_envs, bool)
        return self._observations(), {}

    def advance(self, actions: np.ndarray) -> Step:
        features, ended = self._move(actions)
        self.state["left"] -= 1
        return self._observations(), features.T, ended | (self.state["left"] <= 0)

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, features, finished = self.advance(np.asarray(actions))
        if self._over.any():
            fresh = self._fresh(spread=False)
            self.state = {k: np.where(self._over, fresh[k], v) for k, v in self.state.items()}
            observations, features = self._observations(), features * ~self._over[:, None]
        self._over = finished & ~self._over
        never = np.zeros(self.num_envs, bool)
        return observations, features @ self.weights, self._over, never, {"features": features}

    def render(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self._describe(copy) for copy in range(self.num_envs))

    def _uniform(self) -> np.ndarray:
        """One draw for each copy, equal among siblings."""
        return np.repeat(self.np_random.random(self.num_envs // self.siblings), self.siblings)

    def _fresh(self, spread: bool) -> State:
        return self._start(spread) | {"left": np.full(self.num_envs, self.horizon, np.float32)}

    def _observations(self) -> np.ndarray:
        observations = self._observe()
        observations[-1] = time_left(self.state["left"], self.horizon)
        return observations.T


def time_left(steps: Any, horizon: int) -> Any:
    """The steps left, as a policy sees them: from 1 at the start to -1 at the horizon."""
    return steps * (2 / horizon) - 1


class Single(gym.Env):
    """One copy of a built-in environment, as `gymnasium.make` gives it."""

    metadata = {key: Simulator.metadata[key] for key in ("render_modes", "render_fps")}

    def __init__(self, batch: Simulator, render_mode: str | None = None) -> None:
        self.batch, self.render_mode = batch, render_mode
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.batch.np_random = self.np_random
        return self.batch.reset()[0][0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observations, features, finished = self.batch.advance(np.array([action]))
        reward = float(features[0] @ self.batch.weights)
        return observations[0], reward, bool(finished[0]), False, {"features": features[0]}

    def render(self) -> Any:
        return self.batch.render()[0] if self.render_mode else None
