"""An MDP's states in the order that backups take them, with their outcomes laid out for speed."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from ragirl_ray.mdp.model import Edition, FiniteMDP

_KNOWN: WeakKeyDictionary[Edition, list["Layer"]] = WeakKeyDictionary()
_WHOLE: WeakKeyDictionary[Edition, "Layer"] = WeakKeyDictionary()
MOST_MOVES = 1 << 15  # in a layer with no loop, so that its arrays stay in the processor's cache
LEAST_SAVED = 1000  # moves, that repay the cost of valuing one more block apart


@dataclass(frozen=True, eq=False)
class Layer:
    """States that are backed up together. The last axis of 1 is room for the batch.

    What cannot happen is a copy of something that can, so no preference meets a junk payoff.
    """

    states: np.ndarray  # [state]
    loops: bool  # they lead to each other
    successors: np.ndarray  # [outcome, action, state]
    chances: np.ndarray  # [outcome, action, state, 1]
    features: np.ndarray  # [outcome, action, state, feature]
    disturbances: np.ndarray | int  # [outcome, action, state, 1]
    wealth: np.ndarray | float  # [state, 1]
    barred: np.ndarray | None  # [action, state, 1]: -inf for an unavailable action, otherwise 0
    places: np.ndarray  # [outcome, action, state]: of the MDP's moves, flattened
    end: int  # the successor that ends an episode

    @classmethod
    def of(cls, mdp: FiniteMDP, states: np.ndarray, loops: bool = False) -> Self:
        allowed = mdp.allowed[states].T
        actions = np.where(allowed, np.arange(mdp.actions)[:, None], allowed.argmax(0))
        chances = np.moveaxis(mdp.probabilities[states, actions], -1, 0).astype(float, order="C")
        outcomes = np.where(chances > 0, np.arange(len(chances))[:, None, None], chances.argmax(0))
        moves = states, actions, np.ascontiguousarray(outcomes)
        successors = mdp.successors[moves]
        return cls(
            states,
            loops,
            successors,
            (chances / chances.sum(0))[..., None],
            mdp.features[moves].astype(float, copy=False),
            -1 if mdp.disturbances is None else mdp.disturbances[moves][..., None],
            0.0 if mdp.wealth is None else mdp.wealth[states, None],
            None if allowed.all() else np.where(allowed, 0, -np.inf)[..., None],
            np.ravel_multi_index(moves, mdp.successors.shape),
            mdp.states,
        )

    def among(self, places: np.ndarray) -> Self:
        """Of some of its states, which may repeat."""
        axes = {"states": 0, "wealth": 0, "barred": 1}
        axes |= dict.fromkeys(("successors", "chances", "features", "disturbances", "places"), 2)
        arrays = (name for name in axes if np.ndim(getattr(self, name)))
        return replace(self, **{n: getattr(self, n).take(places, axes[n]) for n in arrays})

    def believing(self, chances: np.ndarray) -> Self:
        """With other chances [state, action, outcome, batch] for the same outcomes."""
        picked = chances.reshape(-1, chances.shape[-1])[self.places] * (self.chances > 0)
        return replace(self, chances=picked / picked.sum(0))

    @cached_property
    def ends(self) -> bool:
        return bool((self.successors == self.end).all())

    @cached_property
    def blocks(self) -> list[tuple[slice, slice]]:
        """Runs of [outcome, action] that hold all that can happen.

        A sure option beside one of many outcomes would otherwise be valued as if it had as many.
        """
        possible = self.chances.max((2, 3)) > 0
        widths = len(possible) - possible[::-1].argmax(0)
        edges = [0, *np.flatnonzero(np.diff(widths)) + 1, len(widths)]
        saved = (len(possible) - widths).sum() * len(self.states)
        if saved < LEAST_SAVED * (len(edges) - 1):
            return [(slice(None), slice(None))]
        return [(slice(widths[first]), slice(first, last)) for first, last in pairwise(edges)]

    @cached_property
    def moves(self) -> sparse.csr_array:
        """[action and state, successor]: the chances as a matrix."""
        rows = np.tile(np.arange(self.successors[0].size), len(self.successors))
        entries = self.chances.ravel(), (rows, self.successors.ravel())
        return sparse.csr_array(entries, (self.successors[0].size, self.end + 1))

    @cached_property
    def targets(self) -> np.ndarray:
        """[state, action, outcome]: each successor's place in this layer, or else its length."""
        places = np.full(self.end + 1, len(self.states))
        places[self.states] = np.arange(len(self.states))
        return places[self.successors.T]


def layers(mdp: FiniteMDP) -> list[Layer]:
    """Without a horizon each leads only to earlier ones, and the last holds any loops."""
    if mdp.edition not in _KNOWN:
        groups, rest = ([np.arange(mdp.states)], []) if mdp.horizon else _peeled(mdp)
        size = max(MOST_MOVES // mdp.successors[0].size, 1)
        found = [Layer.of(mdp, g[at : at + size]) for g in groups for at in range(0, len(g), size)]
        _KNOWN[mdp.edition] = found + [Layer.of(mdp, group, loops=True) for group in rest]
    return _KNOWN[mdp.edition]


def whole(mdp: FiniteMDP) -> Layer:
    """All the states, from which any are taken far sooner than they are laid out anew."""
    if mdp.edition not in _WHOLE:
        _WHOLE[mdp.edition] = Layer.of(mdp, np.arange(mdp.states))
    return _WHOLE[mdp.edition]


def _peeled(mdp: FiniteMDP) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Kahn's topological sort, from the end backwards; and the states that it cannot place."""
    going = (mdp.probabilities > 0) & mdp.allowed[..., None] & (mdp.successors < mdp.states)
    sources, targets = np.nonzero(going)[0], mdp.successors[going]
    waiting = np.bincount(sources, minlength=mdp.states)
    sources = sources[np.argsort(targets, kind="stable")]
    counts = np.bincount(targets, minlength=mdp.states)
    ends, groups, ready = counts.cumsum(), [], np.flatnonzero(waiting == 0)
    while len(ready):
        groups.append(ready)
        lengths = counts[ready]
        edges = np.repeat(ends[ready] - lengths.cumsum(), lengths) + np.arange(lengths.sum())
        before, times = np.unique(sources[edges], return_counts=True)
        waiting[before] -= times
        ready = before[waiting[before] == 0]
    return groups, [np.flatnonzero(waiting)] if waiting.any() else []
