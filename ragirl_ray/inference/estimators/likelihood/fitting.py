"""From a study and some preferences to a solution for each of their agents."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import log_softmax

from ragirl_ray import mdp
from ragirl_ray.estimates import Fit
from ragirl_ray.inference.estimators.departures import with_departures
from ragirl_ray.inference.estimators.likelihood import diagnostics
from ragirl_ray.inference.estimators.likelihood.candidates import FAR_BEHIND, Candidate, tried
from ragirl_ray.inference.estimators.likelihood.departed import departed
from ragirl_ray.inference.estimators.likelihood.effort import MOST_CHEAP
from ragirl_ray.inference.estimators.likelihood.flexible import Yardstick, yardstick
from ragirl_ray.inference.estimators.likelihood.identification import in_precedence
from ragirl_ray.inference.estimators.likelihood.patterns import with_pattern
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.rows import profile_of, with_intervals
from ragirl_ray.inference.estimators.solution import Solution
from ragirl_ray.risk import Preference
from ragirl_ray.stats.comparison import HeldOut, calibration


def solutions(study: Study, preferences: Sequence[Preference]) -> list[Solution]:
    """Without `preferences`, those that the task can tell apart are tried."""
    groups, notes = tried(study, preferences)
    if study.problem.auto:
        groups = departed(groups)
    groups = [[c for c in each if c.height > each[0].height - FAR_BEHIND] for each in groups]
    best = max((c for each in groups for c in each), key=lambda c: c.held_out.sum())
    flexible = yardstick(study, best.unseen.logs)
    found = [[_solution(study, c, flexible, notes) for c in each] for each in groups]
    return in_precedence(study, found, simplest=study.stated and not preferences)


def _solution(study: Study, candidate: Candidate, flexible: Yardstick, notes: list) -> Solution:
    agent, choices, unseen = candidate.agent, study.choices, candidate.unseen
    own = choices.units.summed(unseen.logs * flexible.part)
    # The offsets' cost counts against the fit, beyond what the odds' own noise accounts for.
    strain = max((unseen.offsets**2).sum(1).mean() - np.count_nonzero(unseen.offsets[0]), 0) / 2
    own -= strain / len(own)
    fit = agent.described(
        "likelihood",
        gradients=study.source,
        held_out=float(candidate.held_out.sum() / choices.visits.sum()),
        calibration=calibration(np.exp(unseen.logs), choices.folds),
        unexplained=diagnostics.unexplained(own, flexible),
    )
    fit = fit.plus(
        *candidate.notes,
        diagnostics.misfit(own, flexible, study.stated),
        diagnostics.untested(study, len(candidate.peaks[0].point)),
        diagnostics.stationary(agent),
        *notes,
    )
    policy = partial(_with_offsets, candidate) if study.counted else None
    score, size = HeldOut(candidate.held_out), len(candidate.peaks[0].point)
    return Solution(agent, fit, score, partial(_finished, candidate), policy, size)


def _finished(candidate: Candidate, fit: Fit, rough: bool) -> Fit:
    agent, surface, profile = candidate.agent, candidate.surface, profile_of(candidate.peaks, rough)
    study, peak = surface.study, profile.peak
    update = {"log_likelihood": float((study.choices.totals * peak.details.found.logs).sum())}
    if agent.scope == "episode":
        policy = np.exp(surface.planned(peak.at.points, peak.at.solutions)[..., 0])
        worth = mdp.worth(study.task, policy, agent.objective(study.task, peak.values))
        update |= zip(("mean_return", "certainty_equivalent"), worth, strict=True)
    drawn = not rough and study.width <= MOST_CHEAP
    fit = fit.model_copy(update=update).plus(diagnostics.separation(profile))
    fit = with_intervals(agent, fit, profile, candidate.peaks, drawn)
    if study.stated and study.problem.auto and len(peak.point) and not rough:
        fit = with_pattern(agent, fit, study, profile)
    return with_departures(fit, candidate.freed, () if rough else candidate.unfreed)


def _with_offsets(candidate: Candidate) -> np.ndarray:
    """[step, state, action]: the log-policy that was fitted on counted odds."""
    surface, peak = candidate.surface, candidate.peaks[0]
    logits, errors = surface.offset(
        peak.at.points, surface.planned(peak.at.points, peak.at.solutions)
    )
    offsets = peak.details.found.offsets.reshape(logits.shape[2:])
    return log_softmax(logits[0] + errors[0] * offsets, -1)
