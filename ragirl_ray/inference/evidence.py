"""All that the estimators see: only what an outside observer could have."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pyarrow as pa

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Finding
from ragirl_ray.inference.odds.supplied import Finite
from ragirl_ray.inference.problem import Problem
from ragirl_ray.policies import Policy

if TYPE_CHECKING:  # a sweep's workers need no DuckDB
    from ragirl_ray.inference.cloning.simulation import Simulation
    from ragirl_ray.readers.books import Book

Family = Literal["table", "linear", "mlp"]
NEGLIGIBLE_TAIL = 0.005  # the mean discount at which episodes were cut off


@dataclass(frozen=True)
class Sample:
    """Episodes that need not fit in memory together. A log is a single shard."""

    episodes: int
    shards: Callable[[], Iterable[Episodes]]  # reads them anew on each call

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        return cls(len(episodes), lambda: [episodes])


@dataclass(frozen=True, eq=False)
class People:
    """Who made each decision: the episodes' clusters are the people."""

    labels: tuple[str, ...]  # [cluster]
    covariates: pa.Table  # [row]: the columns that `effects` name
    effects: tuple[str, ...] = ()  # each PARAMETER ~ FORMULA
    types: int | Literal["auto"] = 1


@dataclass(frozen=True, eq=False)
class Evidence:
    sample: Sample
    problem: Problem
    # The policy, where it is known; or else the family that the user vouches for.
    policy: Policy | None = None
    # [row, action]; for continuous actions, each one's mean and then each one's deviation.
    probabilities: np.ndarray | None = None
    family: Family | None = None
    # The odds, where they are known: a finite task, or an environment, by name until it is built.
    dynamics: "Finite | str | Simulation | None" = None
    # What the policy sees in each [step, state], where the observation space is finite.
    grid: np.ndarray | None = None
    people: People | None = None
    book: "Book | None" = None  # the features at any action, where no action moves the outcomes
    findings: tuple[Finding, ...] = ()  # of reading the log

    @cached_property
    def episodes(self) -> Episodes:
        """The first shard: the whole of a log."""
        return next(iter(self.sample.shards()))

    @property
    def finished(self) -> bool:
        """Whether what was cut off from the episodes is negligible."""
        episodes = self.episodes
        return np.mean(self.problem.gamma**episodes.lengths * episodes.cut_off) <= NEGLIGIBLE_TAIL

    @property
    def stated(self) -> bool:
        """Whether the odds come from a task file, so that the log may hold no outcomes."""
        return isinstance(self.dynamics, Finite) and self.dynamics.stated
