"""Least-squares temporal differences (Bradtke and Barto 1996), and the transposed system.

With X the basis, Z = discount^t X and D = X - discount X', values are X v for Z'D v = Z'r.
Arrays are [column, step, episode], and coefficients [knot, function, column].
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

RIDGE = 1e-4  # in rows; it only settles the functions that no row tells apart


@dataclass(frozen=True, eq=False)
class Steps:
    """A batch of episodes in a `Basis`."""

    states: np.ndarray  # [function, step, episode]
    tents: np.ndarray  # [step, knot]
    followed: np.ndarray  # [step, episode]: the next state, or the episode's end, was seen
    cut: np.ndarray  # [step, episode]: the last step of an episode that was cut off

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        """X v"""
        by_step = np.tensordot(self.tents, coefficients, 1).mT
        found = np.empty((by_step.shape[1], *self.cut.shape))
        np.matmul(by_step, self.states.swapaxes(0, 1), out=found.swapaxes(0, 1))
        return found

    def summed(self, weights: np.ndarray) -> np.ndarray:
        """X' weights"""
        by_step = self.states.swapaxes(0, 1) @ weights.transpose(1, 2, 0)
        return np.tensordot(self.tents.T, by_step, 1)

    def by_episode(self, weights: np.ndarray) -> np.ndarray:
        """X' weights over each episode alone: [episode, knot, function, column]."""
        states, weights = self.states.transpose(2, 0, 1).copy(), weights.T.copy()
        found = np.zeros((len(states), self.tents.shape[1], states.shape[1], weights.shape[2]))
        for knot, tent in enumerate(self.tents.T):
            if len(under := np.flatnonzero(tent)):
                part = slice(under[0], under[-1] + 1)
                np.matmul(states[..., part], weights[:, part] * tent[part, None], found[:, knot])
        return found

    def powers(self, discount: float) -> np.ndarray:
        """[step, 1]"""
        return discount ** np.arange(len(self.tents), dtype=float)[:, None]


class Bellman:
    """The equations for one discount, on some batches."""

    def __init__(self, batches: Sequence[Steps], discount: float) -> None:
        self.batches, self.discount = batches, discount
        self.gram, following = np.sum([self._products(steps) for steps in batches], 0)
        self.gram += RIDGE * np.eye(len(self.gram))
        self.inverse = np.linalg.inv(self.gram - discount * following)
        ends = (steps.summed((steps.cut * steps.powers(discount))[None]) for steps in batches)
        self.beyond = self.transposed(ends)

    def solved(self, rewards: Iterable[np.ndarray]) -> np.ndarray:
        """The coefficients of the values of each batch's rewards."""
        return _times(self.inverse, self._summed(rewards))

    def regressed(self, values: Iterable[np.ndarray]) -> np.ndarray:
        """The coefficients of each batch's values themselves, by least squares."""
        return _times(self._inverse_gram, self._summed(values))

    def transposed(self, slopes: Iterable[np.ndarray]) -> np.ndarray:
        """Turns the summed slopes of something in v into its slopes in Z'r."""
        return _times(self.inverse.T, slopes)

    def weights(self, steps: Steps) -> np.ndarray:
        """[step, episode]: Z over X."""
        return steps.followed * steps.powers(self.discount)

    def instrumented(self, steps: Steps, coefficients: np.ndarray) -> np.ndarray:
        """Z times the coefficients."""
        return steps.values(coefficients) * self.weights(steps)

    def unseen(self, steps: Steps) -> np.ndarray:
        """[step, episode]: how much of the discounted time after the cuts each step stands for."""
        return self.instrumented(steps, self.beyond)[0]

    def errors(self, steps: Steps, rewards: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The temporal differences, r - D v."""
        return (rewards + self.discount * later(values) - values) * steps.followed

    def slopes(self, steps: Steps, weights: np.ndarray) -> np.ndarray:
        """Of the temporal differences summed with these weights, in v: -D' weights."""
        weights = weights * steps.followed
        found = -weights
        found[:, 1:] += self.discount * weights[:, :-1]
        return steps.summed(found)

    @cached_property
    def _inverse_gram(self) -> np.ndarray:
        return np.linalg.inv(self.gram)

    def _summed(self, values: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Z' times each batch's values."""
        for steps, each in zip(self.batches, values, strict=True):
            yield steps.summed(self.weights(steps) * each)

    def _products(self, steps: Steps) -> np.ndarray:
        """Z' times the basis, and times the next step's. Their difference is Z'D."""
        states, tents = steps.states.swapaxes(0, 1), steps.tents
        weighted = states * self.weights(steps)[:, None]
        now = np.tensordot(tents[:, :, None] * tents[:, None], weighted @ states.mT, (0, 0))
        pairs = tents[:-1, :, None] * tents[1:, None]
        following = np.tensordot(pairs, weighted[:-1] @ states[1:].mT, (0, 0))
        size = tents.shape[1] * states.shape[1]
        return np.array([now, following]).swapaxes(2, 3).reshape(2, size, size)


def later(values: np.ndarray) -> np.ndarray:
    """The next step's, and 0 after the last."""
    return np.concatenate([values[:, 1:], np.zeros_like(values[:, :1])], 1)


def _times(matrix: np.ndarray, parts: Iterable[np.ndarray]) -> np.ndarray:
    total = np.asarray(sum(parts))
    return (matrix @ total.reshape(len(matrix), -1)).reshape(total.shape)
