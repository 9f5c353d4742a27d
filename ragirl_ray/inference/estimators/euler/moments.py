"""Euler equations: marginal utility times the reward's slope along each change of the rule."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.estimators.euler.slopes import Slopes
from ragirl_ray.inference.estimators.gmm.moments import Directions, Moments, feature_units
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.risk import Measure
from ragirl_ray.risk.base import Quadratic


class Euler(Moments):
    """An outcome is what the measure judges: an episode's return, or one row's reward.

    The temperature stands for the cost of noise in the actions, and enters the last moment only.
    """

    source = "sampled"

    def __init__(
        self,
        episodes: Episodes,
        book: Slopes,
        measure: Measure,
        gamma: float,
    ) -> None:
        slopes, blocks = book.along, book.blocks[measure.per_step]
        self.measure, self.feature_units = measure, feature_units(episodes.features)
        self.directions = Directions(np.eye(slopes.shape[2]), np.ones(slopes.shape[2]))
        discounts = gamma ** episodes.steps.astype(float)
        if measure.per_step:
            self.gather, mass = sparse.eye_array(len(blocks), format="csr"), discounts
        else:
            whole = np.flatnonzero(~episodes.cut_off)
            owners = np.repeat(np.arange(len(episodes)), episodes.lengths)
            self.gather = adding(owners, discounts)[whole]
            mass, blocks = np.ones(len(whole)), blocks[episodes.starts[whole]]
        self.mass, self.outcomes_each = mass / mass.sum(), mass.sum() / len(episodes)
        self.features = self.gather @ episodes.features.astype(float)  # [outcome, feature]
        self.slopes = np.stack([self.gather @ each for each in slopes])
        self.around = [self.gather @ each for each in book.around]
        self.adding = adding(np.unique(blocks, return_inverse=True)[1], self.mass)
        self.blocks, self.shares = self.adding.shape[0], self.adding.sum(1)

    def gradients(self, batch: Sequence[Parameters]) -> np.ndarray:
        return np.stack([self._gradient(at) for at in batch], 1)

    def _gradient(self, at: Parameters) -> np.ndarray:
        outcomes, anchor, width = self._judged(at)
        marginal = self._marginal(outcomes, anchor, width, at)
        gradient = at.weights @ ((self.mass * marginal) @ self.slopes)
        gradient[-1] += at.temperature
        return gradient

    def noise(self, at: Parameters) -> np.ndarray:
        outcomes, anchor, width = self._judged(at)
        marginal, above, below = (
            self._marginal(outcomes, anchor + side * width, width, at) for side in (0, 1, -1)
        )
        weighted = self.adding.copy()
        weighted.data *= marginal[weighted.indices]
        sums = sum(w * (weighted @ each) for w, each in zip(at.weights, self.slopes, strict=True))
        # The anchor maximises the mean utility, so its error follows from the utility's slope.
        higher, middle, lower = (
            self.measure.having(at.others).utility(outcomes, anchor + side * width, at.aversion)
            for side in (1, 0, -1)
        )
        if abs(bend := self.mass @ (higher + lower - 2 * middle)) > 1e-9 * width:
            effect = at.weights @ ((self.mass * (above - below) / 2) @ self.slopes)
            sums = sums + np.outer(self.adding @ (higher - lower) / (-2 * bend), effect)
        return sums - np.outer(self.shares, np.sum(sums, 0))

    def spread(self, weights: np.ndarray) -> float:
        return self._deviation(self.features @ weights)

    def worth(self, at: Parameters) -> tuple[float, float]:
        mean = self.mass @ self.features @ at.weights
        value = self.value(self.features, at)
        return float(mean * self.outcomes_each), value * self.outcomes_each

    def value(self, features: np.ndarray, at: Parameters) -> float:
        """The objective for each outcome, had they these features."""
        measure, outcomes = self.measure.having(at.others), features @ at.weights
        anchor = measure.anchor(outcomes, self.mass, at.aversion)
        return float(self.mass @ measure.utility(outcomes, anchor, at.aversion))

    def troughs(self, at: Parameters) -> tuple[bool, bool]:
        """Whether a larger and a smaller book would on average be better; and whether one that
        jitters would earn more, as it does if trading is rewarded for its own sake.
        """
        larger, smaller, *jittery = self.around
        resized = (self.value(larger, at) + self.value(smaller, at)) / 2
        gain = self.mass @ (sum(jittery) / 2 - self.features) @ at.weights
        return resized >= self.value(self.features, at), bool(gain > 1e-9 * self.spread(at.weights))

    def effective_size(self, at: Parameters) -> float:
        if isinstance(self.measure, Quadratic):
            return np.inf
        squares = self._marginal(*self._judged(at), at) ** 2
        return float(squares.sum() ** 2 / (squares @ squares))

    def _judged(self, at: Parameters) -> tuple[np.ndarray, float, float]:
        """The outcomes, their anchor, and a width that smooths a kink in the utility."""
        outcomes, measure = self.features @ at.weights, self.measure.having(at.others)
        width = self._deviation(outcomes) * len(outcomes) ** -0.2 / 2 + 1e-100
        return outcomes, measure.anchor(outcomes, self.mass, at.aversion), width

    def _marginal(
        self, outcomes: np.ndarray, anchor: float, width: float, at: Parameters
    ) -> np.ndarray:
        utility = self.measure.having(at.others).utility
        more, less = (utility(outcomes + side * width, anchor, at.aversion) for side in (1, -1))
        return (more - less) / (2 * width)

    def _deviation(self, outcomes: np.ndarray) -> float:
        return float(np.sqrt(self.mass @ (outcomes - self.mass @ outcomes) ** 2))


def adding(groups: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """[group, member]: sums each group's members, with these weights."""
    return sparse.csr_array((weights, (groups, np.arange(len(groups)))))
