"""RA-GIRL: find the parameters at which the decision maker's policy gradient is zero.

`sources` turns evidence into `Moments`, sampled or exact; `fitting` and `girl` solve them.
"""

from dataclasses import replace

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Finding
from ragirl_ray.inference.estimators.gmm import diagnostics
from ragirl_ray.inference.estimators.gmm.bounds import fit_bounds
from ragirl_ray.inference.estimators.gmm.counted import Counted
from ragirl_ray.inference.estimators.gmm.fitting import solved
from ragirl_ray.inference.estimators.gmm.girl import fit_girl
from ragirl_ray.inference.estimators.gmm.moments import Moments
from ragirl_ray.inference.estimators.gmm.sources import take
from ragirl_ray.inference.estimators.solution import Request, Solution
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.evidence.sources import Exogenous
from ragirl_ray.model import Agent, Problem
from ragirl_ray.reasons import note
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.steps import counted


def applies(evidence: Evidence, request: Request) -> bool:
    """Under a task file it runs only if asked, since the log may hold no outcomes."""
    if evidence.people or isinstance(evidence.odds, Exogenous):
        return False
    asked = bool(set(request.methods) - {"likelihood"})
    return bool(request.measures(evidence.problem)) and (asked or not evidence.stated)


def solve(evidence: Evidence, request: Request) -> list[Solution]:
    """Where only the likelihood was asked for, `gmm` runs as its check."""
    methods = set(request.methods or ("gmm", "girl")) - {"likelihood"} or {"gmm"}
    refuse_departures(evidence.problem, request)
    for name in evidence.problem.feature_names[len(evidence.episodes.feature_names) :]:
        raise InputError(f"A gradient weighs only features. Give --feature {name} in its place.")
    moments, skipped = take(evidence, request.measures(evidence.problem))
    found = []
    for each in counted(moments, lambda each: each.measure.label):
        agent = Agent(evidence.problem, each.measure, "episode")
        try:
            found += [_by_gmm(evidence, each, agent)] if "gmm" in methods else []
            found += [Solution(agent, fit_girl(each, agent))] if "girl" in methods else []
        except InputError as error:
            skipped[each.measure.label] = str(error)
    if "neutral-girl" in methods and moments:
        problem = replace(evidence.problem, fixed=evidence.problem.fixed | {"aversion": 0.0})
        agent = Agent(problem, moments[0].measure, "episode")
        found.append(Solution(agent, fit_girl(moments[0], agent, "neutral-girl")))
    if not found:
        raise InputError(next(iter(skipped.values())))
    notes = [note("skipped", f"{label} was not fitted. {why}") for label, why in skipped.items()]
    return [replace(each, fit=each.fit.plus(*notes)) for each in found]


def refuse_departures(problem: Problem, request: Request) -> None:
    """A gradient can take candidate features, but no other departure from the model."""
    for measure in request.measures(problem):
        if used := problem.departing(measure):
            raise InputError(
                f"{min(used)} can be fitted only by the likelihood, which needs a --task or few "
                "states. A known discount is --gamma, and any column may be a --candidate."
            )


def _by_gmm(evidence: Evidence, moments: Moments, agent: Agent) -> Solution:
    def empty(agent: Agent, peak: Peak) -> Finding | None:
        vacuous = diagnostics.vacuous(evidence.episodes, agent, peak)
        return vacuous or diagnostics.indifferent(agent, peak)

    if evidence.drawn:
        return solved(moments, agent, empty=empty)[0]
    solution = solved(moments, agent)[0]
    return _or_bounds(solution, moments) if isinstance(moments, Counted) else solution


def _or_bounds(solution: Solution, moments: Counted) -> Solution:
    """On known odds, a policy that may have no temperature at all still bounds the parameters."""
    cold = not solution.finish(solution.fit, True)["temperature"].low
    bounds = fit_bounds(moments, solution.agent) if cold else None
    return Solution(solution.agent, bounds) if bounds else solution
