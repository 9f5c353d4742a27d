"""An option's outcomes, and the sums over them that several preferences share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

Number = Any  # a scalar, or an array that broadcasts


@dataclass(frozen=True, eq=False)
class Gamble:
    """Many options at once. Arrays are [outcome, ...], and broadcast against each other.

    An outcome with no chance pays what one of the others pays, so it needs no special care.
    """

    payoffs: np.ndarray  # the step's reward, plus the discounted value of what follows
    chances: np.ndarray
    wealth: Number = 0.0  # [...]
    disturbances: Number = -1  # each outcome's place in `disturbance_names`, or -1
    disturbance_names: tuple[str, ...] = ()
    later: Number = 0.0  # the part of the payoffs that comes after this step

    def mean(self, values: np.ndarray) -> np.ndarray:
        """[...]: the expectation of values [outcome, ...]."""
        return (self.chances * values).sum(0)


def exponential_mean(outcomes: np.ndarray, chances: np.ndarray, rate: Number) -> np.ndarray:
    """log E exp(rate x) / rate over the first axis, to full precision through a rate of 0."""
    rate = np.where(np.abs(rate) < 1e-100, 1e-100, rate)
    top = np.where(rate > 0, outcomes.max(0), outcomes.min(0))
    exponents = rate * (outcomes - top)
    excess = (chances * np.expm1(exponents)).sum(0)
    rare = excess < -0.999  # the top outcome is so unlikely that 1 + excess has lost digits
    logs = np.log1p(np.where(rare, 0, excess))
    if rare.any():
        logs = np.where(rare, np.log((chances * np.exp(exponents)).sum(0)), logs)
    return top + logs / rate


def mass_below(outcomes: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """[outcome, ...]: the mass of the outcomes that are worse than each, or equal and earlier."""
    count = len(outcomes)
    below = np.zeros(np.broadcast_shapes(outcomes.shape, mass.shape), mass.dtype)
    if count > 8:  # with fewer, comparing each pair is quicker than sorting
        order = np.argsort(outcomes, 0, kind="stable")
        totals = np.take_along_axis(mass, order[:-1], 0).cumsum(0)
        np.put_along_axis(below, order[1:], totals, 0)
        return below
    for i in range(count):
        for j in range(i):
            ordered = outcomes[j] <= outcomes[i]
            below[i] += mass[j] * ordered
            below[j] += mass[i] * ~ordered
    return below


def nudge(values: np.ndarray) -> np.ndarray:
    """A step for a central difference at these values, which is good to about ten digits."""
    sizes = np.abs(values)
    return 1e-6 * np.where(sizes > 0, sizes, 1)
