"""A network of any depth, held as plain arrays: dense, convolutional and LSTM layers.

Arrays here put the row first, and an image's channels last.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from ragirl_ray.errors import InputError

Memory = tuple[np.ndarray, np.ndarray]  # an LSTM's output and cell, each [row, unit]
PREFIX = "body."  # of its arrays' names in a policy's file


def _image(x: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The leading columns are pixels, and each further one becomes a constant channel."""
    pixels, rest = np.hsplit(x, [shape.prod()])
    planes = np.broadcast_to(rest[:, None, None], (len(x), *shape[:2], rest.shape[1]))
    return np.concatenate([pixels.reshape(len(x), *shape), planes], -1)


def _conv(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, stride: np.ndarray) -> np.ndarray:
    """`weight` is [output, channel, height, width]."""
    patches = sliding_window_view(x, weight.shape[2:], (1, 2))[:, :: stride[0], :: stride[1]]
    return np.tensordot(patches, weight, ((3, 4, 5), (1, 2, 3))) + bias


def _norm(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, eps: np.ndarray) -> np.ndarray:
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + eps) * weight + bias


def _lstm(x: np.ndarray, memory: Memory | None, weight: np.ndarray, bias: np.ndarray) -> Memory:
    """`weight` reads the input and then the last output. The gates are in PyTorch's order."""
    output, cell = memory or np.zeros((2, len(x), len(bias) // 4), x.dtype)
    write, keep, news, read = np.hsplit(np.hstack([x, output]) @ weight.T + bias, 4)
    cell = expit(keep) * cell + expit(write) * np.tanh(news)
    return expit(read) * np.tanh(cell), cell


KINDS: dict[str, Callable[..., np.ndarray]] = {
    "scale": lambda x, centre, spread: (x[:, : len(centre)] - centre) / spread,
    "image": _image,
    "pad": lambda x, widths: np.pad(x, [(0, 0), *widths, (0, 0)]),
    "conv": _conv,
    "flatten": lambda x: x.reshape(len(x), -1),
    "dense": lambda x, weight, bias: x @ weight.T + bias,
    "norm": _norm,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "elu": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "silu": lambda x: x * expit(x),
}


class Layer(NamedTuple):
    kind: str  # one of `KINDS`, or "lstm"
    arrays: dict[str, np.ndarray] = {}


@dataclass(frozen=True, eq=False)
class Body:
    """At most one of its layers is an LSTM."""

    layers: tuple[Layer, ...]

    def __call__(
        self, observations: np.ndarray, memory: Memory | None = None
    ) -> tuple[np.ndarray, Memory | None]:
        """[row, observed] to [row, unit], and what to remember for those rows' next step."""
        x = observations
        for kind, arrays in self.layers:
            if kind == "lstm":
                x, _ = memory = _lstm(x, memory, **arrays)
            else:
                x = KINDS[kind](x, **arrays)
        return x, memory

    def has(self, kind: str) -> bool:
        return any(layer.kind == kind for layer in self.layers)

    def arrays(self) -> dict[str, np.ndarray]:
        """Named body.PLACE.KIND.NAME. A layer that has no array is marked by an empty one."""
        return {
            f"{PREFIX}{place}.{kind}.{name}": array
            for place, (kind, arrays) in enumerate(self.layers)
            for name, array in (arrays or {"": np.zeros(0, np.float32)}).items()
        }

    @classmethod
    def among(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        layers: dict[int, Any] = {}
        for key in (key for key in arrays if key.startswith(PREFIX)):
            _, place, kind, name = key.split(".")
            if kind not in (*KINDS, "lstm"):
                raise InputError(f"The policy has a layer of the unknown kind {kind!r}.")
            own = layers.setdefault(int(place), Layer(kind, {})).arrays
            own.update({name: arrays[key]} if name else {})
        return cls(tuple(layers[place] for place in sorted(layers)))
