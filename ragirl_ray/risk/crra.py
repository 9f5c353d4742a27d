"""Constant relative risk aversion: the power mean of wealth plus payoff, less wealth."""

from typing import Literal

import numpy as np

from ragirl_ray.risk.gamble import Gamble, Number, exponential_mean
from ragirl_ray.risk.interface import Parameter, Preference, Values

RUIN = -1e12  # stands for the log of nothing


class CRRA(Preference):
    """Utility is ((W + x)^(1 - aversion) - 1) / (1 - aversion), and log(W + x) at 1."""

    name = "crra"
    requires = "wealth plus payoff to be at least 0: give the task a `wealth`"

    noise: Literal["payoff", "utility"] = "payoff"  # what the logit compares

    def parameters(self, disturbances: tuple[str, ...] = ()) -> tuple[Parameter, ...]:
        return (Parameter("aversion", typical=(-0.3, 0.8)),)

    def certainty_equivalent(self, gamble: Gamble, values: Values) -> np.ndarray:
        return np.exp(_log_equivalent(gamble, values)) - gamble.wealth

    def index(self, gamble: Gamble, values: Values) -> np.ndarray:
        if self.noise == "payoff":
            return self.certainty_equivalent(gamble, values)
        power = _power(values)
        exponent = np.minimum(power * _log_equivalent(gamble, values), 500)
        return np.where(_near_log(power), np.expm1(exponent), np.exp(exponent)) / power

    def from_index(self, index: np.ndarray, wealth: Number, values: Values) -> np.ndarray:
        if self.noise == "payoff":
            return index
        power = _power(values)
        logs = np.where(_near_log(power), np.log1p(power * index), np.log(power * index))
        return np.exp(logs / power) - wealth

    def temperature_unit(self, size: float, wealth: float, values: Values) -> Number:
        return size if self.noise == "payoff" else size * (wealth + size) ** -values["aversion"]

    def scale_free(self, wealth: np.ndarray | None) -> bool:
        return wealth is None or not wealth.any()


def _log_equivalent(gamble: Gamble, values: Values) -> np.ndarray:
    """The log of wealth plus the certainty equivalent; NaN where a debt is possible."""
    held = gamble.wealth + gamble.payoffs
    ruined = np.abs(held) <= 1e-12 * np.abs(gamble.wealth)  # all is lost, up to rounding
    logs = np.where(ruined, RUIN, np.log(np.where(held > 0, held, 1)))
    logs = np.where(ruined | (held > 0), logs, np.nan)
    return exponential_mean(logs, gamble.chances, 1 - values["aversion"])


def _power(values: Values) -> np.ndarray:
    return np.where(values["aversion"] == 1, 1e-100, 1 - values["aversion"])


def _near_log(power: np.ndarray) -> np.ndarray:
    """Where utility keeps its constant. A logit ignores it, and elsewhere it would cost digits."""
    return np.abs(power) < 0.1
