"""From a study and some preferences to their fits, compared and checked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from ragirl_ray import mdp
from ragirl_ray.estimates import Fit
from ragirl_ray.inference.checks import likelihood as checks
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.likelihood import comparison, offsets, rows
from ragirl_ray.inference.likelihood.candidates import Candidate, tried
from ragirl_ray.inference.likelihood.flexible import yardsticks
from ragirl_ray.inference.likelihood.search import Peak
from ragirl_ray.inference.likelihood.study import Study
from ragirl_ray.inference.odds.states import States
from ragirl_ray.risk import Preference


def fits(
    evidence: Evidence, states: States, preferences: Sequence[Preference] | None = None
) -> list[Fit]:
    """Best first. Without `preferences`, those that the task can tell apart are tried."""
    study = Study.of(states, evidence.problem)
    found, notes = tried(study, preferences)
    leaders = [each[0] for each in found]
    standings = comparison.standings(np.array([each.held_out for each in leaders]))
    best = max(leaders, key=lambda each: each.held_out.sum())
    part, flexible, chance = yardsticks(study, best.unseen.logs)
    made = comparison.by_cluster(study.choices.units, (part + 0 * study.chance)[None])
    ranked = []
    for choosers, leader, standing in zip(found, leaders, standings, strict=True):
        own = comparison.by_cluster(study.choices.units, leader.unseen.logs * part)
        own -= _strain(leader) / len(own)
        misfit, beaten = checks.misfit(own, flexible, chance), checks.beaten(standing, study.stated)
        rejected = None if study.stated else checks.rejected(own, flexible, made)
        # No number of a fit that is refused anyway is worth a long search.
        refused = any(each and each.verdict for each in (misfit, beaten, rejected))
        fit = _described(choosers, refused).plus(misfit, beaten, rejected, *notes)
        explains = "misfit" if misfit else standing
        fit = fit.model_copy(
            update={
                "gradients": states.source,
                "unexplained": checks.unexplained(own, flexible, chance),
                "explains": explains if len(found) > 1 else None,
            }
        )
        # Of a tie, the first that was asked for speaks; or, where none was, the simplest.
        merit = leader.held_out.sum() - comparison.LEAST_LEAD * len(leader.peaks[0].point)
        asked = preferences is not None or not study.stated
        order = 0 if asked and standing != "worse" else -merit
        ranked.append(((fit.misfit, standing == "worse", order), fit))
    return [fit for _, fit in sorted(ranked, key=lambda pair: pair[0])]


def _strain(candidate: Candidate) -> float:
    """The log-likelihood that the offsets cost, beyond what the odds' noise accounts for."""
    found = candidate.unseen.offsets
    return max((found**2).sum(1).mean() - np.count_nonzero(found[0]), 0) / 2


def _described(choosers: list[Candidate], rough: bool) -> Fit:
    leader = choosers[0]
    others = [peak for each in choosers for peak in each.peaks]
    profile = rows.profiled(leader.peaks[0], others, rough)
    peak, chooser = profile.peak, leader.chooser
    choices = peak.surface.study.choices
    fit = Fit(
        risk=chooser.preference.label,
        method="likelihood",
        estimates=rows.estimates(profile),
        scope=chooser.scope,
        stationary=chooser.stationary,
        log_likelihood=float((choices.totals * peak.scores[0].logs).sum()),
        held_out=float(leader.held_out.sum() / choices.visits.sum()),
        calibration=comparison.calibration(np.exp(leader.unseen.logs), choices.folds),
        curve=[] if rough else rows.aversion_curve(profile),
        cutoff=profile.cutoffs.get("aversion"),
        findings=leader.notes,
        log_policy=_with_offsets(peak) if peak.surface.study.counted else None,
        **_worth(peak),
    )
    return fit.plus(
        checks.unsettled(profile),
        checks.separation(profile),
        checks.either_sign(peak, profile.rivals),
        checks.either_scope(chooser.scope, [each.surface.chooser.scope for each in profile.rivals]),
        checks.stationary(chooser),
    )


def _with_offsets(peak: Peak) -> np.ndarray:
    """[step, state, action]: the log-policy that was fitted on counted odds."""
    surface = peak.surface
    solved = surface.log_policy(peak.point[None])
    objective = surface.chooser.objective(surface.study, peak.values)
    errors, undoing, _ = offsets.doubts(surface.study, surface.chooser, objective, solved)
    shifts = undoing[0] + errors[0] * peak.scores[0].offsets.reshape(solved.shape[1:3])
    return log_softmax(solved[..., 0] + shifts, -1)


def _worth(peak: Peak) -> dict:
    """An episode's mean return and certainty equivalent, for a chooser who judges it whole."""
    surface = peak.surface
    if surface.chooser.scope != "episode":
        return {}
    policy = np.exp(surface.log_policy(peak.point[None])[..., 0])
    averse = surface.chooser.objective(surface.study, peak.values | {"temperature": 0.0})
    objectives = {"mean_return": replace(averse, aversion=0.0), "certainty_equivalent": averse}
    return {name: mdp.value(surface.study.task, policy, each) for name, each in objectives.items()}
