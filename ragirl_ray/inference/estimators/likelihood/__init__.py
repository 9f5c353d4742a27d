"""Maximum likelihood on a finite task: solve it, and score the choices that were made.

docs/likelihood.md has the maths.
"""

from ragirl_ray.inference.estimators.likelihood.fitting import solutions
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.solution import Request, Solution
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.evidence.sources import Exogenous
from ragirl_ray.risk import Preference


def applies(evidence: Evidence, request: Request) -> bool:
    """Unasked, it needs few states that say all that the policy and the outcomes depend on."""
    if evidence.people or isinstance(evidence.odds, Exogenous):
        return False
    if _is_needed(evidence, request):
        return True
    if not (evidence.is_log and evidence.states and evidence.states.markov):
        return False
    is_state = not (evidence.clone and evidence.clone.reads_gains)
    return is_state and (_is_one_shot(evidence) or bool(_beside_gmm(evidence, request)))


def solve(evidence: Evidence, request: Request) -> list[Solution]:
    as_named = _is_needed(evidence, request) or _is_one_shot(evidence)
    preferences = request.preferences if as_named else _beside_gmm(evidence, request)
    return solutions(Study.of(evidence, "The likelihood"), preferences)


def _is_needed(evidence: Evidence, request: Request) -> bool:
    """Whether it was asked for, or no other estimator would fit all that was."""
    measures = request.measures(evidence.problem)
    if "likelihood" in request.methods or not measures:
        return True
    departs = any(evidence.problem.departing(measure) for measure in measures)
    only = evidence.stated or departs or len(measures) < len(request.preferences)
    return only and not request.methods


def _is_one_shot(evidence: Evidence) -> bool:
    return evidence.episodes.lengths.max() == 1


def _beside_gmm(evidence: Evidence, request: Request) -> list[Preference]:
    """A measure that cannot be solved for whole episodes would be fitted as another model."""
    return [m for m in request.measures(evidence.problem) if "episode" in m.solvable_scopes]
