"""Exact gradients, made linear in the odds at other chances than the counted ones."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from ragirl_ray import mdp
from ragirl_ray.inference.estimators.gmm.counted import Counted
from ragirl_ray.inference.estimators.gmm.moments import UNCANCELLED
from ragirl_ray.inference.estimators.gmm.odds import Odds
from ragirl_ray.inference.estimators.gmm.parameters import Parameters, batched
from ragirl_ray.inference.evidence.odds.counts import Counts
from ragirl_ray.mdp.curvature import curvature
from ragirl_ray.stats.levels import FEW

IMAGINARY = 1e-60  # a complex step


class Tangent(Counted):
    """For a known policy. Its noise has rows of the blocks, of the guesses, and of a floor."""

    most_known = 64
    # A direction that others make redundant has no noise at a root, but a very noisy slope. It can
    # add only its own chi-square to a profile, and this much raises the cutoff to near that of two.
    most_pull = 0.25
    _guessed_at_root = 0.0

    @cached_property
    def odds(self) -> Odds:
        assert self.model.tries is not None
        return Odds.of(self.task, self.model.tries).without_flukes()

    def around(self, odds: Odds, spanned: bool = True) -> Self:
        """At other odds. A `Span` repays only many evaluations."""
        moved = copy(self)
        moved.odds = odds
        moved._forget(spanned)
        return moved

    def floored(self, root: Parameters) -> Self:
        """With the floor that the guesses call for at a root."""
        floored = copy(self)
        floored._guessed_at_root = self._guessed(root)
        return floored

    def noise(self, at: Parameters) -> np.ndarray:
        floor = UNCANCELLED * self._guessed_at_root / self.moves.count * self._fading(at) ** 2
        return np.vstack([super().noise(at), np.sqrt(floor) * np.eye(self.moves.count)])

    def unmeasured(self, at: Parameters) -> np.ndarray:
        return np.zeros(self.moves.count)

    def testable(self, at: Parameters) -> bool:
        return self._guessed(at) <= (1 - FEW) * float(np.sum(super().noise(at) ** 2))

    def changes(self, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The changes in the start's logarithm and in the odds that move the gradient by
        `loadings @ noise`, but for the floor.
        """
        of_blocks, of_guesses, _ = np.split(loadings, [len(self.compact), -self.moves.count])
        starts, of_seen = np.split(of_blocks @ self.compact, [self.task.states])
        return starts * self._per_start, self.odds.change(of_seen, of_guesses)

    def loaded(self, loadings: np.ndarray, batch: Sequence[Parameters]) -> np.ndarray:
        if self._span or self._fading(batch[0]) < 1:
            return super().loaded(loadings, batch)
        starts, odds = (1j * IMAGINARY * each for each in self.changes(loadings))
        task = replace(self.odds.task, start=self.task.start * (1 + starts))
        return self._solved(task, (task.probabilities + odds)[..., None], batch).imag / IMAGINARY

    def under(self, odds: Sequence[Odds], batch: Sequence[Parameters]) -> np.ndarray:
        """[direction, batch]: the gradient itself, at the chances of these odds' tasks."""
        chances = np.stack([each.task.probabilities for each in odds], -1)
        return self._solved(self.odds.task, chances, batch)

    def _gradients(self, batch: Sequence[Parameters]) -> np.ndarray:
        near = self.odds.task.probabilities
        chances = near + 1j * IMAGINARY * (self.odds.counted - near)
        found = self._solved(self.odds.task, chances[..., None], batch)
        return found.real + found.imag / IMAGINARY

    def _solved(
        self, task: mdp.FiniteMDP, chances: np.ndarray, batch: Sequence[Parameters]
    ) -> np.ndarray:
        objective = replace(batched(self.measure, batch, self.gamma), chances=chances)
        policy = self.log_policy.repeat(chances.shape[-1], -1)
        return self._along(mdp.evaluate(task, policy, objective))

    def _guessed(self, at: Parameters) -> float:
        """The part of the noise's total variance that is a guess."""
        return float(np.sum(super().noise(at)[len(self.compact) :] ** 2))

    def _fading(self, at: Parameters) -> float:
        """The floor is of second order, so it goes as the square of guesses that are much smaller
        than the root's. It never grows, or any policy would fit where they are large.
        """
        return min(4 * self._guessed(at) / self._guessed_at_root, 1) if self._guessed_at_root else 1

    @property
    def _per_start(self) -> np.ndarray:
        return bool(self.task.horizon) / np.where(self.task.start > 0, self.task.start, np.inf)

    def _pulls(self, counts: Counts) -> np.ndarray:
        """Only on the start, and on the outcomes that were seen."""
        assert self.model.tries is not None
        seen = (self.task.probabilities * self.model.tries[..., None]).ravel() > 0
        inputs = np.r_[np.zeros(self.moves.count, bool), np.ones(self.task.states, bool), seen]
        return super()._pulls(counts)[:, inputs]

    def _sensitivities(self, at: Parameters) -> tuple[np.ndarray, np.ndarray]:
        objective = batched(self.measure, [at], self.gamma)
        found = curvature(self.odds.task, self.moves, objective, True)
        of_seen, guesses = self.odds.errors(found.outcomes)
        return np.vstack([found.starts * self._per_start[:, None], of_seen]), guesses
