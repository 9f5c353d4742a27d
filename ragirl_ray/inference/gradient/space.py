"""The unknowns as the solvers see them: a vector whose entries are all of about size 1."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from ragirl_ray.inference.gradient.moments import Moments
from ragirl_ray.inference.gradient.parameters import OFFSET, Parameters
from ragirl_ray.inference.problem import Problem
from ragirl_ray.risk.base import Number, Quadratic
from ragirl_ray.risk.gamble import STEP

FAR = 1e4  # natural units; a parameter that can go this far is unbounded
FAR_AVERSION = 50  # times 1 / the outcome's spread
MOST_TILT = 10  # likewise, for a minimum to be believed
AVERSIONS = 0.01, 0.3, 0.9, -0.3  # to start from, in natural units


class Space:
    """Units come from the features and the held values alone, so answers rescale exactly."""

    def __init__(self, moments: Moments, problem: Problem, held: Mapping[str, float]) -> None:
        self.moments, self.problem, self.held = moments, problem, dict(held)
        self.free = [name for name in problem.parameters(moments.measure) if name not in held]
        self.free += [OFFSET] * (moments.has_offset and held.get("temperature") != 0)
        self.power, sizes = moments.measure.unit_power, moments.feature_units
        known = Parameters.named(problem, held)
        self.reward = np.abs(known.weights * sizes).max() or known.temperature
        # With only aversion to set the scale, a vanishing reward would zero the gradient.
        self.floating = not self.reward
        one_step = np.mean([moments.spread(row) for row in np.diag(1 / sizes)]) or 1
        if self.floating:
            self.reward = 1 / (abs(known.aversion) ** (1 / self.power) * one_step)
        self.spread = moments.spread(known.weights) or self.reward * one_step
        self.units = dict(zip(problem.weights, self.reward / sizes, strict=True))
        self.units |= {"aversion": self.spread**-self.power, "temperature": self.reward}
        self.units[OFFSET] = self.reward
        self.limits = {name: (-FAR * unit, FAR * unit) for name, unit in self.units.items()}
        self.limits["temperature"] = 0.0, FAR * self.reward
        self._limit_aversion(FAR)

    def on(self, moments: Moments) -> Self:
        return type(self)(moments, self.problem, self.held)

    def centre_on(self, x: np.ndarray) -> None:
        """Bounds aversion by the spread of this reward, which features that cancel can shrink."""
        self.spread = self.moments.spread(self.at(x).weights) or self.spread
        self._limit_aversion(FAR_AVERSION)

    def _limit_aversion(self, far: float) -> None:
        limit, (low, high) = far / self.spread**self.power, self.moments.measure.limits
        self.limits["aversion"] = max(-limit, low), min(limit, high)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = (self.x({n: ends[side] for n, ends in self.limits.items()}) for side in (0, 1))
        return low, high

    def besides(self, name: str) -> np.ndarray:
        """The places of the other unknowns."""
        return np.flatnonzero(np.array(self.free) != name)

    def x(self, values: Mapping[str, float]) -> np.ndarray:
        return np.array([values.get(name, 0) / self.units[name] for name in self.free])

    def values(self, x: np.ndarray) -> dict[str, Number]:
        return self.held | {n: v * self.units[n] for n, v in zip(self.free, x, strict=True)}

    def at(self, x: np.ndarray) -> Parameters:
        return Parameters.named(self.problem, self.values(x))

    def gain(self, at: Parameters) -> Number:
        """Scales the gradient so that no parameter can shrink it just by running off."""
        gain = self.moments.measure.gain(at.aversion * self.spread**self.power) / self.reward
        if self.floating:
            sizes = at.weights * self.moments.feature_units / self.reward
            return gain / np.sqrt(sizes @ sizes)
        return gain

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self._gradients([self.at(x)])[:, 0]

    def jacobian(self, x: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """[direction, column]: exact, by complex steps in the given unknowns."""
        steps = STEP * 1j * np.eye(len(x))[columns]
        return self._gradients([self.at(x + step) for step in steps]).imag / STEP

    def noise(self, x: np.ndarray) -> np.ndarray:
        at = self.at(x)
        return self.moments.noise(at) * self.gain(at)

    def loaded(self, loadings: np.ndarray, points: np.ndarray) -> np.ndarray:
        """[direction, point]: `loadings @ noise(x)`."""
        batch = list(map(self.at, points))
        return self.moments.loaded(loadings, batch) * np.array([self.gain(at) for at in batch])

    def terms(self, x: np.ndarray) -> np.ndarray:
        """[direction, parameter]: each parameter's part in the gradient; they cancel at a fit."""
        values = self.values(x)
        nudged = [values | {name: value * (1 + STEP * 1j)} for name, value in values.items()]
        gradients = self.moments.gradients([Parameters.named(self.problem, v) for v in nudged])
        return gradients.imag / STEP * self.gain(self.at(x))

    def sane(self, x: np.ndarray) -> bool:
        """Far out, an exponential utility sees one path only, and its gradient vanishes."""
        at = self.at(x)
        tilt = abs(at.aversion) * self.moments.spread(at.weights) ** self.power
        return isinstance(self.moments.measure, Quadratic) or tilt < MOST_TILT

    def starts(self) -> list[np.ndarray]:
        """Neutral, averse and seeking; and each way up, where no weight is held."""
        weights = self.problem.weights
        starts = [
            dict.fromkeys(weights, sign / 2) | {"aversion": aversion, "temperature": 0.1}
            for sign in ((0,) if self.held.keys() & weights else (1, -1))
            for aversion in AVERSIONS
        ]
        return list(np.unique([[s.get(name, 0.0) for name in self.free] for s in starts], axis=0))

    def _gradients(self, batch: Sequence[Parameters]) -> np.ndarray:
        return self.moments.gradients(batch) * np.array([self.gain(each) for each in batch])
