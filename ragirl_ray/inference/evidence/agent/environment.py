"""A user's environment, as a batch whose observations are as a log would hold them."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np

from ragirl_ray import envs, tasks
from ragirl_ray.envs.features import SCALAR
from ragirl_ray.envs.making import CREATORS, EnvConfig, make, step_limit
from ragirl_ray.envs.spec import BUILT_IN, MOST_STEPS
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError, unknown
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.paths import importing_here
from ragirl_ray.rollout import Actor, rollout


def takes_nothing(function: Any) -> bool:
    """Whether it can be called with no arguments."""
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True


@dataclass(frozen=True, eq=False)
class Stage:
    """It can be sent to another process, which then builds its own copies."""

    spec: envs.EnvSpec
    features: tuple[str, ...]
    source: Any  # an environment, or what makes one; None where it is built from its name
    horizon: int
    open_ended: bool  # nothing gave a horizon, so every episode must end by itself
    seeded: bool  # equal seeds give equal draws
    table: FiniteMDP | None = None  # its odds, where its states are few

    @classmethod
    def of(cls, env: Any, features: Sequence[str], horizon: int | None) -> Self:
        """`env` is a name as in a job file, a `gymnasium.Env`, or a class or function for one."""
        source = None if isinstance(env, str | Path) else env
        if not (source is None or callable(source) or isinstance(source, gym.Env)):
            raise InputError(
                "env is a name, one Gymnasium environment, or a class or function that makes "
                f"one, and not {type(env).__name__}."
            )
        name, names = name_of(env), tuple(features) or (SCALAR,)
        own = source is None and (name.lower() in BUILT_IN or tasks.is_task(name))
        with _known_as(name, source):
            open_ended = not (own or horizon or _has_limit(name))
            spec = _resolved(name, None if own else names, MOST_STEPS if open_ended else horizon)
            seeded = not spec.users_code or spec.survey.seeded
        if own:
            for strange in set(names) - {SCALAR, *(known := spec.example.feature_names)}:
                raise unknown(f"feature of {name}:", strange, [*known, SCALAR])
        return cls(
            spec, names, source, spec.example.horizon, open_ended, seeded, _table(spec, names)
        )

    def sharing_draws(self) -> Self:
        """Stepped copy by copy: a vector environment has no siblings. Known odds need none."""
        if self.table or not self.spec.users_code:
            return self
        settings = self.spec.model_dump() | {"traits": (*self.spec.traits, "stepped")}
        return replace(self, spec=envs.EnvSpec.model_validate(settings))

    @cached_property
    def shape(self) -> tuple[int, ...] | None:
        """Of one of its own observations."""
        with _known_as(self.spec.name, self.source):
            return self.spec.spaces.observations.shape if self.spec.spaces else None

    def by_state(self, episodes: Episodes) -> Episodes:
        """Observing only the number of the state in its `table`."""
        assert self.table
        seen = episodes.observations
        states = seen if self.spec.users_code else seen[:, : self.table.states].argmax(1)[:, None]
        plain: dict = {"observation_names": (), "categories": ()}
        return replace(episodes, observations=states.astype(float), **plain)

    @contextmanager
    def built(self, copies: int) -> Iterator["Batch"]:
        with _known_as(self.spec.name, self.source):
            env = self.spec.build(copies)
            try:
                yield Batch(self, env)
            finally:
                for copy in getattr(env, "copies", {}).values():
                    copy.close()


@dataclass(frozen=True, eq=False)
class Batch:
    stage: Stage
    env: envs.BatchedEnv

    @cached_property
    def sizes(self) -> list[int]:
        """How many values each dimension of a discrete action has; none for a continuous one."""
        spaces, space = self.stage.spec.spaces, self.env.single_action_space
        if spaces:
            return spaces.sizes
        return [int(space.n)] if isinstance(space, gym.spaces.Discrete) else []

    @property
    def least(self) -> Any:
        """The first value of each."""
        return spaces.least if (spaces := self.stage.spec.spaces) else 0

    @cached_property
    def bounds(self) -> np.ndarray | None:
        """[low and high, observed], where the environment states them."""
        if not (spaces := self.stage.spec.spaces) or self.numbered:
            return None
        flat: Any = gym.spaces.flatten_space(spaces.observations)
        return np.stack([flat.low, flat.high])

    @property
    def numbered(self) -> int:
        """How many values the observation has, if it is one `Discrete`."""
        space = getattr(self.stage.spec.spaces, "observations", None)
        return int(space.n) if isinstance(space, gym.spaces.Discrete) else 0

    @property
    def live(self) -> np.ndarray:
        """The copies whose observations mean something."""
        return np.flatnonzero(~getattr(self.env, "finished", np.zeros(self.env.num_envs, bool)))

    def as_logged(self, seen: np.ndarray) -> np.ndarray:
        """Undoes what a sweep adds: the time left, and one-hot coding."""
        return spaces.as_logged(seen) if (spaces := self.stage.spec.spaces) else seen

    def allowed(self, seen: np.ndarray) -> np.ndarray | None:
        """[row, action]"""
        return seen[:, -int(np.prod(self.sizes)) :] > 0 if self.env.masked else None

    def run(self, actor: Actor, seed: int | tuple[int, ...]) -> Episodes:
        """An episode from each copy, with the stage's features."""
        found, names = rollout(self.env, actor, seed), self.stage.features
        if self.stage.open_ended and found.lengths.max() == MOST_STEPS:
            raise InputError(
                f"An episode of {self.stage.spec.name} has run for {MOST_STEPS:,} steps. Give "
                "--horizon, the most steps that the agent was trained to take."
            )
        features = _picked(found.features, found.feature_names, self.env.weights, names)
        return replace(found, features=features, feature_names=names)


