"""Departures from the logit rule, which alter choices after the agent has planned without them.

Each file here that defines `parameters` and `applied` adds one; nothing lists them. They are
applied in the order of their names, so a lapse is free of bias.
"""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Protocol

import numpy as np

from ragirl_ray.risk import Parameter
from ragirl_ray.risk.interface import Values


class Rule(Protocol):
    def parameters(self, labels: tuple[str, ...]) -> tuple[Parameter, ...]:
        """For actions with these labels."""

    def applied(
        self, logs: np.ndarray, labels: tuple[str, ...], values: Values
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Log-probabilities [..., action, batch] after the rule, and the share of a small change
        in each logit that gets through it. A parameter that `values` lacks is neutral.
        """


@cache
def rules() -> list[Rule]:
    names = sorted(file.name for file in pkgutil.iter_modules(__path__))
    return [import_module(f"{__name__}.{name}") for name in names]
