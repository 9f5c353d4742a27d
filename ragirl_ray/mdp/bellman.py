"""The chooser who judges each decision, found by backing values up from the end."""

from dataclasses import dataclass

import numpy as np

from ragirl_ray.mdp.backup import Backup, Valuation
from ragirl_ray.mdp.layers import Layer, layers
from ragirl_ray.mdp.loops import settle
from ragirl_ray.mdp.model import FiniteMDP
from ragirl_ray.risk.objective import Objective

MOST_NUMBERS = 1 << 17  # in one array, beyond which the batch is taken in parts


@dataclass(frozen=True, eq=False)
class Solution:
    """NaN where the preference is undefined, or values through a loop do not settle."""

    log_policy: np.ndarray  # [step, state, action, batch]
    values: np.ndarray  # [state, batch], at the first step


def backward(
    mdp: FiniteMDP,
    objective: Objective,
    start: np.ndarray | None = None,
    rewards: np.ndarray | None = None,
    worths: bool = False,
) -> Solution:
    """An earlier log-policy, `start`, shortens the search through a loop.

    `rewards` [state, action], if given, replace those of the objective's weights. With
    `worths`, each option's certainty equivalent takes the place of its log-probability.
    """
    batch = objective.batch
    logs = np.empty((mdp.horizon or 1, mdp.actions, mdp.states, batch))
    values = np.zeros((mdp.states + 1, batch))
    size = MOST_NUMBERS // max(layer.successors.size for layer in layers(mdp))
    size = 1 if size < 16 else size  # NumPy is slow over a short last axis
    for at in range(0, batch, size):
        part = slice(at, at + size)
        some = objective if size >= batch else objective.part(part)
        earlier = start if start is None or start.shape[-1] == 1 else start[..., part]
        valuation = Valuation(some, mdp.disturbance_names, rewards)
        with np.errstate(all="ignore"):
            values[:, part] = _fill(logs[..., part], mdp, valuation, earlier, worths)
    return Solution(logs.swapaxes(1, 2), values[:-1])


def one_shot(
    mdp: FiniteMDP, objective: Objective, states: np.ndarray, worths: bool = False
) -> np.ndarray:
    """Log-probabilities [cell, action, batch] in states [cell] whose outcomes all end the episode.

    Here each of the objective's numbers may be [cell, batch], as when each person has their own.
    `worths` is as `backward` has it.
    """
    backup = Backup(Layer.of(mdp, states), Valuation(objective, mdp.disturbance_names))
    if not backup.layer.ends:
        raise ValueError("An episode goes on from one of these states.")
    with np.errstate(all="ignore"):
        index = backup.index(np.zeros(0))
        logs = (backup.from_index(index) if worths else backup.choose(index)[0]).swapaxes(0, 1)
    return np.broadcast_to(logs, (*logs.shape[:2], objective.batch))


def _fill(
    logs: np.ndarray, mdp: FiniteMDP, valuation: Valuation, start: np.ndarray | None, worths: bool
) -> np.ndarray:
    """Writes the log-policy [step, action, state, batch], and gives the first step's values."""
    values = np.zeros((mdp.states + 1, logs.shape[-1]))
    for step in logs[::-1]:
        later = values.copy() if mdp.horizon else values
        for layer in layers(mdp):
            backup = Backup(layer, valuation)
            found = settle(backup, later, start) if layer.loops else backup(later)
            step[:, layer.states], values[layer.states] = found
            if worths:
                step[:, layer.states] = backup.from_index(backup.index(later))
    return values
