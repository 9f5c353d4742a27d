"""Decayed sums along the steps of arrays [..., step, episode]."""

import numpy as np


def traced(values: np.ndarray, decay: float) -> np.ndarray:
    """Adds to each step, in place, the decayed sum of those before."""
    for step in range(1, values.shape[-2] if decay else 0):
        values[..., step, :] += decay * values[..., step - 1, :]
    return values


def to_go(values: np.ndarray, decay: float = 1.0) -> np.ndarray:
    """Each step's decayed sum of itself and those after."""
    if decay == 1:
        return np.flip(np.flip(values, -2).cumsum(-2), -2)
    return np.flip(traced(np.flip(values.copy(), -2), decay), -2)
