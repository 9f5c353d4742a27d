"""A finite MDP, and episodes drawn from it."""

import zlib
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError

MOST_STEPS = 1_000_000


class Edition:
    """Stands for an MDP's arrays until they are edited, as the key of what is worked out."""


@dataclass(frozen=True, eq=False)
class FiniteMDP:
    """Each action has a few outcomes. A successor equal to `states` ends the episode."""

    successors: np.ndarray  # [state, action, outcome] integers
    probabilities: np.ndarray  # [state, action, outcome]
    features: np.ndarray  # [state, action, outcome, feature]
    feature_names: tuple[str, ...]
    start: np.ndarray  # [state]
    horizon: int | None = None  # None: only a terminal outcome ends an episode
    available: np.ndarray | None = None  # [state, action] booleans; None: every action is
    wealth: np.ndarray | None = None  # [state]: what `crra` adds to a payoff
    disturbances: np.ndarray | None = None  # [state, action, outcome]: place in the names, or -1
    disturbance_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        shape = self.successors.shape
        found = self.probabilities.shape, self.features.shape, self.start.shape
        expected = shape, (*shape, len(self.feature_names)), shape[:1]
        if len(shape) != 3 or found != expected:
            raise InputError(f"Probabilities, features and start are {found}, not {expected}.")
        if self.successors.min() < 0 or self.successors.max() > self.states:
            raise InputError(f"Successors must lie between 0 and {self.states}.")
        if self.horizon is not None and not 1 <= self.horizon <= MOST_STEPS:
            raise InputError(f"The horizon must be from 1 to {MOST_STEPS:,}, not {self.horizon:,}.")
        self._check_options()
        valid = np.isclose(self.probabilities.sum(-1), 1) | ~self.allowed
        valid &= (self.probabilities >= 0).all(-1)
        if not valid.all():
            state, action = np.argwhere(~valid)[0]
            raise InputError(
                f"The transitions of state {state}, action {action} are not probabilities: "
                f"they must be at least 0 and sum to 1."
            )
        if not np.isclose(self.start.sum(), 1) or self.start.min() < 0:
            raise InputError("The start must give each state a probability, and sum to 1.")
        if not np.isfinite(self.features).all():
            raise InputError("The features of an MDP must be finite.")

    def _check_options(self) -> None:
        for name, axes in ("available", 2), ("wealth", 1), ("disturbances", 3):
            given, shape = getattr(self, name), self.successors.shape[:axes]
            if given is not None and given.shape != shape:
                raise InputError(f"The shape of `{name}` is {given.shape}, not {shape}.")
        if not self.allowed.any(1).all():
            raise InputError(f"State {self.allowed.any(1).argmin()} has no available action.")
        if self.wealth is not None and not np.isfinite(self.wealth).all():
            raise InputError("The wealth of an MDP must be finite.")
        named, count = self.disturbances, len(self.disturbance_names)
        if named is not None and (named.min() < -1 or named.max() >= count):
            raise InputError(f"Disturbances must lie between -1 and {count - 1}.")

    @classmethod
    def from_dense(
        cls,
        transitions: np.ndarray,
        features: np.ndarray,
        feature_names: tuple[str, ...],
        start: np.ndarray,
        horizon: int | None = None,
    ) -> Self:
        """From transitions [action, state, next] and features [action, state, (next,) feature].

        A last extra column of `transitions` is the chance that the episode ends.
        """
        shape = transitions.shape
        if len(shape) != 3 or shape[2] - shape[1] not in (0, 1):
            raise InputError(f"Transitions must be [action, state, next], not {shape}.")
        if features.shape[:-1] not in (shape, shape[:2]):
            raise InputError(f"Features {features.shape} do not fit transitions {shape}.")
        per_move = features if features.ndim == 4 else features[:, :, None]
        per_move = np.broadcast_to(per_move, (*shape, features.shape[-1])).swapaxes(0, 1)
        chances = transitions.swapaxes(0, 1)
        states, actions, after = np.nonzero(chances)
        pairs = states * shape[0] + actions
        places = np.arange(len(pairs)) - np.searchsorted(pairs, pairs)
        kept = np.zeros((*chances.shape[:2], places.max(initial=0) + 1), int)
        odds = np.zeros(kept.shape)
        kept[states, actions, places], odds[states, actions, places] = (
            after,
            chances[states, actions, after],
        )
        picked = np.take_along_axis(per_move, kept[..., None], 2)
        return cls(kept, odds, picked, feature_names, start, horizon)

    def refresh(self) -> None:
        """If an array has been edited in place, forget what was worked out from it."""
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        arrays = (np.ascontiguousarray(a) for a in parts.values() if isinstance(a, np.ndarray))
        checksums, cached = [zlib.crc32(array.data) for array in arrays], vars(self)
        if cached.get("_checksums") != checksums:
            for name in cached.keys() - parts.keys():
                del cached[name]
            self.__post_init__()
            cached["_checksums"] = checksums

    @cached_property
    def edition(self) -> Edition:
        return Edition()

    @property
    def states(self) -> int:
        return self.successors.shape[0]

    @property
    def actions(self) -> int:
        return self.successors.shape[1]

    @cached_property
    def allowed(self) -> np.ndarray:
        """[state, action]: `available`, whether or not it was given."""
        if self.available is None:
            return np.ones(self.successors.shape[:2], bool)
        return np.asarray(self.available, bool)

    @cached_property
    def arrivals(self) -> sparse.csr_array:
        """[state, move]: sums flat moves (state, action, outcome) by where they arrive."""
        moves = np.arange(self.successors.size)
        entries = np.ones(len(moves)), (self.successors.ravel(), moves)
        return sparse.csr_array(entries, (self.states + 1, len(moves)))[:-1]

    @cached_property
    def arrivals_laid(self) -> sparse.csr_array:
        """`arrivals`, for moves in the order (action, outcome, state)."""
        moves = np.arange(self.successors.size).reshape(self.successors.shape)
        return self.arrivals[:, moves.transpose(1, 2, 0).ravel()]

    def among(self, kept: np.ndarray, numbers: np.ndarray, start: np.ndarray) -> Self:
        """With only the states that `kept` picks. `numbers` [state + 1] renumbers successors."""
        names = "probabilities", "features", "available", "wealth", "disturbances"
        parts = {n: values[kept] for n in names if (values := getattr(self, n)) is not None}
        return replace(self, successors=numbers[self.successors[kept]], start=start, **parts)

    def sample(self, policy: np.ndarray, count: int, rng: np.random.Generator) -> Episodes:
        """Episodes under a policy [step, state, action] or [state, action]; needs a horizon."""
        if self.horizon is None:
            raise InputError("Sampling from an MDP needs its horizon.")
        self.refresh()
        if self.available is not None:
            policy = policy * self.allowed
            if not policy.any(-1).all():
                raise InputError("In some state, the policy takes no available action.")
            policy = policy / policy.sum(-1, keepdims=True)
        policy = np.broadcast_to(policy, (self.horizon, self.states, self.actions))
        state, moves = rng.choice(self.states, count, p=self.start), []
        for choices in policy:
            live, state = state < self.states, state % self.states
            action = draw(choices[state], rng)
            outcome = draw(self.probabilities[state, action], rng)
            moves.append((live, state, action, outcome))
            state = np.where(live, self.successors[state, action, outcome], self.states)
        live, *move = np.array(moves).transpose(1, 2, 0)
        state, action, outcome = (part[live > 0] for part in move)
        return Episodes(
            observations=state[:, None].astype(float),
            actions=action,
            features=self.features[state, action, outcome],
            feature_names=self.feature_names,
            lengths=live.sum(1),
            cut_off=np.zeros(count, bool),
            clusters=np.arange(count),
            observation_names=("state",),
            categories=(0,),
        )


def reachable(mdp: FiniteMDP, states: np.ndarray) -> tuple[FiniteMDP, np.ndarray]:
    """The part of an MDP that starts from these states, and their numbers in it."""
    kept = np.zeros(mdp.states + 1, bool)
    kept[-1], new = True, np.unique(states)
    while len(new):
        kept[new] = True
        after = mdp.successors[new][(mdp.probabilities[new] > 0) & mdp.allowed[new, :, None]]
        new = np.unique(after[~kept[after]])
    numbers = np.where(kept, kept.cumsum() - 1, kept.sum() - 1)
    start = np.bincount(numbers[states], minlength=numbers[-1]) / len(states)
    return mdp.among(kept[:-1], numbers, start), numbers[states]


def draw(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One index from each row of probabilities, and never one that has none."""
    totals = probabilities.cumsum(1)
    return (totals <= rng.random((len(totals), 1)) * totals[:, -1:]).sum(1)
