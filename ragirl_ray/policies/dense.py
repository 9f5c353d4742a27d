"""A layer's products with many rows, which are most of the time of a rollout and of training.

BLAS is tuned for large matrices, and would leave the tanh to a second pass through memory. The
compiled loops check no bounds, so they get only arrays whose shapes and strides are checked here.
"""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

FEWEST = 256  # rows; work on fewer would never repay the half second of loading numba
NOTHING = np.empty((0, 0), np.float32)


def product(
    matrix: np.ndarray,
    inputs: np.ndarray,
    out: np.ndarray | None = None,
    squash: bool = False,
    through: np.ndarray = NOTHING,
) -> np.ndarray:
    """`matrix @ inputs` [unit, row]; `out` must not overlap `inputs`.

    `squash` takes its tanh. Or else it is multiplied by the slope of the tanh that gave `through`.
    """
    (lines, rows), (units, wanted) = inputs.shape, matrix.shape
    out = np.empty((units, rows), np.result_type(matrix, inputs)) if out is None else out
    fit = (wanted, out.shape) == (lines, (units, rows)) and matrix.dtype == NOTHING.dtype
    if fit and rows >= FEWEST and _packed(inputs):
        if _packed(out) and (
            through is NOTHING or (through.shape == out.shape and _packed(through))
        ):
            _module("compiled").product(matrix, inputs, out, squash, through)
            return out
        if through is NOTHING and _packed(out.T) and units >= _module("lanes").WIDTH:
            _module("compiled").product(inputs.T, matrix.T.copy(), out.T, squash, through)
            return out
    if lines == wanted == 1:  # BLAS is slow at an outer product
        np.multiply(matrix, inputs, out=out)
    else:
        np.matmul(matrix, inputs, out=out)
    if squash:
        return np.tanh(out, out=out)
    return out if through is NOTHING else np.multiply(out, 1 - through**2, out=out)


def outer(slopes: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """`slopes @ inputs.T`: the sum over rows of the outer products of two [unit, row]."""
    (units, rows), (lines, given) = slopes.shape, inputs.shape
    fit = rows == given >= FEWEST and _packed(slopes) and _packed(inputs)
    if not (fit and _module("lanes").AVX512):  # with fewer registers, BLAS is as quick
        return slopes @ inputs.T
    total, rest = np.zeros((units + 3, lines + 3), np.float32), rows % _module("lanes").REGISTER
    _module("compiled").add_outer(slopes, inputs, total)
    return total[:units, :lines] + slopes[:, rows - rest :] @ inputs[:, rows - rest :].T


def _packed(values: np.ndarray) -> bool:
    return values.strides[1] == 4 and values.dtype == NOTHING.dtype


@cache
def _module(name: str) -> Any:
    return import_module(f"{__package__}.{name}")
