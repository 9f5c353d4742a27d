"""The quickest tanh that is right to float32's rounding."""

import numpy as np
from numpy.lib.introspect import opt_func_info

FEWEST = 16_384  # numbers; work on fewer would never repay the half second of loading numba
_TARGET = opt_func_info("^tanh$", "float32").get("tanh", {}).get("ff", {}).get("current", "")
NUMPY_IS_QUICK = "AVX512" in _TARGET or "X86_V4" in _TARGET


def tanh(values: np.ndarray) -> None:
    """In place, on [unit, row]."""
    if NUMPY_IS_QUICK or values.size < FEWEST or values.dtype != "f4" or values.strides[1] != 4:
        np.tanh(values, out=values)
    else:
        from ragirl_ray.policies import compiled

        compiled.tanh(values)
