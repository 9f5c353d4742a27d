"""A book's departures from the model, each as a feature whose weight is 0 unless it is freed.

A log seldom tells a cost from risk, so no test could excuse an interval from allowing for it. Nor
is one freed unasked: a book has so few spare moments that a cost could absorb any other fault.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Departure, Fit
from ragirl_ray.inference.estimators.departures import called_for, trials
from ragirl_ray.inference.estimators.euler.diagnostics import mending
from ragirl_ray.inference.estimators.gmm.criteria import Updated
from ragirl_ray.inference.estimators.rows import rows_of
from ragirl_ray.model import Agent, Problem
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.levels import PLAIN
from ragirl_ray.stats.parabola import Parabola
from ragirl_ray.stats.profile import profiled

# From the positions, and the part of them that the observed signals leave unexplained, to a
# feature [decision, action] and its slope in the position.
Cost = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

# A cost moves the estimate one way, so the interval can miss it at one end only, and that end may
# take the whole 5% (Imbens and Manski 2004). This is the share of a two-sided cutoff that it needs.
ONE_SIDED = float(chdtri(1, 0.1)) / PLAIN

COSTS: dict[str, Cost] = {
    "holding": lambda held, _: (-(held**2), -2 * held),
    # A limit that moves from day to day acts as a cost that only large positions feel.
    "limit": lambda held, _: (-(held**4), -4 * held**3),
    # Noise that lasts is in the earlier actions too. This weight takes up the moment of those.
    "lasting-noise": lambda _, unexplained: (unexplained**2 / 2, unexplained),
}


def with_costs(problem: Problem, episodes: Episodes) -> tuple[Problem, list[str]]:
    """The problem with the costs that are freed or tried as its last features, and their names."""
    freed = problem.feature_names[len(episodes.feature_names) :]
    # With no signal observed, all of a position is unexplained, and that cost is holding's.
    usual = [name for name in COSTS if episodes.observation_names or name != "lasting-noise"]
    taken = {*problem.freed, *problem.fixed}
    tried = [n for n in usual * problem.auto if f"weight:{n}" in {*problem.extras} - taken]
    weights = tuple(f"weight:{name}" for name in (*freed, *tried))
    return replace(
        problem,
        feature_names=(*problem.feature_names, *tried),
        costs=weights,
        candidates=(*problem.candidates, *weights),
        fixed=problem.fixed | dict.fromkeys(weights[len(freed) :], 0.0),
    ), [*freed, *tried]


def allowing(fit: Fit, agent: Agent, peak: Peak) -> Fit:
    """Records what each held cost would change, with no p-value, so that intervals allow for it."""
    names = [name for name in agent.problem.costs if name in peak.space.held]
    tried = trials(agent, peak, names, lambda _, name: _widened(peak, name))
    found = [
        Departure(parameter=t.name, freed=False, estimates=rows_of(t.agent, profiled(t.peak)))
        for t in tried
    ]
    fit = fit.plus(mending([each.name for each in tried if called_for([each], tried[1:])]))
    return fit.model_copy(update={"departures": [*fit.departures, *found]})


def _widened(base: Peak, name: str) -> Parabola:
    """The moments are linear in a cost, and nearly so in aversion, so J is taken for a parabola.

    A cost may take the place of all the aversion, but no more: where the volatility is steady, a
    risk seeker with ever larger costs would fit just as well.
    """
    assert isinstance(narrow := base.criterion, Updated)
    held = {key: value for key, value in base.space.held.items() if key != name}
    wide = replace(narrow, gradient=replace(narrow.gradient, held=held))
    least = min(base.values["aversion"], 0)
    axes = tuple(
        replace(axis, limits=(least, axis.limits[1])) if axis.name == "aversion" else axis
        for axis in wide.space.axes
    )
    cutoffs = np.insert(base.cutoffs, wide.space.names.index(name), base.cutoffs.max(initial=PLAIN))
    cutoffs = cutoffs * ONE_SIDED
    at = wide.slopes(wide.space.point(base.values)[None])
    return Parabola(replace(wide.space, axes=axes), at, lambda: cutoffs)
