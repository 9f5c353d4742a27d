"""`dense`'s products for float32, with the tanh taken while the sums are still in registers."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from ragirl_ray.policies.lanes import WIDTH, at_least, at_most, filled, load, store

# tanh(x) / x as a ratio of quartics in x^2, fitted to a relative error of 2e-8 up to the EDGE.
P = 1.0, 1.338397725e-1, 3.498992531e-3, 2.066120602e-5, 1.341974742e-8
Q = 1.0, 4.671729873e-1, 2.589019278e-2, 3.291032648e-4, 7.804698044e-7
EDGE = 9.0
READ = numba.types.Array(numba.float32, 2, "A", readonly=True)
BLOCK = 96  # rows; transposed, they stay in the first-level cache


def _compiled(*signature: Any) -> Callable[[Any], Any]:
    """Once, for arrays of any layout, and kept on disk."""

    def decorate(function: Any) -> Any:
        function = numba.njit(function)
        with contextlib.suppress(RuntimeError):  # no folder can be written
            function.enable_caching()
        function.compile(signature)
        function.disable_compile()
        return function

    return decorate


@numba.njit(inline="always")
def _quartic(c: Any, s: Any) -> Any:
    upper = filled(c[2]) + s * (filled(c[3]) + s * filled(c[4]))
    return filled(c[0]) + s * (filled(c[1]) + s * upper)


@numba.njit
def _tanh(x: Any) -> Any:
    x = at_least(at_most(x, filled(EDGE)), filled(-EDGE))
    return x * _quartic(P, x * x) / _quartic(Q, x * x)


@_compiled(READ, READ, numba.float32[:, :], numba.boolean)
def product(matrix: np.ndarray, inputs: np.ndarray, out: np.ndarray, squash: bool) -> None:
    """Four units by `WIDTH` rows at a time. The last such tile overlaps the one before it."""
    last, rows = len(matrix) - 1, inputs.shape[1]
    panel = np.empty((matrix.shape[1], WIDTH), np.float32)
    for start in range(0, rows, WIDTH):
        first = min(start, rows - WIDTH)
        for line in range(len(panel)):  # lines 2^n bytes apart would evict each other
            store(panel, line, 0, load(inputs, line, first))
        for i in range(0, len(matrix), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = b = c = d = filled(0.0)
            for line in range(len(panel)):
                x = load(panel, line, 0)
                a, b = a + filled(matrix[i, line]) * x, b + filled(matrix[j, line]) * x
                c, d = c + filled(matrix[k, line]) * x, d + filled(matrix[m, line]) * x
            if squash:
                a, b, c, d = _tanh(a), _tanh(b), _tanh(c), _tanh(d)
            store(out, i, first, a)
            store(out, j, first, b)
            store(out, k, first, c)
            store(out, m, first, d)


@_compiled(READ, READ, numba.float32[:, ::1])
def add_outer(slopes: np.ndarray, inputs: np.ndarray, total: np.ndarray) -> None:
    """Adds `inputs @ slopes.T` to `total`. The slopes need `WIDTH` units or more."""
    turned, part = np.empty((BLOCK, len(slopes)), np.float32), np.empty_like(total)
    for first in range(0, slopes.shape[1], BLOCK):
        block = slopes[:, first : first + BLOCK]
        for unit in range(len(block)):
            for row in range(block.shape[1]):
                turned[row, unit] = block[unit, row]
        product(inputs[:, first : first + BLOCK], turned, part, False)
        for line in range(len(total)):
            for unit in range(len(block)):
                total[line, unit] += part[line, unit]
