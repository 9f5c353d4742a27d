"""-log E exp(-aversion G) / aversion, worked in log space."""

import numpy as np

from ragirl_ray.risk.base import Chain, Measure, Number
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
        top = exponents.real.max()
        return -(top + np.log(super().anchor(np.exp(exponents - top), mass, aversion))) / aversion

    def utility(self, outcomes: np.ndarray, anchor: Number, aversion: Number) -> np.ndarray:
        excess = outcomes - anchor
        if _slight(aversion, excess):
            return MeanVariance().utility(outcomes, anchor, aversion / 2)
        exponents = -aversion * excess
        # No real outcome comes near the cap; it keeps a baseline's invented ones finite.
        return anchor + (1 - np.exp(np.where(exponents.real > 30, 30, exponents))) / aversion

    def exact(self, chain: Chain, rewards: Number, aversion: Number) -> tuple[Number, np.ndarray]:
        if _slight(aversion, rewards):
            return MeanVariance().exact(chain, rewards, aversion / 2)
        log_mean, slope = chain.tilted(rewards, -aversion)
        return -log_mean / aversion, -slope / aversion

    def gain(self, aversion: Number) -> Number:
        return np.sqrt(1 + aversion**2)


def _slight(aversion: Number, outcomes: np.ndarray) -> bool:
    return bool(np.abs(np.real(aversion)).max() * np.abs(outcomes.real).max() < SMALL)
