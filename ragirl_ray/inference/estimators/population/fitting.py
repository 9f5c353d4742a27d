"""Evidence about people in; a population's solution for each preference and scope out."""

from contextlib import suppress
from dataclasses import replace

from scipy.special import expit

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Estimate, Finding
from ragirl_ray.inference.estimators.departures import with_departures
from ragirl_ray.inference.estimators.likelihood import diagnostics as pooled
from ragirl_ray.inference.estimators.likelihood.candidates import Candidate, defaults, tried
from ragirl_ray.inference.estimators.likelihood.departed import tried_at
from ragirl_ray.inference.estimators.likelihood.identification import Held, in_precedence
from ragirl_ray.inference.estimators.likelihood.space import space_of
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.population import diagnostics
from ragirl_ray.inference.estimators.population.coefficients import Coefficients
from ragirl_ray.inference.estimators.population.crowd import Crowd, noise_of
from ragirl_ray.inference.estimators.population.departed import with_bias, with_medians
from ragirl_ray.inference.estimators.population.held_out import LeftOut
from ragirl_ray.inference.estimators.population.integration import integrate
from ragirl_ray.inference.estimators.population.layout import Layout
from ragirl_ray.inference.estimators.population.model import row_name
from ragirl_ray.inference.estimators.population.odds import odds_error
from ragirl_ray.inference.estimators.population.panel import Panel
from ragirl_ray.inference.estimators.population.summary import Summary
from ragirl_ray.inference.estimators.rows import either_sign, opposite
from ragirl_ray.inference.estimators.solution import Request, Solution
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.stats.comparison import HeldOut, calibration
from ragirl_ray.stats.levels import LEAST_LEAD, REJECTED
from ragirl_ray.stats.space import Space
from ragirl_ray.steps import counted


def solve(evidence: Evidence, request: Request) -> list[Solution]:
    """By default, the preferences that suit the task and its effects are tried."""
    study, preferences = Study.of(evidence, "--person"), request.preferences
    for name in study.problem.open_candidates * study.problem.auto:
        raise InputError(
            f"--person does not choose among candidates. Give --free {name}, or --fix it at 0."
        )
    crowd = Crowd.of(evidence, study, preferences or defaults(study))
    if (affected := crowd.covariates.terms.keys() - noise_of(study.problem)) and not preferences:
        preferences = [p for p in defaults(study) if affected <= study.problem.parameters(p).keys()]
    groups, notes = tried(study, preferences)
    # A pooled fit may mistake the scope of people who differ, so each scope is fitted anew.
    firsts = {
        group[0].agent.preference.label: {c.agent.scope: c for c in reversed(group)}.values()
        for group in groups
    }
    found = {
        label: [_solution(crowd, each, notes) for each in firsts[label]]
        for label in counted(firsts, "people under {}".format)
    }
    if study.problem.auto:
        scores = [each.score for group in found.values() for each in group if not each.fit.misfit]
        for label in counted(firsts, "departures from {}".format):
            pairs = zip(firsts[label], found[label], strict=True)
            found[label] = [_departed(crowd, *pair, scores) for pair in pairs]
    return in_precedence(study, list(found.values()), simplest=not request.preferences)


def _departed(crowd: Crowd, candidate: Candidate, found: Solution, scores: list) -> Solution:
    """Only a bias is tried: people who differ would pass for lapses in the pooled fit."""
    agent, problem = found.agent, found.agent.problem
    if any(score.beats(found.score) for score in scores):
        return found
    given = any(name.startswith("bias:") for name in (*problem.freed, *problem.fixed))
    for trial in tried_at(
        candidate, [] if given or crowd.people.types != 1 else noise_of(problem)[1:]
    ):
        # On a ridge, where the design confounds the bias, people's integrals cannot be trusted.
        if any(_untold(row) for row in trial.rows if row.parameter == trial.name):
            found = replace(found, fit=with_departures(found.fit, [], [trial]))
            continue
        with suppress(InputError):  # past the limit on a person's dimensions
            notes = [each for each in found.fit.findings if each.code == "left-out"]
            found = with_bias(found, _solution(crowd, candidate, notes, trial.name), trial.name)
    own = [each.name for each in agent.preference.parameters(problem.disturbances)]
    return replace(found, fit=with_medians(found.fit, own))


