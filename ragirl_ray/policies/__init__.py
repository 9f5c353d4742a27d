"""Differentiable policies held as plain arrays: tanh layers under a linear head.

Arrays here put the row last, so that every sum over actions runs along whole vectors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import safetensors.numpy

from ragirl_ray.errors import InputError
from ragirl_ray.policies import continuous
from ragirl_ray.policies.body import Body
from ragirl_ray.policies.dense import product
from ragirl_ray.policies.tangent import Tangent

CHUNK = 2_500  # rows; this many keep the inner layers in the processor's cache
BARRIER = 1_000.0  # how far a mask lowers a logit: far enough for a probability of exactly 0


@dataclass(frozen=True, eq=False)
class Policy:
    """Each matrix is [output, input + 1], with the bias in its last column.

    A discrete head gives the logits of actions 1, 2, ...; action 0's logit is zero.
    `continuous` describes a Gaussian head's outputs.

    If `masked`, the last observed columns are 1 for each action that is allowed. The head reads
    their complements beside the last layer, and its weights on those hold the `BARRIER`.
    """

    hidden: tuple[np.ndarray, ...]
    head: np.ndarray
    gaussian: bool = False
    box: np.ndarray | None = None  # [low and high, dimension], either of which may be infinite
    masked: bool = False

    def __post_init__(self) -> None:
        shapes = [layer.shape for layer in self.hidden]
        shapes.append((len(self.head), self.head.shape[1] - self._masks))
        if any(a[0] + 1 != b[1] for a, b in zip(shapes, shapes[1:], strict=False)):
            raise InputError(f"A policy's layers do not fit together: {shapes}.")

    @property
    def _masks(self) -> int:
        return self.masked * (len(self.head) + 1)

    @property
    def _dimensions(self) -> int:
        return len(self.head) // 2 if self.box is None else self.box.shape[1]

    def forward(
        self, observations: np.ndarray, out: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """[row, observed] to the head's inputs and its outputs [output, row].

        The inputs are the basis [unit + 1, row], of which the last is 1. `out` may receive them.
        """
        count, kind = len(observations), self.head.dtype
        inner = [np.empty((layer.shape[1], min(count, CHUNK)), kind) for layer in self.hidden]
        basis = np.empty((self.head.shape[1], count), kind) if out is None else out
        outputs = np.empty((len(self.head), count), kind)
        for first in range(0, count, CHUNK):
            rows, part = observations[first : first + CHUNK], np.s_[:, first : first + CHUNK]
            self._fill([*(x[:, : len(rows)] for x in inner), basis[part]], rows)
            product(self.head, basis[part], outputs[part])
        return basis, outputs

    def tangent(self, observations: np.ndarray) -> Tangent:
        layers = *self.hidden, self.head
        inputs = [np.empty((m.shape[1], len(observations)), self.head.dtype) for m in layers]
        self._fill(inputs, observations)
        return Tangent(layers, inputs)

    def _fill(self, inputs: list[np.ndarray], observations: np.ndarray) -> None:
        """Writes each layer's inputs [unit + 1, row]."""
        for values in inputs:
            values[-1] = 1
        inputs[0][: observations.shape[1]] = observations.T
        if self.masked:
            inputs[-1][-1 - self._masks : -1] = 1 - observations.T[-self._masks :]
        for layer, below, above in zip(self.hidden, inputs, inputs[1:], strict=False):
            product(layer, below, above[: len(layer)], squash=True)

    def basis(self, observations: np.ndarray) -> np.ndarray:
        return self.forward(observations)[0]

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        """A part at a time, so that the basis of all the rows is never held."""
        firsts = range(0, max(len(observations), 1), CHUNK)
        parts = [self.forward(observations[first : first + CHUNK])[1] for first in firsts]
        return np.hstack(parts) if parts[1:] else parts[0]

    def probabilities(self, observations: np.ndarray) -> np.ndarray:
        """[row, observed] to [row, action], for a discrete policy."""
        return np.exp(log_softmax(self.outputs(observations))).T

    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.draw(self.outputs(observations), rng)

    def draw(self, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """[output, row] to an action for each row."""
        if self.gaussian:
            drawn = continuous.draw(outputs, self._dimensions, rng)
            return (drawn if self.box is None else continuous.squashed(drawn, self.box)).T
        totals = np.zeros((len(outputs) + 1, outputs.shape[1]), outputs.dtype)
        totals[1:] = outputs
        totals -= np.maximum.reduce(totals)
        np.exp(totals, out=totals)
        for below, total in pairwise(totals):  # faster than a cumulative sum down the rows
            total += below
        draw = rng.random(len(total), total.dtype) * total
        return np.add.reduce(draw >= totals[:-1], dtype=np.int32)

    def score(self, outputs: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actions' log-probabilities [row], and their slopes in the outputs [output, row]."""
        if self.box is not None:
            drawn, stretch = continuous.unsquashed(actions.T, self.box)
            log_density, slopes = continuous.score(outputs, drawn)
            return log_density - stretch.astype(log_density.dtype), slopes
        if self.gaussian:
            return continuous.score(outputs, actions.T)
        log_p = log_softmax(outputs)
        chosen = actions == np.arange(len(log_p))[:, None]
        return (log_p * chosen).sum(0), (chosen - np.exp(log_p))[1:]

    def layers(
        self, observations: np.ndarray, actions: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's inputs and slopes [unit, row], head first. Their product is its score."""
        tangent = self.tangent(observations)
        slopes = tangent.slopes(self.score(self.head @ tangent.inputs[-1], actions)[1])
        return list(zip(tangent.inputs, slopes, strict=True))[::-1]

    def information(self, outputs: np.ndarray, slips: float = 0.0) -> Iterator[continuous.Entry]:
        """The upper triangle of each row's Fisher matrix on the outputs, where it is not zero.

        `slips` is a share of discrete actions that is counted as if drawn evenly.
        """
        if self.gaussian:
            return continuous.information(outputs, self._dimensions)
        p, _ = self.curvature(outputs)
        p += slips * (1 / (len(p) + 1) - p)
        pairs = zip(*np.triu_indices(len(p)), strict=True)
        return ((i, j, p[i] * ((i == j) - p[j])) for i, j in pairs)

    def curvature(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """a and b [output, row], if uncorrelated: `information` is a_i ((i == j) - b_j)."""
        if self.gaussian:
            precision = np.exp(-2 * outputs[len(outputs) // 2 :])
            return np.concatenate([precision, np.full_like(precision, 2)]), 0 * outputs
        p = np.exp(log_softmax(outputs.astype(float)))[1:]  # 1 - p needs the digits
        return p, p

    def fisher(
        self, basis: np.ndarray, mass: np.ndarray | float = 1.0, slips: float = 0.0
    ) -> np.ndarray:
        """The head's exact Fisher matrix, over rows that count `mass` each."""
        fisher = np.zeros(2 * self.head.shape)
        for i, j, weights in self.information(self.head @ basis, slips):
            weighted = basis * (weights.astype(basis.dtype) * mass)
            fisher[i, :, j] = fisher[j, :, i] = weighted @ basis.T
        return fisher.reshape(self.head.size, -1)

    def moved(self, step: np.ndarray) -> Self:
        """This policy with a flat vector added to its head."""
        return replace(self, head=self.head + step.reshape(self.head.shape))

    def astype(self, dtype: type) -> Self:
        hidden: tuple[np.ndarray, ...] = tuple(layer.astype(dtype) for layer in self.hidden)
        return replace(self, hidden=hidden, head=self.head.astype(dtype))

    def watching(self, env: Any) -> Any:
        """A batched environment, with its observations as this policy's episodes hold them."""
        return env

    def arrays(self) -> dict[str, np.ndarray]:
        """docs/formats.md names them."""
        arrays = {f"hidden.{i}": layer for i, layer in enumerate(self.hidden)}
        arrays["gaussian" if self.gaussian else "masked" if self.masked else "softmax"] = self.head
        if self.box is not None:
            arrays["box"] = self.box
        return arrays

    def to_bytes(self) -> bytes:
        arrays = {name: np.ascontiguousarray(values) for name, values in self.arrays().items()}
        return safetensors.numpy.save(arrays)

    @staticmethod
    def from_bytes(data: bytes) -> "Policy":
        from ragirl_ray.policies.encoded import Encoded  # a subclass

        arrays = safetensors.numpy.load(data)
        depth = sum(name.startswith("hidden.") for name in arrays)
        hidden = tuple(arrays[f"hidden.{i}"] for i in range(depth))
        kind = next((name for name in ("gaussian", "masked") if name in arrays), "softmax")
        own = hidden, arrays[kind], kind == "gaussian", arrays.get("box"), kind == "masked"
        body = Body.among(arrays)
        return Encoded(*own, body=body, kept=arrays.get("kept")) if body.layers else Policy(*own)


def log_softmax(outputs: np.ndarray) -> np.ndarray:
    """A discrete head's outputs [action - 1, ...] to log-probabilities [action, ...]."""
    logits = np.concatenate([np.zeros_like(outputs[:1]), outputs])
    logits -= logits.real.max(0)
    return logits - np.log(np.exp(logits).sum(0))
