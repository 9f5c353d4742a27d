"""Each preference's agents, fitted: one for each scope that it may have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from ragirl_ray import risk
from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Finding
from ragirl_ray.inference.estimators.departures import Trial
from ragirl_ray.inference.estimators.likelihood import luck
from ragirl_ray.inference.estimators.likelihood.held_out import unseen
from ragirl_ray.inference.estimators.likelihood.identification import (
    Held,
    certain,
    identified,
    one_shot,
)
from ragirl_ray.inference.estimators.likelihood.prediction import Prediction
from ragirl_ray.inference.estimators.likelihood.search import peaks
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.likelihood.surface import Surface
from ragirl_ray.model import Agent, Problem
from ragirl_ray.reasons import note
from ragirl_ray.risk import Preference
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.levels import LEAST_LEAD
from ragirl_ray.stats.search import summit
from ragirl_ray.steps import counted

FAR_BEHIND = 50.0  # in log-likelihood, at which an agent is not worth testing on held-out choices
ALIKE = 2e-3  # two fits whose chances differ by no more than this are one model
SEQUENTIAL = ("mean-variance", "entropic", "crra")
ONE_SHOT = (
    *SEQUENTIAL,
    "prospect",
    "prospect(noise=utility)",
    "mean-cvar",
    "shortfall",
    "envelope",
)


@dataclass(frozen=True, eq=False)
class Candidate:
    agent: Agent
    peaks: list[Peak]  # highest first
    held: dict[str, Held]
    freed: tuple[Trial, ...] = ()  # the departures that the data called for
    unfreed: tuple[Trial, ...] = ()  # and the others

    @property
    def surface(self) -> Surface:
        assert isinstance(surface := self.peaks[0].criterion, Surface)
        return surface

    @property
    def height(self) -> float:
        return self.peaks[0].height

    @property
    def notes(self) -> list[Finding]:
        values = self.peaks[0].values
        return [
            note("held", f"{name} is held at {values[name]:g}. {why.value}.", [name])
            for name, why in self.held.items()
        ]

    @cached_property
    def unseen(self) -> Prediction:
        """For each fold, from the others."""
        return unseen(self.surface, self.peaks[0])

    @cached_property
    def held_out(self) -> np.ndarray:
        """[cluster]: the log-likelihood, each with an equal share of what the offsets cost."""
        each = self.surface.study.choices.units.summed(self.unseen.logs)
        return each - (self.unseen.offsets**2).sum(1).mean() / 2 / len(each)


def defaults(study: Study) -> list[Preference]:
    """Those that are worth trying here, and that have every parameter that the user fixed."""
    problem, task = study.problem, study.task
    labels = ONE_SHOT if one_shot(task) else SEQUENTIAL[: 2 + (task.wealth is not None)]
    usual = [each for each in map(risk.preference, labels) if each.parameters(problem.disturbances)]
    for pool in usual, list(map(risk.preference, risk.preference_names())):
        suited = [
            each
            for each in pool
            if {*problem.fixed, *problem.freed} <= _names(problem, each)
            and not problem.outside(each)
        ]
        if suited:
            return suited[:1] if certain(task) else suited
    return [each for each in usual if not problem.outside(each)]


def _names(problem: Problem, preference: Preference) -> set[str]:
    return {*problem.parameters(preference), *(p.name for p in problem.departures(preference))}


def tried(
    study: Study, preferences: Sequence[Preference]
) -> tuple[list[list[Candidate]], list[Finding]]:
    """Each preference's candidates, and notes on the preferences that were left out."""
    found: list[list[Candidate]] = []
    errors: dict[str, InputError] = {}
    twins: dict[str, list[str]] = {}

    @cache
    def neutral() -> list[Peak]:  # with no aversion, all measures and scopes are one
        agent = Agent(study.problem, risk.preference("mean-variance"))
        return peaks(study.pilot, agent, {"aversion": 0.0})

    for preference in counted(preferences or defaults(study), lambda each: each.label):
        try:
            each = candidates(study, preference, neutral)
        except InputError as error:
            errors[preference.label] = error
            continue
        alike = (other[0] for other in found if _alike(other[0].peaks[0], each[0].peaks[0]))
        if not preferences and (twin := next(alike, None)):
            twins.setdefault(twin.agent.preference.label, []).append(preference.label)
        else:
            found.append(each)
    if not found:
        raise next(iter(errors.values()))
    left = [f"{label} was not fitted: {error}" for label, error in errors.items()]
    left += [
        f"Here {kept} stands for {', '.join(others)} too, which would predict the same."
        for kept, others in twins.items()
    ]
    return found, [note("left-out", each) for each in left]


