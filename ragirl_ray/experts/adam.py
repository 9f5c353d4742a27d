"""Adam (Kingma and Ba 2015) on a network's matrices, in NumPy: torch costs more than the sums."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

MINIBATCHES, FEWEST_ROWS = 8, 64  # in a pass; in a minibatch


@dataclass
class Adam:
    mean: np.ndarray | float = 0.0  # of the flat gradient
    square: np.ndarray | float = 0.0
    steps: int = 0

    def ascend(self, layers: Sequence[np.ndarray], gradient: list[np.ndarray], rate: float) -> None:
        """Moves the layers in place."""
        whole, self.steps = flat(gradient), self.steps + 1
        self.mean = 0.9 * self.mean + 0.1 * whole
        self.square = 0.999 * self.square + 0.001 * whole**2
        rate *= (1 - 0.999**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        step = rate * self.mean / (np.sqrt(self.square) + 1e-8)
        for layer, part in zip(layers, layered(step, layers), strict=True):
            layer += part


def minibatches(rows: int, passes: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    for _ in range(passes):
        count = min(max(rows // FEWEST_ROWS, 1), MINIBATCHES)
        yield from np.array_split(rng.permutation(rows), count)


def flat(layers: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([layer.ravel() for layer in layers])


def layered(vector: np.ndarray, like: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The inverse of `flat`, as views."""
    parts, first = [], 0
    for layer in like:
        parts.append(vector[first : first + layer.size].reshape(layer.shape))
        first += layer.size
    return parts
