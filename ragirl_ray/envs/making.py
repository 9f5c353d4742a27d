"""Makes a user's Gymnasium environment."""

import contextlib
import pkgutil
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

import gymnasium as gym

TRANSPARENT = gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker
CREATORS: dict[str, Callable[..., gym.Env]] = {}  # those of `tune.register_env` that are in use


class EnvConfig(dict):
    """What a creator is given. It stands in for RLlib's `EnvContext`, whose import loads torch."""

    worker_index = vector_index = num_workers = 0
    remote = recreated_worker = False


def make(name: str, options: dict[str, Any], horizon: int | None = None) -> gym.Env:
    """One copy, from a Gymnasium id, `package.module:factory` or a registered name."""
    module, _, item = name.rpartition(":")
    if name in CREATORS:
        env = CREATORS[name](EnvConfig(options))
    elif module and item.isidentifier() and hasattr(import_module(module), item):
        env = pkgutil.resolve_name(name)(**options)
    else:
        if not module and name not in gym.registry:
            with contextlib.suppress(ImportError):
                import_module("mo_gymnasium")  # registers its ids
        with warnings.catch_warnings(action="ignore"):  # advice on versions and spaces, once a copy
            env = gym.make(name, disable_env_checker=True, **options)
    time_limits(env, horizon)
    return env


def wrappers(env: gym.Env) -> list[gym.Wrapper]:
    return [env, *wrappers(env.env)] if isinstance(env, gym.Wrapper) else []


def bare(env: Any) -> gym.Env:
    """Without the outer wrappers that only check and count steps."""
    return bare(env.env) if type(env) in TRANSPARENT else env


def step_limit(env: gym.Env) -> int | None:
    return min(time_limits(env), default=getattr(env.spec, "max_episode_steps", None))


def time_limits(env: gym.Env, horizon: int | None = None) -> list[int]:
    """The steps that its `TimeLimit` wrappers allow, after moving them to any `horizon`."""
    limits = [each for each in wrappers(env) if isinstance(each, gym.wrappers.TimeLimit)]
    for limit in limits:
        limit._max_episode_steps = horizon or limit._max_episode_steps  # it has no setter
    return [limit._max_episode_steps for limit in limits]
