"""Joins what only the trainer knows onto a fit, once the inverse has run."""

from ragirl_ray import risk
from ragirl_ray.classic.methods import METHODS as CLASSIC
from ragirl_ray.estimates import Finding, Fit
from ragirl_ray.experts.settings import Expert
from ragirl_ray.model.problem import Problem
from ragirl_ray.reasons import Reason

UNCONVERGED = Reason.UNCONVERGED.found(
    "Training did not converge, so the expert may behave as one with other parameters would."
)


def with_truth(fit: Fit, expert: Expert, problem: Problem) -> Fit:
    """The true parameters on the fit's scale. Aversion compares only within one measure."""
    true = expert.objective
    values = dict(zip(problem.weights, true.weights.tolist(), strict=True))
    values |= {"aversion": expert.aversion, "temperature": expert.temperature}
    classic = fit.method in CLASSIC
    setter = problem.weights[0] if classic else problem.scale_setter(risk.preference(fit.risk))
    if expert.env.example.simplex and "girl" in fit.method:
        factor = 1.0
    elif not values.get(setter) or (setter == "aversion" and fit.risk != expert.risk):
        return fit
    elif classic or setter not in problem.fixed:
        factor = 1 / abs(values[setter])
    else:
        factor = (problem.fixed[setter] / values[setter]) ** (-1 if setter == "aversion" else 1)
    if factor < 0:
        return fit
    truths = problem.rescaled(values, factor, true.measure)
    if fit.risk != expert.risk and expert.aversion:
        del truths["aversion"]
    rows = [row.model_copy(update={"truth": truths.get(row.parameter)}) for row in fit.estimates]
    return fit.model_copy(update={"estimates": rows})


def withheld(fit: Fit, finding: Finding) -> Fit:
    """For an expert that is not at its optimum. The estimates stay, but none is `ok`."""
    if not any(row.verdict for row in fit.estimates):
        return fit
    doubt = {"verdict": finding.verdict, "reason": finding.code}
    rows = [
        row.model_copy(update=doubt) if row.verdict == "ok" and not row.fixed else row
        for row in fit.estimates
    ]
    return fit.plus(finding).model_copy(update={"estimates": rows})
