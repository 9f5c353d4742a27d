"""Recover a decision maker's reward weights and aversion to risk from their behaviour."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `ragirl --help` never waits for NumPy or Ray.
_HOMES = {
    "Episodes": "episodes",
    "InputError": "errors",
    "WorkError": "errors",
    "infer": "inference",
    "load": "fitted",
    "recover": "sweep.recovery",
    "run_sweep": "sweep.driver",
    "simulate": "fitted",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
