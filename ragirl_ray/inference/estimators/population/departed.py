"""A population's departures: a bias, and a spread of people that is skewed."""

import numpy as np
from scipy.special import chdtrc
from scipy.stats import skewtest

from ragirl_ray.estimates import Departure, Estimate, Fit
from ragirl_ray.inference.estimators.population.model import Population
from ragirl_ray.stats.levels import PLAIN

FEWEST_PEOPLE = 20  # for the test of skewness
MEDIAN_ERROR = np.sqrt(np.pi / 2)  # over a mean's, of normal values


def with_bias(narrow: Fit, wide: Fit, name: str) -> Fit:
    """The wide fit if the bias, or an effect on it, is significant after Bonferroni's rule."""
    tests = [row.p_value for row in wide.estimates if row.parameter.startswith(f"effect:{name}:")]
    p_values = [p for p in (_p_value(wide[name]), *tests) if p is not None]
    p_value = min(min(p_values) * len(p_values), 1)
    kept, other = (wide, narrow) if p_value < 0.025 else (narrow, wide)
    found = Departure(
        parameter=name, freed=kept is wide, p_value=p_value, estimates=other.estimates
    )
    return kept.model_copy(update={"departures": [found]})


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
        p_values.append(float(skewtest(people).pvalue))
    if not medians:
        return fit
    p_value = min(min(p_values) * len(p_values), 1)
    rows = [medians.get(row.parameter, row) for row in fit.estimates]
    kept, other = (rows, fit.estimates) if p_value < 0.025 else (fit.estimates, rows)
    found = Departure(parameter="skew", freed=kept is rows, p_value=p_value, estimates=other)
    return fit.model_copy(update={"estimates": kept, "departures": [*fit.departures, found]})


def _p_value(row: Estimate) -> float:
    """Of 0, from a symmetric interval."""
    low, high = row.ends
    return float(chdtrc(1, PLAIN * ((high + low) / (high - low)) ** 2))
