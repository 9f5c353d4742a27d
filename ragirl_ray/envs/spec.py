"""An environment's settings, resolved so that any worker can build it."""

from contextlib import closing
from dataclasses import replace
from datetime import date
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ragirl_ray import tasks
from ragirl_ray.envs.batched import BatchedEnv, Defaults, Options, Simulator
from ragirl_ray.envs.features import SCALAR, Features
from ragirl_ray.envs.finite import FiniteEnv, with_horizon
from ragirl_ray.envs.gridworld import Gridworld, GridworldOptions
from ragirl_ray.envs.making import CREATORS
from ragirl_ray.envs.portfolio import Portfolio, PortfolioOptions
from ragirl_ray.envs.spaces import Spaces
from ragirl_ray.envs.survey import Survey
from ragirl_ray.envs.tables import obeyed, table_of
from ragirl_ray.envs.trading import Trading, TradingOptions
from ragirl_ray.envs.users import Copies, Vector
from ragirl_ray.episodes import MOST_FEATURES
from ragirl_ray.errors import InputError, invalid, unknown, users_code
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.paths import expanded

BUILT_IN: dict[str, tuple[Any, type[Options]]] = {
    "portfolio": (Portfolio, PortfolioOptions),
    "trading": (Trading, TradingOptions),
    "gridworld": (Gridworld, GridworldOptions),
}
SIBLINGS = 4
MOST_STEPS, MOST_OBSERVED = 2_000, 2_000
Trait = Literal["registered", "keyed", "masked", "boxed", "extended", "whole", "stepped"]


def unhashed(default: Any, **limits: Any) -> Any:
    """A field that is left out at its default, so that stored experts keep their ids."""
    return Field(default, exclude_if=lambda value: value == default, **limits)


class PriceOptions(Options):
    prices: Path | None = None
    start: date | None = None
    end: date | None = None
    date_order: Literal["day-first", "month-first"] | None = None


class EnvSpec(BaseModel):
    """Self-contained: trading's options hold the closes themselves, not a path."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    options: dict[str, Any]
    weights: dict[str, float] | None = None  # None for a built-in environment's own
    horizon: int | None = None  # a built-in environment's is among its options
    task: str | None = unhashed(None)  # a task file's content, as JSON
    # Of a user's environment. Each changes what is learnt, and so the expert's id.
    traits: tuple[Trait, ...] = unhashed(())

    def build(self, count: int, siblings: int = SIBLINGS) -> BatchedEnv:
        """`count` copies; a multiple of `siblings`."""
        weights = np.array(list((self.weights or {}).values()), float)
        if not (self.task or self.users_code):
            kind, options = BUILT_IN[self.name]
            env = kind(count, siblings, options(**self.options))
            env.weights = weights if self.weights else env.weights
            return env
        if self.finite:
            return FiniteEnv(count, self.finite, weights)
        assert self.spaces
        batched = "stepped" not in self.traits and Vector.suits(self.survey, self.spaces)
        user = Vector if batched else Copies
        return user(count, siblings, self.survey, self.spaces, weights)

    @property
    def users_code(self) -> bool:
        return not self.task and (self.name not in BUILT_IN or "registered" in self.traits)

    @cached_property
    def survey(self) -> Survey:
        features = Features(tuple(self.weights or ()), "keyed" in self.traits)
        return Survey.of(self.name, self.options, features, self.horizon)

    @cached_property
    def spaces(self) -> Spaces | None:
        """Those of a user's Gymnasium environment."""
        if not self.users_code:
            return None
        return replace(self.survey.spaces, masked="masked" in self.traits)

    @cached_property
    def unrolled(self) -> tasks.Unrolled:
        return tasks.started(tasks.Task.model_validate_json(self.task or ""))

    @cached_property
    def finite(self) -> FiniteMDP | None:
        """A task file, or the table of a user's environment."""
        if self.task:
            return with_horizon(self.unrolled.mdp, self.horizon, MOST_STEPS)
        if self.spaces and "stepped" not in self.traits:
            return table_of(self.survey, self.spaces)
        return None

    @cached_property
    def example(self) -> BatchedEnv:
        """One copy, to read the environment's declarations from."""
        return self.build(1, 1)

    @property
    def defaults(self) -> Defaults:
        return self.example.defaults

    @property
    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).model_fields}

    def __getstate__(self) -> dict[str, Any]:
        """Workers build their own `example`: a user's environment may not pickle."""
        return super().__getstate__() | {"__dict__": self._fields}


