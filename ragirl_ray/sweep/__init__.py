"""Train experts, sample their episodes and invert them, on Ray."""

from typing import Any

__all__ = ["run_sweep"]


def __getattr__(name: str) -> Any:
    if name != "run_sweep":  # imported on first use, since every Ray task imports this package
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ragirl_ray.sweep.driver import run_sweep

    return run_sweep
