"""Constant relative risk aversion, for a book whose reward is a return on its wealth."""

import numpy as np
from scipy.special import inv_boxcox

from ragirl_ray.risk import Measure
from ragirl_ray.risk.gamble import Number


class Relative(Measure):
    """`crra` as a measure of whole episodes, with a wealth of 1. The anchor is its value."""

    name = "crra"
    unit_power = 0

    @property
    def label(self) -> str:
        return self.name

    def anchor(self, outcomes: np.ndarray, mass: np.ndarray, aversion: Number) -> Number:
        mean = np.average(_utility(outcomes, aversion), weights=mass)
        return inv_boxcox(mean, 1 - aversion) - 1

    def utility(self, outcomes: np.ndarray, anchor: Number, aversion: Number) -> np.ndarray:
        return anchor + (1 + anchor) * _utility((outcomes - anchor) / (1 + anchor), aversion)


def _utility(returns: np.ndarray, aversion: Number) -> np.ndarray:
    """SciPy's `boxcox1p`, which takes several times as long."""
    power = np.where(aversion == 1, 1e-100, 1 - aversion)
    with np.errstate(all="ignore"):
        return np.expm1(power * np.log1p(returns)) / power
