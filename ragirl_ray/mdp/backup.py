"""The soft Bellman backup of a chooser who judges each decision by what still lies ahead.

    Q(s, a) = C[reward + gamma V(next)]    V = t log sum exp(Q / t)    policy = exp((Q - V) / t)

C is the preference's certainty equivalent and t the temperature. At 0 this is the plain maximum.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from ragirl_ray.mdp.layers import Layer
from ragirl_ray.risk import Gamble, Measure
from ragirl_ray.risk.gamble import Number, nudge
from ragirl_ray.risk.objective import Objective

COLDEST = 1e-300  # stands for a temperature of 0, at which tied actions are equally likely


class Valuation:
    """An objective's numbers, made ready once for all layers.

    `rewards` [state, action], if given, replace those that its weights give.
    """

    def __init__(
        self, objective: Objective, names: tuple[str, ...], rewards: Number = None
    ) -> None:
        self.preference, self.gamma, self.names = objective.measure, objective.gamma, names
        self.parameters = {name: _shared(value) for name, value in objective.values(names).items()}
        self.temperature = np.maximum(objective.temperature, COLDEST)
        weights = np.asarray(objective.weights)
        self.weights = _shared(weights[:, None] if weights.ndim == 1 else weights)
        self.given, self.chances = rewards, objective.chances
        self.neutral = isinstance(self.preference, Measure) and objective.neutral

    def rewards(self, layer: Layer) -> np.ndarray:
        if self.given is not None:
            return self.given[layer.states].T[None, ..., None]
        if self.weights.ndim == 3:  # each state has its own
            return np.einsum("kasf,fsb->kasb", layer.features, self.weights)
        flat = np.dot(layer.features.reshape(-1, len(self.weights)), self.weights)
        return flat.reshape(*layer.successors.shape, -1)


class Backup:
    """One layer's. Arrays are [outcome, action, state, batch], less the leading axes summed over.

    `values` are of all the MDP's states, and then of the end.
    """

    def __init__(self, layer: Layer, valuation: Valuation) -> None:
        layer = layer if valuation.chances is None else layer.believing(valuation.chances)
        self.layer, self.names, self._valuation = layer, valuation.names, valuation
        self.preference, self.parameters = valuation.preference, valuation.parameters
        self.gamma, self.temperature = valuation.gamma, valuation.temperature
        # A loop is backed up many times, and with no aversion each is one sparse product.
        linear = valuation.neutral and layer.loops and valuation.chances is None
        self.means = (layer.chances * self.rewards).sum(0) if linear else None

    @cached_property
    def rewards(self) -> np.ndarray:
        return self._valuation.rewards(self.layer)

    def chosen(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The layer's log-policy and values."""
        logs, best = self.choose(index)
        return logs, self.from_index(best)

    def part(self, members: np.ndarray) -> Self:
        """For the members of the batch that are marked."""

        def picked(value: Number) -> Number:
            return value if np.shape(value)[-1:] in ((), (1,)) else value.compress(members, -1)

        some = copy(self)
        for name in "rewards", "gamma", "temperature", "means":
            setattr(some, name, picked(getattr(self, name)))
        some.parameters = {name: picked(value) for name, value in self.parameters.items()}
        if self.layer.chances.shape[-1] > 1:
            some.layer = replace(self.layer, chances=picked(self.layer.chances))
        return some

    def index(self, values: np.ndarray, gamble: Gamble | None = None) -> np.ndarray:
        """Q, on the scale that the logit compares. The values' `gamble` may be at hand."""
        if self.means is None:
            parts = [gamble] if gamble else (self.gamble(values, b) for b in self.layer.blocks)
            found = [self.preference.index(each, self.parameters) for each in parts if each]
            index = np.concatenate(found) if found[1:] else found[0]
        else:
            ahead = (self.layer.moves @ values).reshape(*self.means.shape[:2], -1)
            index = self.means + self.gamma * ahead
        return index if self.layer.barred is None else index + self.layer.barred

    def last_indices(self, batch: int) -> np.ndarray:
        """[batch, action, state, 1]: `index` for a short batch, where every episode ends.

        The batch goes before the states, so that NumPy runs along those. What its members share,
        such as the ranks of the payoffs, is still worked out once.
        """

        def early(values: Number, axis: int = 1) -> Number:
            return (
                np.ascontiguousarray(np.moveaxis(values, -1, axis)) if np.ndim(values) else values
            )

        parameters = {name: np.reshape(x, (-1, 1, 1)) for name, x in self.parameters.items()}
        found = np.empty((batch, *self.layer.successors.shape[1:], 1))
        for block in self.layer.blocks:
            whole = self.gamble(np.zeros(0), block)
            assert whole is not None
            parts = early(whole.payoffs), early(whole.chances), early(whole.wealth, 0)
            gamble = Gamble(*parts, early(whole.disturbances), self.names)
            found[:, block[1], :, 0] = self.preference.index(gamble, parameters)
        return found if self.layer.barred is None else found + self.layer.barred

    def slopes(self, gamble: Gamble | None) -> np.ndarray:
        """Of the index, in the value of what follows each outcome."""
        return self.preference.slopes(gamble, self.parameters) if gamble else self.layer.chances

    def gain(self, index: np.ndarray) -> Number:
        """The slope of `from_index`."""
        if self.from_index(index) is index:
            return 1.0
        above, below = index + nudge(index), index - nudge(index)
        return (self.from_index(above) - self.from_index(below)) / (above - below)

    def choose(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-probabilities of the options with these indices, and their soft maximum."""
        top = index.max(0)
        excess = (index - top) / self.temperature
        spread = np.log(np.exp(excess).sum(0))
        return excess - spread, top + self.temperature * spread

    def from_index(self, index: np.ndarray) -> np.ndarray:
        return self.preference.from_index(index, self.layer.wealth, self.parameters)

    def gamble(self, values: np.ndarray, block: tuple[slice, ...] = ()) -> Gamble | None:
        """None where only its mean matters, which `means` gives sooner."""
        if self.means is not None:
            return None
        layer, rewards = self.layer, self.rewards[block]
        later = 0.0 if layer.ends else (self.gamma * values).take(layer.successors[block], 0)
        payoffs = rewards if layer.ends else rewards + later
        named = -1 if isinstance(layer.disturbances, int) else layer.disturbances[block]
        return Gamble(payoffs, layer.chances[block], layer.wealth, named, self.names, later)


def _shared(value: Number) -> np.ndarray:
    """Cuts a batch that is all alike to one, so that what follows from it is worked out once."""
    value = np.asarray(value)
    return value[..., :1] if value.size > 1 and (value == value[..., :1]).all() else value
