"""A float32 tanh that numba vectorises. Without AVX-512, NumPy's is half the cost of a rollout."""

import contextlib

import numba
import numpy as np

# tanh(x) / x as a ratio of quartics in x^2, fitted to a relative error of 2e-8 up to the EDGE.
P = tuple(map(np.float32, [1, 1.338397725e-1, 3.498992531e-3, 2.066120602e-5, 1.341974742e-8]))
Q = tuple(map(np.float32, [1, 4.671729873e-1, 2.589019278e-2, 3.291032648e-4, 7.804698044e-7]))
EDGE = np.float32(9)


def tanh(values: np.ndarray) -> None:
    """In place, on [unit, row] whose rows may be part of longer ones."""
    (units, rows), stride = values.shape, values.strides[0] // values.itemsize
    span = np.lib.stride_tricks.as_strided(values, ((units - 1) * stride + rows,), (4,))
    _tanh(span, units, rows, stride)


@numba.njit(fastmath={"contract"}, error_model="numpy")
def _tanh(span: np.ndarray, units: int, rows: int, stride: int) -> None:
    for unit in range(units):
        line = span[unit * stride : unit * stride + rows]
        for i in range(rows):
            x = line[i]
            x = EDGE if x > EDGE else -EDGE if x < -EDGE else x  # which keeps a NaN
            s = x * x
            above = P[0] + s * (P[1] + s * (P[2] + s * (P[3] + s * P[4])))
            below = Q[0] + s * (Q[1] + s * (Q[2] + s * (Q[3] + s * Q[4])))
            line[i] = x * above / below


with contextlib.suppress(RuntimeError):  # no folder can be written, so each process compiles it
    _tanh.enable_caching()
