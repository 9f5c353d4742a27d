"""What a rule may know of the choices that it alters."""

from typing import NamedTuple

import numpy as np

from ragirl_ray.mdp import FiniteMDP


class Offer(NamedTuple):
    labels: tuple[str, ...]  # of the actions
    task: FiniteMDP
    states: np.ndarray | slice = slice(None)  # those of the task that are meant
