"""The parameters at which a gradient is taken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ragirl_ray.model import Problem
from ragirl_ray.risk import Measure
from ragirl_ray.risk.objective import Objective

# A nuisance: the reward per step that the unit of a continuous action adds to the entropy.
OFFSET = "offset"


@dataclass(frozen=True, eq=False)
class Parameters:
    weights: np.ndarray  # [feature]
    aversion: float = 0.0
    temperature: float = 0.0
    offset: float = 0.0
    others: Mapping[str, float] = field(default_factory=dict)  # the measure's, besides aversion

    @classmethod
    def named(cls, problem: Problem, measure: Measure, values: Mapping[str, float]) -> Self:
        """What `values` leaves out is 0."""
        weights = np.array([values.get(name, 0.0) for name in problem.weights])
        others = {name: values[name] for name in vars(measure) if name in values}
        shared = {name: values.get(name, 0.0) for name in ("aversion", "temperature", OFFSET)}
        return cls(weights, **shared, others=others)


class Span:
    """A quadratic measure's objective is linear in the weights, their products times aversion, and
    the temperature. So its slopes anywhere are a mixture of those at a few `corners`.
    """

    def __init__(self, feature_units: np.ndarray) -> None:
        self.units, self.pairs = feature_units, np.triu_indices(len(feature_units))
        alone = np.diag(1 / feature_units)
        self.corners = [
            Parameters(0 * feature_units, temperature=1.0),
            *(Parameters(weights) for weights in alone),
            *(Parameters(weights, 1.0) for weights in alone[self.pairs[0]] + alone[self.pairs[1]]),
        ]
        self._mixing = np.linalg.inv([self._terms(corner) for corner in self.corners])

    def shares(self, at: Parameters) -> np.ndarray:
        """[corner]"""
        return self._terms(at) @ self._mixing

    def _terms(self, at: Parameters) -> np.ndarray:
        weights = at.weights * self.units
        products = at.aversion * weights[self.pairs[0]] * weights[self.pairs[1]]
        return np.concatenate([[at.temperature], weights, products])


def batched(measure: Measure, batch: Sequence[Parameters], gamma: float) -> Objective:
    return Objective(
        measure,
        np.stack([each.weights for each in batch], 1),
        np.array([each.aversion for each in batch]),
        np.array([each.temperature for each in batch]),
        gamma,
        {name: np.array([each.others[name] for each in batch]) for name in batch[0].others},
    )
