"""The chooser who judges each decision, found by backing values up from the end."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ragirl_ray.mdp.backup import Backup, Valuation
from ragirl_ray.mdp.layers import Layer, layers, whole
from ragirl_ray.mdp.loops import settle
from ragirl_ray.mdp.model import FiniteMDP
from ragirl_ray.risk.objective import Objective

MOST_NUMBERS = 1 << 17  # in one array, beyond which the batch is taken in parts
FEWEST_TOGETHER = 16  # in a part, or else one: NumPy is slow over a short last axis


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
    for part, last in _parts(mdp, objective, rewards):
        some = objective if batch <= part.stop - part.start else objective.part(part)
        earlier = start if start is None or start.shape[-1] == 1 else start[..., part]
        valuation = Valuation(some, mdp.disturbance_names, rewards)
        with np.errstate(all="ignore"):
            values[:, part] = _fill(logs[..., part], mdp, valuation, earlier, worths, last)
    return Solution(logs.swapaxes(1, 2), values[:-1])


def one_shot(
    mdp: FiniteMDP, objective: Objective, states: np.ndarray, worths: bool = False
) -> np.ndarray:
    """Log-probabilities [cell, action, batch] in states [cell] whose outcomes all end the episode.

    Here each of the objective's numbers may be [cell, batch], as when each person has their own.
    `worths` is as `backward` has it.
    """
    backup = Backup(whole(mdp).among(states), Valuation(objective, mdp.disturbance_names))
    if not backup.layer.ends:
        raise ValueError("An episode goes on from one of these states.")
    with np.errstate(all="ignore"):
        index = backup.index(np.zeros(0))
        logs = (backup.from_index(index) if worths else backup.choose(index)[0]).swapaxes(0, 1)
    return np.broadcast_to(logs, (*logs.shape[:2], objective.batch))


def alike(objective: Objective, but: str = "") -> list[list[int]]:
    """The members of a batch, in groups whose numbers are the same, `but` for one."""
    batch, groups = objective.batch, defaultdict(list)
    named = {name: getattr(objective, name) for name in ("aversion", "temperature", "gamma")}
    numbers = [
        *objective.weights,
        *(x for n, x in (named | dict(objective.others)).items() if n != but),
    ]
    if objective.chances is not None:
        numbers.append(np.arange(batch))
    varying = [np.ravel(each).tolist() for each in numbers if np.size(each) > 1]
    for member, *key in zip(range(batch), *varying, strict=True):
        groups[tuple(key)].append(member)
    return list(groups.values())


def _parts(
    mdp: FiniteMDP, objective: Objective, rewards: np.ndarray | None
) -> Iterator[tuple[slice, dict[Layer, np.ndarray]]]:
    """Runs of the batch, each with any indices that are known of layers where episodes end.

    Those depend on no temperature and on no later value, so single members can share the work.
    """
    size = MOST_NUMBERS // max(layer.successors.size for layer in layers(mdp))
    if size >= FEWEST_TOGETHER:
        yield from ((slice(at, at + size), {}) for at in range(0, objective.batch, size))
        return
    groups, size = alike(objective, "temperature"), max(size, 1)
    for some in (groups[at : at + size] for at in range(0, len(groups), size)):
        leaders = objective.part(np.array([members[0] for members in some]))
        valuation = Valuation(leaders, mdp.disturbance_names, rewards)
        with np.errstate(all="ignore"):
            found = {x: Backup(x, valuation).last_indices(len(some)) for x in layers(mdp) if x.ends}
        for place, members in enumerate(some):
            last = {layer: indices[place] for layer, indices in found.items()}
            yield from ((slice(member, member + 1), last) for member in members)


def _fill(
    logs: np.ndarray,
    mdp: FiniteMDP,
    valuation: Valuation,
    start: np.ndarray | None,
    worths: bool,
    last: dict[Layer, np.ndarray],
) -> np.ndarray:
    """Writes the log-policy [step, action, state, batch], and gives the first step's values."""
    values = np.zeros((mdp.states + 1, logs.shape[-1]))
    backups = [Backup(layer, valuation) for layer in layers(mdp)]
    for step in logs[::-1]:
        later = values.copy() if mdp.horizon else values
        for backup in backups:
            if (layer := backup.layer).loops:
                found = settle(backup, later, start)
            else:
                found = backup.chosen(last[layer] if layer in last else backup.index(later))
            step[:, layer.states], values[layer.states] = found
            if worths:
                step[:, layer.states] = backup.from_index(backup.index(later))
    return values
