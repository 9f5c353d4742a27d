"""What a risk measure is: the expected utility of an outcome, measured from an anchor.

The objective is stationary in its anchor (a mean, a quantile), so a gradient may hold the anchor
still.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from ragirl_ray.risk.gamble import Gamble, Number
from ragirl_ray.risk.interface import Parameter, Preference, Scope, Values


class Chain(Protocol):
    """A finite MDP under a policy. `mdp.chain.Chain` documents each member."""

    gamma: float
    flow: np.ndarray

    def ahead(self, rewards: Number, discount: float) -> np.ndarray: ...
    def visits(self, discount: float, carried: Number = None) -> np.ndarray: ...
    def total(self, values: np.ndarray) -> np.ndarray: ...
    def tilted(self, rewards: Number, rate: Number) -> tuple[np.ndarray, np.ndarray]: ...


class Measure(Preference, ABC):
    """A preference that can judge whole episodes too. Its first parameter is `aversion`.

    Any other that `parameters` lists is a field of the class, which `having` sets.
    """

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

    def having(self, values: Values) -> Self:
        """With its parameters besides aversion at these values, each a number or [batch]."""
        own = {name: values[name] for name in values.keys() & type(self).model_fields.keys()}
        return self.model_copy(update=own) if own else self

    @property
    def has_exact(self) -> bool:
        return type(self).exact is not Measure.exact

    @property
    def shift_free(self) -> bool:
        """Whether a sure gain changes no choice."""
        outcomes = np.array([0.0, 1.0])
        plain, paid = (self.utility(outcomes + wage, wage, 0.5) - wage for wage in (1.0, 2.0))
        return np.allclose(plain, paid)

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """A measure with its own anchor judges decisions only by its own certainty equivalent."""
        kind = type(self)
        own = kind.certainty_equivalent is not Measure.certainty_equivalent
        return ("episode", "decision") if own or kind.anchor is Measure.anchor else ("episode",)

    def parameters(self, disturbances: tuple[str, ...] = ()) -> tuple[Parameter, ...]:
        low, high = np.clip((-0.25, 0.75), *self.limits).tolist()
        return (Parameter("aversion", 0.0, self.limits, self.unit_power, typical=(low, high)),)

    def certainty_equivalent(self, gamble: Gamble, values: Values) -> np.ndarray:
        outcomes = gamble.payoffs - gamble.later if self.per_step else gamble.payoffs
        utility = self.having(values).utility(outcomes, gamble.mean(outcomes), values["aversion"])
        return gamble.mean(utility + gamble.later if self.per_step else utility)


class Quadratic(Measure, ABC):
    """The mean less aversion times the variance. Only such a measure may judge single steps."""

    def utility(self, outcomes: np.ndarray, anchor: Number, aversion: Number) -> np.ndarray:
        return outcomes - aversion * (outcomes - anchor) ** 2

    def coefficients(self, anchor: Number, aversion: Number) -> tuple[Number, Number, Number]:
        """The utility as a polynomial in the outcome, constant term first."""
        return -aversion * anchor**2, 1 + 2 * aversion * anchor, -aversion
