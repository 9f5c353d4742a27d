"""What a risk measure is: the expected utility of an outcome, measured from an anchor.

The objective is stationary in its anchor (a mean, a quantile), so a gradient may hold the anchor
still. The functions of a measure must accept complex arguments and branch on real parts only:
that is how the inverse gets exact Jacobians.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict

Number = Any  # a real or complex scalar, or an array that broadcasts


class Chain(Protocol):
    """A finite MDP under a policy. `mdp.chain.Chain` documents each member."""

    gamma: float
    flow: np.ndarray

    def ahead(self, rewards: Number, discount: float) -> np.ndarray: ...
    def visits(self, discount: float, carried: Number = None) -> np.ndarray: ...
    def total(self, values: np.ndarray) -> np.ndarray: ...
    def tilted(self, rewards: Number, rate: Number) -> tuple[np.ndarray, np.ndarray]: ...


class Measure(BaseModel, ABC):
    """A subclass's fields are its options."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: ClassVar[str]
    per_step: ClassVar[bool] = False  # it judges each step's reward; see `Quadratic`
    unit_power: ClassVar[int] = 1  # aversion is per unit of reward to this power
    limits: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of aversion

    def anchor(self, outcomes: np.ndarray, mass: np.ndarray, aversion: Number) -> Number:
        """The outcome that utility is measured from, for flat outcomes of the given mass."""
        return (outcomes * mass).sum() / mass.sum()

    @abstractmethod
    def utility(self, outcomes: np.ndarray, anchor: Number, aversion: Number) -> np.ndarray:
        """Its expectation at the anchor is the measure's value."""

    def exact(self, chain: Any, rewards: Number, aversion: Number) -> tuple[Number, np.ndarray]:
        """The value on a `Chain`, and its slope in the probability of each move.

        Optional. A measure without it is trained and inverted from sampled gradients.
        """
        raise NotImplementedError

    def gain(self, aversion: Number) -> Number:
        """Undoes any fading of the gradient as aversion, in units of 1 / spread, grows."""
        return 1.0

    @property
    def has_exact(self) -> bool:
        return type(self).exact is not Measure.exact

    @property
    def label(self) -> str:
        """The name with any options that differ from the defaults; `risk.measure` reads it."""
        options = self.model_dump(exclude_defaults=True)
        listed = ", ".join(f"{key}={value}" for key, value in options.items())
        return f"{self.name}({listed})" if options else self.name


class Quadratic(Measure, ABC):
    """The mean less aversion times the variance. Only such a measure may judge single steps."""

    def utility(self, outcomes: np.ndarray, anchor: Number, aversion: Number) -> np.ndarray:
        return outcomes - aversion * (outcomes - anchor) ** 2

    def coefficients(self, anchor: Number, aversion: Number) -> tuple[Number, Number, Number]:
        """The utility as a polynomial in the outcome, constant term first."""
        return -aversion * anchor**2, 1 + 2 * aversion * anchor, -aversion
