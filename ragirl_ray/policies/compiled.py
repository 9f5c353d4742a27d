"""`dense`'s products for float32, with the tanh taken while the sums are still in registers."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from ragirl_ray.policies.lanes import (
    REGISTER,
    WIDTH,
    at_least,
    at_most,
    filled,
    load,
    store,
    summed,
)

# tanh(x) / x as a ratio of quartics in x^2, fitted to a relative error of 2e-8 up to the EDGE.
P = 1.0, 1.338397725e-1, 3.498992531e-3, 2.066120602e-5, 1.341974742e-8
Q = 1.0, 4.671729873e-1, 2.589019278e-2, 3.291032648e-4, 7.804698044e-7
EDGE = 9.0
READ = numba.types.Array(numba.float32, 2, "A", readonly=True)
BLOCK = 1_280  # rows; four units of them stay in the first-level cache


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


@numba.njit
def _all(number: float) -> Any:
    return filled(number, WIDTH)


@numba.njit
def _quartic(c: Any, s: Any) -> Any:
    return _all(c[0]) + s * (_all(c[1]) + s * (_all(c[2]) + s * (_all(c[3]) + s * _all(c[4]))))


@numba.njit
def _tanh(x: Any) -> Any:
    x = at_least(at_most(x, _all(EDGE)), _all(-EDGE))
    return x * _quartic(P, x * x) / _quartic(Q, x * x)


@numba.njit
def _gain(tanh: Any) -> Any:
    return _all(1.0) - tanh * tanh


@numba.njit
def _four(first: int, count: int) -> Any:
    """Indices from `first` on, where those past the end repeat the last."""
    return first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)


@_compiled(READ, READ, numba.float32[:, :], numba.boolean, READ)
def product(
    matrix: np.ndarray, inputs: np.ndarray, out: np.ndarray, squash: bool, through: np.ndarray
) -> None:
    """Four units by `WIDTH` rows at a time. The last such tile overlaps the one before it."""
    rows, panel = inputs.shape[1], np.empty((len(inputs), WIDTH), np.float32)
    for start in range(0, rows, WIDTH):
        first = min(start, rows - WIDTH)
        for line in range(len(panel)):  # lines 2^n bytes apart would evict each other
            store(panel, line, 0, load(inputs, line, first, WIDTH))
        for unit in range(0, len(matrix), 4):
            i, j, k, m = _four(unit, len(matrix))
            a = b = c = d = _all(0.0)
            for line in range(len(panel)):
                x = load(panel, line, 0, WIDTH)
                a, b = a + _all(matrix[i, line]) * x, b + _all(matrix[j, line]) * x
                c, d = c + _all(matrix[k, line]) * x, d + _all(matrix[m, line]) * x
            if squash:
                a, b, c, d = _tanh(a), _tanh(b), _tanh(c), _tanh(d)
            elif len(through):
                a = a * _gain(load(through, i, first, WIDTH))
                b = b * _gain(load(through, j, first, WIDTH))
                c = c * _gain(load(through, k, first, WIDTH))
                d = d * _gain(load(through, m, first, WIDTH))
            store(out, i, first, a)
            store(out, j, first, b)
            store(out, k, first, c)
            store(out, m, first, d)


@numba.njit(inline="always")
def _registers(array: np.ndarray, lines: Any, first: int) -> Any:
    a, b = load(array, lines[0], first, REGISTER), load(array, lines[1], first, REGISTER)
    return a, b, load(array, lines[2], first, REGISTER), load(array, lines[3], first, REGISTER)


@numba.njit
def _plus(sums: Any, s: Any, x: Any) -> Any:
    return sums[0] + s * x[0], sums[1] + s * x[1], sums[2] + s * x[2], sums[3] + s * x[3]


@_compiled(READ, READ, numba.float32[:, ::1])
def add_outer(slopes: np.ndarray, inputs: np.ndarray, total: np.ndarray) -> None:
    """Adds `slopes @ inputs.T`, four by four. `total` has room for both rounded up to that."""
    whole, zero = inputs.shape[1] // REGISTER * REGISTER, filled(0.0, REGISTER)
    for start in range(0, whole, BLOCK):
        for unit in range(0, len(slopes), 4):
            for line in range(0, len(inputs), 4):
                units, lines = _four(unit, len(slopes)), _four(line, len(inputs))
                a = b = c = d = zero, zero, zero, zero
                for first in range(start, min(start + BLOCK, whole), REGISTER):
                    s, x = _registers(slopes, units, first), _registers(inputs, lines, first)
                    a, b = _plus(a, s[0], x), _plus(b, s[1], x)
                    c, d = _plus(c, s[2], x), _plus(d, s[3], x)
                for i, sums in enumerate((a, b, c, d)):
                    for j, lanes in enumerate(sums):
                        total[unit + i, line + j] += summed(lanes)
