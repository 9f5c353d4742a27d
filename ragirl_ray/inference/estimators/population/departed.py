"""A population's departures. Each costs a fit of everybody, so a quick test must ask for it first.

That is the pooled fit's, and then a rough fit of everybody, since people who differ can pass for a
bias or for weighting. They always pass for lapses, so those are tested on held-out choices instead.
"""

from dataclasses import replace

import numpy as np
import scipy
from scipy.special import chdtrc, expit

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Departure, Estimate, Fit
from ragirl_ray.inference.estimators.departures import Trial
from ragirl_ray.inference.estimators.likelihood.candidates import Candidate
from ragirl_ray.inference.estimators.likelihood.departed import freeing, open_to, tried_at
from ragirl_ray.inference.estimators.population.crowd import noise_of
from ragirl_ray.inference.estimators.population.hierarchy import Hierarchy
from ragirl_ray.inference.estimators.population.model import Population
from ragirl_ray.inference.estimators.solution import Solution
from ragirl_ray.model.weighting import WEIGHTING
from ragirl_ray.stats.comparison import HeldOut
from ragirl_ray.stats.levels import PLAIN, REJECTED

LEVEL = 0.025  # the p-value under which a quick test asks for a fit, and under which that frees one
FEWEST_PEOPLE = 20  # for the test of skewness
MEDIAN_ERROR = np.sqrt(np.pi / 2)  # over a mean's, of normal values


def departed(narrow: Hierarchy, copied: bool) -> Solution:
    """With `copied`, another preference has its own weighting, so this one's stays neutral."""
    pooled, freed, held = narrow.candidate, list[Departure](), list[Departure]()
    waiting = _open(pooled) if narrow.crowd.people.types == 1 else []
    while waiting:
        name = waiting.pop(0)
        try:
            found, wide = _tested(narrow, pooled, name, copied and name == WEIGHTING.name)
        except InputError:  # past the limit on a person's dimensions, or nowhere defined
            continue
        if not found.freed:
            held.append(found)
            continue
        refitted = (freeing(pooled, trial) for trial in tried_at(pooled, [name]))
        pooled = next((each for each in refitted if each.peaks), pooled)
        waiting = [*(each.parameter for each in held), *waiting]  # they are tested anew
        narrow, freed, held = wide, [*freed, found], []
    solution = narrow.solution
    fit = solution.fit.model_copy(update={"departures": [*freed, *held]})
    own = solution.agent.problem.own(solution.agent.preference)
    return replace(solution, fit=with_medians(fit, own))


def _open(pooled: Candidate) -> list[str]:
    problem, possible = pooled.agent.problem, open_to(pooled)
    given = any(name.startswith("bias:") for name in (*problem.freed, *problem.fixed))
    wanted = *noise_of(problem)[1:] * (not given), "lapse", "discount", WEIGHTING.name
    return [name for name in wanted if name in possible]


def _tested(
    narrow: Hierarchy, pooled: Candidate, name: str, kept: bool
) -> tuple[Departure, Hierarchy]:
    """Also gives the population that has it free. One that is `kept` gets only the quick test."""
    wide, rows = narrow.freeing(name), list[Estimate]()
    if name == "lapse":
        p_value = _one_sided(narrow.held_out.lapsing(narrow.crowd.study.task))
    elif not (trial := next(iter(tried_at(pooled, [name])), None)):
        raise InputError(f"{name} is not defined here.")
    else:
        p_value, rows = trial.p_value, _shifted(narrow, trial)
        # A bias with effects may differ between conditions alone, which pooling would hide.
        asked = p_value < LEVEL or name in narrow.crowd.covariates.terms
        if name.startswith("bias:") and _untold(trial):
            kept = True
        elif asked and name != "discount":
            p_value, rows = _least_p(wide.rough, name), wide.rough
    if kept or p_value >= LEVEL:
        return Departure(parameter=name, freed=False, p_value=p_value, estimates=rows), wide
    return _compared(narrow.solution, wide.solution, name), wide


