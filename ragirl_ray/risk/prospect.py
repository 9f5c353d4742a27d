"""Cumulative prospect theory (Tversky and Kahneman 1992), with Prelec's weighting of chances."""

from typing import Literal

import numpy as np

from ragirl_ray.risk.gamble import Gamble, Number, before, ranked
from ragirl_ray.risk.interface import Parameter, Preference, Values

LOSS_AVERSION = Parameter("loss-aversion", 1.0, (0.0, np.inf), positive=True, typical=(0.8, 2.5))
CURVATURE = Parameter("curvature", 1.0, (0.0, np.inf), positive=True, typical=(0.6, 1.1))
WEIGHTING = Parameter("weighting", 1.0, (0.0, np.inf), positive=True, typical=(0.6, 1.1))


class Prospect(Preference):
    name = "prospect"

    noise: Literal["payoff", "utility"] = "payoff"  # what the logit compares

    def parameters(self, disturbances: tuple[str, ...] = ()) -> tuple[Parameter, ...]:
        return LOSS_AVERSION, CURVATURE, WEIGHTING

    def certainty_equivalent(self, gamble: Gamble, values: Values) -> np.ndarray:
        return _payoff(_utility(gamble, values), values)

    def index(self, gamble: Gamble, values: Values) -> np.ndarray:
        utility = _utility(gamble, values)
        return _payoff(utility, values) if self.noise == "payoff" else utility

    def from_index(self, index: np.ndarray, wealth: Number, values: Values) -> np.ndarray:
        return index if self.noise == "payoff" else _payoff(index, values)

    def temperature_unit(self, size: float, wealth: float, values: Values) -> Number:
        return size if self.noise == "payoff" else size ** values["curvature"]


def _utility(gamble: Gamble, values: Values) -> np.ndarray:
    """The rank-weighted mean of the outcomes' values."""
    payoffs, chances, weighting = gamble.payoffs, gamble.chances, values["weighting"]
    if np.any(weighting != 1):
        payoffs, chances = ranked(payoffs, chances)
        chances = _decision_weights(payoffs < 0, chances, weighting)
    sizes = power(np.abs(payoffs), values["curvature"])
    return (chances * sizes * np.where(payoffs < 0, -values["loss-aversion"], 1)).sum(0)


def _decision_weights(lost: np.ndarray, chances: np.ndarray, weighting: Number) -> np.ndarray:
    """Of ranked outcomes: what each adds to the weight of those further from zero on its side."""
    # Each side is summed apart, since 1 - p would lose the digits that the weights magnify.
    worse, better = before(chances), before(chances[::-1])[::-1]
    beyond, within = np.where(lost, worse, better), np.where(lost, better, worse)
    reached = _weight(beyond + chances, within, weighting)
    weights = reached.copy()
    weights[1:] -= reached[:-1] * lost[1:]
    weights[:-1] -= reached[1:] * ~lost[:-1]
    return weights


def _weight(chance: np.ndarray, rest: np.ndarray, weighting: Number) -> np.ndarray:
    """exp(-(-ln p)^weighting), for p = chance / (chance + rest)."""
    possible = chance > 0
    return possible * np.exp(-power(np.log1p(rest / np.where(possible, chance, 1)), weighting))


def _payoff(utility: np.ndarray, values: Values) -> np.ndarray:
    """The sure payoff that has this utility."""
    lost = utility < 0
    sizes = power(utility / np.where(lost, -values["loss-aversion"], 1), 1 / values["curvature"])
    return np.where(lost, -sizes, sizes)


def power(base: np.ndarray, exponent: Number) -> np.ndarray:
    """Several times quicker than `**`, which is slowest at the common base of 0."""
    zero = base == 0
    return np.exp(exponent * np.log(base + zero)) * ~zero
