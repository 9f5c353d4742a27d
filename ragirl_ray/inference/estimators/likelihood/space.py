"""The natural size of each parameter in a finite task, and so the space that is searched."""

from collections.abc import Mapping

import numpy as np

from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model import Agent
from ragirl_ray.stats.space import Axis, Space


def space_of(agent: Agent, sizes: Mapping[str, float], held: Mapping[str, float]) -> Space:
    """`sizes` are the features', by their weights. A weight's unit makes its feature as large as
    the reward. The temperature may be in utilities, and so of any size.
    """
    size = reward_size(agent, sizes, held)
    axes = [
        Axis(name, size, each.limits, positive=True, reach=100.0)
        if name == "temperature"
        else Axis(name, size**-each.unit_power / sizes.get(name, 1.0), each.limits, each.positive)
        for name, each in agent.parameters.items()
        if name not in held
    ]
    return Space(tuple(axes), dict(held))


def reward_size(agent: Agent, sizes: Mapping[str, float], held: Mapping[str, float]) -> float:
    """Of a typical difference between two payoffs."""
    setter = agent.scale_setter
    return sizes.get(setter, 1.0) * abs(held[setter]) ** (-1 / agent.parameters[setter].unit_power)


def spread(mdp: FiniteMDP, states: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[column]: how far values [state, action, outcome, column] lie apart within these states.

    For a value that never differs within a state, such as the cost of a step, it is its size.
    """
    chances = mdp.probabilities[states] * mdp.allowed[states, :, None]
    chances, values = chances / chances.sum((1, 2), keepdims=True), values[states]
    means = np.einsum("sak,sakf->sf", chances, values)
    within = np.einsum("sak,sakf->f", chances, (values - means[:, None, None]) ** 2) / len(means)
    overall = (means**2).mean(0)
    return np.sqrt(np.where(within > 1e-20 * overall, within, np.where(overall > 0, overall, 1)))