def _compared(narrow: Solution, wide: Solution, name: str) -> Departure:
    """One that leaves another parameter unbounded is confounded, and so is not freed."""
    assert isinstance(wide.score, HeldOut) and isinstance(narrow.score, HeldOut)
    parameter, rows = wide.agent.parameters[name], wide.fit.estimates
    if parameter.neutral in parameter.limits:  # which no interval reaches
        p_value = _one_sided(wide.score.total - narrow.score.total)
    else:
        p_value = _least_p(rows, name)
    centres = (row for row in narrow.fit.estimates if not row.parameter.startswith("spread:"))
    told = all(wide.fit[row.parameter].bounded for row in centres if row.bounded)
    freed = p_value < LEVEL and told and wide.score.beats(narrow.score)
    other = narrow.fit.estimates if freed else rows
    return Departure(parameter=name, freed=freed, p_value=p_value, estimates=other)


def _one_sided(lead: float) -> float:
    return float(chdtrc(1, 2 * lead)) / 2 if lead > 0 else 1.0


def _least_p(rows: list[Estimate], name: str) -> float:
    """Of its centre and its effects, after Bonferroni's correction."""
    centre = next(row for row in rows if row.parameter == name)
    effects = (row.p_value for row in rows if row.parameter.startswith(f"effect:{name}:"))
    p_values = [1.0, *(p for p in effects if p is not None)]
    if centre.bounded:
        low, high = np.log(centre.ends) if name == WEIGHTING.name else centre.ends
        p_values[0] = float(chdtrc(1, PLAIN * ((high + low) / (high - low)) ** 2))
    return min(min(p_values) * len(p_values), 1)


def _untold(bias: Trial) -> bool:
    """Whether its interval runs from all but never choosing the option to always. On such a ridge
    the design confounds it, and people's integrals cannot be trusted.
    """
    row = next(row for row in bias.rough if row.parameter == bias.name)
    low, high = expit(row.ends)
    return not row.bounded or max(low, 1 - high) < REJECTED


def _shifted(narrow: Hierarchy, trial: Trial) -> list[Estimate]:
    """The departure's own row, and each centre's, moved as far as the pooled fit's would be."""
    rows, fit = {row.parameter: row for row in trial.rough}, narrow.solution.fit
    found = [rows[trial.name]]
    for name, link in narrow.panel.layout.links.items():
        if name in trial.base.space.names and np.isfinite(link(pooled := trial.base.values[name])):
            moves = link(np.array([trial.top.values[name], *rows[name].ends])) - link(pooled)
            found.append(_moved(fit[name], link.inverse(link(fit[name].estimate) + moves)))
    return found


def _moved(row: Estimate, values: np.ndarray) -> Estimate:
    return row.model_copy(
        update=dict(zip(("estimate", "low", "high"), values.tolist(), strict=True))
    )


def with_medians(fit: Fit, names: list[str]) -> Fit:
    """The centre of a normal is its people's mean, which is no median if they are skewed."""
    population = Population.of(fit)
    if population is None or population.types > 1 or len(fit.people) < FEWEST_PEOPLE:
        return fit
    own = [{row.parameter: row.estimate for row in person.estimates} for person in fit.people]
    medians, p_values = {}, []
    for name in (n for n in names if n in own[0] and n not in population.terms):
        link, row = population.links[name], fit[name]
        people = link(np.array([each[name] for each in own]))
        ends = link(np.array([row.estimate, *row.ends]))
        medians[name] = _moved(
            row, link.inverse(np.median(people) + MEDIAN_ERROR * (ends - ends[0]))
        )
        p_values.append(float(scipy.stats.skewtest(people).pvalue))
    if not medians:
        return fit
    p_value = min(min(p_values) * len(p_values), 1)
    rows = [medians.get(row.parameter, row) for row in fit.estimates]
    kept, other = (rows, fit.estimates) if p_value < LEVEL else (fit.estimates, rows)
    found = Departure(parameter="skew", freed=kept is rows, p_value=p_value, estimates=other)
    return fit.model_copy(update={"estimates": kept, "departures": [*fit.departures, found]})
