"""What an expert maximises: a risk measure of the reward, plus temperature times entropy."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError, unknown
from ragirl_ray.risk.gamble import Number
from ragirl_ray.risk.interface import Preference, Values
from ragirl_ray.risk.multipliers import Credit, Estimator


@dataclass(frozen=True, eq=False)
class Objective:
    """Each number may be [batch]. Whatever takes episodes needs a `Measure`, and no batch."""

    measure: Any  # a `Preference`
    weights: np.ndarray  # [feature] or [feature, batch]
    aversion: Number = 0.0
    temperature: Number = 0.0
    gamma: Number = 1.0
    others: Values = field(default_factory=dict)  # the preference's parameters besides aversion
    # [state, action, outcome, batch]: believed in place of an MDP's own, and 0 where those are
    chances: Number = None

    @classmethod
    def named(
        cls,
        preference: Preference,
        feature_names: tuple[str, ...],
        values: Values,
        gamma: Number = 1.0,
    ) -> Self:
        """From `weight:NAME` for each feature, `temperature`, and the preference's parameters.

        A parameter of the preference that is left out is neutral.
        """
        rest = {name: np.asarray(value) + 0.0 for name, value in values.items()}
        needed = [*(f"weight:{name}" for name in feature_names), "temperature"]
        if missing := [name for name in needed if name not in rest]:
            raise InputError(f"No value is given for {', '.join(missing)}.")
        *weights, temperature = (rest.pop(name) for name in needed)
        aversion = rest.pop("aversion", 0.0)
        stacked = np.array(np.broadcast_arrays(*weights))
        return cls(preference, stacked, aversion, temperature, gamma, rest)

    @property
    def batch(self) -> int:
        numbers = self.aversion, self.temperature, self.gamma, *self.others.values()
        shapes = np.shape(self.weights)[1:], np.shape(self.chances), *map(np.shape, numbers)
        return max((shape[-1] for shape in shapes if shape), default=1)

    @property
    def neutral(self) -> bool:
        """Whether a measure is the plain mean, for the whole batch."""
        values = self.values()
        return all(np.all(values[p.name] == p.neutral) for p in self.measure.parameters())

    def part(self, members: slice | np.ndarray) -> Self:
        """Some members of the batch."""

        def picked(value: Number, axis: int = 0) -> Number:
            return value[..., members] if np.shape(value)[axis:] not in ((), (1,)) else value

        return replace(
            self,
            weights=picked(self.weights, 1),
            aversion=picked(self.aversion),
            temperature=picked(self.temperature),
            gamma=picked(self.gamma),
            chances=picked(self.chances, 3),
            others={name: picked(value) for name, value in self.others.items()},
        )

    def values(self, disturbances: tuple[str, ...] = ()) -> dict[str, Number]:
        """Each of the preference's parameters, in a task whose outcomes have these names."""
        own = self.measure.parameters(disturbances)
        found = {p.name: vars(self.measure).get(p.name, p.neutral) for p in own}
        given = dict(self.others)
        if "aversion" in found or np.any(self.aversion):
            given.setdefault("aversion", self.aversion)
        for name in given.keys() - {*found, *(p.name for p in self.measure.departures())}:
            raise unknown(f"parameter of {self.measure.label}:", name, found)
        return found | given

    def value(self, episodes: Episodes, log_probs: np.ndarray | None = None) -> float:
        """The objective's sample value; without `log_probs` [row], the risk measure's alone."""
        outcomes, mass = self._outcomes(episodes, self.measure.per_step)
        anchor = self.measure.anchor(outcomes, mass, self.aversion)
        total = self.measure.utility(outcomes, anchor, self.aversion) @ mass
        if log_probs is not None:
            total -= self.temperature * (self.gamma**episodes.steps @ log_probs)
        return float(total / len(episodes))

    def multipliers(
        self, episodes: Episodes, log_probs: np.ndarray, estimator: Estimator = "paired"
    ) -> np.ndarray:
        """[row]: the gradient is the sum of these times the rows' scores, per episode."""
        anchor = self.measure.anchor(
            *self._outcomes(episodes, self.measure.per_step), self.aversion
        )

        def utility(outcomes: np.ndarray) -> np.ndarray:
            return self.measure.utility(outcomes, anchor, self.aversion)

        credit = Credit(episodes, self.gamma, estimator)
        rewards = episodes.by_step(self._rewards(episodes))[None]
        surprise = episodes.by_step(-self.temperature * log_probs)[None]
        if self.measure.per_step:
            return episodes.by_row(credit.of_sum(utility(rewards) + surprise)[0])
        return episodes.by_row((credit.of_return(rewards, utility)[1] + credit.of_sum(surprise))[0])

    def describe(self, episodes: Episodes) -> dict[str, float]:
        """The return's mean and variance, and the variance of one step's reward."""
        rewards, mass = self._outcomes(episodes, per_step=True)
        returns, _ = self._outcomes(episodes, per_step=False)
        volatility = (rewards - returns.sum() / mass.sum()) ** 2 @ mass / mass.sum()
        found = {"mean": returns.mean(), "variance": returns.var(), "volatility": volatility}
        return {name: float(value) for name, value in found.items()}

    def _rewards(self, episodes: Episodes) -> np.ndarray:
        return episodes.features @ np.asarray(self.weights, episodes.features.dtype)

    def _outcomes(self, episodes: Episodes, per_step: bool) -> tuple[np.ndarray, np.ndarray]:
        """The rewards or the returns, and how much each counts."""
        rewards = self._rewards(episodes)
        discounts = (self.gamma ** np.arange(len(episodes.live))).astype(rewards.dtype)
        if per_step:
            return rewards, discounts[episodes.steps]
        return episodes.padded(rewards) @ discounts, np.ones(len(episodes), rewards.dtype)
