"""A share of the choices is made at random, among the options on offer."""

import numpy as np

from ragirl_ray.model.rules.offer import Offer
from ragirl_ray.risk import Parameter
from ragirl_ray.risk.interface import Values


def parameters(labels: tuple[str, ...]) -> tuple[Parameter, ...]:
    return (Parameter("lapse", 0.0, (0.0, 1.0), typical=(0.02, 0.1)),)


def applied(
    logs: np.ndarray, offer: Offer, values: Values
) -> tuple[np.ndarray, np.ndarray | float]:
    if "lapse" not in values:
        return logs, 1.0
    lapse, offered = np.atleast_1d(values["lapse"])[..., None, :], logs > -np.inf
    with np.errstate(all="ignore"):
        meant = (1 - lapse) * np.exp(logs)
        chances = meant + lapse * offered / offered.sum(-2, keepdims=True)
        return np.where(lapse > 0, np.log(chances), logs), np.where(chances > 0, meant / chances, 1)
