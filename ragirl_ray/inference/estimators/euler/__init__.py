"""Trading books: where no action moves the outcomes, the gradient needs no policy.

`feasible` finds what the book could have done otherwise, `instruments` picks changes of its rule,
and `moments` gives the objective's slope along them to RA-GIRL's solver. See docs/books.md.
"""

from dataclasses import replace

import numpy as np

from ragirl_ray import risk
from ragirl_ray.errors import InputError
from ragirl_ray.inference.estimators.euler.costs import with_costs
from ragirl_ray.inference.estimators.euler.crra import Relative
from ragirl_ray.inference.estimators.euler.fitting import solution
from ragirl_ray.inference.estimators.euler.slopes import Slopes
from ragirl_ray.inference.estimators.gmm import refuse_departures
from ragirl_ray.inference.estimators.solution import Request, Solution
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.evidence.sources import Exogenous
from ragirl_ray.steps import counted


def applies(evidence: Evidence, request: Request) -> bool:
    return isinstance(evidence.odds, Exogenous)


def solve(evidence: Evidence, request: Request) -> list[Solution]:
    assert isinstance(evidence.odds, Exogenous)
    book, episodes, problem = evidence.odds.book, evidence.episodes, evidence.problem
    named = [Relative() if each.label == "crra" else each for each in request.preferences]
    measures = (request := replace(request, preferences=named)).measures(problem)
    if any(isinstance(each, Relative) for each in named):
        _check_returns(episodes.features[:, 0], episodes.starts)
    if set(request.methods) - {"gmm"} or len(measures) < len(request.preferences):
        names = ", ".join([*risk.measure_names(), "crra"])
        raise InputError(f"--exogenous fits whole episodes by --method gmm, with --risk {names}.")
    if problem.fixed.get("temperature"):
        raise InputError("--exogenous has no temperature. Fix it at 0 for a rule with no noise.")
    linked = book.looks_back and book.follows[episodes.steps[episodes.choices] == 0].any()
    if problem.gamma < 1 and linked:
        raise InputError(
            "--gamma discounts within episodes, and these fees cross them. Leave it out."
        )
    refuse_departures(problem, request)
    problem, costs = with_costs(problem, episodes)
    slopes = Slopes.of(book, episodes, {measure.per_step for measure in measures}, costs)
    episodes = replace(episodes, features=slopes.features, feature_names=problem.feature_names)
    each_in_turn = counted(measures, lambda measure: measure.label)
    return [solution(episodes, slopes, problem, measure) for measure in each_in_turn]


def _check_returns(profits: np.ndarray, starts: np.ndarray) -> None:
    if (size := np.abs(np.add.reduceat(profits, starts)).max()) >= 1:
        raise InputError(
            f"crra needs the first feature to be the profit as a share of wealth, and one "
            f"episode's is {size:.3g} in size. Divide it by the wealth."
        )
