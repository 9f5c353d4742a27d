"""A network's derivatives on some rows, by hand: several times faster than autograd on a CPU."""

from collections.abc import Sequence

import numpy as np

from ragirl_ray.policies.dense import NOTHING, outer, product


class Tangent:
    """`layers` are a policy's matrices, head last, and `inputs` theirs [unit + 1, row]."""

    def __init__(self, layers: Sequence[np.ndarray], inputs: list[np.ndarray]) -> None:
        self.inputs = inputs
        sizes = [len(layer) for layer in layers[:-1]]
        self.links = [layer[:, :size] for layer, size in zip(layers[1:], sizes, strict=True)]
        self.hidden = [x[:size] for x, size in zip(inputs[1:], sizes, strict=True)]

    def slopes(self, of_outputs: np.ndarray) -> list[np.ndarray]:
        """Slopes in the outputs [output, row], to those in every layer's sums [unit, row]."""
        slopes = [of_outputs]
        for link, units in zip(self.links[::-1], self.hidden[::-1], strict=True):
            slopes.insert(0, product(link.T, slopes[0], through=units))
        return slopes

    def pull(self, of_outputs: np.ndarray) -> list[np.ndarray]:
        """The same, to those in every layer's matrix, summed over the rows."""
        return list(map(outer, self.slopes(of_outputs), self.inputs))

    def push(self, moves: list[np.ndarray]) -> np.ndarray:
        """A small move of every layer's matrix, to that of the outputs [output, row]."""
        above = [*self.hidden, NOTHING]
        change = product(moves[0], self.inputs[0], through=above[0])
        for link, move, x, units in zip(
            self.links, moves[1:], self.inputs[1:], above[1:], strict=True
        ):
            change = product(link, change, through=units)
            change += product(move, x, through=units)
        return change
