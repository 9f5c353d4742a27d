"""What a task cannot tell, whatever is chosen in it."""

from collections.abc import Mapping, Sequence
from enum import Enum

import numpy as np

from ragirl_ray.inference.estimators.likelihood.search import peaks
from ragirl_ray.inference.estimators.likelihood.space import reward_size
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.solution import Solution
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model import Agent
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.levels import LEAST_LEAD


class Held(Enum):
    """Why a parameter is held at neutral."""

    CERTAIN = "No outcome is uncertain"
    NO_EFFECT = "In this task it changes no choice's chance"
    EVEN_ODDS = "With even odds alone it is confounded with the rest"
    MIXED = "With mixed gambles alone it would only fit the shape of the noise"


def identified(
    study: Study, agent: Agent, hints: Sequence[Mapping[str, float]] = (), to_beat: float = -np.inf
) -> tuple[list[Peak], dict[str, Held]]:
    """The maxima with whatever cannot be told held at neutral, and why each of those is."""
    names = [
        name for name in agent.problem.own(agent.preference) if name not in agent.problem.fixed
    ]
    own, held = {name: agent.parameters[name].neutral for name in names}, {}
    if "aversion" in own and agent.scope == "decision" and certain(study.task):
        held["aversion"] = Held.CERTAIN
    if "weighting" in own and even_odds(study):
        held["weighting"] = Held.EVEN_ODDS
        held |= dict.fromkeys(own.keys() & {"elevation"}, Held.EVEN_ODDS)
    if _mixed_alone(study.pilot):
        held |= dict.fromkeys(own.keys() & {"curvature", "loss-curvature"}, Held.MIXED)
    found = peaks(study, agent, {name: own[name] for name in held}, hints, to_beat)
    if found and (idle := _idle(study.pilot, agent, found[0], own.keys() - held.keys())):
        held |= dict.fromkeys(idle, Held.NO_EFFECT)
        neutral = {name: own[name] for name in held}
        found = peaks(study, agent, neutral, [peak.values | neutral for peak in found])
    return found, {name: held[name] for name in own if name in held}


def in_precedence(study: Study, groups: list[list[Solution]], simplest: bool) -> list[Solution]:
    """Each preference's solutions, ordered for ties: the one that predicts best comes first.

    Single choices are only dealt to the chooser, and sure ones take no risk, so there judging each
    decision comes first. Preferences keep their order, unless the `simplest` is to speak.
    """
    by_decision = one_shot(study.task) or certain(study.task)

    def merit(solution: Solution) -> float:
        return (solution.fit.held_out or 0) * study.choices.visits.sum()

    groups = [
        sorted(each, key=lambda s: (by_decision and s.agent.scope != "decision", -merit(s)))
        for each in groups
    ]
    if simplest:
        groups.sort(key=lambda each: LEAST_LEAD * each[0].unknowns - merit(each[0]))
    return [solution for each in groups for solution in each]


def certain(task: FiniteMDP) -> bool:
    """Whether each action's outcomes are all alike."""
    likeliest = task.probabilities.argmax(2)[..., None]
    differ = task.successors != np.take_along_axis(task.successors, likeliest, 2)
    differ |= (task.features != np.take_along_axis(task.features, likeliest[..., None], 2)).any(3)
    return not (differ & _possible(task)).any()


def one_shot(task: FiniteMDP) -> bool:
    return task.horizon == 1 or not (_possible(task) & (task.successors < task.states)).any()


def _possible(task: FiniteMDP) -> np.ndarray:
    return (task.probabilities > 0) & task.allowed[..., None]


def even_odds(study: Study) -> bool:
    """Counted odds may be four standard errors from even."""
    chances = study.task.probabilities
    slack = 2 / np.sqrt(study.counted.tries[..., None] + 1) if study.counted else 1e-9
    uneven = (np.abs(chances - 0.5) > slack) & (chances < 1 - 1e-9)
    return not (uneven & _possible(study.task)).any()


def _mixed_alone(study: Study) -> bool:
    """Whether each option is nothing, or a gain against a loss, always at the same odds.

    The line of indifference is then a ratio of gain to loss, which any curvature can give.
    """
    task, possible = study.task, _possible(study.task)
    gambles = (possible & task.features.any(3)).any(2)
    if not one_shot(task) or gambles.sum(1).max() > 1:
        return False
    sides = np.moveaxis(np.concatenate([task.features > 0, task.features < 0], 3), 3, 0) & possible
    sides = [side for side in sides if side.any()]
    return len(sides) > 1 and all(
        side.sum((1, 2)).max() == 1 and np.ptp(task.probabilities[side]) < 1e-9 for side in sides
    )


def _idle(study: Study, agent: Agent, peak: Peak, names: set[str]) -> list[str]:
    """Those that make no difference, with the preference's others at either typical extreme."""
    axes = [axis for axis in peak.space.axes if axis.name in names]
    if not axes or agent.scope == "episode":
        return []
    values: dict = peak.values | {"temperature": reward_size(agent, study.sizes, peak.space.held)}
    for place, axis in enumerate(axes):
        parameter = agent.parameters[axis.name]
        typical = np.tile(parameter.typical, (len(axes) + 1, 1)) * axis.unit
        typical[place + 1] = parameter.neutral
        values[axis.name] = typical.ravel()
    logs = study.planned(agent, values)
    logs = logs[study.choices.steps, study.choices.states]
    logs = np.maximum(logs, -1e6).reshape(-1, len(axes) + 1, 2)
    moved = np.abs(logs[:, 1:] - logs[:, :1]).max((0, 2))
    return [axis.name for axis, change in zip(axes, moved, strict=True) if change < 1e-9]
