"""What an estimator is, and what it returns for each agent that it fits."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ragirl_ray.estimates import Fit
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.model import Agent, Problem
from ragirl_ray.risk import Measure, Preference, measure, measure_names
from ragirl_ray.stats.comparison import Score


@dataclass(frozen=True)
class Request:
    """What the user named. Whatever is left empty, the evidence decides."""

    preferences: Sequence[Preference] = ()
    methods: Collection[str] = ()

    def measures(self, problem: Problem) -> list[Measure]:
        """Those that judge whole episodes. Mean-variance, the best known, is first by default."""
        if named := self.preferences:
            return [
                each for each in named if isinstance(each, Measure) and each.scope != "decision"
            ]
        names = sorted(measure_names(), key=lambda name: name != "mean-variance")
        return [each for each in map(measure, names) if not problem.outside(each)]


@dataclass(frozen=True, eq=False)
class Solution:
    """An agent at its best values. Intervals are dear, so they wait until rivals are compared."""

    agent: Agent
    fit: Fit  # with the findings of the model's own tests, and perhaps no estimates yet
    score: Score | None = None  # None if it cannot be compared
    # Adds the estimates. If told to be rough, it may use Wald's intervals.
    finish: Callable[[Fit, bool], Fit] = lambda fit, rough: fit
    # [step, state, action], where the estimates alone do not give it.
    log_policy: Callable[[], np.ndarray] | None = None
    unknowns: int = 0


@dataclass(frozen=True)
class Estimator:
    methods: tuple[str, ...]  # the names of its fits
    applies: Callable[[Evidence, Request], bool]
    # Of solutions that tie, the first speaks. It raises an InputError if it cannot fit any.
    solve: Callable[[Evidence, Request], list[Solution]]
