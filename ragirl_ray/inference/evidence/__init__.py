"""All that the estimators see: only what an outside observer could have."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Finding
from ragirl_ray.inference.evidence.cloning import Clone, Cloning, cloned
from ragirl_ray.inference.evidence.cloning.known import Given
from ragirl_ray.inference.evidence.cloning.simulation import Simulation
from ragirl_ray.inference.evidence.observed import Observed
from ragirl_ray.inference.evidence.odds import states
from ragirl_ray.inference.evidence.odds.states import States
from ragirl_ray.inference.evidence.odds.supplied import Finite
from ragirl_ray.inference.evidence.sample import Sample
from ragirl_ray.inference.evidence.sources import (
    Drawn,
    Environment,
    Exogenous,
    Network,
    Outputs,
    Unknown,
)
from ragirl_ray.model import Problem

NEGLIGIBLE_TAIL = 0.005  # the mean discount at which episodes were cut off

Odds = Drawn | Finite | Environment | Simulation | Exogenous


@dataclass(frozen=True, eq=False)
class People:
    """Who made each decision: the episodes' clusters are the people."""

    labels: tuple[str, ...]  # [cluster]
    covariates: pa.Table  # [row]: the columns that `effects` name
    effects: tuple[str, ...] = ()  # each PARAMETER ~ FORMULA
    types: int | Literal["auto"] = 1


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is derived from it is worked out when first needed, once for all estimators."""

    sample: Sample
    problem: Problem
    policy: Network | Outputs | Unknown = Unknown()
    odds: Odds = Drawn()
    people: People | None = None
    findings: tuple[Finding, ...] = ()  # of reading the log

    @cached_property
    def episodes(self) -> Episodes:
        """The first shard: the whole of a log."""
        return next(iter(self.sample.shards()))

    @property
    def is_log(self) -> bool:
        """Otherwise ragirl ran a known network itself, and needs no check of the recording."""
        return not isinstance(self.policy, Network)

    @property
    def drawn(self) -> bool:
        return isinstance(self.odds, Drawn)

    @property
    def stated(self) -> bool:
        """Whether the odds come from a task file, so that the log may hold no outcomes."""
        return isinstance(self.odds, Finite) and self.odds.stated

    @property
    def finished(self) -> bool:
        """Whether what was cut off from the episodes is negligible."""
        episodes = self.episodes
        return np.mean(self.problem.gamma**episodes.lengths * episodes.cut_off) <= NEGLIGIBLE_TAIL

    @cached_property
    def states(self) -> States | None:
        """Where they are few."""
        match self.odds, self.policy:
            case Finite() as odds, _:
                return states.supplied_states(self.sample, odds)
            case Drawn(), Network(policy, grid) if grid is not None:
                return states.gridded_states(self.sample, grid, len(policy.head) + 1)
            case Drawn(), Outputs() | Unknown() if self.episodes.discrete:
                return states.counted_states(self.episodes, int(self.episodes.actions.max()) + 1)
        return None

    @property
    def state_columns(self) -> dict[str, np.ndarray]:
        """[state]: each observed number that differs between states, and not with the step."""
        if self.stated or not self.states:
            return {}
        episodes, grid = self.episodes, self.states.grid
        return {
            name: grid[0, :, index]
            for index, name in enumerate(episodes.observation_names)
            if index not in episodes.categories and name not in episodes.feature_names
            if np.ptp(grid[0, :, index]) and not np.ptp(grid[..., index], axis=0).any()
        }

    @cached_property
    def observed(self) -> Observed:
        """The policy, as the gradient method sees it."""
        match self.policy:
            case Network(policy):
                return Observed(policy)
            case Outputs() as outputs:
                return Given.of(self.episodes, outputs)
        return self.cloning.clone

    @cached_property
    def seen(self) -> Episodes:
        """A fair part of the episodes, with that policy's inputs as their observations."""
        return self.observed.pilot(self.episodes)

    @property
    def clone(self) -> Clone | None:
        return self.cloning.clone if isinstance(self.policy, Unknown) else None

    @cached_property
    def cloning(self) -> Cloning:
        assert isinstance(self.policy, Unknown)
        episodes = self.episodes
        match self.odds:
            case Finite(task):
                actions = task.actions
            case Simulation() as simulation:
                actions = simulation.choices
            case _:
                actions = int(episodes.actions.max()) + 1 if episodes.discrete else 0
        can_sample = self.finished and self.drawn
        return cloned(episodes, self.problem.gamma, actions, self.policy.family, can_sample)

    @cached_property
    def simulated(self) -> tuple[list[Episodes], Episodes]:
        """The clone's episodes in the user's environment, as `Simulation.run` gives them."""
        assert isinstance(self.odds, Simulation) and self.clone
        return self.odds.run(self.clone.design, self.clone.policy)
