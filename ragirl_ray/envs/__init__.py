"""The thesis's three environments, and users' own. Importing this registers the three."""

from typing import Any

import gymnasium as gym

from ragirl_ray.envs.agent import Agent
from ragirl_ray.envs.batched import BatchedEnv, Simulator, Single
from ragirl_ray.envs.record import reopen, stored
from ragirl_ray.envs.spec import BUILT_IN, EnvSpec, resolve, simulator

__all__ = ["Agent", "BatchedEnv", "EnvSpec", "reopen", "resolve", "stored"]


def single(name: str, render_mode: str | None = None, **options: Any) -> Single:
    return Single(simulator(name, **options), render_mode)


def vector(name: str, num_envs: int, render_mode: str | None = None, **options: Any) -> Simulator:
    env = simulator(name, num_envs, **options)
    env.render_mode = render_mode
    return env


for _name in BUILT_IN:
    gym.register(
        f"ragirl/{_name.title()}-v0",
        entry_point=f"{__name__}:single",
        vector_entry_point=f"{__name__}:vector",
        kwargs={"name": _name},
    )
