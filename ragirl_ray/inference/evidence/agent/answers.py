"""What a policy returns for some rows, as plain arrays: chances, or a Gaussian."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from ragirl_ray.errors import InputError

ROUNDED = 0.02  # how far logged chances may sum from 1


@dataclass(frozen=True, eq=False)
class Gaussian:
    """With a `box`, its draws are squashed into that as in `policies.continuous`."""

    mean: np.ndarray  # [row, dimension]
    deviation: np.ndarray  # likewise; all 0 for an agent that never varies
    box: np.ndarray | None = None  # [low and high, dimension]

    def squashed(self) -> Self:
        """Through tanh, which is the logistic function of twice the draw, from -1 to 1."""
        box = np.outer([-1.0, 1.0], np.ones(self.mean.shape[1]))
        return replace(self, mean=2 * self.mean, deviation=2 * self.deviation, box=box)

    def moved(self, shift: Any, scale: Any) -> Self:
        """The distribution of shift + scale * action, for a positive scale."""
        if self.box is not None:
            return replace(self, box=shift + scale * self.box)
        return replace(self, mean=shift + scale * self.mean, deviation=scale * self.deviation)


def array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def are_chances(rows: np.ndarray) -> np.ndarray:
    return (rows >= 0).all(1) & (abs(rows.sum(1) - 1) <= ROUNDED)


def chances_of(given: Any, sizes: Sequence[int], least: Any = 0) -> np.ndarray:
    """[row, action], with an action for each combination of dimensions that have these `sizes`.

    `least` is each dimension's first value, for a policy that returns the action itself.
    """
    if type(given).__name__ == "Independent":
        given = given.base_dist
    if type(given).__name__ == "Bernoulli":
        ones = array(given.probs).astype(float)
        given = np.stack([1 - ones, ones], -1)
    given = getattr(given, "probs", given)  # a torch distribution
    first: Any = given[0] if isinstance(given, list | tuple) and given else 0
    if hasattr(first, "probs") or np.ndim(first) > 1:
        return _joint([chances_of(part, ()) for part in given])
    values = array(given)
    if values.dtype.kind not in "biuf" or not values.ndim:
        raise InputError(
            f"policy: for discrete actions, return chances or logits, not {type(given).__name__}."
        )
    if values.ndim == 3:
        return _joint([chances_of(part, ()) for part in values.swapaxes(0, 1)])
    if values.size == len(values) * len(sizes) and (values.ndim == 1 or not (values % 1).any()):
        return _certain(values.reshape(len(values), -1) - np.ravel(least), sizes)
    values = values.astype(float)
    if values.ndim != 2 or are_chances(values).all():
        return values
    if len(sizes) > 1 and values.shape[1] == sum(sizes):
        if sum(sizes) == prod(sizes):
            raise InputError("policy: return a list, with the logits of each dimension apart.")
        return chances_of(np.split(values, np.cumsum(sizes)[:-1], 1), ())
    return softmax(values, 1)


def _joint(parts: list[np.ndarray]) -> np.ndarray:
    """Of independent dimensions, with the last varying fastest."""
    return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), parts)


def _certain(actions: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    if (strange := (actions % 1 != 0) | (actions < 0) | (actions >= sizes)).any():
        raise InputError(
            f"policy: it returned {actions[strange][0]:g}, which is none of the actions. Return "
            "each row's action, or the chance of every action."
        )
    return np.eye(prod(sizes))[np.ravel_multi_index(tuple(actions.T.astype(int)), sizes)]


def gaussian_of(given: Any) -> Gaussian:
    """From (mean, deviation), a torch distribution, or the actions themselves."""
    kind = type(given).__name__
    if isinstance(given, Gaussian):
        return given
    if kind == "Independent":
        return gaussian_of(given.base_dist)
    if hasattr(given, "transforms"):
        return reduce(_transformed, given.transforms, gaussian_of(given.base_dist))
    if kind == "Normal" or (
        kind == "MultivariateNormal" and not np.tril(array(given.scale_tril), -1).any()
    ):
        given = given.mean, given.stddev
    parts = list(map(array, given if isinstance(given, tuple) else (given, 0)))
    if len(parts) != 2 or any(part.dtype.kind not in "iuf" for part in parts):
        raise InputError(
            "policy: for continuous actions, return (mean, standard deviation), an uncorrelated "
            f"torch Normal, or the actions, and not {kind}."
        )
    mean, deviation = (part.astype(float) for part in parts)
    mean = mean.reshape(len(np.atleast_1d(mean)), -1)
    if deviation.size == mean.size:
        deviation = deviation.reshape(mean.shape)
    return Gaussian(mean, np.broadcast_to(deviation, mean.shape))


def _transformed(gaussian: Gaussian, transform: Any) -> Gaussian:
    kind = type(transform).__name__
    if kind == "ComposeTransform":
        return reduce(_transformed, transform.parts, gaussian)
    if kind == "AffineTransform" and (array(transform.scale) > 0).all():
        return gaussian.moved(array(transform.loc).ravel(), array(transform.scale).ravel())
    if kind == "TanhTransform" and gaussian.box is None:
        return gaussian.squashed()
    if kind == "SigmoidTransform" and gaussian.box is None:
        return gaussian.moved(0, 0.5).squashed().moved(0.5, 0.5)
    raise InputError(f"policy: a Normal may be squashed once and rescaled, and this has a {kind}.")
