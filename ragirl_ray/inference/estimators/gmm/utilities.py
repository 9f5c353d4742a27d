"""Each episode's utility, as a parabola in its return, some `Curves`, and what those leave."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ragirl_ray.risk import Measure
from ragirl_ray.risk.base import Number


class Split(NamedTuple):
    """Values [episode], as the nearest parabola in the return. Its constant has no gradient."""

    linear: Number
    square: Number
    curves: np.ndarray  # [curve]: the weight of each, in what the parabola leaves
    remainder: np.ndarray  # [episode]


class Utilities:
    """Of episodes with these returns."""

    def __init__(
        self,
        measure: Measure,
        returns: np.ndarray,
        aversion: float,
        curves: tuple[np.ndarray, np.ndarray],
    ) -> None:
        self.curves, self.regression = curves
        self.measure, self.returns, self.aversion = measure, returns, aversion
        count = len(returns)
        self.anchor = measure.anchor(returns, np.ones(count), aversion)
        self.values = measure.utility(returns, self.anchor, aversion)
        # A line and a bow in the return, orthogonal to each other and to a constant.
        self.mean = returns.sum() / count
        self.line = line = returns - self.mean
        self.variance = line @ line / count + 1e-10 * self.mean**2 + 1e-100  # rounding is no spread
        self.bow = line * line
        self.skew = self.bow @ line / count / self.variance
        self.bow -= self.variance + self.skew * line

    @cached_property
    def split(self) -> Split:
        return self._split(self.values)

    @cached_property
    def anchoring(self) -> tuple[np.ndarray, Split]:
        """Each episode's pull on the anchor, in steps; and the utilities' change over one step.

        A wide step also serves for utilities with a kink.
        """
        count = len(self.returns)
        width = np.sqrt(self.line @ self.line / count) * count**-0.2 / 2
        above, below = (
            self.measure.utility(self.returns, self.anchor + side * width, self.aversion)
            for side in (1, -1)
        )
        change, bend = (above - below) / 2, (above + below - 2 * self.values).sum()
        pull = 0.0 if abs(bend) <= 1e-9 * width * count else -1 / bend
        return (change - change.sum() / count) * pull, self._split(change)

    def carriers(self, power: int) -> float:
        """Kish's effective sample size, for a power of each one's distance from their mean."""
        sizes = np.abs(self.values - self.values.mean()) ** power
        return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes.any() else np.inf

    def _split(self, values: np.ndarray) -> Split:
        line, bow, count = self.line, self.bow, len(values)
        remainder = values - values.sum() / count
        slope = remainder @ line / count / self.variance
        bend = (remainder @ bow) / (bow @ bow + 1e-12 * count * self.variance**2)
        remainder -= slope * line
        remainder -= bend * bow
        if len(curves := self.regression @ remainder):
            remainder -= curves @ self.curves
        return Split(slope - bend * (self.skew + 2 * self.mean), bend, curves, remainder)
