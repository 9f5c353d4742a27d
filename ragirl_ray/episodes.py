"""The one batch type: whole episodes, one row per decision, episode after episode."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from ragirl_ray.errors import InputError

MOST_FEATURES = 24  # that can be inverted: the work grows with the number of their pairs


@dataclass(frozen=True, eq=False)
class Episodes:
    """A row's features are the outcome of that row's action."""

    observations: np.ndarray  # [row, observed]; a category is held as a whole-number code
    actions: np.ndarray  # [row] integers from 0, or [row, dimension] floats
    features: np.ndarray  # [row, feature]
    feature_names: tuple[str, ...]
    lengths: np.ndarray  # [episode]
    cut_off: np.ndarray  # [episode]: stopped by the observer, rather than finished
    clusters: np.ndarray  # [episode] integers from 0: the independent unit
    observation_names: tuple[str, ...] = ()  # empty where the columns have no names
    categories: tuple[int, ...] = ()  # the columns of `observations` that are categories
    action_labels: tuple[str, ...] = ()  # the user's names for actions 0, 1, ...
    siblings: int = 1  # this many episodes in a row share the environment's random draws
    markov: bool = False  # siblings with equal observations are in the same state
    decided: np.ndarray | None = None  # [row]: false where the action is a placeholder; None: none

    def __post_init__(self) -> None:
        if not len(self.lengths) or self.lengths.min() < 1:
            raise InputError("There must be at least one episode, and each needs a step.")
        rows, count = int(self.lengths.sum()), len(self.lengths)
        expected = {
            "observations": (rows, self.observations.shape[-1]),
            "actions": (rows,) if self.discrete else (rows, self.actions.shape[-1]),
            "features": (rows, len(self.feature_names)),
            "cut_off": (count,),
            "clusters": (count,),
            **({} if self.decided is None else {"decided": (rows,)}),
        }
        for name, shape in expected.items():
            if getattr(self, name).shape != shape:
                raise InputError(f"{name} has shape {getattr(self, name).shape}, not {shape}.")
        for name in ("observations", "actions", "features"):
            values = getattr(self, name)
            if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
                raise InputError(f"{name} is not finite in row {np.argwhere(~finite)[0, 0]}.")
        if len(set(self.feature_names)) < max(len(self.feature_names), 1):
            raise InputError(f"Features need distinct names; these are {self.feature_names}.")
        if self.discrete and self.actions.min() < 0:
            raise InputError("Discrete actions are numbered from 0.")
        if count % self.siblings:
            raise InputError(f"{count} episodes do not form groups of {self.siblings}.")

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def discrete(self) -> bool:
        return self.actions.dtype.kind in "iu"

    @property
    def choices(self) -> np.ndarray | slice:
        """Picks the rows that hold a decision."""
        return slice(None) if self.decided is None else self.decided

    @cached_property
    def starts(self) -> np.ndarray:
        """[episode]: each episode's first row."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def steps(self) -> np.ndarray:
        """[row]: each row's step within its episode, from 0."""
        return np.arange(len(self.actions)) - np.repeat(self.starts, self.lengths)

    @cached_property
    def live(self) -> np.ndarray:
        """[step, episode]: whether the episode has that step."""
        return np.arange(self.lengths.max())[:, None] < self.lengths

    @cached_property
    def apart(self) -> np.ndarray:
        """[k - 1, episode, step]: whether it sees otherwise than its sibling k places on."""
        size, seen, live = self.siblings, self.padded(self.observations.T), self.live.T
        apart = np.empty((size - 1, *live.shape), bool)
        for k in range(1, size):
            # Comparing across groups too wastes work, but whole arrays are faster than pieces.
            differ = (seen[:, k:] != seen[:, :-k]).any(0) | (live[k:] != live[:-k])
            for i in range(size - k):
                apart[k - 1, i::size] = apart[-k, i + k :: size] = differ[i::size]
        return apart

    def distinct_views(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that no earlier sibling repeats at their step, and each row's place in those."""
        size, steps = self.siblings, np.arange(len(self.live))
        rows = self.starts[:, None] + steps
        for k in range(1, size):
            for i in range(size - k):
                np.copyto(rows[i + k :: size], rows[i::size], where=~self.apart[k - 1, i::size])
        rows = rows.ravel() if rows.size == len(self.actions) else rows[self.live.T]
        firsts, places = np.flatnonzero(rows == np.arange(len(rows))), np.empty_like(rows)
        places[firsts] = np.arange(len(firsts))
        return firsts, places.take(rows)

    def padded(self, values: np.ndarray) -> np.ndarray:
        """[..., row] to [..., episode, step], with zeros after each episode's end."""
        shape = (*values.shape[:-1], *self.live.T.shape)
        if self.live.size == values.shape[-1]:
            return values.reshape(shape)
        padded = np.zeros(shape, values.dtype)
        padded[..., self.live.T] = values
        return padded

    def by_step(self, values: np.ndarray) -> np.ndarray:
        """[..., row] to [..., step, episode], with zeros after each episode's end."""
        return np.ascontiguousarray(self.padded(values).swapaxes(-1, -2))

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """[..., step, episode] to [..., row]: the inverse of `by_step`."""
        padded = values.swapaxes(-1, -2)
        if self.live.size == len(self.actions):
            return padded.reshape(*values.shape[:-2], self.live.size)
        return padded[..., self.live.T]

    def select(self, index: np.ndarray | slice) -> Self:
        """The episodes that a slice, a mask or a list of positions picks."""
        lengths, starts = self.lengths[index], self.starts[index]
        rows: np.ndarray | slice
        if isinstance(index, slice) and index.step is None:
            rows = slice(starts[0], starts[-1] + lengths[-1])
        else:
            rows = np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
            rows = rows + np.arange(len(rows))
        return replace(
            self,
            observations=self.observations[rows],
            actions=self.actions[rows],
            features=self.features[rows],
            lengths=lengths,
            cut_off=self.cut_off[index],
            clusters=self.clusters[index],
            decided=None if self.decided is None else self.decided[rows],
        )

    def spaced(self, rows: int) -> Self:
        """Evenly spaced sibling groups, of about this many rows in all; never just a handful."""
        groups, size = len(self) // self.siblings, self.siblings
        if (count := max(groups * rows // len(self.actions), 6)) >= groups:
            return self
        firsts = np.linspace(0, groups - 1, count).astype(int) * size
        return self.select((firsts[:, None] + np.arange(size)).ravel())

    def batches(self, rows: int) -> Iterator[Self]:
        """Consecutive batches of whole sibling groups, of about `rows` rows once padded."""
        groups = len(self) // self.siblings
        count = -(-groups // max(rows // (int(self.lengths.max()) * self.siblings), 2))
        edges = np.linspace(0, groups, count + 1).astype(int) * self.siblings
        for first, last in zip(edges, edges[1:], strict=False):
            yield self.select(slice(first, last))

    def to_arrow(self, first_episode: int = 0) -> pa.Table:
        """One flat row per decision; docs/formats.md describes the columns."""
        names = self.observation_names or map(str, range(self.observations.shape[1]))
        numbers = first_episode + np.arange(len(self), dtype=np.int32)
        columns = {
            "episode": np.repeat(numbers, self.lengths),
            "step": self.steps.astype(np.int32),
            "cluster": np.repeat(self.clusters.astype(np.int32), self.lengths),
            "cut_off": np.repeat(self.cut_off, self.lengths),
            **{f"obs_{n}": c for n, c in zip(names, self.observations.T, strict=True)},
            **(
                {"action": self.actions}
                if self.discrete
                else {f"action_{i}": c for i, c in enumerate(self.actions.T)}
            ),
            **{f"feature_{n}": c for n, c in zip(self.feature_names, self.features.T, strict=True)},
            **({} if self.decided is None else {"decided": self.decided}),
        }
        notes = {
            name: getattr(self, name)
            for name in ("observation_names", "categories", "action_labels", "siblings", "markov")
        }
        return pa.table(columns, metadata={"ragirl": json.dumps(notes)})

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        """The inverse of `to_arrow`, for rows in the order that it wrote them."""

        def named(prefix: str) -> list[str]:
            return [name for name in table.column_names if name.startswith(prefix)]

        def stacked(prefix: str) -> np.ndarray:
            names = named(prefix)
            chunks = [np.asarray(chunk) for name in names for chunk in table[name].chunks]
            return np.concatenate(chunks or [np.empty(0)]).reshape(len(names), len(table)).T

        starts = np.flatnonzero(table["step"].to_numpy() == 0)
        stored = json.loads((table.schema.metadata or {}).get(b"ragirl", "{}"))
        notes: dict = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
        return cls(
            observations=stacked("obs_"),
            actions=stacked("action_") if named("action_") else table["action"].to_numpy(),
            features=stacked("feature_"),
            feature_names=tuple(name.removeprefix("feature_") for name in named("feature_")),
            lengths=np.diff(starts, append=len(table)),
            cut_off=table["cut_off"].take(starts).to_numpy(),
            clusters=table["cluster"].take(starts).to_numpy(),
            decided=table["decided"].to_numpy() if "decided" in table.column_names else None,
            **notes,
        )
