"""Advantages under any risk measure, from a network that forecasts the rest of an episode.

The objective is split into two sums of payments, and the critic forecasts what is left of each:

1. The rewards. Added to the gains so far, their forecast is one of the return, x.
2. The change in the premium U(x) - x, plus the temperature times the action's surprise.

The changes add up to the premium of the true return, so the split is exact whatever the forecasts.
A measure of single steps pays each reward's own premium instead.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.experts.adam import Adam, minibatches
from ragirl_ray.policies import Policy
from ragirl_ray.risk.objective import Objective
from ragirl_ray.risk.to_go import to_go

WIDTH, PASSES, RATE = 64, 8, 2e-3
LEAST_DISCOUNT = 1e-6  # forecasts are in units of the step's discount, down to this
POOLED_BATCHES = 4  # whose returns set the anchor: a few episodes' own would hide their risk


@dataclass
class Critic:
    """It sees a scaled observation, which holds the time left, and the gains so far."""

    first: np.ndarray
    second: np.ndarray
    head: np.ndarray
    centre: np.ndarray = field(default_factory=lambda: np.zeros((2, 1)))  # of each forecast
    spread: np.ndarray = field(default_factory=lambda: np.zeros((2, 1)))
    gain_size: float = 1e-30
    returns: np.ndarray = field(default_factory=lambda: np.empty(0))  # the latest, oldest first
    adam: Adam = field(default_factory=Adam)

    @classmethod
    def new(cls, observed: int, rng: np.random.Generator) -> Self:
        sizes = pairwise([observed + 1, WIDTH, WIDTH])
        first, second = (rng.normal(0, a**-0.5, (b, a + 1)).astype("f4") for a, b in sizes)
        return cls(2 * first, second, np.zeros((2, WIDTH + 1), "f4"))

    def assess(
        self,
        episodes: Episodes,
        seen: np.ndarray,
        log_probs: np.ndarray,
        objective: Objective,
        reach: float = 1,
    ) -> "Assessment":
        """`seen` is the scaled observations [row, observed].

        Credit goes back `reach` times half the root of an episode's length.
        """
        rewards = (episodes.features @ objective.weights).astype(float)
        discounts = objective.gamma**episodes.steps
        paid = episodes.by_step(discounts * rewards)
        gains, returns = episodes.by_row(paid.cumsum(0) - paid), paid.sum(0)
        self.gain_size = max(self.gain_size, float(np.sqrt(np.mean(gains**2))))
        self.returns = np.append(self.returns, returns)[-POOLED_BATCHES * len(returns) :]
        inputs = np.column_stack([seen, gains / self.gain_size]).astype("f4")
        units = np.maximum(discounts, LEAST_DISCOUNT)
        forecasts = units * (self.centre + self.spread * self._network.outputs(inputs))

        def changes(values: np.ndarray, at_end: np.ndarray | float) -> np.ndarray:
            following = np.roll(values, -1, -1)
            following[..., episodes.starts + episodes.lengths - 1] = at_end
            return following - values

        measure, aversion = objective.measure, objective.aversion
        if measure.per_step:
            anchor = measure.anchor(rewards, discounts, aversion)
            premiums = discounts * (measure.utility(rewards, anchor, aversion) - rewards)
        else:
            anchor = measure.anchor(self.returns, np.ones(len(self.returns)), aversion)
            # A wild forecast could have an enormous premium.
            foreseen = np.clip(gains + forecasts[0], self.returns.min(), self.returns.max())
            premiums = changes(
                *(measure.utility(x, anchor, aversion) - x for x in (foreseen, returns))
            )
        bonuses = -objective.temperature * discounts * log_probs
        errors = np.stack([discounts * rewards, premiums + bonuses]) + changes(forecasts, 0.0)
        trace = max(1 - 2 / reach * float(episodes.lengths.mean()) ** -0.5, 0.5)
        return Assessment(episodes, inputs, units, forecasts, episodes.by_step(errors), trace)

    def premium(self, objective: Objective) -> float:
        """The size of the latest returns' risk premium, in their deviations."""
        returns, measure, aversion = self.returns, objective.measure, objective.aversion
        if measure.per_step or not (len(returns) and returns.std()):
            return 0.0
        anchor = measure.anchor(returns, np.ones(len(returns)), aversion)
        return abs(np.mean(returns - measure.utility(returns, anchor, aversion))) / returns.std()

    def learn(self, found: "Assessment", effort: float, rng: np.random.Generator) -> None:
        """Fits the TD(lambda) returns of a batch, at a share of the full learning rate."""
        traced = found.episodes.by_row(to_go(found.errors, found.trace))
        targets = (found.forecasts + traced) / found.units
        self._rescale(targets)
        targets, network = ((targets - self.centre) / self.spread).astype("f4"), self._network
        for rows in minibatches(len(found.inputs), PASSES, rng):
            tangent = network.tangent(found.inputs[rows])
            misses = targets[:, rows] - self.head @ tangent.inputs[-1]
            gradient = tangent.pull(misses / len(rows))
            self.adam.ascend([self.first, self.second, self.head], gradient, effort * RATE)

    def _rescale(self, targets: np.ndarray) -> None:
        """Follows the targets' scale, and keeps the forecasts (PopArt, van Hasselt et al. 2016)."""
        share = 0.2 if self.adam.steps else 1
        centre = self.centre + share * (targets.mean(1, keepdims=True) - self.centre)
        size = np.sqrt(np.mean((targets - centre) ** 2, 1, keepdims=True))
        spread = self.spread + share * (size + 1e-30 - self.spread)
        if self.adam.steps:
            self.head *= self.spread / spread
            self.head[:, -1:] += (self.centre - centre) / spread
        self.centre, self.spread = centre, spread

    @property
    def _network(self) -> Policy:
        return Policy((self.first, self.second), self.head)


@dataclass(frozen=True, eq=False)
class Assessment:
    """A batch, as a critic that has not learnt from it sees it."""

    episodes: Episodes
    inputs: np.ndarray  # [row, observed + 1]
    units: np.ndarray  # [row]
    forecasts: np.ndarray  # [sum, row]
    errors: np.ndarray  # [sum, step, episode]: the temporal differences
    trace: float  # that balances the advantages' bias and noise

    def advantages(self, trace: float) -> np.ndarray:
        """[row]: generalised advantage estimates (Schulman et al. 2016), as multipliers of scores.

        At a trace of 1 the critic is only a baseline, so its errors cannot bias the gradient.
        """
        own, size = to_go(self.errors.sum(0), trace), self.episodes.siblings
        if size > 1:  # the siblings' luck is taken off, as far as it foretells an episode's own
            groups = own.reshape(len(own), -1, size)
            others = (groups.sum(-1, keepdims=True) - groups).reshape(own.shape) / (size - 1)
            others *= self.episodes.live
            own -= np.clip(np.vdot(own, others) / (np.vdot(others, others) + 1e-60), 0, 1) * others
        return self.episodes.by_row(own)
