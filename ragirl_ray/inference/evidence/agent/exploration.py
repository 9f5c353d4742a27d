"""Tells an agent's own hesitation from the actions that it takes at random (epsilon-greedy).

A random action says nothing of what the agent values, though the gradient method would read it as
being nearly as good as the best.
"""

import numpy as np

SAME = 1e-4  # chances that differ by less are equal, but for rounding
FLAT = 1.01  # a row whose floor is within this factor of the lowest is on it
FEWEST_ROWS, LEAST_SHARE = 20, 0.1  # of the distinct rows, on a floor that is no accident
MOST_RATE = 0.5  # past it, a floor may be that of a policy that is nearly even everywhere


def exploration_rate(chances: np.ndarray) -> float:
    """The share of actions that are drawn evenly, where chances [row, action] have a flat floor."""
    rows = np.unique(chances[(chances > 0).sum(1) > 1], axis=0)
    if not len(rows):
        return 0.0
    rates = (rows > 0).sum(1) * np.where(rows > 0, rows, 1).min(1)
    rate = float(rates.min())
    level = rows[rates <= FLAT * rate]
    # A soft choice between two may well have the same odds throughout, or those and even ones.
    turns = np.ptp(level.argmax(1)) > 0
    telling = (level > 0).sum(1).max() > 2 or (turns and (len(rows) > 3 or rates.max() < 1 - SAME))
    if not telling or rate < SAME or rate > 1 - SAME:
        return 0.0
    if is_certain(own_chances(rows, rate)):
        return rate
    wide = len(level) >= max(FEWEST_ROWS, LEAST_SHARE * len(rows))
    return rate if wide and rate <= MOST_RATE else 0.0


def own_chances(chances: np.ndarray, rate: float) -> np.ndarray:
    """[row, action], in the steps where it does not explore."""
    own = np.maximum(chances - rate * evenly(chances), 0) if rate else chances
    return own / own.sum(1, keepdims=True)


def evenly(chances: np.ndarray) -> np.ndarray:
    return (chances > 0) / (chances > 0).sum(1, keepdims=True)


def is_certain(chances: np.ndarray) -> bool:
    """Whether every row has only its best action, or several that tie."""
    best = chances > chances.max(1, keepdims=True) - SAME
    tied = best.sum(1) > 1
    return bool((best | (chances < SAME)).all() and not tied.all())
