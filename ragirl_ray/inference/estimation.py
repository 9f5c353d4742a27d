"""The one entry point: evidence and preferences in, judged fits out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ragirl_ray import risk
from ragirl_ray.errors import InputError, Uninformative, unknown
from ragirl_ray.estimates import Finding, Fit, Result
from ragirl_ray.inference import euler, gradient
from ragirl_ray.inference.case import Case
from ragirl_ray.inference.checks.precision import precision
from ragirl_ray.inference.checks.verdict import judged
from ragirl_ray.inference.cloning import Clone
from ragirl_ray.inference.estimators import fits_of, measures_of
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.odds.supplied import Finite
from ragirl_ray.inference.rows import unidentified
from ragirl_ray.risk import Preference

METHODS = ("likelihood", *gradient.METHODS)


@dataclass(frozen=True, eq=False)
class Fitted:
    result: Result
    clone: Clone | None = None  # the policy that was fitted to a log
    dynamics: Finite | None = None  # the odds that a likelihood rests on
    grid: np.ndarray | None = None  # [step, state, observed]: what is seen in their states
    log_policies: dict[str, np.ndarray] = field(default_factory=dict)  # by `Fit.risk`


def estimate(
    evidence: Evidence,
    preferences: Sequence[Preference] | None = None,
    methods: Sequence[str] | None = None,
) -> Fitted:
    """By default every preference and method that the evidence allows is tried."""
    for method in set(methods or ()) - set(METHODS):
        raise unknown("method", method, METHODS)
    if preferences:
        evidence.problem.check(list(preferences))
    else:
        every = list(map(risk.preference, risk.preference_names()))
        evidence.problem.check(
            [each for each in every if not evidence.problem.outside(each)] or every
        )
    try:
        if evidence.book:
            return _of_book(evidence, preferences, methods)
        case = Case.of(evidence)
        if case.obstacle:
            return unfitted(evidence, preferences, methods, case.obstacle)
        fits = fits_of(case, preferences, methods)
    except Uninformative as error:
        return unfitted(
            evidence, preferences, methods, Finding(code="uninformative", sentence=str(error))
        )
    used_gradient = any(fit.method in gradient.METHODS for fit in fits)
    log_policies = {fit.risk: fit.log_policy for fit in fits if fit.log_policy is not None}
    fits = [fit.model_copy(update={"log_policy": None}) for fit in fits]
    result = Result(
        expert="all",
        fits=[_judged(fit, case.findings(fit)) for fit in fits],
        policy=case.observed.name if used_gradient else "none",
        episodes=evidence.sample.episodes,
        predictions=case.predictions if used_gradient else [],
    )
    clone = case.clone if used_gradient else None
    if any(fit.method == "likelihood" for fit in fits) and case.states:
        return Fitted(result, clone, case.odds, case.states.grid, log_policies)
    return Fitted(result, clone)


def _of_book(
    evidence: Evidence, preferences: Sequence[Preference] | None, methods: Sequence[str] | None
) -> Fitted:
    """Euler equations need no policy, so nothing of a `Case` applies."""
    measures = measures_of(evidence, preferences)
    if set(methods or ()) - {"gmm"} or len(measures) < len(preferences or ()):
        names = ", ".join(risk.measure_names())
        raise InputError(f"--exogenous fits whole episodes by --method gmm, with --risk {names}.")
    fits = [_judged(fit, evidence.findings) for fit in euler.fits(evidence, measures)]
    return Fitted(Result(expert="all", fits=fits, policy="none", episodes=evidence.sample.episodes))


def _judged(fit: Fit, of_evidence: Sequence[Finding]) -> Fit:
    """The thesis's estimator gives no intervals, and so gets no verdicts."""
    if "girl" in fit.method:
        return fit
    fit = fit.model_copy(update={"findings": [*of_evidence, *fit.findings]})
    return judged(fit if fit.doubted else fit.plus(*precision(fit)))


def unfitted(
    evidence: Evidence,
    preferences: Sequence[Preference] | None,
    methods: Sequence[str] | None,
    why: Finding,
) -> Fitted:
    method = (
        methods[0] if methods else "likelihood" if evidence.stated or evidence.people else "gmm"
    )
    fits = [
        judged(unidentified(each, evidence.problem, method, why))
        for each in preferences or measures_of(evidence, None)
    ]
    episodes = evidence.sample.episodes
    return Fitted(
        Result(expert="all", fits=fits, policy="none", episodes=episodes, error=why.sentence)
    )
