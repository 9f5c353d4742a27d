"""Dynamics that a user supplies in place of the logged outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.inference.evidence.odds.counts import distinct, numbered
from ragirl_ray.inference.evidence.sources import Environment
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.readers.arrays_file import read_npz


@dataclass(frozen=True, eq=False)
class Finite:
    mdp: FiniteMDP
    places: np.ndarray  # [state, observed]: what the log shows in each state
    has_start: bool = True
    stated: bool = False  # by a task file; the episodes then observe the state's number

    def numbers(self, observations: np.ndarray) -> np.ndarray:
        """Each row's state."""
        if self.stated:
            return observations[:, 0].astype(int)
        if observations.shape[1] != self.places.shape[1]:
            raise InputError(
                f"--dynamics describes a state by {self.places.shape[1]} number(s), and "
                f"{observations.shape[1]} are observed."
            )
        numbers = numbered(self.places, observations)
        if (strange := numbers >= len(self.places)).any():
            raise InputError(f"--dynamics has no state {observations[strange][0].tolist()}.")
        return numbers

    def adopt(self, episodes: Episodes) -> Episodes:
        """The episodes with the MDP's action numbers."""
        if self.stated:
            return episodes
        if episodes.categories and len(distinct(episodes.observations)[1]) != len(self.places):
            raise InputError("With --dynamics, number the states: some named ones never occur.")
        if episodes.lengths.max() > (self.mdp.horizon or np.inf):
            raise InputError(
                f"--dynamics has a horizon of {self.mdp.horizon}; the log runs longer."
            )
        return numbered_actions(episodes, self.mdp.actions)


def read_dynamics(source: FiniteMDP | str | Path, names: tuple[str, ...]) -> Finite | Environment:
    """A finite MDP with the log's features; or the name of an environment to simulate."""
    if isinstance(source, FiniteMDP):
        return Finite(_with_features(source, names), np.arange(source.states, dtype=float)[:, None])
    if Path(source).suffix.lower() != ".npz" and not Path(source).is_file():
        return Environment(str(source))
    arrays = read_npz(source, ("transitions", "features"))
    transitions, features = arrays["transitions"].astype(float), arrays["features"].astype(float)
    if transitions.ndim != 3 or not features.ndim:
        raise InputError(
            f"{source}: transitions must be [action, state, next], not {transitions.shape}."
        )
    count = transitions.shape[1]
    _check_optional(arrays, count, source)
    given = tuple(map(str, np.ravel(arrays.get("feature_names", names))))
    if features.shape[-1] != len(given):
        raise InputError(f"{source}: the last axis of features {features.shape} must be {given}.")
    start = arrays.get("start", np.full(count, 1 / count))
    horizon = int(arrays["horizon"].item()) if "horizon" in arrays else None
    mdp = FiniteMDP.from_dense(transitions, features, given, start, horizon)
    places = arrays.get("states", np.arange(count)).astype(float)
    if len(distinct(places.reshape(count, -1))[1]) != count:
        raise InputError(f"{source}: states must have {count} distinct rows.")
    return Finite(_with_features(mdp, names), places.reshape(count, -1), "start" in arrays)


def _check_optional(arrays: Mapping[str, np.ndarray], states: int, source: str | Path) -> None:
    for name in arrays.keys() & {"start", "states", "horizon"}:
        values = arrays[name]
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise InputError(f"{source}: {name} must hold finite numbers.")
        if name == "horizon" and (values.size != 1 or values.item() < 1 or values.item() % 1):
            raise InputError(f"{source}: horizon must be one whole number. Leave it out for none.")
        if name != "horizon" and values.shape[:1] != (states,):
            raise InputError(
                f"{source}: {name} {values.shape} needs a row for each of {states} states."
            )


def numbered_actions(episodes: Episodes, count: int, source: str = "--dynamics") -> Episodes:
    """Whole-number labels are the dynamics' own numbers; names take their sorted order."""
    if not episodes.discrete:
        raise InputError(f"{source} has discrete actions, and the log's are continuous.")
    labels = episodes.action_labels or tuple(map(str, range(episodes.actions.max() + 1)))
    if all(label.isdecimal() and int(label) < count for label in labels):
        return replace(episodes, actions=np.array(labels, int)[episodes.actions], action_labels=())
    if len(labels) != count:
        raise InputError(f"{source} has {count} actions, and the log's are {', '.join(labels)}.")
    return episodes


def _with_features(mdp: FiniteMDP, names: tuple[str, ...]) -> FiniteMDP:
    if missing := [name for name in names if name not in mdp.feature_names]:
        raise InputError(f"--dynamics has the features {mdp.feature_names}, but no {missing[0]!r}.")
    order = [mdp.feature_names.index(name) for name in names]
    return replace(mdp, features=mdp.features[..., order], feature_names=names)
