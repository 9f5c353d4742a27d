"""Probability weighting, for a preference that has none: rank-dependent utility (Quiggin 1982)."""

from dataclasses import replace

import numpy as np

from ragirl_ray.risk import Gamble, Parameter, Preference, prospect
from ragirl_ray.risk.gamble import Number, ranked
from ragirl_ray.risk.interface import Values

WEIGHTING = replace(prospect.WEIGHTING, name="probability-weighting")


def has_weighting(preference: Preference) -> bool:
    return any(each.name == prospect.WEIGHTING.name for each in preference.parameters())


class RankDependent(Preference):
    """Another preference, which takes Prelec's weights of the ranked outcomes for their chances."""

    name = WEIGHTING.name

    inner: Preference

    def parameters(self, disturbances: tuple[str, ...] = ()) -> tuple[Parameter, ...]:
        return self.inner.parameters(disturbances)

    def departures(self) -> tuple[Parameter, ...]:
        return *self.inner.departures(), WEIGHTING

    def certainty_equivalent(self, gamble: Gamble, values: Values) -> np.ndarray:
        return self.inner.certainty_equivalent(_weighted(gamble, values), values)

    def index(self, gamble: Gamble, values: Values) -> np.ndarray:
        return self.inner.index(_weighted(gamble, values), values)

    def from_index(self, index: np.ndarray, wealth: Number, values: Values) -> np.ndarray:
        return self.inner.from_index(index, wealth, values)

    @property
    def label(self) -> str:
        return f"{self.inner.label} with {self.name}"


def _weighted(gamble: Gamble, values: Values) -> Gamble:
    payoffs, chances = ranked(gamble.payoffs, gamble.chances)
    disturbances, later = (
        ranked(gamble.payoffs, each)[1] if np.ndim(each) else each
        for each in (gamble.disturbances, gamble.later)
    )
    shape = {prospect.WEIGHTING.name: values[WEIGHTING.name]}
    weights = prospect.decision_weights(np.zeros(chances.shape, bool), chances, shape, "prelec")
    return replace(gamble, payoffs=payoffs, chances=weights, disturbances=disturbances, later=later)
