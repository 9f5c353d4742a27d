"""RA-GIRL: find the parameters at which the decision maker's policy gradient is zero.

`sources` turns evidence into `Moments`, sampled or exact; `fitting` and `girl` solve them.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Finding, Fit
from ragirl_ray.inference.checks import gradient as checks
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.gradient.bounds import fit_bounds
from ragirl_ray.inference.gradient.counted import Counted
from ragirl_ray.inference.gradient.fitting import fit_gmm
from ragirl_ray.inference.gradient.girl import fit_girl
from ragirl_ray.inference.gradient.moments import Moments
from ragirl_ray.inference.gradient.sources import take
from ragirl_ray.inference.observed import Observed
from ragirl_ray.inference.odds.states import States
from ragirl_ray.inference.rows import left_open
from ragirl_ray.risk import Measure

METHODS = ("gmm", "girl", "neutral-girl")


def fits(
    evidence: Evidence,
    states: States | None,
    observed: Observed,
    measures: Sequence[Measure],
    methods: Collection[str],
) -> list[Fit]:
    taken, problem = take(evidence, states, observed, measures), evidence.problem
    moments, skipped, found = taken.moments, dict(taken.skipped), list[Fit]()
    # A measure with a kink comes last: if it is beaten by then, its slow profiles are spared.
    for each in sorted(moments, key=lambda m: not m.measure.has_exact) if "gmm" in methods else []:
        try:
            found.append(_checked(evidence, each, found).plus(*taken.findings))
        except InputError as error:
            skipped[each.measure.label] = str(error)
            moments.remove(each)
    if not moments:
        raise InputError(next(iter(skipped.values())))
    notes = [
        Finding(code="skipped", sentence=f"{label} was not fitted. {why}", verdict=None)
        for label, why in skipped.items()
    ]
    labels = [measure.label for measure in measures]
    found.sort(key=lambda fit: labels.index(fit.risk))
    found = [fit.plus(*notes) for fit in compared(found)]
    if "girl" in methods:
        found += [fit_girl(each, problem) for each in moments]
    if "neutral-girl" in methods:
        neutral = fit_girl(moments[0], replace(problem, fixed=problem.fixed | {"aversion": 0.0}))
        found.append(neutral.model_copy(update={"method": "neutral-girl"}))
    return found


def compared(found: list[Fit]) -> list[Fit]:
    """Says which measures explain the behaviour. One that a rival clearly beats is a misfit."""
    tested = [fit for fit in found if fit.criterion is not None]
    if len(tested) < 2:
        return found
    beaten = {fit.risk: checks.beaten(fit, tested) for fit in tested}
    standing = sum(not (fit.misfit or beaten[fit.risk]) for fit in tested)

    def marked(fit: Fit) -> Fit:
        explains = "worse" if beaten[fit.risk] else "tie" if standing > 1 else "best"
        update = {"explains": "misfit" if fit.misfit else explains}
        return fit.model_copy(update=update).plus(beaten[fit.risk])

    return [marked(fit) if fit.risk in beaten else fit for fit in found]


def _checked(evidence: Evidence, moments: Moments, rivals: Sequence[Fit]) -> Fit:
    problem, measure = evidence.problem, moments.measure
    fit = fit_gmm(moments, problem, rivals=rivals, voidable=not evidence.dynamics)
    cold = evidence.dynamics and not fit["temperature"].low
    if cold and isinstance(moments, Counted) and (bounded := fit_bounds(moments, problem)):
        return bounded
    if fit.criterion is None:
        return fit
    fit = fit.plus(checks.sign(problem, measure, fit))
    if empty := checks.vacuous(evidence, measure, fit) or checks.indifferent(problem, measure, fit):
        # Such a root lies on a ridge of others, however sharp the criterion is around it.
        parameters = problem.parameters(measure)
        rows = [row if row.fixed else left_open(parameters[row.parameter]) for row in fit.estimates]
        return fit.model_copy(update={"estimates": rows, "curve": []}).plus(
            empty, checks.misfit(fit)
        )
    each = checks.misfit, checks.optimiser, checks.untested
    return fit.plus(*(check(fit) for check in each))
