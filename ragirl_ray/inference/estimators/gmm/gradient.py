"""The moments as a function of the unknowns, on a scale that no parameter can shrink."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ragirl_ray.inference.estimators.gmm.moments import Moments
from ragirl_ray.inference.estimators.gmm.parameters import OFFSET, Parameters
from ragirl_ray.model import Problem
from ragirl_ray.risk.base import Quadratic
from ragirl_ray.stats.differences import differences, stencil
from ragirl_ray.stats.space import Axis, Space

SCATTERED = 32  # starts, where the usual ones find no root
STEP = 1e-5  # of a finite difference
MOST_TILT = 10  # aversion times the outcome's spread, past which an exponential sees one path


@dataclass(frozen=True, eq=False)
class Gradient:
    """Units come from the features and the held values alone, so answers rescale exactly."""

    moments: Moments
    problem: Problem
    held: Mapping[str, float]
    # The reward's weights, once they are roughly known. Features that cancel shrink the outcome's
    # spread, and so raise the natural size of aversion.
    found: np.ndarray | None = None

    @cached_property
    def floating(self) -> bool:
        """Whether only aversion sets the scale, so that a vanishing reward would be a root."""
        return not any(self.held.get(name) for name in (*self.problem.weights, "temperature"))

    @cached_property
    def reward(self) -> float:
        """The size of one step's."""
        known, power = self.named(self.held), self.moments.measure.unit_power
        if self.floating:
            return 1 / (abs(known.aversion) ** (1 / power) * self._steps)
        return np.abs(known.weights * self.moments.feature_units).max() or known.temperature

    @cached_property
    def spread(self) -> float:
        """Of the outcome that the measure judges."""
        weights = self.named(self.held).weights if self.found is None else self.found
        return self.moments.spread(weights) or self.reward * self._steps

    @cached_property
    def _steps(self) -> float:
        """An outcome's spread, in units of one step's."""
        rows = np.diag(1 / self.moments.feature_units)
        return float(np.mean([self.moments.spread(row) for row in rows])) or 1.0

    @cached_property
    def space(self) -> Space:
        moments, problem = self.moments, self.problem
        units = dict(zip(problem.weights, self.reward / moments.feature_units, strict=True))
        units["temperature"] = self.reward
        reach = {} if self.found is None else {"aversion": np.arcsinh(5 * MOST_TILT)}
        axes = [
            Axis(n, units.get(n, self.spread**-p.unit_power), p.limits, reach=reach.get(n, 9.9))
            for n, p in problem.parameters(moments.measure).items()
            if n not in self.held
        ]
        if moments.setting.has_offset and self.held.get("temperature") != 0:
            axes.append(Axis(OFFSET, self.reward))
        return Space(tuple(axes), dict(self.held))

    def named(self, values: Mapping[str, float]) -> Parameters:
        return Parameters.named(self.problem, self.moments.measure, values)

    def at(self, point: np.ndarray) -> Parameters:
        return self.named(self.space.values(point))

    def gain(self, at: Parameters) -> float:
        """Scales the gradient so that no parameter can shrink it just by running off."""
        measure = self.moments.measure
        gain = measure.gain(at.aversion * self.spread**measure.unit_power) / self.reward
        if self.floating:
            return gain * self.reward / np.linalg.norm(at.weights * self.moments.feature_units)
        return gain

    def __call__(self, point: np.ndarray) -> np.ndarray:
        """[direction]"""
        return self._scaled([self.at(point)])[0]

    def around(self, point: np.ndarray) -> list[Parameters]:
        """The point, and its neighbours for finite differences."""
        return [self.at(each) for each in stencil(point, STEP)]

    def sloped(self, around: Sequence[Parameters]) -> tuple[np.ndarray, np.ndarray]:
        """The gradient [direction] at a point, and its slopes [axis, direction]."""
        gradient, slopes = differences(self._scaled(around)[None], STEP)
        return gradient[0], slopes[0]

    def noise(self, at: Parameters) -> np.ndarray:
        return self.moments.noise(at) * self.gain(at)

    def terms(self, point: np.ndarray) -> np.ndarray:
        """[parameter, direction]: each one's part in the gradient. They cancel at a root."""
        values = self.space.values(point)
        nudged = [values | {name: value * (1 + STEP)} for name, value in values.items()]
        gradients = self.moments.gradients([self.named(each) for each in (values, *nudged)])
        return differences(gradients.T[None], STEP)[1][0] * self.gain(self.at(point))

    def sane(self, point: np.ndarray) -> bool:
        """Far out, an exponential utility sees one path only, and its gradient vanishes."""
        at, measure = self.at(point), self.moments.measure
        tilt = abs(at.aversion) * self.moments.spread(at.weights) ** measure.unit_power
        return isinstance(measure, Quadratic) or tilt < MOST_TILT

    def starts(self) -> np.ndarray:
        """[point, axis]: neutral, averse and seeking; and each way up, where no weight is held."""
        weights, axes = self.problem.weights, self.space.axes
        neutral = {n: p.neutral for n, p in self.problem.parameters(self.moments.measure).items()}
        starts = [
            dict.fromkeys(weights, sign / 2) | {"aversion": aversion, "temperature": 0.1}
            for sign in (
                (0,) if self.held.keys() & {*weights} - {*self.problem.candidates} else (1, -1)
            )
            for aversion in (0.01, 0.3, 0.9, -0.3)
        ]
        values = [
            {a.name: s[a.name] * a.unit if a.name in s else neutral.get(a.name, 0) for a in axes}
            for s in starts
        ]
        return np.unique([self.space.point(each) for each in values], axis=0)

    def scattered(self) -> np.ndarray:
        """[point, axis]: starts with random weights in place of the free ones, if any."""
        free = self.space.among(*set(self.problem.weights) - set(self.problem.candidates))
        draws = np.random.default_rng(0).normal(0, 2, (SCATTERED * bool(free.any()), len(free)))
        return np.where(free, np.arcsinh(draws), self.starts()[-1]).clip(*self.space.bounds)

    def _scaled(self, batch: Sequence[Parameters]) -> np.ndarray:
        return self.moments.gradients(batch).T * np.array([[self.gain(at)] for at in batch])
