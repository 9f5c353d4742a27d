"""A network's derivatives on some rows, by hand: several times faster than autograd on a CPU."""

from collections.abc import Sequence

import numpy as np


class Tangent:
    """`layers` are a policy's matrices, head last, and `inputs` theirs [unit + 1, row]."""

    def __init__(self, layers: Sequence[np.ndarray], inputs: list[np.ndarray]) -> None:
        self.inputs = inputs
        sizes = [len(layer) for layer in layers[:-1]]
        self.links = [layer[:, :size] for layer, size in zip(layers[1:], sizes, strict=True)]
        self.gains = [1 - x[:size] ** 2 for x, size in zip(inputs[1:], sizes, strict=True)]

    def slopes(self, of_outputs: np.ndarray) -> list[np.ndarray]:
        """Slopes in the outputs [output, row], to those in every layer's sums [unit, row]."""
        slopes = [of_outputs]
        for link, gain in zip(self.links[::-1], self.gains[::-1], strict=True):
            # BLAS is slow at an outer product.
            below = link.T @ slopes[0] if len(link) > 1 else link.T * slopes[0]
            below *= gain
            slopes.insert(0, below)
        return slopes

    def pull(self, of_outputs: np.ndarray) -> list[np.ndarray]:
        """The same, to those in every layer's matrix, summed over the rows."""
        return [s @ x.T for s, x in zip(self.slopes(of_outputs), self.inputs, strict=True)]

    def push(self, moves: list[np.ndarray]) -> np.ndarray:
        """A small move of every layer's matrix, to that of the outputs [output, row]."""
        change = moves[0] @ self.inputs[0]
        for move, x, link, gain in zip(
            moves[1:], self.inputs[1:], self.links, self.gains, strict=True
        ):
            change *= gain
            change = link @ change
            change += move @ x
        return change
