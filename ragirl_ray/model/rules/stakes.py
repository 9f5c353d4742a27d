"""Noise that grows with the stake: the temperature is multiplied by (stake / unit) ** power.

At a power of 1, options are compared as shares of their range, as in contextual utility.
"""

import numpy as np

from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model.rules.offer import Offer, normalised
from ragirl_ray.risk import Parameter
from ragirl_ray.risk.interface import Values

POWER = Parameter("stake-power", typical=(0.0, 1.0))
# The stake at which the temperature is as stated. It is held, and stored with the estimates.
UNIT = Parameter("stake-unit", 1.0, (np.finfo(float).tiny, np.inf), positive=True)


def parameters(labels: tuple[str, ...]) -> tuple[Parameter, ...]:
    return (POWER,)


def applied(
    logs: np.ndarray, offer: Offer, values: Values
) -> tuple[np.ndarray, np.ndarray | float]:
    if POWER.name not in values:
        return logs, 1.0
    sizes = of_states(offer.task, offer.states)[:, None] / values[UNIT.name]
    factors = (np.where(sizes > 0, sizes, 1) ** -np.asarray(values[POWER.name]))[:, None]
    with np.errstate(all="ignore"):
        return normalised(logs * factors), factors


def of_states(task: FiniteMDP, states: np.ndarray | slice) -> np.ndarray:
    """[state]: the range of what a step can pay, over all options, summed over the features."""
    possible = (task.probabilities[states] > 0) & task.allowed[states, :, None]
    features, where = task.features[states], possible[..., None]
    highest = features.max((1, 2), where=where, initial=-np.inf)
    return np.maximum(highest - features.min((1, 2), where=where, initial=np.inf), 0).sum(1)
