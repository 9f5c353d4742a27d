"""-log E exp(-aversion G) / aversion, worked in log space."""

import numpy as np

from ragirl_ray.risk.base import Chain, Measure, Number
from ragirl_ray.risk.gamble import Gamble, exponential_mean
from ragirl_ray.risk.interface import Values
from ragirl_ray.risk.mean_variance import MeanVariance

# Below this aversion times the outcomes' range, dividing by the aversion loses more digits than
# the measure's expansion to second order does. That expansion is mean-variance at half of it.
SMALL = 1e-4


class Entropic(Measure):
    name = "entropic"

    def anchor(self, outcomes: np.ndarray, mass: np.ndarray, aversion: Number) -> Number:
        """The certainty equivalent."""
        if _slight(aversion, outcomes):
            mean = super().anchor(outcomes, mass, aversion)
            return super().anchor(self.utility(outcomes, mean, aversion), mass, aversion)
        exponents = -aversion * outcomes
        top = exponents.max()
        return -(top + np.log(super().anchor(np.exp(exponents - top), mass, aversion))) / aversion

    def utility(self, outcomes: np.ndarray, anchor: Number, aversion: Number) -> np.ndarray:
        excess = outcomes - anchor
        if _slight(aversion, excess):
            return MeanVariance().utility(outcomes, anchor, aversion / 2)
        exponents = -aversion * excess
        # No real outcome comes near the cap; it keeps a baseline's invented ones finite.
        return anchor + (1 - np.exp(np.minimum(exponents, 30))) / aversion

    def exact(self, chain: Chain, rewards: Number, aversion: Number) -> tuple[Number, np.ndarray]:
        slight = np.abs(aversion) * np.abs(rewards).max((0, 1, 2)) < SMALL
        if slight.all():
            return MeanVariance().exact(chain, rewards, aversion / 2)
        rate = np.where(slight, SMALL, -aversion)
        log_mean, slope = chain.tilted(rewards, rate)
        if not slight.any():
            return log_mean / rate, slope / rate
        near, near_slope = MeanVariance().exact(chain, rewards, aversion / 2)
        return np.where(slight, near, log_mean / rate), np.where(slight, near_slope, slope / rate)

    def certainty_equivalent(self, gamble: Gamble, values: Values) -> np.ndarray:
        return exponential_mean(gamble.payoffs, gamble.chances, -values["aversion"])

    def slopes(self, gamble: Gamble, values: Values) -> np.ndarray:
        excess = gamble.payoffs - self.certainty_equivalent(gamble, values)
        return gamble.chances * np.exp(-values["aversion"] * excess)

    def gain(self, aversion: Number) -> Number:
        return np.sqrt(1 + aversion**2)


def _slight(aversion: Number, outcomes: np.ndarray) -> bool:
    return bool(np.abs(aversion).max() * np.abs(outcomes).max() < SMALL)
