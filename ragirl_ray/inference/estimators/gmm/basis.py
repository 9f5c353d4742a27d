"""The functions of the state and the step that a critic's values are linear in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.policies import Policy, log_softmax

MOST_KNOTS, MOST_INPUTS, RANDOM_UNITS = 6, 512, 48
# How many components are kept of each group of `_candidates`, the clock first.
COMPONENTS = 1, 24, 4, 24, 24
LEAST_VARIANCE = 1e-5  # of a standardised candidate, that earlier ones must leave unexplained


@dataclass(frozen=True, eq=False)
class Basis:
    """Each function of the state is multiplied by each tent: a linear spline in the steps left."""

    policy: Policy
    clock: np.ndarray  # [step]: the discounted steps left; constant where there is no horizon
    random: np.ndarray  # [unit, input + 1]: a fixed tanh layer, for policies that have none
    projection: np.ndarray  # [function, candidate]: makes the functions orthonormal
    tents: np.ndarray  # [step, knot]
    complete: bool  # no candidate adds anything to the functions, as where states are few

    @classmethod
    def of(
        cls, policy: Policy, pilot: Episodes, horizon: int | None, gamma: float, most: int
    ) -> Self:
        """With at most `most` products of a function and a tent."""
        tents = _tents(horizon or 1, min(MOST_KNOTS, max(int(most**0.5), 1)))
        clock = np.cumsum(gamma ** np.arange(horizon or 1, dtype=float))[::-1]
        random = _random_layer(_thinned(pilot.observations.T))
        groups = _candidates(policy, clock, random, pilot)
        projection, left = _components(groups, max(most // tents.shape[1], 1))
        return cls(policy, clock, random, projection, tents, left < LEAST_VARIANCE)

    @property
    def shape(self) -> tuple[int, int]:
        """The knots, and the functions of the state."""
        return self.tents.shape[1], len(self.projection)

    def states(self, batch: Episodes) -> np.ndarray:
        """[function, step, episode], with zeros after each episode's end."""
        candidates = np.concatenate(_candidates(self.policy, self.clock, self.random, batch))
        return batch.by_step(self.projection @ candidates)

    def times(self, batch: Episodes) -> np.ndarray:
        """[step, knot]"""
        return self.tents.take(np.arange(len(batch.live)), 0, mode="clip")


def _tents(horizon: int, count: int) -> np.ndarray:
    """Values change fastest near the horizon, so the knots are spaced geometrically from it."""
    knots = np.maximum(np.geomspace(1, horizon, count).round(), np.arange(count) + 1)[:horizon]
    left = np.arange(horizon, 0, -1)
    if horizon <= count:
        return np.eye(horizon)
    return np.transpose([np.interp(left, knots, row) for row in np.eye(count)])


def _thinned(values: np.ndarray) -> np.ndarray:
    """Evenly spaced columns of [column, row], where there are too many."""
    return values[:: len(values) // MOST_INPUTS + 1].astype(float, copy=False)


def _random_layer(inputs: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    slopes = rng.normal(size=(RANDOM_UNITS, len(inputs))) * _scales(inputs)
    slopes /= np.sqrt(max(len(inputs), 1))
    return np.column_stack([slopes, rng.normal(size=RANDOM_UNITS) - slopes @ inputs.mean(1)])


def _candidates(
    policy: Policy, clock: np.ndarray, random: np.ndarray, batch: Episodes
) -> list[np.ndarray]:
    """Groups [candidate, row]: 1, the clock, what the policy sees, does and computes, and more."""
    inputs, (hidden, outputs) = _thinned(batch.observations.T), policy.forward(batch.observations)
    return [
        np.ones((1, len(batch.actions))),
        clock.take(batch.steps, mode="clip")[None],
        inputs,
        outputs if policy.gaussian else np.exp(log_softmax(outputs)),
        _thinned(hidden),
        np.tanh(random[:, :-1] @ inputs + random[:, -1:]),
    ]


def _components(groups: list[np.ndarray], count: int) -> tuple[np.ndarray, float]:
    """[function, candidate]: 1, and the principal components of what each group adds to those
    before. Also the largest share of a candidate's variance that they leave out.
    """
    candidates = np.concatenate(groups, dtype=float)
    means, scales = candidates.mean(1), _scales(candidates)
    candidates = (candidates - means[:, None]) * scales[:, None]
    correlations = candidates @ candidates.T / candidates.shape[1]
    kept, edges = np.empty((0, len(means))), np.cumsum([len(group) for group in groups])
    for first, last, most in zip(edges, edges[1:], COMPONENTS, strict=False):
        own = np.eye(len(means))[first:last]
        own -= own @ correlations @ kept.T @ kept
        variances, axes = np.linalg.eigh(own @ correlations @ own.T)
        best = np.flatnonzero(variances > LEAST_VARIANCE)[::-1][:most]
        kept = np.vstack([kept, (axes[:, best] / np.sqrt(variances[best])).T @ own])
    kept = kept[: count - 1]
    left = np.diag(correlations) - np.sum((kept @ correlations) ** 2, 0)
    kept *= scales
    kept[:, 0] = -kept @ means
    return np.vstack([np.eye(1, len(means)), kept]), float(left.max())


def _scales(values: np.ndarray) -> np.ndarray:
    """[column]: one over the deviation of [column, row]; 0 where that is only rounding."""
    deviations = values.std(1)
    varies = deviations > 1e-6 * np.abs(values).max(1)
    return varies / np.where(varies, deviations, 1)
