"""The decision maker's policy as the gradient method sees it, whoever supplied or fitted it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.policies import Policy

BATCH_ROWS = 50_000  # enough to spread NumPy's overhead, and few enough to stay in cache
PILOT_ENTRIES = 6_000_000  # rows times the head's entries, which bounds the work


@dataclass(frozen=True, eq=False)
class Observed:
    """A network whose weights are known, and which reads the observations as they are."""

    policy: Policy

    fitted: ClassVar[bool] = False  # to these same episodes, which adds its own noise

    @property
    def name(self) -> str:
        return "known"

    @property
    def is_network(self) -> bool:
        """Whether a log shows it to be one, which may have stopped short in ways that J misses."""
        return False

    @property
    def movable(self) -> np.ndarray:
        """[head entry]: the ways in which the decision maker could have acted otherwise."""
        return np.ones(self.policy.head.size, bool)

    def shown(self, episodes: Episodes) -> Iterator[Episodes]:
        """A shard in batches whose observations are the policy's inputs."""
        yield episodes

    def pilot(self, episodes: Episodes) -> Episodes:
        """A fair part of a shard, as `shown` gives it. A policy that seldom varies needs much."""
        return next(episodes.batches(max(PILOT_ENTRIES // self.policy.head.size, BATCH_ROWS)))

    def on_grid(self, grid: np.ndarray) -> np.ndarray:
        """What is seen in each [step, state] to the policy's inputs [step * state, input]."""
        return grid.reshape(grid.shape[0] * grid.shape[1], -1)

    def fisher(self, basis: np.ndarray, mass: np.ndarray | float = 1.0) -> np.ndarray:
        return self.policy.fisher(basis, mass) * np.outer(self.movable, self.movable)


@dataclass(frozen=True, eq=False)
class Transformed(Observed):
    """A policy whose inputs are computed from a whole log."""

    def extended(self, episodes: Episodes) -> Episodes:
        """The log with every column that `inputs` reads."""
        raise NotImplementedError

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def shown(self, episodes: Episodes) -> Iterator[Episodes]:
        return map(self._seen, self.extended(episodes).batches(BATCH_ROWS))

    def pilot(self, episodes: Episodes) -> Episodes:
        return self._seen(self.extended(episodes).spaced(BATCH_ROWS))

    def _seen(self, batch: Episodes) -> Episodes:
        inputs = self.inputs(batch.observations)
        return replace(batch, observations=inputs, observation_names=(), categories=())
