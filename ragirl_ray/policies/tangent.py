"""A network's derivatives on some rows, by hand: several times faster than autograd on a CPU."""

from collections.abc import Sequence

import numpy as np

from ragirl_ray.policies.dense import outer, product


class Tangent:
    """`layers` are a policy's matrices, head last, and `inputs` theirs [unit + 1, row]."""

    def __init__(self, layers: Sequence[np.ndarray], inputs: list[np.ndarray]) -> None:
        self.inputs = inputs
        sizes = [len(layer) for layer in layers[:-1]]
        self.links = [layer[:, :size] for layer, size in zip(layers[1:], sizes, strict=True)]
        self.gains = [np.square(x[:size]) for x, size in zip(inputs[1:], sizes, strict=True)]
        for gain in self.gains:
            np.subtract(1, gain, out=gain)

    def slopes(self, of_outputs: np.ndarray) -> list[np.ndarray]:
        """Slopes in the outputs [output, row], to those in every layer's sums [unit, row]."""
        slopes = [of_outputs]
        for link, gain in zip(self.links[::-1], self.gains[::-1], strict=True):
            below = product(link.T, slopes[0])
            below *= gain
            slopes.insert(0, below)
        return slopes

    def pull(self, of_outputs: np.ndarray) -> list[np.ndarray]:
        """The same, to those in every layer's matrix, summed over the rows."""
        return list(map(outer, self.slopes(of_outputs), self.inputs))

    def push(self, moves: list[np.ndarray]) -> np.ndarray:
        """A small move of every layer's matrix, to that of the outputs [output, row]."""
        change = product(moves[0], self.inputs[0])
        for move, x, link, gain in zip(
            moves[1:], self.inputs[1:], self.links, self.gains, strict=True
        ):
            change *= gain
            change = product(link, change)
            change += product(move, x)
        return change
