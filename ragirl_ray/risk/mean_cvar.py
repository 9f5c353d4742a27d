"""(1 - aversion) E G + aversion CVaR(G) over the lower tail, in Rockafellar and Uryasev's form."""

import numpy as np
from pydantic import Field

from ragirl_ray.risk.base import Measure, Number
from ragirl_ray.risk.gamble import Gamble, before, ranked
from ragirl_ray.risk.interface import Values


class MeanCVaR(Measure):
    name = "mean-cvar"
    unit_power = 0
    limits = (-np.inf, 1.0)  # above 1 a better return can be valued less

    alpha: float = Field(0.1, gt=0, lt=1)  # the share of returns in the tail

    def anchor(self, outcomes: np.ndarray, mass: np.ndarray, aversion: Number) -> Number:
        """The value at risk: the return at the tail's edge. Returns all have the same mass."""
        edge = int(self.alpha * len(outcomes))
        return np.partition(outcomes, edge)[edge]

    def utility(self, outcomes: np.ndarray, anchor: Number, aversion: Number) -> np.ndarray:
        tail = anchor - np.maximum(anchor - outcomes, 0) / self.alpha
        return (1 - aversion) * outcomes + aversion * tail

    def certainty_equivalent(self, gamble: Gamble, values: Values) -> np.ndarray:
        payoffs, chances = ranked(gamble.payoffs, gamble.chances)
        tail = (np.clip(self.alpha - before(chances), 0, chances) * payoffs).sum(0) / self.alpha
        mean = gamble.mean(gamble.payoffs)
        return mean + values["aversion"] * (tail - mean)
