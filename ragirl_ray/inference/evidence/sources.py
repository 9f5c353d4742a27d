"""Where the policy comes from, and where the odds do. `Finite` and `Simulation` are odds too."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from ragirl_ray.policies import Policy

if TYPE_CHECKING:  # a sweep's workers need no DuckDB
    from ragirl_ray.readers.books import Book

Family = Literal["table", "linear", "mlp"]


@dataclass(frozen=True, eq=False)
class Network:
    """The policy's weights are known, and it reads the observations as they are."""

    policy: Policy
    grid: np.ndarray | None = None  # [step, state, observed]: all it can see, if that is finite


@dataclass(frozen=True, eq=False)
class Outputs:
    """The policy is known by what it gave in each row of the log."""

    values: np.ndarray  # [row, action]; for continuous actions, the means and then the deviations
    box: np.ndarray | None = None  # [low and high, dimension] that such draws are squashed into


@dataclass(frozen=True, eq=False)
class Played(Outputs):
    """ragirl ran the agent itself, so the recording needs no check."""

    nudged: bool = False  # the agent is greedy, and all the variation in its actions is ragirl's
    switches: np.ndarray | None = None  # [row, observed]: where its choice changes, if that is near
    table: np.ndarray | None = None  # [step, state, action]: its chances, where the odds are known


@dataclass(frozen=True)
class Unknown:
    """The policy must be cloned from the log."""

    family: Family | None = None  # the one that the user vouches for


@dataclass(frozen=True)
class Drawn:
    """The odds show only in the outcomes that the episodes drew."""


@dataclass(frozen=True)
class Environment:
    """The odds are an environment's, which is built once the log's actions are known."""

    name: str


@dataclass(frozen=True, eq=False)
class Exogenous:
    """No action moves the outcomes, so the features are known at any other action too."""

    book: "Book"
