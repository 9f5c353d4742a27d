"""For users' own RLlib and Ray: risk measures for PPO (docs/rllib.md), and tasks for `infer`."""

from typing import Any

__all__ = ["risk_averse"]


def __getattr__(name: str) -> Any:
    if name != "risk_averse":  # imported on first use, since the tasks need no torch
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ragirl_ray.rllib.config import risk_averse

    return risk_averse
