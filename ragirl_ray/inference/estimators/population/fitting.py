"""Evidence about people in; a population's solution for each preference and scope out."""

from ragirl_ray.errors import InputError
from ragirl_ray.inference.estimators.likelihood.candidates import defaults, tried
from ragirl_ray.inference.estimators.likelihood.identification import in_precedence
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.population.crowd import Crowd, noise_of
from ragirl_ray.inference.estimators.population.departed import departed
from ragirl_ray.inference.estimators.population.hierarchy import Hierarchy
from ragirl_ray.inference.estimators.solution import Request, Solution
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.model.weighting import has_weighting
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
        group[0].agent.preference.label: [
            Hierarchy.of(crowd, each, notes)
            for each in {c.agent.scope: c for c in reversed(group)}.values()
        ]
        for group in groups
    }
    found = {
        label: [each.solution for each in firsts[label]]
        for label in counted(firsts, "people under {}".format)
    }
    if study.problem.auto:
        scores = [each.score for group in found.values() for each in group if not each.fit.misfit]
        copied = any(has_weighting(group[0].agent.preference) for group in groups)
        for label in counted(firsts, "departures from {}".format):
            found[label] = [
                own if _beaten(own, scores) else departed(each, copied)
                for each, own in zip(firsts[label], found[label], strict=True)
            ]
    return in_precedence(study, list(found.values()), simplest=not request.preferences)


def _beaten(solution: Solution, scores: list) -> bool:
    return any(score.beats(solution.score) for score in scores)
