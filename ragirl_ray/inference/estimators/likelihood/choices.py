"""A log reduced to counts: how often each cluster took each action in each cell."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ragirl_ray.inference.evidence.odds.counts import Counts

FOLDS = 5
FEWEST_CLUSTERS, HANDS = 10, 200


@dataclass(frozen=True, eq=False)
class Choices:
    """A cell is a step and a state in which something was chosen."""

    steps: np.ndarray  # [cell]; all 0 in a task without a horizon
    states: np.ndarray  # [cell]
    by_cluster: sparse.csr_array  # [cluster, cell * action]

    @classmethod
    def of(cls, counts: Counts) -> Self:
        _, states, actions = counts.shape
        made = counts.of_decisions.tocoo()
        flat, action = np.divmod(made.col, actions)
        seen = np.bincount(flat, minlength=1) > 0
        cells, shape = np.flatnonzero(seen), (made.shape[0], seen.sum() * actions)
        columns = (seen.cumsum() - 1)[flat] * actions + action
        by_cluster = sparse.csr_array((made.data, (made.row, columns)), shape)
        return cls(cells // states, cells % states, by_cluster)

    @cached_property
    def totals(self) -> np.ndarray:
        """[cell, action]"""
        return self.by_cluster.sum(0).reshape(len(self.states), -1)

    @cached_property
    def visits(self) -> np.ndarray:
        """[cell]"""
        return self.totals.sum(1)

    @cached_property
    def units(self) -> Self:
        """The clusters that are held out whole. Where they are few, the choices are dealt anew."""
        if self.by_cluster.shape[0] >= FEWEST_CLUSTERS:
            return self
        made = np.arange(self.totals.size).repeat(self.totals.ravel().astype(int))
        hands = np.random.default_rng(0).permutation(len(made)) % HANDS
        shape = min(HANDS, len(made)), self.totals.size
        dealt = sparse.csr_array((np.ones(len(made)), (hands, made)), shape)
        return replace(self, by_cluster=dealt)

    @cached_property
    def folds(self) -> np.ndarray:
        """[fold, cell, action]: the counts of every fifth unit."""
        counts = [self.units.by_cluster[fold::FOLDS].sum(0) for fold in range(FOLDS)]
        return np.reshape(counts, (FOLDS, *self.totals.shape))

    def summed(self, logs: np.ndarray) -> np.ndarray:
        """[cluster]: each one's log-likelihood under its fold of `logs` [fold, cell, action]."""
        each = np.array([self.by_cluster @ fold.ravel() for fold in logs])
        clusters = np.arange(each.shape[1])
        return each[clusters % len(logs), clusters]

    def among(self, kept: np.ndarray) -> Self:
        """Only the choices of these actions [cell, action]."""
        return replace(self, by_cluster=sparse.csr_array(self.by_cluster * kept.ravel()))

    def spaced(self, most: int) -> Self:
        """No more than this many of the cells, evenly spread."""
        if len(self.states) <= most:
            return self
        cells = np.linspace(0, len(self.states) - 1, most).astype(int)
        columns = np.arange(self.totals.size).reshape(self.totals.shape)[cells].ravel()
        return type(self)(self.steps[cells], self.states[cells], self.by_cluster[:, columns])
