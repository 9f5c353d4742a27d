"""Who chose what, under which covariates: all that the fits of several preferences share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ragirl_ray.errors import InputError, Uninformative
from ragirl_ray.estimates import Finding
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.population.diagnostics import shared_outcomes
from ragirl_ray.inference.estimators.population.formula import effect_terms
from ragirl_ray.inference.estimators.population.layout import Covariates
from ragirl_ray.inference.estimators.population.model import MOST_TYPES
from ragirl_ray.inference.estimators.population.panel import Cells
from ragirl_ray.inference.evidence import Evidence, People
from ragirl_ray.inference.evidence.odds.states import States
from ragirl_ray.inference.evidence.odds.uncertainty import Uncertainty
from ragirl_ray.model import Problem
from ragirl_ray.model.rules import bias
from ragirl_ray.risk import Preference


@dataclass(frozen=True, eq=False)
class Crowd:
    study: Study
    states: States
    people: People
    present: np.ndarray  # [person]: the places in `people.labels` of those who made a choice
    covariates: Covariates
    cells: Cells
    sharing: Finding | None  # of outcomes, where the odds are counted

    @classmethod
    def of(cls, evidence: Evidence, study: Study, preferences: Sequence[Preference]) -> Self:
        episodes, problem, people = evidence.episodes, evidence.problem, evidence.people
        states = evidence.states
        assert people and states
        offered = study.task.allowed[states.numbers(episodes), episodes.actions]
        rows = np.arange(len(offered))[episodes.choices][offered[episodes.choices]]
        present, numbers = np.unique(
            episodes.clusters.repeat(episodes.lengths)[rows], return_inverse=True
        )
        _check_count(len(present), people.types)
        table = people.covariates.take(rows) if people.effects else people.covariates
        names = {name: None for each in preferences for name in problem.parameters(each)}
        terms = effect_terms(people.effects, table, names)
        for name in terms.keys() & problem.fixed.keys():
            raise InputError(f"--effect: {name} is held by --fix, so it can have no effect.")
        setters, noise = set(map(problem.scale_setter, preferences)), noise_of(study.problem)
        for name in terms.keys() & setters:
            raise InputError(
                f"--effect: {name} sets the reward's scale, so it is the same for everybody. "
                "To let it vary, set the scale otherwise, as with --fix temperature=1."
            )
        # Otherwise a change in the noise, or in a leaning, would pass for the effect.
        if problem.auto or problem.freed:
            asked = [t for name, own in terms.items() if name not in noise for t in own]
            for name in (
                name for name in noise if asked and name not in (*problem.fixed, *setters)
            ):
                terms[name] = list(dict.fromkeys([*terms.get(name, []), *asked]))
        covariates = Covariates.of(terms, table, numbers)
        cells = Cells.of(episodes, rows, states, covariates)
        sharing = shared_outcomes(episodes, states.numbers(episodes)) if study.counted else None
        return cls(study, states, people, present, covariates, cells, sharing)

    @property
    def labels(self) -> list[str]:
        return [self.people.labels[number] for number in self.present]

    @property
    def absent(self) -> list[str]:
        return sorted(set(self.people.labels) - set(self.labels))

    @cached_property
    def odds_errors(self) -> np.ndarray | None:
        """[state, action, outcome, direction]. Shared outcomes tell no more than one person's."""
        model, counted = self.states.model, self.study.counted
        if not (counted and self.sharing):
            return counted.draws if counted else None
        assert model.errors is not None
        unclustered = replace(model, errors=0 * model.errors[:1])
        independent = Uncertainty.of(unclustered, max(counted.draws.shape[-1], 1))
        return independent.draws * np.sqrt(len(self.present))


def noise_of(problem: Problem) -> list[str]:
    """The temperature, and the bias between two options."""
    biases = bias.parameters(problem.labels) if len(problem.labels) == 2 else ()
    return ["temperature", *(each.name for each in biases if each.tried)]


def _check_count(people: int, types: int | str) -> None:
    if isinstance(types, int) and not 1 <= types <= MOST_TYPES:
        raise InputError(f"--types must be auto, or from 1 to {MOST_TYPES}.")
    if people < (needed := 2 * types if isinstance(types, int) else 2):
        advice = "Leave it out." if needed == 2 else "Fit fewer --types."
        raise Uninformative(f"--person needs {needed} people, and the log has {people}. {advice}")
