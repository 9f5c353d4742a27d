"""A constant on an option's logit, whatever the option pays."""

import numpy as np

from ragirl_ray.model.rules.offer import Offer, normalised
from ragirl_ray.risk import Parameter
from ragirl_ray.risk.interface import Values

MOST_TRIED = 8  # actions, past which a bias is estimated only when it is asked for


def parameters(labels: tuple[str, ...]) -> tuple[Parameter, ...]:
    """Of two options, a bias towards one is a bias against the other, so only one is tried."""
    tried = [max(labels)] if len(labels) == 2 else labels * (len(labels) <= MOST_TRIED)
    return tuple(Parameter(f"bias:{label}", tried=label in tried) for label in labels)


def applied(logs: np.ndarray, offer: Offer, values: Values) -> tuple[np.ndarray, float]:
    if not any(f"bias:{label}" in values for label in offer.labels):
        return logs, 1.0
    biases = (np.atleast_1d(values.get(f"bias:{label}", 0.0)) for label in offer.labels)
    tilted = logs + np.stack(np.broadcast_arrays(*biases), -2)
    return normalised(tilted), 1.0
