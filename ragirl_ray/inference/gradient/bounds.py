"""A policy that never varies has no gradient to zero, but its choices still bound the parameters:
no other action, in a state that it visits, may be better."""

import numpy as np
from scipy.optimize import minimize

from ragirl_ray.estimates import Estimate, Fit
from ragirl_ray.inference.checks.gradient import ONLY_BOUNDS
from ragirl_ray.inference.gradient.counted import Counted
from ragirl_ray.inference.gradient.space import Space
from ragirl_ray.inference.problem import Problem
from ragirl_ray.inference.rows import held_at, left_open
from ragirl_ray.risk.gamble import STEP

MOST_DEPARTURES = 0.1  # the share of decisions in which a certain policy may still differ
FARTHEST = 20.0  # natural units; a parameter that can go this far is unbounded
LEAST_VISITS = 20  # of a state, before its choice counts
MOST_REGRET = 0.02  # of the reward's size: any more, and the choices are not optimal at all


def fit_bounds(moments: Counted, problem: Problem) -> Fit | None:
    """None unless the policy is all but certain, and nearly optimal for a reward of known sign."""
    held = problem.held(moments.measure)[0]
    departures = 1 - moments.expected.max(2).sum() / moments.expected.sum()
    if departures > MOST_DEPARTURES or not any(map(problem.fixed.get, problem.weights)):
        return None
    regrets = _Regrets(space := Space(moments, problem, held | {"temperature": 0}), moments)
    starts = [regrets.least(x) for x in space.starts()]
    least = min(regrets(x).max() for x in starts)
    if least > MOST_REGRET:
        return None
    allowed = 2 * max(least, 0) + 1e-4  # the expert is only nearly optimal itself
    starts = [x for x in starts if regrets(x).max() <= allowed]
    rows = {name: left_open(p) for name, p in problem.parameters(moments.measure).items()}
    rows |= {name: held_at(name, value) for name, value in held.items()}
    for unknown, name in enumerate(space.free):
        low, high = (
            side * max(side * regrets.edge(x, unknown, side, allowed) for x in starts)
            for side in (-1, 1)
        )
        low, high = np.array([low, high]) * space.units[name]
        middle = (low + high) / 2 if np.isfinite([low, high]).all() else None
        rows[name] = Estimate(parameter=name, estimate=middle, low=low, high=high)
    return Fit(
        risk=moments.measure.label,
        method="gmm",
        estimates=list(rows.values()),
        gradients=moments.source,
        scope="episode",
        findings=[ONLY_BOUNDS],
    )


class _Regrets:
    """What switching to each action would gain in each visited state, per unit of reward."""

    def __init__(self, space: Space, moments: Counted) -> None:
        self.space, self.moments = space, moments
        self.bounds = np.stack(space.bounds, 1).clip(-FARTHEST, FARTHEST)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[unknown] to [choice]; or [unknown, batch] to [choice, batch]."""
        batch, seen = list(map(self.space.at, np.atleast_2d(x.T))), self.moments.visits
        exact = self.moments.evaluated(batch)
        gains, visits = exact.actions, exact.visits[:, :, None]
        if not self.moments.timed:  # one choice serves for every step
            gains, visits, seen = gains.sum(0), visits.sum(0), seen.sum(0)
        sizes = np.array([each.weights * self.moments.feature_units for each in batch])
        regrets = (gains / np.maximum(visits, 1e-100))[seen >= LEAST_VISITS]
        regrets = regrets.reshape(-1, len(batch)) / np.sqrt((sizes**2).sum(1))
        return regrets if x.ndim == 2 else regrets[:, 0]

    def least(self, x: np.ndarray) -> np.ndarray:
        """Where the largest regret is least."""

        def slopes(y: np.ndarray) -> np.ndarray:
            return np.pad(-self._slopes(y[:-1]), ((0, 0), (0, 1)), constant_values=1)

        room = {"type": "ineq", "fun": lambda y: y[-1] - self(y[:-1]), "jac": slopes}
        start, bounds = np.append(x, self(x).max()), [*self.bounds, (0, None)]
        return _push(start, len(x), -1, bounds, room)[:-1]

    def edge(self, x: np.ndarray, unknown: int, side: int, allowed: float) -> float:
        """How far one unknown can go with no regret above `allowed`."""
        room = {
            "type": "ineq",
            "fun": lambda y: allowed - self(y),
            "jac": lambda y: -self._slopes(y),
        }
        end = _push(x, unknown, side, self.bounds, room)
        # A search that failed, or that another unknown's limit stopped, has bounded nothing.
        stopped = self(end).max() > 1.1 * allowed or np.abs(end).max() > 0.99 * FARTHEST
        return side * np.inf if stopped else float(end[unknown])

    def _slopes(self, x: np.ndarray) -> np.ndarray:
        return self(x[:, None] + STEP * 1j * np.eye(len(x))).imag / STEP


def _push(x: np.ndarray, unknown: int, side: int, bounds: object, room: dict) -> np.ndarray:
    slope = -side * np.eye(len(x))[unknown]
    options = {"maxiter": 100, "ftol": 1e-8}
    found = minimize(
        lambda y: (slope @ y, slope),
        x,
        jac=True,
        method="SLSQP",
        bounds=bounds,
        constraints=room,
        options=options,
    )
    return found.x
