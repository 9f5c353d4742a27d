"""A population's departures: a bias, and a spread of people that is skewed."""

from dataclasses import replace

import numpy as np
import scipy
from scipy.special import chdtrc

from ragirl_ray.estimates import Departure, Estimate, Fit
from ragirl_ray.inference.estimators.population.model import Population
from ragirl_ray.inference.estimators.solution import Solution
from ragirl_ray.stats.levels import PLAIN

LEVEL = 0.025  # for each of the two
FEWEST_PEOPLE = 20  # for the test of skewness
MEDIAN_ERROR = np.sqrt(np.pi / 2)  # over a mean's, of normal values


def with_bias(narrow: Solution, wide: Solution, name: str) -> Solution:
    """The wide one if it predicts clearly better, and the bias or an effect on it is significant
    after Bonferroni's correction. A bias that leaves another parameter unbounded is confounded.
    """
    rows = wide.fit.estimates
    tests = [row.p_value for row in rows if row.parameter.startswith(f"effect:{name}:")]
    p_values = [p for p in (_p_value(wide.fit[name]), *tests) if p is not None]
    p_value = min(min(p_values) * len(p_values), 1)
    assert wide.score and narrow.score
    centres = (row for row in narrow.fit.estimates if not row.parameter.startswith("spread:"))
    told = all(wide.fit[row.parameter].bounded for row in centres if row.bounded)
    freed = p_value < LEVEL and told and wide.score.beats(narrow.score)
    kept, other = (wide, narrow) if freed else (narrow, wide)
    found = Departure(parameter=name, freed=freed, p_value=p_value, estimates=other.fit.estimates)
    return replace(kept, fit=kept.fit.model_copy(update={"departures": [found]}))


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
        moved = link.inverse(np.median(people) + MEDIAN_ERROR * (ends - ends[0])).tolist()
        medians[name] = row.model_copy(
            update=dict(zip(("estimate", "low", "high"), moved, strict=True))
        )
        p_values.append(float(scipy.stats.skewtest(people).pvalue))
    if not medians:
        return fit
    p_value = min(min(p_values) * len(p_values), 1)
    rows = [medians.get(row.parameter, row) for row in fit.estimates]
    kept, other = (rows, fit.estimates) if p_value < LEVEL else (fit.estimates, rows)
    found = Departure(parameter="skew", freed=kept is rows, p_value=p_value, estimates=other)
    return fit.model_copy(update={"estimates": kept, "departures": [*fit.departures, found]})


def _p_value(row: Estimate) -> float:
    """Of 0, from a symmetric interval."""
    low, high = row.ends
    return float(chdtrc(1, PLAIN * ((high + low) / (high - low)) ** 2)) if row.bounded else 1.0
