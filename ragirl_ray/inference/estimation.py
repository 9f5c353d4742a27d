"""The one entry point: evidence and preferences in, judged fits out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ragirl_ray import risk
from ragirl_ray.errors import InputError, Uninformative, unknown
from ragirl_ray.estimates import Finding, Fit, Result
from ragirl_ray.inference import checks
from ragirl_ray.inference.checks import agreement
from ragirl_ray.inference.checks.verdict import judged
from ragirl_ray.inference.estimators import ESTIMATORS, METHODS
from ragirl_ray.inference.estimators.allowance import allowed
from ragirl_ray.inference.estimators.ranking import Ranked, ranked
from ragirl_ray.inference.estimators.rows import spanning, unidentified
from ragirl_ray.inference.estimators.solution import Request
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.evidence.cloning import Clone
from ragirl_ray.inference.evidence.odds.states import States
from ragirl_ray.inference.preparation import prepared
from ragirl_ray.model import Agent
from ragirl_ray.reasons import Reason, note
from ragirl_ray.risk import Preference
from ragirl_ray.steps import counted


@dataclass(frozen=True, eq=False)
class Fitted:
    """A result, and what `predict` and `simulate` need beside it."""

    result: Result
    clone: Clone | None = None  # the policy that was fitted to a log
    states: States | None = None  # whose odds a likelihood rests on
    log_policies: dict[str, Callable[[], np.ndarray]] = field(default_factory=dict)  # by risk


def estimate(
    evidence: Evidence,
    preferences: Sequence[Preference] | None = None,
    methods: Sequence[str] | None = None,
) -> Fitted:
    """By default every preference and method that the evidence allows is tried."""
    request = Request(preferences or (), methods or ())
    _check(evidence, request)
    try:
        evidence = prepared(evidence)
        if obstacle := checks.obstacle(evidence):
            return unfitted(evidence, preferences, methods, obstacle)
        found = _solved(evidence, request)
    except Uninformative as error:
        return unfitted(evidence, preferences, methods, Reason.FEW_DATA.found(str(error)))
    fits = allowed(_cross_checked(evidence, [fit for fit, _ in found]))
    fits = [fit for fit in fits if fit.method in (methods or METHODS)]
    fits = [
        judged(fit.model_copy(update={"findings": []}).plus(*more, *fit.findings))
        for fit, more in zip(fits, checks.against(evidence, fits), strict=True)
    ]
    likely = any(fit.method == "likelihood" for fit in fits)
    by_policy = any(fit.method != "likelihood" and fit.gradients != "exogenous" for fit in fits)
    clone = evidence.clone if by_policy else None
    result = Result(
        expert="all",
        fits=fits,
        policy=evidence.observed.name if by_policy else "none",
        episodes=evidence.sample.episodes,
        predictions=evidence.cloning.predictions if clone else [],
    )
    policies = {fit.risk: each.log_policy for fit, each in found if each.log_policy and likely}
    return Fitted(result, clone, evidence.states if likely else None, policies)


def _check(evidence: Evidence, request: Request) -> None:
    problem = evidence.problem
    for method in set(request.methods) - set(METHODS):
        raise unknown("method", method, METHODS)
    every = list(map(risk.preference, risk.preference_names()))
    suited = [each for each in every if not problem.outside(each)]
    problem.check(list(request.preferences) or suited or every)


def _solved(evidence: Evidence, request: Request) -> Ranked:
    """Runs every estimator that applies, asked for or not, since each checks the others."""
    found: Ranked = []
    refusals: dict[str, InputError] = {}
    applying = [each for each in ESTIMATORS if each.applies(evidence, request)]
    for estimator in counted(applying, lambda each: each.methods[0]):
        try:
            solutions = estimator.solve(evidence, request)
        except InputError as error:
            if set(estimator.methods) & set(request.methods) or len(applying) == 1:
                raise
            refusals[estimator.methods[0]] = error
            continue
        for method in estimator.methods:
            own = [each for each in solutions if each.fit.method == method]
            found += ranked(own, named=bool(request.preferences))
    for method in set(request.methods) - {fit.method for fit, _ in found}:
        fault = "cannot fit --person" if evidence.people else "needs a measure of episodes"
        raise InputError(f"--method {method} {fault}. Leave it out.")
    wanted = {each.label for each in request.preferences} - {fit.risk for fit, _ in found}
    if refusals and (not found or (wanted and not request.methods)):
        raise list(refusals.values())[0 if found else -1]
    notes = [note("skipped", f"{name} was not fitted. {why}") for name, why in refusals.items()]
    return [(fit.plus(*notes), solution) for fit, solution in found]


def _cross_checked(evidence: Evidence, fits: list[Fit]) -> list[Fit]:
    """The likelihood speaks first, unless only the gradient method's answer stands."""
    likely = {fit.risk: fit for fit in fits if fit.method == "likelihood"}
    zeroed = {fit.risk: fit for fit in fits if fit.method == "gmm"}
    if likely and zeroed and evidence.clone:
        sequential = evidence.episodes.lengths.max() > 1
        for label in likely.keys() & zeroed.keys():
            found = agreement.against_likelihood(likely[label], zeroed[label], sequential)
            likely[label] = likely[label].plus(found)
        best = next(iter(likely.values()))
        zeroed = {
            label: _beside(fit, likely.get(label, best), evidence.problem.weights)
            for label, fit in zeroed.items()
        }
    rest = [fit for fit in fits if fit.method not in ("likelihood", "gmm")]
    stands = [any(not fit.doubted for fit in each.values()) for each in (likely, zeroed)]
    if stands == [False, True]:
        return [*zeroed.values(), *rest, *likely.values()]
    return [*likely.values(), *zeroed.values(), *rest]


def _beside(gmm: Fit, likelihood: Fit, weights: list[str]) -> Fit:
    """A gradient judges whole episodes. Where the scopes tie, its intervals allow for the other."""
    tie = next((each for each in likelihood.findings if each.code == "scope"), None)
    found = agreement.against_gradient(gmm, likelihood, tied=bool(tie))
    if tie and likelihood.identified:
        same = likelihood.risk == gmm.risk
        others = {r.parameter: r for r in likelihood.estimates if same or r.parameter in weights}
        rows = [spanning(row, others.get(row.parameter, row)) for row in gmm.estimates]
        sentence = "The intervals allow for judging one decision at a time, which fits as well."
        gmm = gmm.model_copy(update={"estimates": rows}).plus(note("scope", sentence))
    if found and found.verdict == "misfit" and gmm.explains in ("best", "tie"):
        gmm = gmm.model_copy(update={"explains": "worse"})
    return gmm.plus(found)


def unfitted(
    evidence: Evidence,
    preferences: Sequence[Preference] | None,
    methods: Sequence[str] | None,
    why: Finding,
) -> Fitted:
    usual = "likelihood" if evidence.stated or evidence.people else "gmm"
    agents = [
        Agent(evidence.problem, p) for p in preferences or Request().measures(evidence.problem)
    ]
    blanks = (each.described(methods[0] if methods else usual, scope=None) for each in agents)
    fits = [judged(unidentified(*each, why)) for each in zip(agents, blanks, strict=True)]
    episodes = evidence.sample.episodes
    return Fitted(
        Result(expert="all", fits=fits, policy="none", episodes=episodes, error=why.sentence)
    )