def candidates(
    study: Study, preference: Preference, neutral: Callable[[], list[Peak]]
) -> list[Candidate]:
    """The likeliest comes first. `neutral` gives the maxima of an agent with no aversion."""
    found: list[Candidate] = []
    for agent in _agents(study, preference):
        hints = _hints(study, agent, found, neutral) if agent.scope == "episode" else []
        to_beat = max((each.height - FAR_BEHIND for each in found), default=-np.inf)
        if (each := Candidate(agent, *identified(study, agent, hints, to_beat))).peaks:
            found.append(each)
    if not found:
        loops = "" if study.task.horizon or one_shot(study.task) else ", or else a lower --gamma"
        raise InputError(f"{preference.label} needs {preference.requires}{loops}.")
    top, *rest = sorted(found, key=lambda each: -each.height)
    return [_without_luck(top), *rest]


def _without_luck(candidate: Candidate) -> Candidate:
    peak, surface = candidate.peaks[0], candidate.surface
    for _ in range(4):
        if (study := luck.mended(surface, peak)) is None:
            break
        refitted = summit(mended := replace(surface, study=study), peak.point, peak)
        if refitted is None or refitted.height < peak.height - LEAST_LEAD:
            break
        peak, surface, gain = refitted, mended, refitted.height - peak.height
        if gain < LEAST_LEAD:
            break
    if peak is candidate.peaks[0]:
        return candidate
    flipped = (each for each in candidate.peaks if each.space is not peak.space)
    return replace(candidate, peaks=[peak, *flipped])


def _alike(first: Peak, second: Peak) -> bool:
    one, other = (np.exp(peak.details.found.logs) for peak in (first, second))
    fewer = len(second.point) < len(first.point)
    return bool(np.abs(one - other).max() < ALIKE) and not fewer


def _agents(study: Study, preference: Preference) -> list[Agent]:
    """The cheapest comes first, since the others start from it."""
    scopes, problem = preference.solvable_scopes, study.problem
    if not scopes:
        raise InputError(f"The exact chooser of {preference.label} cannot be found. Use gmm.")
    by_decision = [Agent(problem, preference)] * ("decision" in scopes)
    if "episode" not in scopes or (
        by_decision and (study.stated or (one_shot(study.task) and certain(study.task)))
    ):
        return by_decision
    blind = [False, True][: 1 + ((study.task.horizon or 1) > 1 and not study.stated)]
    by_episode = (Agent(problem, preference, "episode", each) for each in blind)
    return by_decision + [each for each in by_episode if each.possible]


def _hints(
    study: Study, agent: Agent, found: list[Candidate], neutral: Callable[[], list[Peak]]
) -> list[dict[str, float]]:
    """Where whole episodes start: from the quicker fits that gain half as much as their best."""
    preference, known = agent.preference, []
    if agent.stationary:
        known = [peak for each in found if each.agent.scope == "episode" for peak in each.peaks]
    if not known:
        if "decision" in preference.scopes:
            unscoped = preference.model_copy(update={"scope": None})
            known += peaks(study.pilot, Agent(agent.problem, unscoped))
        if "aversion" not in study.problem.fixed:
            known += neutral()
    chance = (study.pilot.choices.totals * study.pilot.chance).sum()
    best = max((peak.height for peak in known), default=chance)
    least = min(best, (chance + best) / 2) - LEAST_LEAD
    tops = {peak.criterion: peak for peak in reversed(known) if peak.height >= least}
    by_decision = [each.peaks[0] for each in found if each.agent.scope == "decision"]
    return [top.values for top in (*tops.values(), *by_decision * (not agent.stationary))]
