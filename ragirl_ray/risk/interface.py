"""What a preference is: named parameters, and a certainty equivalent for each gamble."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from ragirl_ray.risk.gamble import Gamble, Number, nudge

Scope = Literal["episode", "decision"]
Values = Mapping[str, Number]  # by parameter; each is a number or [batch]


@dataclass(frozen=True)
class Parameter:
    name: str
    neutral: float = 0.0  # with every parameter at this, a gamble is worth its mean
    limits: tuple[float, float] = (-np.inf, np.inf)
    unit_power: int = 0  # it is per unit of reward to this power
    positive: bool = False  # it is never 0, and is fitted and spread over people on a log scale
    typical: tuple[float, float] = (-0.5, 1.0)  # where to start a search, for rewards of size 1
    # Of a departure from the model, which is held at its neutral value until it is freed:
    like: str | None = None  # its neutral value is this other parameter's
    needs: tuple[str, ...] = ()  # it is tried only where these are estimated
    tried: bool = True  # by default


class Preference(BaseModel, ABC):
    """A subclass's fields are its options."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: ClassVar[str]
    requires: ClassVar[str] = "finite payoffs"  # where this fails, its values are NaN

    scope: Scope | None = None  # None: the evidence decides

    @abstractmethod
    def parameters(self, disturbances: tuple[str, ...] = ()) -> tuple[Parameter, ...]:
        """Its parameters, in a task whose outcomes have these names."""

    @abstractmethod
    def certainty_equivalent(self, gamble: Gamble, values: Values) -> np.ndarray:
        """[...]: the sure payoff that is as good as each gamble."""

    def departures(self) -> tuple[Parameter, ...]:
        """Further parameters, which `values` lack unless they were freed."""
        return ()

    def index(self, gamble: Gamble, values: Values) -> np.ndarray:
        """What the logit compares, and so what the temperature is measured in."""
        return self.certainty_equivalent(gamble, values)

    def from_index(self, index: np.ndarray, wealth: Number, values: Values) -> np.ndarray:
        """The sure payoff that has this index."""
        return index

    def slopes(self, gamble: Gamble, values: Values) -> np.ndarray:
        """[outcome, ...]: the slope of the index in the value of what follows each outcome."""
        payoffs, step = gamble.payoffs, nudge(np.abs(gamble.payoffs).max(0))
        moves = np.multiply.outer(np.eye(len(payoffs)), step)

        def moved(move: np.ndarray) -> np.ndarray:
            shifted = replace(gamble, payoffs=payoffs + move, later=gamble.later + move)
            return self.index(shifted, values)

        return np.array([(moved(move) - moved(-move)) / (2 * step) for move in moves])

    def temperature_unit(self, size: float, wealth: float, values: Values) -> Number:
        """The temperature that is as noisy, among payoffs of this size, as `size` is in reward."""
        return size

    def scale_free(self, wealth: np.ndarray | None) -> bool:
        """Whether other parameters can undo any rescaling of the reward, so it must be fixed."""
        return True

    @property
    def scopes(self) -> tuple[Scope, ...]:
        return ("decision",)

    @property
    def has_exact(self) -> bool:
        """Whether it has exact gradients of a whole episode's value in a finite MDP."""
        return False

    @property
    def solvable_scopes(self) -> tuple[Scope, ...]:
        """The scopes that `scope` allows in which a finite MDP's exact chooser can be found."""
        allowed = (self.scope,) if self.scope else self.scopes
        return tuple(scope for scope in allowed if scope == "decision" or self.has_exact)

    @property
    def label(self) -> str:
        """The name with any options that differ from the defaults; `risk.preference` reads it."""
        kind = type(self)
        built_in = kind.__module__.startswith(f"{__package__}.")
        name = self.name if built_in else f"{kind.__module__}:{kind.__qualname__}"
        options = self.model_dump(mode="json", exclude_defaults=True)
        listed = ", ".join(
            f"{key}={str(value).lower() if isinstance(value, bool) else value}"
            for key, value in options.items()
        )
        return f"{name}({listed})" if options else name

    @model_validator(mode="after")
    def _supports_scope(self) -> Self:
        if self.scope and self.scope not in self.scopes:
            raise ValueError(f"it has only the scope {self.scopes[0]}")
        return self
