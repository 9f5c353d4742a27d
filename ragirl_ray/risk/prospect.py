"""Cumulative prospect theory (Tversky and Kahneman 1992)."""

from dataclasses import replace
from typing import Literal

import numpy as np

from ragirl_ray.risk.gamble import Gamble, Number, before, ranked, total
from ragirl_ray.risk.interface import Parameter, Preference, Values

LOSS_AVERSION = Parameter("loss-aversion", 1.0, (0.0, np.inf), positive=True, typical=(0.8, 2.5))
CURVATURE = Parameter("curvature", 1.0, (0.0, np.inf), positive=True, typical=(0.6, 1.1))
WEIGHTING = Parameter("weighting", 1.0, (0.0, np.inf), positive=True, typical=(0.6, 1.1))
ELEVATION = Parameter("elevation", 1.0, (0.0, np.inf), positive=True, typical=(0.7, 1.3))


class Prospect(Preference):
    name = "prospect"

    noise: Literal["payoff", "utility"] = "payoff"  # what the logit compares
    weights: Literal["prelec", "tversky-kahneman", "goldstein-einhorn"] = "prelec"  # of chances

    def parameters(self, disturbances: tuple[str, ...] = ()) -> tuple[Parameter, ...]:
        elevated = (ELEVATION,) * (self.weights == "goldstein-einhorn")
        return LOSS_AVERSION, CURVATURE, WEIGHTING, *elevated

    def departures(self) -> tuple[Parameter, ...]:
        """Prelec's second parameter, and a shape for losses apart from that of gains."""
        apart = [
            replace(p, name=f"loss-{p.name}", like=p.name, needs=(p.name, "loss-aversion"))
            for p in (CURVATURE, WEIGHTING, ELEVATION)[: 2 + (self.weights != "tversky-kahneman")]
        ]
        return *[replace(ELEVATION, needs=("weighting",))] * (self.weights == "prelec"), *apart

    def certainty_equivalent(self, gamble: Gamble, values: Values) -> np.ndarray:
        return _payoff(_utility(gamble, values, self.weights), values)

    def index(self, gamble: Gamble, values: Values) -> np.ndarray:
        utility = _utility(gamble, values, self.weights)
        return _payoff(utility, values) if self.noise == "payoff" else utility

    def from_index(self, index: np.ndarray, wealth: Number, values: Values) -> np.ndarray:
        return index if self.noise == "payoff" else _payoff(index, values)

    def temperature_unit(self, size: float, wealth: float, values: Values) -> Number:
        return size if self.noise == "payoff" else size ** values["curvature"]


def _utility(gamble: Gamble, values: Values, family: str) -> np.ndarray:
    """The rank-weighted mean of the outcomes' values."""
    payoffs, chances = gamble.payoffs, gamble.chances
    bends = (x for name, x in values.items() if name.endswith(("weighting", "elevation")))
    if any(np.any(each != 1) for each in bends):
        payoffs, chances = ranked(payoffs, chances)
        chances = decision_weights(payoffs < 0, chances, values, family)
    sizes = power(np.abs(payoffs), _sided("curvature", payoffs < 0, values))
    return total(chances, sizes * np.where(payoffs < 0, -values["loss-aversion"], 1))


def _sided(name: str, lost: np.ndarray, values: Values) -> Number:
    """A parameter of gains, which losses share unless they have their own."""
    gains = values.get(name, 1.0)
    return np.where(lost, values[f"loss-{name}"], gains) if f"loss-{name}" in values else gains


def decision_weights(
    lost: np.ndarray, chances: np.ndarray, values: Values, family: str
) -> np.ndarray:
    """Of ranked outcomes: what each adds to the weight of those further from zero on its side."""
    # Each side is summed apart, since 1 - p would lose the digits that the weights magnify.
    worse, better = before(chances), before(chances[::-1])[::-1]
    reach, rest = np.where(lost, worse, better) + chances, np.where(lost, better, worse)
    shape = (_sided(name, lost, values) for name in ("weighting", "elevation"))
    reached = (reach > 0) * _weight(family, rest / np.where(reach > 0, reach, 1), *shape)
    weights = reached.copy()
    weights[1:] -= reached[:-1] * lost[1:]
    weights[:-1] -= reached[1:] * ~lost[:-1]
    return weights


def _weight(family: str, against: np.ndarray, weighting: Number, elevation: Number) -> np.ndarray:
    """Of a chance p, from the odds `against` it, (1 - p) / p."""
    if family == "prelec":  # exp(-(-ln p)^weighting / elevation)
        return np.exp(-power(np.log1p(against), weighting) / elevation)
    bent = power(against, weighting)
    if family == "goldstein-einhorn":
        return elevation / (elevation + bent)
    return power(1 + against, 1 - weighting) / power(1 + bent, 1 / weighting)


def _payoff(utility: np.ndarray, values: Values) -> np.ndarray:
    """The sure payoff that has this utility."""
    lost = utility < 0
    scaled = utility / np.where(lost, -values["loss-aversion"], 1)
    sizes = power(scaled, 1 / _sided("curvature", lost, values))
    return np.where(lost, -sizes, sizes)


def power(base: np.ndarray, exponent: Number) -> np.ndarray:
    """Several times quicker than `**`. That and `log` are slowest at the common base of 0."""
    zero = base == 0
    if 16 * np.count_nonzero(zero) < zero.size and np.all(exponent > 0):
        with np.errstate(divide="ignore"):
            return np.exp(exponent * np.log(base))
    return np.exp(exponent * np.log(base + zero)) * ~zero
