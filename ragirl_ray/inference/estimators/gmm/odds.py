"""Counted odds, and the nearby odds at which a gradient is made linear in them.

The delta method is poor at the counts themselves. An outcome that was never seen shows no variance.
One that was seen too seldom shows too little, and so gets too much weight. One that was seen too
often is compounded by a steep utility, where the path can loop.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ragirl_ray.inference.estimators.gmm.few_tries import commonest_entries
from ragirl_ray.inference.evidence.odds.counts import distinct
from ragirl_ray.mdp import FiniteMDP

MOST_UNSEEN = 2  # outcomes that the widest action is given, besides its own
REPEATS = 0.5  # of a try
FLUKE = 3  # sightings of an outcome
TRACE = 1e-30  # the chance of an outcome that is there only to have a slope


@dataclass(frozen=True, eq=False)
class Odds:
    """Arrays are [state, action, outcome]. An action's own outcomes come before unseen ones."""

    task: FiniteMDP  # its probabilities are where the gradient is made linear
    weights: np.ndarray  # the chances that the counts' variance is taken at
    counted: np.ndarray
    tries: np.ndarray  # [state, action, 1]
    guesses: np.ndarray  # imagined tries, which add to the variance and not to the chances

    @classmethod
    def of(cls, task: FiniteMDP, tries: np.ndarray) -> Self:
        wide, guesses = _widened(task, tries)
        counted = wide.probabilities
        return cls(wide, counted, counted, tries[..., None], guesses)._at(counted)

    @cached_property
    def seen(self) -> np.ndarray:
        return self.counted * self.tries > 0

    def without_flukes(self) -> Self:
        """A start at which no loop rests on a few sightings. Each action keeps its commonest
        outcome; among equals, the one that leads to the best known state.
        """
        counts, visits = self.counted * np.maximum(self.tries, 1), self.tries.sum((1, 2))
        known = np.append(visits, visits.sum())[self.task.successors] / (2 * visits.sum())
        ranks = counts + known * (counts > 0)
        return self._at(np.maximum(counts - FLUKE, ranks == ranks.max(2, keepdims=True)))

    def errors(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From a gradient's slopes [state, action, outcome, direction]: its slope in each seen
        outcome's counted chance, and its independent errors from guesses. Both [row, direction].
        """
        usual = np.einsum("sak,sakd->sad", self.task.probabilities, slopes)
        slopes, (scales, deviations) = slopes - usual[:, :, None], self._sizes
        return scales[:, None] * slopes[self.seen], deviations[:, None] * slopes[self._possible]

    def change(self, of_seen: np.ndarray, of_guesses: np.ndarray) -> np.ndarray:
        """The change in the chances that amounts to these multiples of the `errors`."""
        change, (scales, deviations) = np.zeros(self.counted.shape), self._sizes
        change[self.seen] = scales * of_seen
        change[self._possible] += deviations * of_guesses
        return change - self.task.probabilities * change.sum(2, keepdims=True)

    def towards(self, change: np.ndarray, share: float) -> Self:
        """A share of the way to the counted chances plus a `change`.

        A fall divides a chance and does not subtract from it, as in empirical likelihood. The
        fixed point is the same, and a rare outcome's chance does not swing about it.
        """
        now, guessed = self.task.probabilities, self._guessed
        falls = np.maximum(-change, 0) / (self.weights + guessed + TRACE)
        goal = (self.counted + guessed + np.maximum(change, 0)) / (1 + falls) - guessed
        moved = self._at(now + share * (self._at(goal).task.probabilities - now))
        return replace(moved, weights=moved.task.probabilities)

    def distance(self, other: Self) -> float:
        """Pearson's chi-square between their chances."""
        squares = (self.task.probabilities - other.task.probabilities) ** 2
        return float(np.sum(self.tries * squares / (self.weights + self._guessed + TRACE)))

    def _at(self, chances: np.ndarray) -> Self:
        chances = np.maximum(chances, TRACE) * self._possible
        task = replace(self.task, probabilities=chances / chances.sum(2, keepdims=True))
        return replace(self, task=task)

    @cached_property
    def _possible(self) -> np.ndarray:
        return self.counted + self.guesses > 0

    @cached_property
    def _guessed(self) -> np.ndarray:
        """The guesses, as chances."""
        return self.guesses * np.maximum(self.tries, 1) / (self.tries + 1) ** 2

    @cached_property
    def _sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """A chance's variance is its weight over the tries. The blocks show that of a seen one."""
        variances = (self.weights * ~self.seen + self._guessed) / np.maximum(self.tries, 1)
        scales = np.sqrt(self.weights[self.seen] / self.counted[self.seen])
        return scales, np.sqrt(variances[self._possible])


def _widened(task: FiniteMDP, tries: np.ndarray) -> tuple[FiniteMDP, np.ndarray]:
    """Gives each action the outcomes that it may have had, and the imagined tries of each.

    One more try turns out like the state's actions. In half a one, the commonest move into the
    state happens again.
    """
    (states, actions, width), chances = task.successors.shape, task.probabilities
    own, ends = np.flatnonzero(chances), task.successors.ravel()
    entries, entered = commonest_entries(task, tries)
    moves = np.r_[own, entries[entered]]
    origins = np.r_[own // (actions * width), np.flatnonzero(entered)]
    features = task.features.reshape(len(ends), -1)
    kinds, first = distinct(np.c_[origins, ends[moves], features[moves]].astype(np.float32))
    tried = (tries > 0) | ~tries.any(1, keepdims=True)
    pooled = np.bincount(kinds[: len(own)], (chances * tried[..., None]).ravel()[own], len(first))
    repeats = REPEATS * np.bincount(kinds[len(own) :], minlength=len(first))

    # Each action's kinds of outcome; -1 pads them, and picks the zero that is appended below.
    table = np.full((states, actions, width + MOST_UNSEEN), -1)
    table[..., :width][chances > 0] = kinds[: len(own)]
    likeliest = np.lexsort((-pooled, -repeats))
    for kind in likeliest[(pooled + repeats)[likeliest] > 0]:
        rows = table[origins[first[kind]]]
        lacking = np.flatnonzero((rows[:, -1] < 0) & (rows != kind).all(1))
        rows[lacking, (rows[lacking] >= 0).sum(1)] = kind
    table = table[..., : (table >= 0).sum(2).max()]
    shares, taken = np.append(pooled, 0)[table], moves[first][table]
    wide = replace(
        task,
        successors=np.where(table < 0, states, ends[taken]),
        probabilities=np.pad(chances, ((0, 0), (0, 0), (0, table.shape[2] - width))),
        features=features[taken] * (table >= 0)[..., None],
    )
    shares /= shares.sum(2, keepdims=True) + TRACE
    return wide, shares + np.append(repeats, 0)[table]
