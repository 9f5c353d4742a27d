"""Which parameters a model has, which of them are held, and what sets their scale and sign."""

from dataclasses import dataclass, field

import numpy as np

from ragirl_ray.episodes import MOST_FEATURES
from ragirl_ray.errors import InputError, unknown
from ragirl_ray.risk import Parameter, Preference

TEMPERATURE = Parameter("temperature", neutral=0.0, limits=(0.0, np.inf), unit_power=-1)


@dataclass(frozen=True)
class Problem:
    feature_names: tuple[str, ...]
    gamma: float = 1.0
    fixed: dict[str, float] = field(default_factory=dict)
    disturbances: tuple[str, ...] = ()  # a task's named outcomes
    leading: tuple[str, ...] = ()  # weights that set the scale in preference to the first

    def __post_init__(self) -> None:
        if not 0 < self.gamma <= 1:
            raise InputError(f"gamma must be above 0 and at most 1, not {self.gamma}.")
        if len(self.feature_names) > MOST_FEATURES:
            raise InputError(f"{len(self.feature_names)} features; the limit is {MOST_FEATURES}.")
        for name, value in self.fixed.items():
            if not np.isfinite(value) or (name == "temperature" and value < 0):
                raise InputError(f"fix: {name} cannot be {value}.")
        if all(self.fixed.get(name) == 0 for name in self.weights):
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
        """The weights, the preference's own parameters, and the temperature."""
        weights = (Parameter(name, 0.0, (-np.inf, np.inf), -1) for name in self.weights)
        every = *weights, *preference.parameters(self.disturbances), TEMPERATURE
        return {parameter.name: parameter for parameter in every}

    def check(self, preferences: list[Preference]) -> None:
        """Each fixed value must belong to some preference, and suit all that have it."""
        known = {name: None for each in preferences for name in self.parameters(each)}
        for name in self.fixed.keys() - known.keys():
            raise unknown("parameter to fix:", name, known)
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
        free = (name for name in (*self.leading, *self.weights) if name not in self.fixed)
        return next(held, None) or next(free)

    def held(self, preference: Preference) -> list[dict[str, float]]:
        """The values that are not estimated; twice over where a weight may be +1 or -1."""
        parameters, setter = self.parameters(preference), self.scale_setter(preference)
        fixed = {name: value for name, value in self.fixed.items() if name in parameters}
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
