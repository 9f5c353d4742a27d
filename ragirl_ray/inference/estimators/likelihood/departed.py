"""Frees the departures that a preference's likeliest agent calls for, in all of its agents."""

from dataclasses import replace
from functools import partial

import numpy as np

from ragirl_ray.inference.estimators.departures import Trial, called_for, trials
from ragirl_ray.inference.estimators.likelihood.candidates import FAR_BEHIND, Candidate
from ragirl_ray.inference.estimators.likelihood.identification import certain, even_odds, one_shot
from ragirl_ray.inference.estimators.likelihood.joint import Joint
from ragirl_ray.inference.estimators.likelihood.space import space_of
from ragirl_ray.inference.estimators.likelihood.surface import Surface
from ragirl_ray.model import Agent
from ragirl_ray.model.rules import stakes
from ragirl_ray.model.weighting import WEIGHTING, has_weighting
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.levels import CLEAR
from ragirl_ray.stats.search import summit
from ragirl_ray.steps import counted

LEAST_RETESTED = 0.5  # twice a rise in the log-likelihood, under which it is plainly nothing


def departed(groups: list[list[Candidate]]) -> list[list[Candidate]]:
    """For each preference's candidates. If the likeliest of all calls for no departure, then one
    that is far behind it is spared the trials.

    Weighting is not freed beside a preference that has its own, and would only be copied.
    """
    copied = any(has_weighting(group[0].agent.preference) for group in groups)
    found, least = list(groups), -np.inf
    order = sorted(range(len(groups)), key=lambda place: -groups[place][0].height)
    for place in counted(
        order, lambda at: f"departures from {groups[at][0].agent.preference.label}"
    ):
        if groups[place][0].height > least:
            found[place] = _departed(groups[place], [WEIGHTING.name] * copied)
        if not (leader := found[order[0]][0]).freed:
            least = leader.height - FAR_BEHIND
    return found


def _departed(group: list[Candidate], kept: list[str]) -> list[Candidate]:
    """The likeliest comes first, before and after. Those `kept` are tried, but stay neutral."""
    freed, rivals = list[Trial](), dict[str, Trial]()
    while True:
        tried = tried_at(group[0], open_to(group[0]))
        if not (trial := called_for(tried, freed)) or trial.name in kept:
            break
        found = [freeing(each, trial) for each in group if each.agent.freeing(trial.name).possible]
        if not found[0].peaks:
            return group
        # A trial ends on a parabola, which along a curved ridge promises more than there is.
        place, trial = tried.index(trial), replace(trial, peak=found[0].peaks[0])
        tried[place] = trial
        if not called_for([trial], [*freed, *tried[1:]]):
            break
        freed.append(trial)
        rivals = {t.name: t for t in tried if t.p_value < CLEAR and not trial.beats(t)}
        group = sorted((each for each in found if each.peaks), key=lambda each: -each.height)
    # A rival of the last one freed has nothing left to explain, but may be true in its place.
    tried = [t if t.p_value < CLEAR else rivals.get(t.name, t) for t in tried]
    return [replace(each, freed=tuple(freed), unfreed=tuple(tried)) for each in group]


def tried_at(candidate: Candidate, names: list[str]) -> list[Trial]:
    peak = candidate.peaks[0]
    tried = trials(candidate.agent, peak, names, partial(_widened, peak))
    rising = [each for each in tried if each.gain > LEAST_RETESTED]
    if not (joint := Joint.at(candidate.surface, peak) if rising else None):
        return tried
    narrow = joint.highest(peak)
    scales = {each: 2 * (joint.highest(each.peak) - narrow) / each.gain for each in rising}
    return [replace(t, scale=scales[t]) if np.isfinite(scales.get(t, np.nan)) else t for t in tried]


def open_to(candidate: Candidate) -> list[str]:
    """The departures that could make a difference here, and that the user left to the data."""
    agent, surface = candidate.agent, candidate.surface
    problem, free, sequential = agent.problem, surface.space.names, not one_shot(surface.study.task)
    # In a longer task, what one step pays is not what is at stake.
    gambles = not (sequential or certain(surface.study.task))
    relevant = {
        "discount": sequential,
        stakes.POWER.name: gambles and surface.study.stakes_vary,
        WEIGHTING.name: gambles and _can_weigh(candidate),
    }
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


def _can_weigh(candidate: Candidate) -> bool:
    """Errors in counted odds would pass for weighting, and even odds cannot show it."""
    study = candidate.surface.study
    return candidate.agent.scope == "decision" and not (study.counted or even_odds(study))


def _widened(base: Peak, agent: Agent, name: str) -> Surface:
    assert isinstance(base.criterion, Surface)
    study = base.criterion.study.posing(agent.problem)
    held = agent.problem.held(agent.preference)[0] | base.space.held
    held.pop(name, None)
    return Surface(study, agent, space_of(agent, study.sizes, held))


def freeing(candidate: Candidate, trial: Trial) -> Candidate:
    """Refits each sign that is not far behind, from the trial's values or from its own."""
    agent, name = candidate.agent.freeing(trial.name), trial.name
    found: list[Peak] = []
    tops = {peak.space: peak for peak in reversed(candidate.peaks)}.values()
    for peak in (each for each in tops if each.height > candidate.height - FAR_BEHIND):
        surface, theirs = _widened(peak, agent, name), trial.top.values
        alike = all(theirs[key] == value for key, value in surface.space.held.items())
        start = surface.space.point(theirs if alike else peak.values | {name: theirs[name]})
        found += filter(None, [summit(surface, start, peak)])
    return replace(candidate, agent=agent, peaks=sorted(found, key=lambda peak: -peak.height))