class WithProgress(gym.Wrapper):
    """Shows the flat observation, and then the discounted gains and the steps so far."""

    def __init__(self, env: gym.Env, gamma: float) -> None:
        super().__init__(env)
        self.gamma, space = gamma, env.observation_space
        flat: Any = gym.spaces.flatten_space(space)
        ends = (np.r_[flat.low, -np.inf, 0], np.r_[flat.high, np.inf, np.inf])
        if isinstance(space, gym.spaces.Discrete):
            ends = (np.full(3, -np.inf), np.full(3, np.inf))
        self.observation_space = gym.spaces.Box(*ends, dtype=np.float64)

    def reset(self, **options: Any) -> tuple[np.ndarray, dict]:
        self.gains, self.steps = 0.0, 0
        observation, info = self.env.reset(**options)
        return self._shown(observation), info

    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step(action)
        self.gains, self.steps = self.gains + self.gamma**self.steps * float(reward), self.steps + 1
        return self._shown(observation), reward, *rest

    def _shown(self, observation: Any) -> np.ndarray:
        if not isinstance(space := self.env.observation_space, gym.spaces.Discrete):
            observation = gym.spaces.flatten(space, observation)
        return np.append(observation, (self.gains, self.steps))


def showing_progress(env: Any, gamma: float) -> Callable[[], gym.Env]:
    """Makes that environment, for an agent that `risk_averse` trained."""

    def create() -> gym.Env:
        return WithProgress(make(env, {}) if isinstance(env, str) else _made(env), gamma)

    create.__name__ = f"{name_of(env)} with progress"
    return create


def _made(source: Any) -> gym.Env:
    if isinstance(source, gym.Env):
        return deepcopy(source)
    return source() if takes_nothing(source) else source(EnvConfig())


def name_of(env: Any) -> str:
    if isinstance(env, str | Path):
        return str(env)
    made = type(env.unwrapped) if isinstance(env, gym.Env) else env
    return getattr(made, "__name__", "").strip("<>") or "environment"


@contextmanager
def _known_as(name: str, source: Any) -> Iterator[None]:
    """Inside the block, `envs` can build the source by that name."""
    before = dict(CREATORS)
    CREATORS.update({} if source is None else {name: lambda _: _made(source)})
    try:
        with importing_here():
            yield
    finally:
        CREATORS.clear()
        CREATORS.update(before)


def _table(spec: envs.EnvSpec, names: tuple[str, ...]) -> FiniteMDP | None:
    if (table := spec.example.mdp) is None:
        return None
    features = _picked(table.features, table.feature_names, spec.example.weights, names)
    return replace(table, features=features, feature_names=names)


def _picked(
    features: np.ndarray, own: Sequence[str], weights: np.ndarray, names: Sequence[str]
) -> np.ndarray:
    """[..., name], from an environment's `own` features and its reward."""
    columns = {SCALAR: features @ weights} | {n: features[..., i] for i, n in enumerate(own)}
    return np.stack([columns[name] for name in names], -1, dtype=float)


def _has_limit(name: str) -> bool:
    try:
        return bool(step_limit(make(name, {})))
    except Exception:  # `envs.resolve` meets the same fault, and explains it
        return True


def _resolved(name: str, features: Sequence[str] | None, horizon: int | None) -> envs.EnvSpec:
    weights = features and dict.fromkeys(features, 1.0)
    try:
        return envs.resolve(name, {}, Path(), weights or None, horizon)
    except InputError as error:  # which speaks of a job file's keys
        message = str(error).replace("weights:", "--feature:").replace("one weight", "one")
        raise InputError(message) from error.__cause__
