"""A layer's products with many rows, which are most of the time of a rollout and of training.

BLAS is tuned for large matrices, and would leave the tanh to a second pass through memory.
"""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

SINGLE = np.dtype("f4")
FEWEST = 256  # rows; work on fewer would never repay the half second of loading numba
UNITS = 64  # the most that `lanes.WIDTH` is; with less, BLAS is as quick at `outer`


def product(
    matrix: np.ndarray, inputs: np.ndarray, out: np.ndarray | None = None, squash: bool = False
) -> np.ndarray:
    """`matrix @ inputs` [unit, row], or with `squash` its tanh. `out` must not overlap `inputs`."""
    (lines, rows), (units, wanted) = inputs.shape, matrix.shape
    out = np.empty((units, rows), np.result_type(matrix, inputs)) if out is None else out
    if (wanted, out.shape) == (lines, (units, rows)) and _suit(inputs, matrix, out):
        if inputs.strides[1] == out.strides[1] == 4:
            _compiled().product(matrix, inputs, out, squash)
            return out
        if out.strides[0] == 4 and units >= UNITS:  # it is a transpose
            _compiled().product(inputs.T, matrix.T.copy(), out.T, squash)
            return out
    if lines == wanted == 1:  # BLAS is slow at an outer product
        np.multiply(matrix, inputs, out=out)
    else:
        np.matmul(matrix, inputs, out=out)
    return np.tanh(out, out=out) if squash else out


def outer(slopes: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """`slopes @ inputs.T`: the sum over rows of the outer products of two [unit, row]."""
    fit = len(slopes) >= UNITS and slopes.shape[1] == inputs.shape[1]
    if not (fit and _suit(inputs, slopes) and _compiled().WIDTH == UNITS):
        return slopes @ inputs.T
    _compiled().add_outer(slopes, inputs, total := np.zeros((len(inputs), len(slopes)), "f4"))
    return total.T


def _suit(inputs: np.ndarray, *others: np.ndarray) -> bool:
    return inputs.shape[1] >= FEWEST and {x.dtype for x in (inputs, *others)} == {SINGLE}


@cache
def _compiled() -> Any:
    return import_module("ragirl_ray.policies.compiled")
