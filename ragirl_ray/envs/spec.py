"""An environment's settings, resolved so that any worker can build it."""

from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from ragirl_ray.envs.batched import BatchedEnv, Defaults, Options, Simulator
from ragirl_ray.envs.gridworld import Gridworld, GridworldOptions
from ragirl_ray.envs.portfolio import Portfolio, PortfolioOptions
from ragirl_ray.envs.trading import Trading, TradingOptions
from ragirl_ray.envs.users import UserEnv
from ragirl_ray.episodes import MOST_FEATURES
from ragirl_ray.errors import InputError, invalid, unknown

BUILT_IN: dict[str, tuple[Any, type[Options]]] = {
    "portfolio": (Portfolio, PortfolioOptions),
    "trading": (Trading, TradingOptions),
    "gridworld": (Gridworld, GridworldOptions),
}
SIBLINGS = 4
MOST_STEPS, MOST_OBSERVED = 2_000, 2_000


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
    weights: dict[str, float] | None = None  # a user's environment only
    horizon: int | None = None  # likewise

    def build(self, count: int, siblings: int = SIBLINGS) -> BatchedEnv:
        """`count` copies; a multiple of `siblings`."""
        if self.name in BUILT_IN:
            kind, options = BUILT_IN[self.name]
            return kind(count, siblings, options(**self.options))
        return UserEnv(count, siblings, self.name, self.options, self.weights or {}, self.horizon)

    @cached_property
    def example(self) -> BatchedEnv:
        """One copy, to read the environment's declarations from."""
        return self.build(1, 1)

    @property
    def defaults(self) -> Defaults:
        return self.example.defaults

    def __getstate__(self) -> dict[str, Any]:
        """Workers build their own `example`: a user's environment may not pickle."""
        return super().__getstate__() | {"__dict__": dict(self.model_dump())}


def resolve(
    name: str,
    options: dict[str, Any],
    folder: Path,
    weights: dict[str, float] | None = None,
    horizon: int | None = None,
) -> EnvSpec:
    """Checks the settings by building one copy. Paths in them are relative to `folder`."""
    if name.lower() in BUILT_IN:
        if weights:
            raise InputError(f"weights: {name} has its own; change them through env_options.")
        name, options = name.lower(), options | ({"horizon": horizon} if horizon else {})
        spec = EnvSpec(name=name, options=_built_in_options(name, options, folder))
    elif not weights:
        if ":" not in name and "-v" not in name:
            raise unknown("env", name, BUILT_IN)
        raise InputError(f"weights: {name} needs a weight for each of its features.")
    else:
        spec = EnvSpec(name=name, options=options, weights=weights, horizon=horizon)
    _check_size("horizon", horizon or 0, MOST_STEPS)
    try:
        env = spec.example
    except InputError:
        raise
    except Exception as error:  # the user's own code may raise anything
        raise InputError(f"env: {name} failed to run: {type(error).__name__}: {error}") from error
    _check_size("horizon", env.horizon, MOST_STEPS)
    _check_size("weights", len(env.weights), MOST_FEATURES)
    _check_size("env: observed numbers", env.single_observation_space.shape[0], MOST_OBSERVED)  # type: ignore[index]
    if not env.weights[0]:
        raise InputError("weights: the first sets the reward's scale, so it cannot be 0.")
    return spec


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

    path = options.prices and folder / options.prices.expanduser()
    try:
        return read_closes(path, options.start, options.end, options.date_order).tolist()
    except InputError as error:
        raise InputError(f"env_options.prices: {error}") from None


def _check_size(key: str, size: int, most: int) -> None:
    if size > most:
        raise InputError(f"{key}: {size} is past the limit of {most}.")
