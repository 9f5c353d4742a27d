"""Intervals that hold where the gradient's slopes are themselves mostly noise."""

import numpy as np
from scipy.special import chdtr, chdtri

from ragirl_ray.stats.levels import PLAIN


def conditional_cutoff(share: float, spare: int) -> float:
    """Moreira's (2003) 95% cutoff for the rise of a continuously updated criterion.

    Noisy slopes let the spare moments pull the minimum about, so the criterion rises further on
    its way to the truth. With `share` as one moment's noise in a slope of squared length 1, the
    cutoff c has P(chi2(1) / c + share chi2(spare) < 1) = 0.95. It lies between those
    of one moment and of all of them.
    """
    if not share > 1e-6:
        return PLAIN
    cutoffs = np.geomspace(PLAIN, chdtri(spare + 1, 0.05), 60)
    nodes = (np.arange(200) + 0.5) / 200  # the root of the first term
    densities = np.sqrt(2 / np.pi * cutoffs)[:, None] * np.exp(-np.outer(cutoffs, nodes**2) / 2)
    chances = densities @ chdtr(spare, (1 - nodes**2) / share) / len(nodes)
    return float(np.interp(0.95, chances, cutoffs))
