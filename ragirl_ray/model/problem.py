"""Which parameters a model has, which of them are held, and what sets their scale and sign."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ragirl_ray.episodes import MOST_FEATURES
from ragirl_ray.errors import InputError, unknown
from ragirl_ray.model.rules import RULES, stakes
from ragirl_ray.model.weighting import WEIGHTING, has_weighting
from ragirl_ray.risk import Parameter, Preference

TEMPERATURE = Parameter("temperature", neutral=0.0, limits=(0.0, np.inf), unit_power=-1)
DISCOUNT = Parameter("discount", neutral=1.0, limits=(0.0, 1.0), typical=(0.9, 0.99))


@dataclass(frozen=True)
class Problem:
    feature_names: tuple[str, ...]
    gamma: float = 1.0
    fixed: dict[str, float] = field(default_factory=dict)
    disturbances: tuple[str, ...] = ()  # a task's named outcomes
    leading: tuple[str, ...] = ()  # weights that set the scale in preference to the first
    labels: tuple[str, ...] = ()  # of discrete actions
    # A departure is a parameter that is held at its neutral value until it is freed.
    candidates: tuple[str, ...] = ()  # the weights that are departures
    extras: tuple[str, ...] = ()  # weights that would add a feature, such as an observed column
    costs: tuple[str, ...] = ()  # weights that cannot be below 0
    freed: tuple[str, ...] = ()
    auto: bool = False  # whether to free those that the data call for
    discounts: bool = False  # whether the discount is one, since the user gave none
    stake: float = 1.0  # a typical one, at which the temperature is stated if it follows the stakes

    def __post_init__(self) -> None:
        if not 0 < self.gamma <= 1:
            raise InputError(f"gamma must be above 0 and at most 1, not {self.gamma}.")
        if len(self.feature_names) > MOST_FEATURES:
            raise InputError(f"{len(self.feature_names)} features; the limit is {MOST_FEATURES}.")
        for name, value in self.fixed.items():
            if not np.isfinite(value) or (name == "temperature" and value < 0):
                raise InputError(f"fix: {name} cannot be {value}.")
        if all(self._held.get(name) == 0 for name in self.weights):
            raise InputError("fix: at least one weight must be free, or other than 0.")
        if self.fixed.get("temperature") == 0 and not any(map(self.fixed.get, self.weights)):
            raise InputError(
                "fix: at temperature 0, a reward and its negative explain the same behaviour. "
                f"Fix a weight too, such as {self.weights[0]}=1, to give the sign."
            )

    @property
    def weights(self) -> list[str]:
        return [f"weight:{name}" for name in self.feature_names]

    def parameters(self, preference: Preference) -> dict[str, Parameter]:
        """The weights, the preference's own, the temperature, and the departures in use."""
        weights = (self._weight(name) for name in self.weights)
        every = [*weights, *preference.parameters(self.disturbances), TEMPERATURE]
        if self.freed or self.fixed:
            every += [each for each in self.departures(preference) if self._in_use(each)]
            every += [stakes.UNIT] * self._in_use(stakes.POWER)
        return {parameter.name: parameter for parameter in every}

    def _weight(self, name: str) -> Parameter:
        if name in self.costs:
            return Parameter(name, 0.0, (0.0, np.inf), -1, typical=(0.0, 1.0))
        return Parameter(name, 0.0, (-np.inf, np.inf), -1)

    def departures(self, preference: Preference) -> list[Parameter]:
        """Besides the candidates."""
        of_rules = (each for rule in RULES for each in rule.parameters(self.labels))
        lacking = "decision" in preference.solvable_scopes and not has_weighting(preference)
        own = *preference.departures(), *[WEIGHTING] * lacking
        return [*own, *of_rules, *[DISCOUNT] * self.discounts]

    def departing(self, preference: Preference) -> list[str]:
        """Those of the departures that are in use."""
        return [each.name for each in self.departures(preference) if self._in_use(each)]

    def freeing(self, *names: str) -> Self:
        new = [n.partition(":")[2] for n in names if n in self.extras and n not in self.weights]
        return replace(self, feature_names=(*self.feature_names, *new), freed=(*self.freed, *names))

    @property
    def open_candidates(self) -> list[str]:
        return [name for name in self.candidates if name not in (*self.freed, *self.fixed)]

    def _in_use(self, departure: Parameter) -> bool:
        value = self.fixed.get(departure.name, departure.neutral)
        tied = departure.like and departure.name in self.fixed
        return bool(departure.name in self.freed or value != departure.neutral or tied)

    @property
    def _held(self) -> dict[str, float]:
        unit = {} if stakes.UNIT.name in self.freed else {stakes.UNIT.name: self.stake}
        return dict.fromkeys(self.open_candidates, 0.0) | unit | self.fixed

    def check(self, preferences: list[Preference]) -> None:
        """Each fixed value must belong to some preference, and suit all that have it."""
        departures = [p.name for each in preferences for p in self.departures(each)]
        known = {
            name: None for each in preferences for name in (*self.parameters(each), *departures)
        }
        if "discount" in (*self.fixed, *self.freed) and not self.discounts:
            raise InputError("--gamma holds the discount, which cannot be fixed or freed besides.")
        known |= {name: None for name in self.extras if not self.fixed.get(name)}
        for name in self.fixed.keys() - known.keys():
            raise unknown("parameter to fix:", name, known)
        for name in self.freed:
            if name in self.fixed:
                raise InputError(f"{name} is both fixed and freed. Leave out one.")
            if name not in known:
                raise unknown(
                    "parameter to free:",
                    name,
                    dict.fromkeys([*departures, *self.candidates, *self.extras]),
                )
        for preference in preferences:
            if bad := self.outside(preference):
                low, high = self.parameters(preference)[bad].limits
                raise InputError(f"fix: {preference.name} allows {bad} from {low} to {high}.")

    def outside(self, preference: Preference) -> str | None:
        """A parameter that is fixed beyond this preference's limits."""
        for name, parameter in self.parameters(preference).items():
            low, high = parameter.limits
            if name in self.fixed and not low <= self.fixed[name] <= high:
                return name
        return None

    def scale_setter(self, preference: Preference) -> str:
        """The parameter whose value gives the reward its unit."""
        own = [p.name for p in preference.parameters(self.disturbances) if p.unit_power]
        held = (name for name in (*self.weights, "temperature", *own) if self.fixed.get(name))
        free = (
            n for n in (*self.leading, *self.weights) if n not in (*self.fixed, *self.candidates)
        )
        return next(held, None) or next(free)

    def held(self, preference: Preference) -> list[dict[str, float]]:
        """The values that are not estimated; twice over where a weight may be +1 or -1."""
        parameters, setter = self.parameters(preference), self.scale_setter(preference)
        fixed = {name: value for name, value in self._held.items() if name in parameters}
        return [fixed] if setter in fixed else [fixed | {setter: sign} for sign in (1.0, -1.0)]

    def own(self, preference: Preference) -> list[str]:
        """The names of the preference's parameters."""
        return [parameter.name for parameter in preference.parameters(self.disturbances)]

    def rescaled(
        self, values: dict[str, float], factor: float, preference: Preference
    ) -> dict[str, float]:
        """The same behaviour, with the reward in a unit `factor` times smaller."""
        parameters = self.parameters(preference)
        return {name: x / factor ** parameters[name].unit_power for name, x in values.items()}
