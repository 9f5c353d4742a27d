"""The noise of an estimate, from how far each independent cluster moves it."""

import numpy as np
from scipy.special import stdtrit

from ragirl_ray.stats.levels import UPPER


def squared_reach(influences: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[axis]: the squared half-width of a 95% interval, from influences [cluster, axis].

    `shares` are the clusters' expected shares of the variance. A cluster hides that share of its
    own error, and the shares give the degrees of freedom (Bell and McCaffrey's correction).
    """
    residuals = influences - shares * influences.sum(0)
    freedom = np.maximum(1 / (shares**2).sum(0) - 1, 1)
    return quantile(freedom) ** 2 * (residuals**2 / np.maximum(1 - shares, 0.01)).sum(0)


def tail_freedom(influences: np.ndarray) -> np.ndarray:
    """[axis]: Satterthwaite's degrees of freedom, which are few where few clusters dominate."""
    squares = influences**2
    with np.errstate(all="ignore"):
        excess = (squares**2).sum(0) / squares.sum(0) ** 2 - 1 / len(squares)
        return np.where(excess > 0, 2 / excess, np.inf)


def quantile(freedom: np.ndarray | float) -> np.ndarray:
    """Student's t at the upper end of a 95% interval."""
    return stdtrit(freedom, UPPER)