def resolve(
    name: str,
    options: dict[str, Any],
    folder: Path,
    weights: dict[str, float] | None = None,
    horizon: int | None = None,
    most_observed: int = MOST_OBSERVED,
) -> EnvSpec:
    """Checks the settings by building one copy. Paths in them are relative to `folder`."""
    _check_size("horizon", horizon or 0, MOST_STEPS)
    own: dict[str, Any] = {
        "options": options,
        "weights": weights or {SCALAR: 1},
        "horizon": horizon,
    }
    unversioned = ":" not in name and "-v" not in name and name not in gym.registry
    if name in CREATORS:
        spec = EnvSpec(name=name, traits=("registered",), **own)
    elif name.lower() in BUILT_IN:
        name, options = name.lower(), options | ({"horizon": horizon} if horizon else {})
        spec = EnvSpec(name=name, options=_built_in_options(name, options, folder))
        _check_size("horizon", spec.options["horizon"], MOST_STEPS)
        spec = _reweighted(spec, weights) if weights else spec
    elif tasks.is_task(name):
        spec = _task_spec(name, options, folder, weights, horizon)
    elif unversioned and (not weights or get_close_matches(name, BUILT_IN, cutoff=0.8)):
        raise unknown("env", name, [*BUILT_IN, *tasks.names()])
    else:
        spec = EnvSpec(name=name, **own)
    with users_code(f"env: {name} failed to run"):
        spec = _surveyed(spec, most_observed) if spec.users_code else spec
        env = spec.example
    _check_size("horizon", env.horizon, MOST_STEPS)
    _check_size("weights", len(env.weights), MOST_FEATURES)
    _check_size("env: observed numbers", env.observed, most_observed)
    if not env.weights[0]:
        raise InputError("weights: the first sets the reward's scale, so it cannot be 0.")
    return spec


def _surveyed(spec: EnvSpec, most_observed: int) -> EnvSpec:
    survey = spec.survey
    _check_size("horizon", survey.spaces.horizon, MOST_STEPS)
    _check_size("env: observed numbers", survey.spaces.observed, most_observed)
    if survey.found_features().keyed:
        spec = EnvSpec.model_validate(spec._fields | {"traits": (*spec.traits, "keyed")})
    survey = spec.survey
    found = {
        "masked": any(move.masked for move in survey.moves),
        "boxed": survey.spaces.box is not None,
        "extended": survey.extended,
        "whole": survey.spaces.combined and isinstance(survey.spaces.actions, gym.spaces.Box),
    }
    survey.check_built_alike()
    found["stepped"] = _must_be_stepped(survey, replace(survey.spaces, masked=found["masked"]))
    traits = *spec.traits, *(name for name in found if found[name])
    return spec.model_copy(update={"traits": traits})


def _must_be_stepped(survey: Survey, spaces: Spaces) -> bool:
    """Whether it has a table or a vector environment that would not do as its own `step` does."""
    if task := table_of(survey, spaces):
        return not obeyed(task, survey, spaces)
    if not Vector.suits(survey, spaces):
        return False
    with closing((batch := Vector(2, 1, survey, spaces, np.ones(1))).vector):
        return not batch.steps_on


def _reweighted(spec: EnvSpec, weights: dict[str, float]) -> EnvSpec:
    """A built-in environment, with these in place of some of its own weights."""
    env = spec.example
    own = dict(zip(env.feature_names, env.weights.tolist(), strict=True))
    for name in weights.keys() - own.keys():
        raise unknown(f"feature of {spec.name} in weights:", name, own)
    if (weights := own | weights) == own:
        return spec
    if env.simplex and (min(weights.values()) <= 0 or not np.isclose(sum(weights.values()), 1)):
        raise InputError("weights: those of the thesis's features are positive, and sum to 1.")
    return EnvSpec(name=spec.name, options=spec.options, weights=weights)


def _task_spec(
    name: str,
    options: dict[str, Any],
    folder: Path,
    weights: dict[str, float] | None,
    horizon: int | None,
) -> EnvSpec:
    if options:
        raise InputError("env_options: a task file has none. Edit the file.")
    path = folder / expanded(name)
    task = tasks.read_task(name if name in tasks.names() else path)
    weights = weights or dict.fromkeys(task.features[:1], 1.0)
    if weights.keys() != set(task.features):
        raise InputError(f"weights: {name} needs one for each of {', '.join(task.features)}.")
    ordered, text = {each: weights[each] for each in task.features}, task.model_dump_json()
    return EnvSpec(name=path.stem, options={}, weights=ordered, horizon=horizon, task=text)


def simulator(name: str, num_envs: int = 1, **options: Any) -> Simulator:
    """Independent copies of a built-in environment, with options as in a job file."""
    kind, model = BUILT_IN[name]
    return kind(num_envs, 1, model(**_built_in_options(name, options, Path())))


def _built_in_options(name: str, options: dict[str, Any], folder: Path) -> dict[str, Any]:
    model = BUILT_IN[name][1]
    about_prices = list(PriceOptions.model_fields) if name == "trading" else []
    known = [*model.model_fields, *about_prices]
    for key in options.keys() - known:
        raise unknown("key in env_options:", key, known)
    own = {key: value for key, value in options.items() if key not in about_prices}
    try:
        if about_prices and "closes" not in own:
            own["closes"] = _closes(
                PriceOptions(**{k: options.get(k) for k in about_prices}), folder
            )
        return model(**own).model_dump()
    except ValidationError as error:
        raise invalid(error, "env_options.") from None


def _closes(options: PriceOptions, folder: Path) -> list[float]:
    from ragirl_ray.readers.prices import read_closes  # workers never need DuckDB

    path = options.prices and folder / expanded(options.prices)
    try:
        return read_closes(path, options.start, options.end, options.date_order).tolist()
    except InputError as error:
        raise InputError(f"env_options.prices: {error}") from None


def _check_size(key: str, size: int, most: int) -> None:
    if size > most:
        raise InputError(f"{key}: {size} is past the limit of {most}.")