def _untold(bias: Estimate) -> bool:
    """Whether its interval is open, or runs from all but never choosing the option to always."""
    low, high = expit(bias.ends)
    return not bias.bounded or max(low, 1 - high) < REJECTED


def _solution(crowd: Crowd, candidate: Candidate, left_out: list[Finding], *freed: str) -> Solution:
    study, agent, top, types = crowd.study, candidate.agent, candidate.peaks[0], crowd.people.types
    agent = agent.freeing(*freed)
    space, notes = _space(study, replace(candidate, agent=agent))
    layout = Layout.of(space, top.values | dict.fromkeys(freed, 0.0), crowd.covariates)
    panel, choices = Panel(study, agent, layout, crowd.cells), crowd.cells.counts.sum()
    integral = integrate(panel.blocks, layout.design(), len(layout.links), types, choices)
    posterior = integral.posterior
    odds = odds_error(panel, posterior.people.mean, crowd.odds_errors)
    coefficients = Coefficients(integral.sites, posterior, odds.slopes)
    summary = Summary(layout, coefficients, agent.parameters, panel.flawless(posterior.people.mean))
    held_out = LeftOut.of(crowd.cells, integral.left_out, study.task)
    (fitted, flexible), scores = held_out.yardstick(study.task), held_out.by_person()
    fit = agent.described(
        "likelihood",
        estimates=summary.estimates,
        gradients=study.source,
        log_likelihood=integral.log_likelihood,
        held_out=scores.sum() / choices,
        calibration=calibration(held_out.chances, held_out.counts),
        unexplained=pooled.unexplained(fitted, flexible),
        people=[
            person.model_copy(update={"unpredicted": bool(worse)})
            for person, worse in zip(
                summary.people(crowd.labels), scores <= held_out.by_chance(study.task), strict=True
            )
        ],
        population=summary.population.model_dump(mode="json"),
    )
    names = (row_name(*entry) for entry in layout.dimensions)
    unsettled = diagnostics.unsettled(dict(zip(names, integral.drifts.tolist(), strict=True)))
    fit = fit.plus(
        # Rough odds would make even the true preference a misfit.
        diagnostics.rough_odds(odds.blur) or pooled.misfit(fitted, flexible, study.stated),
        pooled.SEPARATED if integral.log_likelihood > -LEAST_LEAD else None,
        diagnostics.strayed(agent.preference.label) if integral.strayed else None,
        pooled.stationary(agent),
        *(diagnostics.with_dependants(each, fit) for each in (*notes, unsettled) if each),
        diagnostics.effects_unfitted(
            [
                n
                for n in crowd.covariates.terms
                if n not in (*layout.links, *noise_of(agent.problem))
            ]
        ),
        diagnostics.reference({f.column: f.reference for _, term in layout.effects for f in term}),
        diagnostics.types_found(len(posterior.design)) if types == "auto" else None,
        diagnostics.absent(crowd.absent),
        crowd.sharing,
        *left_out,
    )
    if opposite(agent, top, candidate.peaks):
        fit = either_sign(fit, agent.scale_setter)
    return Solution(agent, fit, HeldOut(scores), unknowns=len(layout.dimensions))


def _space(study: Study, candidate: Candidate) -> tuple[Space, list[Finding]]:
    """The pooled fit's, but with a curvature that only shapes the noise left free, and withheld.

    The other intervals then allow for it. Where it would also rescale the noise, it stays held.
    """
    space, agent = candidate.surface.space, candidate.agent
    loose = [name for name, why in candidate.held.items() if why is Held.MIXED]
    moved = candidate.peaks[0].values | dict.fromkeys(loose, 0.5)
    if not loose or agent.preference.temperature_unit(2.0, 0.0, moved) != 2.0:
        return space_of(agent, study.sizes, space.held), candidate.notes
    held = {name: value for name, value in space.held.items() if name not in loose}
    notes = [each for each in candidate.notes if each.parameters[0] not in loose]
    return space_of(agent, study.sizes, held), [*notes, *map(diagnostics.noise_shape, loose)]
