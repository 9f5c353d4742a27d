"""What a rule may know of the choices that it alters."""

from typing import NamedTuple

import numpy as np

from ragirl_ray.mdp import FiniteMDP


class Offer(NamedTuple):
    labels: tuple[str, ...]  # of the actions
    task: FiniteMDP
    states: np.ndarray | slice = slice(None)  # those of the task that are meant


def normalised(logits: np.ndarray) -> np.ndarray:
    """A log-softmax of [..., action, batch]. NumPy is slow to reduce a short inner axis."""
    ahead = np.ascontiguousarray(np.moveaxis(logits, -2, 0))
    ahead = ahead - ahead.max(0)
    return np.moveaxis(ahead - np.log(np.exp(ahead).sum(0)), 0, -2)
