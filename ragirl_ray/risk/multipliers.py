"""Sampled policy gradients: what each step's score is multiplied by.

The gradient of E f(outcome) is the mean over episodes of sum_t score_t * multiplier_t. Training
passes a measure's utility as f, and the inverse passes the monomials that it is made of.
Arrays are [column, step, episode].
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.risk.to_go import to_go

Estimator = Literal["paired", "gpomdp", "reinforce"]
Utility = Callable[[np.ndarray], np.ndarray]


class Credit:
    """Assigns outcomes to the actions that could have caused them.

    `paired` compares an episode with its siblings, or else with the batch's mean. `gpomdp` drops
    what came before the action and `reinforce` drops nothing; neither has a baseline.
    """

    def __init__(self, episodes: Episodes, gamma: float, estimator: Estimator = "paired") -> None:
        self.live, self.estimator = episodes.live, estimator
        powers = gamma ** np.arange(len(self.live))[:, None]
        self.discounts = (powers * self.live).astype(episodes.features.dtype)
        self.siblings = episodes.siblings if estimator == "paired" else 1
        self.apart = _apart(episodes) if self.siblings > 1 and episodes.markov else None

    def of_sum(self, values: np.ndarray) -> np.ndarray:
        """Multipliers for E sum_t gamma^t values_t."""
        return self.of_return(values, None)[0]

    def of_return(self, values: np.ndarray, utility: Utility | None) -> list[np.ndarray]:
        """Multipliers for that same expected return, and for E utility(return) if one is given."""
        terms = values * self.discounts
        returns = terms.sum(1, keepdims=True)
        if self.siblings > 1:
            leads = self._leads(terms)
            found = [leads.mean(0)]
            if utility:
                others = sum(utility(returns - lead) for lead in leads)
                found.append(utility(returns) - others / len(leads))
        elif self.estimator == "reinforce":
            found = [returns * self.live, *([utility(returns) * self.live] if utility else [])]
        else:
            found = [self._centred(to_go(terms))]
            if utility:
                found.append((utility(returns) - utility(returns - found[0])) * self.live)
        return found

    def _centred(self, values: np.ndarray) -> np.ndarray:
        """Less the mean of the other episodes that have that step."""
        if self.estimator != "paired":
            return values
        count = self.live.sum(1, keepdims=True).astype(self.discounts.dtype)
        others = ((values * self.live).sum(-1, keepdims=True) - values) / np.maximum(count - 1, 1)
        return (values - others) * self.live

    def _leads(self, terms: np.ndarray) -> np.ndarray:
        """[sibling, ...]: what an episode gains on each sibling from a step on.

        The sum stops where the two next share a state: from there they have the same prospects,
        so the rest is noise with a mean of zero.
        """
        index = np.arange(terms.shape[-1])
        leads = np.empty((self.siblings - 1, *terms.shape), terms.dtype)
        for k, lead in enumerate(leads, 1):
            sibling = index - index % self.siblings + (index + k) % self.siblings
            np.subtract(terms, terms.take(sibling, -1, lead, "clip"), out=lead)
        for t in range(len(self.live) - 2, -1, -1):
            later = leads[:, :, t + 1]
            leads[:, :, t] += later if self.apart is None else later * self.apart[t + 1]
        return leads


def _apart(episodes: Episodes) -> np.ndarray:
    """[step, sibling, 1, episode]: 0 where an episode sees what its sibling sees, otherwise 1."""
    by_step = episodes.apart.transpose(2, 0, 1)[:, :, None]
    return np.ascontiguousarray(by_step, episodes.features.dtype)
