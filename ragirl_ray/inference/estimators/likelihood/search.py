"""Where the climbs of a likelihood start."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ragirl_ray.inference.estimators.likelihood.effort import COSTLY
from ragirl_ray.inference.estimators.likelihood.space import reward_size, space_of
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.likelihood.surface import Surface
from ragirl_ray.model import Agent
from ragirl_ray.stats import search
from ragirl_ray.stats.criterion import Peak, Slopes

MOST_RESTARTED = 50_000  # numbers in a log-policy, past which each sign gets one climb

Values = Mapping[str, float]


def peaks(
    study: Study,
    agent: Agent,
    neutral: Mapping[str, float] = {},
    hints: Sequence[Values] = (),
    to_beat: float = -np.inf,
) -> list[Peak]:
    """Local maxima of either sign, highest first; none if the agent is nowhere defined.

    The parameters in `neutral` are held. The search starts from `hints`. Without any, it starts
    from typical values; and so it does too for an agent who sees a small task's whole episodes.
    """
    part = study.pilot if agent.scope == "decision" else study
    explore, starts = agent.scope == "episode" and not agent.stationary, []
    for held in agent.problem.held(agent.preference):
        surface = Surface(part, agent, space_of(agent, study.sizes, {**neutral, **held}))
        groups = [_hinted(surface, hints)]
        if not hints or (explore and surface.effort is not COSTLY):
            groups.append(_typical(surface))
        if best := [_best(surface, points) for points in groups if len(points)]:
            starts.append((surface, Slopes.joined(best)))
    found = search.peaks(starts, to_beat if part is study else -np.inf)
    if part is study:
        return found
    tops = {peak.criterion: peak for peak in reversed(found)}
    whole = [(replace(each, study=study), tops[each].point) for each, _ in starts if each in tops]
    return search.peaks((surface, surface.slopes(point[None])) for surface, point in whole)


def _best(surface: Surface, points: np.ndarray) -> Slopes:
    count = surface.effort.climbs if surface.study.width <= MOST_RESTARTED else 1
    if len(points) <= count:
        return surface.slopes(points)
    heights, solutions = surface.solved(points)
    best = np.argsort(-heights, kind="stable")[:count]
    return surface.slopes(
        points[best], solutions[best] if np.isfinite(heights[best]).all() else None
    )


def _typical(surface: Surface) -> np.ndarray:
    """[point, axis]: the corners and middle of the typical values, at several temperatures."""
    space, agent, wealth = surface.space, surface.agent, surface.study.task.wealth
    own = [axis for axis in space.axes if axis.name in agent.problem.own(agent.preference)]
    corners = itertools.product((0, 1), repeat=min(len(own), 3))
    shares = np.array([np.full(len(own), 0.4), *(np.resize(c, len(own)) for c in corners if c)])
    values: dict = _plain(agent) | space.held
    for axis, share in zip(own, shares.T, strict=True):
        typical = agent.parameters[axis.name].typical
        values[axis.name] = axis.unit * np.interp(share, (0, 1), typical)
    if "temperature" in space.names:
        size = reward_size(agent, surface.study.sizes, space.held)
        unit = agent.preference.temperature_unit(
            size, 0 if wealth is None else wealth.mean(), values
        )
        values["temperature"] = np.array([[0.02], [0.1], [0.4], [2.0]]) * unit
    points = space.point(values)
    return points.reshape(-1, len(space.axes)) if space.axes else np.empty((1, 0))


def _plain(agent: Agent) -> dict[str, float]:
    """Each parameter's neutral value; or a typical one, where that is at a limit."""
    every = agent.parameters.items()
    return {name: p.typical[0] if p.neutral in p.limits else p.neutral for name, p in every}


def _hinted(surface: Surface, hints: Sequence[Values]) -> np.ndarray:
    """[point, axis]: the hints that have this surface's sign. What one leaves out is neutral."""
    space, whole = surface.space, [_plain(surface.agent) | dict(hint) for hint in hints]
    alike = [hint for hint in whole if all(hint[name] == x for name, x in space.held.items())]
    return np.array([space.point(hint) for hint in alike]).reshape(len(alike), len(space.axes))
