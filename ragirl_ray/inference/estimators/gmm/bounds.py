"""A policy that never varies has no gradient to zero, but its choices still bound the parameters:
no other action, in a state that it visits, may be better."""

from collections.abc import Callable

import numpy as np
import scipy

from ragirl_ray.estimates import Estimate, Fit
from ragirl_ray.inference.estimators.gmm.counted import Counted
from ragirl_ray.inference.estimators.gmm.gradient import STEP, Gradient
from ragirl_ray.inference.estimators.rows import held_at, left_open
from ragirl_ray.model import Agent
from ragirl_ray.reasons import Reason
from ragirl_ray.stats.differences import differences, stencil

MOST_DEPARTURES = 0.1  # the share of decisions in which a certain policy may still differ
FARTHEST = 3.7  # along an axis, or 20 natural units: a parameter that gets there is unbounded
LEAST_VISITS = 20  # of a state, before its choice counts
MOST_REGRET = 0.02  # of the reward's size: any more, and the choices are not optimal at all


def fit_bounds(moments: Counted, agent: Agent) -> Fit | None:
    """None unless the policy is all but certain, and nearly optimal for a reward of known sign."""
    problem, held = agent.problem, agent.problem.held(moments.measure)[0]
    departures = moments.departures / moments.expected.sum()
    if departures > MOST_DEPARTURES or not any(map(problem.fixed.get, problem.weights)):
        return None
    regrets = _Regrets(gradient := Gradient(moments, problem, held | {"temperature": 0}), moments)
    starts = [regrets.least(start) for start in gradient.starts()]
    least = min(regrets(start).max() for start in starts)
    if least > MOST_REGRET:
        return None
    allowed = 2 * max(least, 0) + 1e-4  # the expert is only nearly optimal itself
    starts = [start for start in starts if regrets(start).max() <= allowed]
    rows = {name: left_open(parameter) for name, parameter in agent.parameters.items()}
    rows |= {name: held_at(name, value) for name, value in held.items()}
    for place, axis in enumerate(gradient.space.axes):
        low, high = (
            axis.value(side * max(side * regrets.edge(x, place, side, allowed) for x in starts))
            for side in (-1, 1)
        )
        middle = (low + high) / 2 if np.isfinite([low, high]).all() else None
        rows[axis.name] = Estimate(parameter=axis.name, estimate=middle, low=low, high=high)
    only = Reason.BOUNDS.found(
        "The policy hardly varies, so its choices only bound the parameters. The bounds hold those "
        "under which no other action is better, at temperature 0; they are not a 95% interval."
    )
    return agent.described("gmm", estimates=[*rows.values()], gradients=moments.source).plus(only)


class _Regrets:
    """What switching to each action would gain in each visited state, per unit of reward."""

    def __init__(self, gradient: Gradient, moments: Counted) -> None:
        self.gradient, self.moments = gradient, moments
        self.bounds = list(gradient.space.bounds.T.clip(-FARTHEST, FARTHEST))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """[axis] to [choice]; or [point, axis] to [point, choice]."""
        batch, seen = list(map(self.gradient.at, np.atleast_2d(points))), self.moments.visits
        exact = self.moments.evaluated(batch)
        gains, visits = exact.actions, exact.visits[:, :, None]
        if not self.moments.timed:  # one choice serves for every step
            gains, visits, seen = gains.sum(0), visits.sum(0), seen.sum(0)
        sizes = np.array([each.weights * self.moments.feature_units for each in batch])
        regrets = (gains / np.maximum(visits, 1e-100))[seen >= LEAST_VISITS]
        regrets = regrets.reshape(-1, len(batch)) / np.sqrt((sizes**2).sum(1))
        return regrets.T if points.ndim == 2 else regrets[:, 0]

    def least(self, point: np.ndarray) -> np.ndarray:
        """Where the largest regret is least. The search's last coordinate is that regret."""

        def slopes(y: np.ndarray) -> np.ndarray:
            return np.pad(-self._slopes(y[:-1]), ((0, 0), (0, 1)), constant_values=1)

        start, bounds = np.append(point, self(point).max()), [*self.bounds, (0, None)]
        return _push(start, len(point), -1, bounds, lambda y: y[-1] - self(y[:-1]), slopes).x[:-1]

    def edge(self, point: np.ndarray, axis: int, side: int, allowed: float) -> float:
        """How far one coordinate can go with no regret above `allowed`."""
        room = lambda y: allowed - self(y), lambda y: -self._slopes(y)  # noqa: E731
        end = _push(point, axis, side, self.bounds, *room)
        # A search that failed, or that another coordinate's limit stopped, has bounded nothing.
        stopped = self(end.x).max() > 1.1 * allowed or np.abs(end.x).max() > 0.99 * FARTHEST
        return side * np.inf if stopped or not end.success else float(end.x[axis])

    def _slopes(self, point: np.ndarray) -> np.ndarray:
        return differences(self(stencil(point, STEP))[None], STEP)[1][0].T


def _push(
    start: np.ndarray, axis: int, side: int, bounds: list, room: Callable, slopes: Callable
) -> "scipy.optimize.OptimizeResult":
    """Moves one coordinate as far to one side as keeps `room` at 0 or more."""
    slope = -side * np.eye(len(start))[axis]
    return scipy.optimize.minimize(
        lambda y: (slope @ y, slope),
        start,
        jac=True,
        method="SLSQP",
        bounds=bounds,
        constraints={"type": "ineq", "fun": room, "jac": slopes},
        options={"maxiter": 100, "ftol": 1e-8},
    )
