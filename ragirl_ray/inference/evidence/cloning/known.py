"""A policy that is known only by what it gives for each logged row."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.inference.evidence.cloning.design import Design, with_history
from ragirl_ray.inference.evidence.observed import Transformed
from ragirl_ray.policies import Policy

ROUNDED = 0.02  # how far logged chances may sum from 1
LEAST_CHANCE = 1e-12  # stands for none, which has no logarithm


def probabilities_of(policy: Callable[..., Any], episodes: Episodes) -> np.ndarray:
    """What a function or torch module gives for [row, observed]: see `sources.Outputs`."""
    seen: Any = episodes.observations
    if (torch := sys.modules.get("torch")) and isinstance(policy, torch.nn.Module):
        like = next(policy.parameters(), torch.empty(0))
        with torch.no_grad():
            given = policy(torch.as_tensor(seen, dtype=like.dtype, device=like.device))
    else:
        given = policy(seen)
    given = getattr(given, "probs", given)  # a torch distribution
    if hasattr(given, "stddev"):
        given = given.mean, given.stddev
    if not episodes.discrete:
        if not isinstance(given, tuple) or len(given) != 2:
            raise InputError("policy: for continuous actions, return (mean, standard deviation).")
        mean, deviation = map(_array, given)
        mean = mean.reshape(len(mean), -1)
        if deviation.size == mean.size:
            deviation = deviation.reshape(mean.shape)
        return np.hstack(np.broadcast_arrays(mean, deviation))
    values = _array(given)
    are_logits = values.ndim == 2 and not _are_chances(values).all()
    return softmax(values, 1) if are_logits else values


def _array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, float)


def _are_chances(rows: np.ndarray) -> np.ndarray:
    return (rows >= 0).all(1) & (abs(rows.sum(1) - 1) <= ROUNDED)


@dataclass(frozen=True, eq=False)
class Given(Transformed):
    """Its gradient is taken in the ways that any network can move: each output's bias, the
    outputs mixed into each other, and terms that are linear in the observations."""

    design: Design
    outputs: np.ndarray  # [row, ...]: centred logits; or means, then log deviations

    @classmethod
    def of(cls, episodes: Episodes, given: np.ndarray) -> Self:
        _check(episodes, given)
        if episodes.discrete:
            outputs = np.log(np.maximum(given, LEAST_CHANCE))
            outputs -= outputs.mean(1, keepdims=True)
            passing = np.eye(given.shape[1])[1:] - np.eye(given.shape[1])[0]
        else:
            mean, deviation = np.split(given, 2, 1)
            outputs, passing = np.hstack([mean, np.log(deviation)]), np.eye(given.shape[1])
        design = Design.of(with_history(episodes, 1))
        head = np.pad(passing, ((0, 0), (0, design.width + 1)))
        return cls(Policy((), head, not episodes.discrete), design, outputs)

    @property
    def is_network(self) -> bool:
        return True

    @property
    def movable(self) -> np.ndarray:
        free = np.ones(self.policy.head.shape, bool)
        if self.policy.gaussian:  # many agents have one deviation for all states
            free[len(free) // 2 :, :-1] = False
        return free.ravel()

    def extended(self, episodes: Episodes) -> Episodes:
        rows = with_history(episodes, 1).observations
        return replace(episodes, observations=np.hstack([self.outputs, rows]))

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        outputs, rest = np.hsplit(rows, [self.outputs.shape[1]])
        return np.hstack([outputs, self.design(rest)])


def _check(episodes: Episodes, given: np.ndarray) -> None:
    actions, made = episodes.actions, episodes.choices
    if given.ndim != 2 or len(given) != len(actions):
        raise InputError(f"The policy gave the shape {given.shape} for {len(actions)} rows.")
    if not episodes.discrete:
        width = actions.shape[1]
        if given.shape[1] != 2 * width or not (
            np.isfinite(given).all() and given[:, width:].min() > 0
        ):
            raise InputError(f"The policy needs {width} mean(s), and as many deviations above 0.")
        return
    for fault, bad in (
        ("are not chances that sum to 1", ~_are_chances(given)),
        ("give no chance to the action taken", given[np.arange(len(given)), actions] <= 0),
    ):
        if len(rows := np.arange(len(bad))[made][bad[made]]):
            episode = np.searchsorted(episodes.starts, rows[0], "right")
            raise InputError(
                f"The policy's probabilities {fault}, at step {episodes.steps[rows[0]]} of episode "
                f"number {episode}. Give one for each action, in sorted order."
            )
