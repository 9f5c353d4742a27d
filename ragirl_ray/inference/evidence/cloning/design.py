"""What a fitted policy sees: a log's observations, and perhaps its history, as a matrix."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.evidence.odds.counts import distinct, numbered
from ragirl_ray.inference.evidence.odds.states import MOST_STATES
from ragirl_ray.inference.evidence.sources import Family

Memory = Literal["", "step", "time left", "every step", "gathered features"]
CLOCKS: tuple[Memory, ...] = "step", "time left", "every step"  # ever finer functions of the step
MOST_LEVELS = 400  # of all categories together


def with_history(episodes: Episodes, gamma: float) -> Episodes:
    """Appends the step, and the discounted features gathered before it, to the observations.

    Continuous actions are standardised, which only moves the entropy by a constant per step.
    """
    gains = episodes.features * (gamma**episodes.steps)[:, None]
    before = gains.cumsum(0) - gains
    before -= np.repeat(before[episodes.starts], episodes.lengths, axis=0)
    actions = episodes.actions
    if not episodes.discrete:
        actions = (actions - actions.mean(0, float)) / _spread(actions)
        # A trace of noise keeps the likelihood finite in a state where the action never varies.
        actions = actions + np.random.default_rng(0).normal(0, 1e-5, actions.shape)
    observations = np.column_stack([episodes.observations, episodes.steps, before])
    features = episodes.features.astype(float, copy=False)
    return replace(episodes, observations=observations, actions=actions, features=features)


@dataclass(frozen=True, eq=False)
class Design:
    """Turns rows of `with_history` observations into a policy's inputs, whatever their units."""

    observed: int  # columns before the step
    steps: int
    states: np.ndarray | None  # [state, observed]: the distinct observations, where they are few
    levels: dict[int, np.ndarray]  # each category's codes
    centre: np.ndarray
    spread: np.ndarray
    family: Family = "linear"
    memory: Memory = ""

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        rows, observed = episodes.observations, -1 - len(episodes.feature_names)
        first = distinct(rows[:, :observed])[1]
        centre = rows.mean(0)
        # Signed by the first row, so that a column and its negative give the same inputs.
        spread = _spread(rows) * np.where(rows[0] < centre, -1, 1)
        return cls(
            observed=rows.shape[1] + observed,
            steps=int(episodes.lengths.max()),
            states=rows[first, :observed] if len(first) <= MOST_STATES else None,
            levels={column: np.unique(rows[:, column]) for column in episodes.categories},
            centre=centre,
            spread=spread,
        )

    @property
    def name(self) -> str:
        return f"{self.family} + {self.memory}" if self.memory else self.family

    @property
    def used(self) -> int:
        """How many of the leading columns it reads."""
        return self.observed + {"": 0, "gathered features": len(self.centre)}.get(self.memory, 1)

    @property
    def width(self) -> int:
        return self(self.centre[None]).shape[1]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """[row, column] to [row, input]."""
        # Rounded, so that a change of unit cannot steer a network's training elsewhere.
        scaled = ((rows - self.centre) / self.spread).round(5 if self.family == "mlp" else 12)
        base = self._one_hot(rows) if self.family == "table" else self._columns(rows, scaled)
        if not self.memory:
            return base
        step = rows[:, self.observed, None]
        if self.memory == "every step":
            return _crossed(base, step == np.arange(self.steps))
        # A policy changes most near the two ends of an episode.
        left = self.steps - 1 - step
        history = [scaled[:, self.observed, None], step == 0, left == 0, 0.5**left]
        if self.memory == "time left":  # the end is felt over 4, 16, ... steps too
            history += [(1 - 0.25**k) ** left for k in range(1, (self.steps.bit_length() + 1) // 2)]
        if self.memory == "gathered features":
            history.append(scaled[:, self.observed + 1 :])
        extra = np.hstack(history)
        if self.family == "mlp":
            return np.hstack([base, extra])
        return np.hstack([base, _crossed(base, extra), *[extra] * (self.family == "linear")])

    def state_numbers(self, rows: np.ndarray) -> np.ndarray:
        """Each row's place in `states`; past the end, for one that is not there."""
        assert self.states is not None
        return numbered(self.states, rows[:, : self.observed])

    def _one_hot(self, rows: np.ndarray) -> np.ndarray:
        assert self.states is not None
        return (self.state_numbers(rows)[:, None] == np.arange(len(self.states))).astype(float)

    def _columns(self, rows: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        numeric = [column for column in range(self.observed) if column not in self.levels]
        flags = [rows[:, column, None] == codes for column, codes in self.levels.items()]
        return np.hstack([scaled[:, numeric], *flags])


def _crossed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1)


def _spread(rows: np.ndarray) -> np.ndarray:
    return np.where(np.ptp(rows, axis=0) > 0, rows.std(0, float), 1)
