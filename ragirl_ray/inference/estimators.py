"""Which estimators a case calls for, and which of them speaks."""

from collections.abc import Callable, Sequence
from functools import partial

from ragirl_ray import risk
from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Fit
from ragirl_ray.inference import gradient, likelihood
from ragirl_ray.inference.case import Case
from ragirl_ray.inference.checks import agreement
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.gradient.sources import CUT_OFF, cut_short
from ragirl_ray.risk import Measure, Preference

NO_ODDS = (
    "needs the odds of each option. State them with --task, give a finite --dynamics, or "
    "--observe few enough states to count them."
)


def fits_of(
    case: Case, preferences: Sequence[Preference] | None, methods: Sequence[str] | None
) -> list[Fit]:
    """On a log with few states both estimators run, asked or not, since each checks the other."""
    asked, measures = list(methods or ()), measures_of(case.evidence, preferences)
    by_gradient = [method for method in asked if method in gradient.METHODS]
    if _likelihood_alone(case.evidence, measures, by_gradient):
        return _likelihoods(case, preferences)
    if "likelihood" in asked or (not asked and len(measures) < len(preferences or ())):
        likely = _likelihoods(case, preferences)
    else:
        likely = _if_possible(partial(_unasked_likelihoods, case, preferences, measures))
    gradients = partial(_gradients, case, measures, by_gradient if asked else ["gmm", "girl"])
    zeroed = gradients() if by_gradient or not likely else _if_possible(gradients)
    return [fit for fit in _together(case, likely, zeroed) if not asked or fit.method in asked]


def measures_of(evidence: Evidence, preferences: Sequence[Preference] | None) -> list[Measure]:
    """Those that have a gradient. Mean-variance is first by default: it is the one best known."""
    if preferences:
        return [p for p in preferences if isinstance(p, Measure) and p.scope != "decision"]
    names = sorted(risk.measure_names(), key=lambda name: name != "mean-variance")
    return [m for m in map(risk.measure, names) if not evidence.problem.outside(m)]


def _likelihood_alone(evidence: Evidence, measures: list[Measure], by_gradient: list[str]) -> bool:
    """Refuses a gradient method that was asked for and cannot serve."""
    if measures and not evidence.people:
        return evidence.stated and not by_gradient
    if by_gradient:
        fault = "cannot fit --person" if evidence.people else "needs a measure of episodes"
        raise InputError(f"--method {by_gradient[0]} {fault}. Leave it out.")
    return True


def _gradients(case: Case, measures: list[Measure], methods: list[str]) -> list[Fit]:
    """With no method, `gmm` runs as the likelihood's check."""
    if not case.states and cut_short(case.evidence):
        raise InputError(CUT_OFF)  # now, rather than after a policy has been cloned
    return gradient.fits(case.evidence, case.states, case.observed, measures, methods or ["gmm"])


def _likelihoods(case: Case, preferences: Sequence[Preference] | None) -> list[Fit]:
    if case.states is None:
        raise InputError(f"{'--person' if case.evidence.people else 'The likelihood'} {NO_ODDS}")
    if not case.evidence.people:
        return likelihood.fits(case.evidence, case.states, preferences)
    from ragirl_ray.inference import population  # its formula library is slow to import

    return population.fits(case.evidence, case.states, preferences)


def _unasked_likelihoods(
    case: Case, preferences: Sequence[Preference] | None, measures: list[Measure]
) -> list[Fit]:
    """Where a log's states are few, and say all that its policy and outcomes depend on."""
    evidence, states = case.evidence, case.states
    if evidence.policy or not (states and states.markov) or (case.clone and case.clone.reads_gains):
        return []
    if evidence.episodes.lengths.max() == 1:
        return _likelihoods(case, preferences)
    # A measure that cannot be solved for whole episodes would be fitted as another model.
    solvable = [each for each in measures if "episode" in each.solvable_scopes]
    return _likelihoods(case, solvable) if solvable else []


def _if_possible(fitting: Callable[[], list[Fit]]) -> list[Fit]:
    try:
        return fitting()
    except InputError:
        return []


def _together(case: Case, likely: list[Fit], zeroed: list[Fit]) -> list[Fit]:
    """The likelihood speaks first, unless only the gradient method's answer stands."""
    if likely and zeroed and case.observed.fitted:
        likely, zeroed = _cross_checked(likely, zeroed, case.evidence.episodes.lengths.max() > 1)
    return zeroed + likely if _stands(zeroed) and not _stands(likely) else likely + zeroed


def _cross_checked(
    likely: list[Fit], zeroed: list[Fit], sequential: bool
) -> tuple[list[Fit], list[Fit]]:
    gmm = {fit.risk: fit for fit in zeroed if fit.method == "gmm"}
    likely = [
        fit.plus(agreement.against_likelihood(fit, gmm[fit.risk], sequential))
        if fit.risk in gmm
        else fit
        for fit in likely
    ]
    checked = {fit.risk: fit for fit in likely if fit.risk in gmm}

    def doubted(fit: Fit) -> Fit:
        if fit.risk in checked:
            return fit.plus(agreement.against_gradient(fit, checked[fit.risk]))
        return fit.plus(agreement.opposite(fit, likely))

    return likely, [doubted(fit) if fit.method == "gmm" else fit for fit in zeroed]


def _stands(fits: list[Fit]) -> bool:
    return any(not fit.doubted for fit in fits if "girl" not in fit.method)
