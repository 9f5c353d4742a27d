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
        return total(self.chances, values)


def total(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The weighted sum over the first axis, with no array for the products."""
    return np.einsum("k...,k...->...", weights, values)


def exponential_mean(outcomes: np.ndarray, chances: np.ndarray, rate: Number) -> np.ndarray:
    """log E exp(rate x) / rate over the first axis, to full precision through a rate of 0."""
    rate = np.where(np.abs(rate) < 1e-100, 1e-100, rate)
    top = np.where(rate > 0, outcomes.max(0), outcomes.min(0))
    exponents = rate * (outcomes - top)
    excess = total(chances, np.expm1(exponents))
    rare = excess < -0.999  # the top outcome is so unlikely that 1 + excess has lost digits
    logs = np.log1p(np.where(rare, 0, excess))
    if rare.any():
        logs = np.where(rare, np.log((chances * np.exp(exponents)).sum(0)), logs)
    return top + logs / rate


def ranked(outcomes: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Outcomes [outcome, ...] and their mass, from the worst to the best."""
    if (outcomes[1:] >= outcomes[:-1]).all():
        return outcomes, mass
    outcomes, mass = np.broadcast_arrays(outcomes, mass)
    if len(outcomes) > 5:  # with fewer, swapping neighbours is quicker than sorting
        order = np.argsort(outcomes, 0)
        return np.take_along_axis(outcomes, order, 0), np.take_along_axis(mass, order, 0)
    outcomes, mass = outcomes.copy(), mass.copy()
    for last in range(1, len(outcomes)):
        for pair in (slice(i - 1, i + 1) for i in range(last, 0, -1)):
            swap = outcomes[pair][0] > outcomes[pair][1]
            for each in outcomes, mass:
                each[pair] = np.where(swap, each[pair][::-1], each[pair])
    return outcomes, mass


def before(mass: np.ndarray) -> np.ndarray:
    """[outcome, ...]: the total of the earlier outcomes' mass."""
    totals = np.zeros(mass.shape)
    if mass[0].size < 400:  # over longer rows, `cumsum` is far slower than the loop
        np.cumsum(mass[:-1], 0, out=totals[1:])
        return totals
    for i in range(1, len(mass)):
        np.add(totals[i - 1], mass[i - 1], out=totals[i])
    return totals


def nudge(values: np.ndarray) -> np.ndarray:
    """A step for a central difference at these values, which is good to about ten digits."""
    sizes = np.abs(values)
    return 1e-6 * np.where(sizes > 0, sizes, 1)
