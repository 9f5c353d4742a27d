"""Evidence about people in; a population's fit for each preference out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ragirl_ray.estimates import Estimate, Finding, Fit
from ragirl_ray.inference.checks import likelihood as common
from ragirl_ray.inference.checks import population as checks
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.likelihood.candidates import Candidate, defaults, tried
from ragirl_ray.inference.likelihood.comparison import LEAST_LEAD, calibration, standings
from ragirl_ray.inference.likelihood.identification import MIXED, certain, one_shot
from ragirl_ray.inference.likelihood.space import Space, spaces
from ragirl_ray.inference.likelihood.study import Study
from ragirl_ray.inference.odds.states import States
from ragirl_ray.inference.population.coefficients import Coefficients
from ragirl_ray.inference.population.crowd import Crowd
from ragirl_ray.inference.population.held_out import HeldOut
from ragirl_ray.inference.population.integration import integrate
from ragirl_ray.inference.population.layout import Layout
from ragirl_ray.inference.population.model import row_name
from ragirl_ray.inference.population.odds import odds_error
from ragirl_ray.inference.population.panel import Panel
from ragirl_ray.inference.population.summary import Summary
from ragirl_ray.risk import Preference, Scope


class Scored(NamedTuple):
    fit: Fit
    held_out: np.ndarray  # [person]: the log-likelihood of their choices, each from the others


def fits(evidence: Evidence, states: States, preferences: Sequence[Preference] | None) -> list[Fit]:
    """Best first. Without `preferences`, those that suit the task and its effects are tried."""
    study = Study.of(states, evidence.problem)
    crowd = Crowd.of(evidence, states, study, preferences or defaults(study))
    affected = crowd.covariates.terms.keys()
    if affected and not preferences:
        suited = [p for p in defaults(study) if affected <= study.problem.parameters(p).keys()]
        pooled, notes = tried(study, suited)
    else:
        pooled, notes = tried(study, preferences)
    found = [_best_scope(crowd, candidates) for candidates in pooled]
    ranked = []
    for (fit, held_out), standing in zip(found, _standings(found), strict=True):
        explains = None if len(found) == 1 else "misfit" if fit.misfit else standing
        # Of a tie, the first that was asked for speaks; or, where none was, the simplest.
        merit = held_out.sum() - LEAST_LEAD * len(fit.people[0].estimates)
        order = 0 if preferences and standing != "worse" else -merit
        described = fit.plus(common.beaten(standing), *notes).model_copy(
            update={"explains": explains}
        )
        ranked.append(((fit.misfit, standing == "worse", order), described))
    return [fit for _, fit in sorted(ranked, key=lambda pair: pair[0])]


def _standings(found: list[Scored]) -> list:
    return standings(np.array([each.held_out for each in found]))


def _best_scope(crowd: Crowd, candidates: list[Candidate]) -> Scored:
    """A pooled fit may mistake the scope of people who differ, so each scope is fitted anew."""
    firsts = {each.chooser.scope: each for each in reversed(candidates)}
    found = [_fitted(crowd, each) for each in firsts.values()]
    left = [each for each, rank in zip(found, _standings(found), strict=True) if rank != "worse"]
    if len(left) == 1:
        return left[0]
    task = crowd.study.task
    scopes: list[Scope] = ["episode", "decision"]
    scopes = scopes[::-1] if one_shot(task) or certain(task) else scopes
    (fit, held_out), (rival, _) = sorted(left, key=lambda each: each.fit.scope != scopes[0])
    others = {row.parameter: row for row in rival.estimates}
    rows = [_spanning(row, others.get(row.parameter, row)) for row in fit.estimates]
    fit = fit.model_copy(update={"estimates": rows})
    return Scored(fit.plus(common.either_scope(scopes[0], scopes)), held_out)


def _spanning(row: Estimate, rival: Estimate) -> Estimate:
    if row.fixed or rival.fixed:
        return row
    ends = np.array([row.low, row.high, rival.low, rival.high], float).tolist()
    tests = [each.p_value for each in (row, rival) if each.p_value is not None]
    p_value = max(tests) if len(tests) == 2 else None
    return row.model_copy(update={"low": min(ends), "high": max(ends), "p_value": p_value})


def _fitted(crowd: Crowd, candidate: Candidate) -> Scored:
    study, chooser, types = crowd.study, candidate.chooser, crowd.people.types
    space, notes = _space(study, candidate)
    top = candidate.peaks[0]
    layout = Layout.of(space, top.values, crowd.covariates)
    panel, choices = Panel(study, chooser, layout, crowd.cells), crowd.cells.counts.sum()
    integral = integrate(panel.blocks, layout.design(), len(layout.links), types, choices)
    posterior = integral.posterior
    odds = odds_error(panel, posterior.people.mean, crowd.odds_errors)
    summary = Summary(
        layout,
        Coefficients(integral.sites, posterior, odds.slopes),
        study.problem.parameters(chooser.preference),
        {axis.name: axis.unit for axis in space.axes},
        panel.flawless(posterior.people.mean),
    )
    held_out = HeldOut.of(crowd.cells, integral.left_out, study.task)
    (fitted, flexible, chance, made), scores = held_out.yardsticks(study.task), held_out.by_person()
    fit = Fit(
        risk=chooser.preference.label,
        method="likelihood",
        estimates=summary.estimates,
        gradients=crowd.states.source,
        scope=chooser.scope,
        log_likelihood=integral.log_likelihood,
        held_out=scores.sum() / choices,
        calibration=calibration(held_out.chances, held_out.counts),
        unexplained=common.unexplained(fitted, flexible, chance),
        people=summary.people(crowd.labels),
        population=summary.population.model_dump(mode="json"),
    )
    names = (row_name(*entry) for entry in layout.dimensions)
    unsettled = checks.unsettled(dict(zip(names, integral.drifts.tolist(), strict=True)))
    rough = checks.rough_odds(odds.blur)  # such odds would make even the true preference a misfit
    findings = (
        None if rough else common.misfit(fitted, flexible, chance),
        None if study.stated else common.rejected(fitted, flexible, made),
        checks.separation(integral.log_likelihood),
        common.either_sign(top, (p for p in candidate.peaks if p.height > top.height - LEAST_LEAD)),
        common.stationary(chooser),
        rough,
        *(checks.with_dependants(note, fit) for note in (*notes, unsettled) if note),
        checks.effects_unfitted([n for n in crowd.covariates.terms if n not in layout.links]),
        checks.reference({f.column: f.reference for _, term in layout.effects for f in term}),
        checks.types_found(len(posterior.design)) if types == "auto" else None,
        checks.absent(crowd.absent),
        crowd.sharing,
    )
    return Scored(fit.plus(*findings), scores)


def _space(study: Study, candidate: Candidate) -> tuple[Space, list[Finding]]:
    """The pooled fit's, but with a curvature that only shapes the noise left free, and withheld.

    The other intervals then allow for it. Where it would also rescale the noise, it stays held.
    """
    space, preference = candidate.peaks[0].surface.space, candidate.chooser.preference
    loose = [note.parameters[0] for note in candidate.notes if MIXED in note.sentence]
    moved = candidate.peaks[0].values | dict.fromkeys(loose, 0.5)
    if not loose or preference.temperature_unit(2.0, 0.0, moved) != 2.0:
        return space, candidate.notes
    held = {name: value for name, value in space.held.items() if name not in loose}
    wider = next(s for s in spaces(study.problem, preference, study.sizes, held) if s.held == held)
    notes = [note for note in candidate.notes if MIXED not in note.sentence]
    return wider, [*notes, *map(checks.noise_shape, loose)]
