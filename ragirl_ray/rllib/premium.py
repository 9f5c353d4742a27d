"""What a risk measure adds to each step's reward, so that an ordinary learner maximises it.

A measure is E u(G; anchor), and is stationary in the anchor, so an update may hold that still.
Write u(x) = x + p(x). Step t is paid its reward and the premium

    (p(x_{t+1}) - p(x_t)) / gamma^t

where x_t forecasts the return: the discounted gains so far, and what episodes go on to earn from
step t on average. After the last step x is the return itself, so an episode's discounted premiums
sum to p(G) - p(x_0), and no action moves x_0. The forecast only shapes when the premium is paid
(Ng, Harada and Russell 1999): soon after its cause, and near 0 on a typical path.

A measure of single steps pays p(reward) instead.
"""

from collections.abc import Sequence

import numpy as np

from ragirl_ray.risk import Measure

# Under a smaller discount the difference of utilities would be lost in rounding, though its ratio
# to the discount has long settled at a slope.
LEAST_DISCOUNT = 1e-7


class Premium:
    """It is set by the rewards [step] of some whole episodes."""

    def __init__(
        self, measure: Measure, aversion: float, gamma: float, episodes: Sequence[np.ndarray]
    ) -> None:
        self.measure, self.aversion, self.gamma = measure, aversion, gamma
        lengths = np.array([len(rewards) for rewards in episodes])
        steps, rewards = np.concatenate([np.arange(n) for n in lengths]), np.concatenate(episodes)
        discounts = gamma**steps
        self.returns = np.add.reduceat(discounts * rewards, lengths.cumsum() - lengths)
        whole = self.returns, np.ones(len(lengths))
        outcomes, mass = (rewards, discounts) if measure.per_step else whole
        self.anchor = measure.anchor(outcomes, mass, aversion)
        self.value = measure.utility(outcomes, self.anchor, aversion) @ mass / len(lengths)
        # [step]: the mean of what is still to be earned, among the episodes that get that far
        earned = np.bincount(steps, discounts * rewards)[::-1].cumsum()[::-1]
        self.due = np.append(earned / np.bincount(steps), 0)

    def of(self, rewards: np.ndarray, first: int, ended: bool) -> np.ndarray:
        """The premiums from step `first` on, given all of an episode's rewards so far."""
        if self.measure.per_step:
            return self._penalty(rewards[first:])
        discounts = self.gamma ** np.arange(len(rewards))
        gains = np.append(0, np.cumsum(discounts * rewards))[first:]
        due = self.due.take(np.arange(first, len(rewards) + 1), mode="clip")
        # A forecast beyond every return could have a vast penalty, which later steps only undo.
        forecasts = np.clip(gains + due, self.returns.min(), self.returns.max())
        if ended:
            forecasts[-1] = gains[-1]
        return np.diff(self._penalty(forecasts)) / np.maximum(discounts[first:], LEAST_DISCOUNT)

    def _penalty(self, outcomes: np.ndarray) -> np.ndarray:
        return self.measure.utility(outcomes, self.anchor, self.aversion) - outcomes
