"""Named parameters as a vector in which a step of 1 is large, whatever the data's units."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Axis:
    """Logarithmic for a positive parameter; otherwise linear near 0, and logarithmic far out."""

    name: str
    unit: float  # the parameter's natural size
    limits: tuple[float, float] = (-np.inf, np.inf)
    positive: bool = False
    reach: float = 8.0  # of the coordinate; a parameter that can go this far is unbounded

    @cached_property
    def bounds(self) -> np.ndarray:
        """[2]: the coordinate's lowest and highest."""
        with np.errstate(divide="ignore"):
            return np.clip(self.place(np.array(self.limits)), -self.reach, self.reach)

    @property
    def limited(self) -> np.ndarray:
        """[2]: whether each bound is the parameter's own limit, and so a value that it can take."""
        return np.abs(self.bounds) < self.reach

    def value(self, place: Any) -> Any:
        return self.unit * (np.exp(place) if self.positive else np.sinh(place))

    def place(self, value: Any) -> Any:
        return np.log(value / self.unit) if self.positive else np.arcsinh(value / self.unit)


@dataclass(frozen=True, eq=False)
class Space:
    axes: tuple[Axis, ...]  # the free parameters
    held: dict[str, float]  # the others

    @cached_property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @cached_property
    def bounds(self) -> np.ndarray:
        """[2, axis]: the lowest point, and the highest."""
        return np.reshape([axis.bounds for axis in self.axes], (-1, 2)).T

    def among(self, *names: str) -> np.ndarray:
        """[axis]: whether it has one of these names."""
        return np.isin(self.names, names)

    def values(self, points: np.ndarray) -> dict[str, Any]:
        """Every parameter by name, at points [..., axis]."""
        return self.held | {a.name: a.value(points[..., i]) for i, a in enumerate(self.axes)}

    def point(self, values: Mapping[str, Any]) -> np.ndarray:
        """[..., axis]: the inverse of `values`, within the bounds."""
        places = np.broadcast_arrays(0.0, *(axis.place(values[axis.name]) for axis in self.axes))
        return np.clip(np.stack(places, -1)[..., 1:], *self.bounds)
