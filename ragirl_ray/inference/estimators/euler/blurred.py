"""Bounds that noise in the executed actions has blurred, so that no two rows tie at them.

They show in what was known before acting: past some point, a stronger signal brings no larger
position. Rows are set aside by that signal, never by their own noise, so setting aside too many
costs precision and adds no bias.
"""

import numpy as np
import scipy

from ragirl_ray.stats.levels import FEW, REJECTED

SHARES = np.arange(0.05, 0.91, 0.05)  # of the rows, that may lie at a bound
FLAT = 0.5  # of the slope over all rows


def is_foretold(values: np.ndarray, known: np.ndarray) -> bool:
    return _foretold(values, known) is not None


def _foretold(values: np.ndarray, known: np.ndarray) -> np.ndarray | None:
    """The fit of `known` [decision, regressor], a constant first, if it passes the F test."""
    solution, _, rank, _ = np.linalg.lstsq(known, values, 1e-8)
    fitted, freedom = known @ solution, (rank - 1, len(values) - rank)
    if min(freedom) < 1 or not np.ptp(values):
        return None
    left = np.var(values - fitted)
    explained = (values.var() - left) / freedom[0]
    return fitted if explained > scipy.stats.f.isf(REJECTED, *freedom) * left / freedom[1] else None


def saturated(values: np.ndarray, known: np.ndarray, tolerance: float) -> np.ndarray:
    """[decision]: whether `known` foretells a value at which `values` have stopped following it.

    Where many lie within `tolerance` of their extreme, that bound is sharp and is left alone.
    """
    found = np.zeros(len(values), bool)
    if (foretold := _foretold(values, known)) is None:
        return found
    for side in (1, -1):
        if np.mean(side * values <= np.min(side * values) + tolerance) > FEW:
            continue
        order = np.argsort(side * foretold, kind="stable")
        ends = [order[: int(share * len(order))] for share in SHARES]
        flat = [end for end in ends if _is_flat(foretold[end], values[end])]
        found[flat[-1] if flat else []] = True
    return found


def _is_flat(x: np.ndarray, y: np.ndarray) -> bool:
    if len(x) < 3 or np.ptp(x) <= 1e-9 * np.abs(x).max():
        return False
    line = scipy.stats.linregress(x, y)
    return bool(line.slope < min(FLAT, 1 - scipy.stats.norm.isf(REJECTED) * line.stderr))
