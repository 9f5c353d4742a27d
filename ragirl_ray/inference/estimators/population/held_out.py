"""Each choice, predicted from its person's other choices and from the population."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from ragirl_ray.inference.estimators.likelihood.choices import FOLDS
from ragirl_ray.inference.estimators.likelihood.flexible import Yardstick, descriptions, flexible
from ragirl_ray.inference.estimators.population.panel import Cells
from ragirl_ray.inference.estimators.population.sites import Block
from ragirl_ray.mdp import FiniteMDP

LEAST = 1e-70  # of a held-out chance
LAPSES = 0, *np.geomspace(1e-3, 0.25, 9)  # the shares that are tried
MOST_KINDS = 10_000  # for the flexible policy


def left_out(block: Block, log_policy: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """[kind, action]: the chances for each cell and action taken, without one such choice.

    Dividing a draw's weight by its chance of that choice takes the choice out of the posterior.
    """
    cells, actions = np.nonzero(block.counts)
    weights = softmax(block.by_cell(log_weights)[cells] - log_policy[cells, actions], 1)
    return np.einsum("kad,kd->ka", np.exp(log_policy[cells]), weights)


@dataclass(frozen=True, eq=False)
class LeftOut:
    people: np.ndarray  # [kind]
    states: np.ndarray  # [kind]
    counts: np.ndarray  # [kind, action]: 0 but for one action
    chances: np.ndarray  # [kind, action]

    @classmethod
    def of(cls, cells: Cells, chances: np.ndarray, task: FiniteMDP) -> Self:
        where, actions = np.nonzero(cells.counts)
        counts = cells.counts[where] * np.eye(task.actions)[actions]
        states = cells.states[where]
        return cls(cells.people[where], states, counts, chances * task.allowed[states])

    def by_person(self, chances: np.ndarray | None = None) -> np.ndarray:
        """[person]: the log-likelihood of their choices, by default under the fit."""
        logs = np.log(np.maximum(self.chances if chances is None else chances, LEAST))
        return np.bincount(self.people, np.vecdot(self.counts, logs))

    def by_chance(self, task: FiniteMDP) -> np.ndarray:
        """[person]: that of choosing at random."""
        allowed = task.allowed[self.states]
        return self.by_person(allowed / allowed.sum(1, keepdims=True))

    def lapsing(self, task: FiniteMDP) -> float:
        """The most that a share of random choices would add to the log-likelihood."""
        at_random = 1 / task.allowed[self.states].sum(1)
        taken, made = self.counts.argmax(1), self.counts.sum(1)
        own = np.maximum(self.chances[np.arange(len(taken)), taken], LEAST)
        return max(float(made @ np.log1p(share * (at_random / own - 1))) for share in LAPSES)

    def yardstick(self, task: FiniteMDP) -> tuple[np.ndarray, Yardstick]:
        """[person], for a sample of the choices: their log-likelihood under the fit; and under the
        fit as other people's choices correct it.
        """
        every = slice(None, None, -(-len(self.people) // MOST_KINDS))
        part = type(self)(*(array[every] for array in vars(self).values()))
        members = part.people % FOLDS == np.arange(FOLDS)[:, None]
        folds = members[..., None] * part.counts
        logs = np.broadcast_to(np.log(np.maximum(part.chances, LEAST)), folds.shape)
        corrected = flexible(descriptions(task, part.states), folds, logs)
        own = np.exp(corrected[part.people % FOLDS, np.arange(len(part.people))])
        made = np.bincount(part.people, part.counts.sum(1))
        return part.by_person(), Yardstick(part.by_person(own), part.by_chance(task), made)
