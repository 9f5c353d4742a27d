"""Frees the departures that a preference's likeliest agent calls for, in all of its agents."""

from dataclasses import replace
from functools import partial

import numpy as np

from ragirl_ray.inference.estimators.departures import Trial, called_for, trials
from ragirl_ray.inference.estimators.likelihood.candidates import FAR_BEHIND, Candidate
from ragirl_ray.inference.estimators.likelihood.identification import certain, one_shot
from ragirl_ray.inference.estimators.likelihood.joint import Joint
from ragirl_ray.inference.estimators.likelihood.space import space_of
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.likelihood.surface import Surface
from ragirl_ray.model import Agent
from ragirl_ray.model.rules import stakes
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.search import summit

LEAST_RETESTED = 0.5  # twice a rise in the log-likelihood, under which it is plainly nothing


def departed(group: list[Candidate]) -> list[Candidate]:
    """The likeliest comes first, before and after."""
    freed: list[Trial] = []
    while True:
        tried = tried_at(group[0], _open(group[0]))
        if not (trial := called_for(tried, freed)):
            return [replace(each, freed=tuple(freed), unfreed=tuple(tried)) for each in group]
        found = [_freeing(each, trial) for each in group]
        if not found[0].peaks:
            return group
        freed.append(trial)
        group = sorted((each for each in found if each.peaks), key=lambda each: -each.height)


def tried_at(candidate: Candidate, names: list[str]) -> list[Trial]:
    peak = candidate.peaks[0]
    tried = trials(candidate.agent, peak, names, partial(_widened, peak))
    rising = [each for each in tried if each.gain > LEAST_RETESTED]
    if not (joint := Joint.at(candidate.surface, peak) if rising else None):
        return tried
    narrow = joint.highest(peak)
    scales = {each: 2 * (joint.highest(each.peak) - narrow) / each.gain for each in rising}
    return [replace(t, scale=scales[t]) if np.isfinite(scales.get(t, np.nan)) else t for t in tried]


def _open(candidate: Candidate) -> list[str]:
    """The departures that could make a difference here, and that the user left to the data."""
    agent, surface = candidate.agent, candidate.surface
    problem, free, sequential = agent.problem, surface.space.names, not one_shot(surface.study.task)
    relevant = {"discount": sequential, stakes.POWER.name: _stakes_vary(surface.study)}
    names = [
        each.name
        for each in problem.departures(agent.preference)
        if each.tried and set(each.needs) <= set(free) and relevant.get(each.name, True)
    ]
    # What a single choice's state pays is the same for each option.
    columns = [f"weight:{name}" for name in surface.study.columns if sequential]
    names += [name for name in columns if name in problem.extras]
    taken = {*agent.parameters, *problem.fixed}
    return [name for name in names if name not in taken] + problem.open_candidates


def _stakes_vary(study: Study) -> bool:
    """Between single gambles. In a longer task, what one step pays is not what is at stake."""
    if not one_shot(study.task) or certain(study.task):
        return False
    sizes = stakes.of_states(study.task, study.choices.states)
    return not np.allclose(sizes / study.problem.stake, 1)


def _widened(base: Peak, agent: Agent, name: str) -> Surface:
    assert isinstance(base.criterion, Surface)
    study = base.criterion.study.posing(agent.problem)
    held = agent.problem.held(agent.preference)[0] | base.space.held
    held.pop(name, None)
    return Surface(study, agent, space_of(agent, study.sizes, held))


def _freeing(candidate: Candidate, trial: Trial) -> Candidate:
    """Refits each sign that is not far behind, from the trial's values or from its own."""
    agent, name = candidate.agent.freeing(trial.name), trial.name
    found: list[Peak] = []
    tops = {peak.space: peak for peak in reversed(candidate.peaks)}.values()
    for peak in (each for each in tops if each.height > candidate.height - FAR_BEHIND):
        surface, theirs = _widened(peak, agent, name), trial.peak.values
        alike = all(theirs[key] == value for key, value in surface.space.held.items())
        start = surface.space.point(theirs if alike else peak.values | {name: theirs[name]})
        found += filter(None, [summit(surface, start, peak)])
    return replace(candidate, agent=agent, peaks=sorted(found, key=lambda peak: -peak.height))
