"""Intervals from the profiled criterion, which stay honest under weak identification."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats

from ragirl_ray.inference.gradient.gmm import CLEAR, Criterion, Solution

LEAST_EFFECTIVE_SIZE = 20  # a tail carried by fewer episodes may hide a heavier one
MOST_POINTS = 14


@dataclass(frozen=True)
class Profile:
    """In the solver's units. An end is infinite where the data do not rule out the far side."""

    low: float
    high: float
    cutoff: float
    curve: list[tuple[float, float]]
    lowest: float  # the criterion's least value on the way


class Basin:
    """The criterion around one of its minima."""

    def __init__(self, criterion: Criterion, x: np.ndarray) -> None:
        self.criterion, self.x, self.depth = criterion, x, criterion(x)

    def profile(self, unknown: int, best: Solution, drawn: bool = False) -> Profile:
        """The values of one unknown that keep the criterion within a cutoff of this minimum."""
        walk = self._walk(unknown, best, self.depth)
        low, high = walk.edge(-1), walk.edge(1)
        if drawn:
            walk.trace(low)
            walk.trace(high)
        return Profile(low, high, walk.cutoff, sorted(walk.heights.items()), walk.lowest)

    def widened(self, found: Profile, unknown: int, best: Solution, floor: float) -> Profile:
        """Adds the values around here that are within a cutoff of a lower minimum, `floor`."""
        walk = self._walk(unknown, best, floor)
        low = found.low if np.isinf(found.low) else min(found.low, walk.edge(-1))
        high = found.high if np.isinf(found.high) else max(found.high, walk.edge(1))
        return replace(found, low=low, high=high)

    def admits(self, unknown: int, best: Solution, value: float) -> bool:
        """Whether `profile` would hold this value."""
        return self._walk(unknown, best, self.depth).admits(value)

    def wald(self, unknown: int, best: Solution) -> Profile:
        """As if the criterion were a parabola."""
        cutoff, centre = self._cutoff(unknown, best), self.x[unknown]
        reach = np.sqrt(cutoff * self._linear[0][unknown, unknown])
        return Profile(centre - reach, centre + reach, cutoff, [], self.depth)

    def _walk(self, unknown: int, best: Solution, floor: float) -> "_Walk":
        cutoff = self._cutoff(unknown, best)
        return _Walk(self.criterion, self.x, unknown, floor, cutoff, self._linear[0][unknown])

    def _cutoff(self, unknown: int, best: Solution) -> float:
        """A 95% quantile, raised where few blocks carry the variance or few moments the slack."""
        covariance, errors = self._linear
        moments, blocks, errors = self.criterion.space.moments, len(errors), errors[:, unknown]
        freedom = min(_freedom(errors), blocks - 1 - best.freedom)
        if best.freedom and stats.chi2.sf(best.statistic, best.freedom) < CLEAR:
            freedom = min(freedom, best.freedom)
        cutoff = stats.t.ppf(0.975, freedom) ** 2
        if moments.nesting is not None:  # the sandwich variance between clusters may be larger
            sums = moments.by_cluster(errors)
            quantile = stats.t.ppf(0.975, min(_freedom(sums), moments.nesting.max()))
            cutoff = max(cutoff, quantile**2 * (sums @ sums) / covariance[unknown, unknown])
        return float(cutoff * (blocks / (blocks - best.freedom)) ** 2)

    @cached_property
    def _linear(self) -> tuple[np.ndarray, np.ndarray]:
        """The unknowns' covariance, and each block's influence on them [block, unknown]."""
        criterion, x, space = self.criterion, self.x, self.criterion.space
        slopes = criterion.jacobian(x, np.arange(len(x)))
        sizes = np.linalg.norm(slopes, axis=0) + 1e-30
        covariance = np.linalg.inv((slopes / sizes).T @ (slopes / sizes) + 1e-12 * np.eye(len(x)))
        covariance /= np.outer(sizes, sizes)
        influence = criterion.whiten.T @ slopes @ covariance.T
        return covariance, space.moments.block_errors(space.at(x)) @ influence


def profiled(basins: list[Basin], unknown: int, best: Solution, drawn: bool) -> Profile:
    """Around the best minimum, which comes first, and around each other within its cutoff."""
    main, *rivals = basins
    found = main.profile(unknown, best, drawn)
    for rival in rivals:
        if rival.depth <= main.depth + found.cutoff:
            found = rival.widened(found, unknown, best, main.depth)
    return found


def _freedom(influence: np.ndarray) -> float:
    """Satterthwaite's degrees of freedom for a sum of squared influences."""
    squares = influence**2
    excess = squares @ squares / squares.sum() ** 2 - 1 / len(squares) if squares.any() else 0
    return 2 / excess if excess > 0 else np.inf


class _Walk:
    """Follows the valley of the criterion outwards, with one unknown held at each point."""

    def __init__(
        self,
        criterion: Criterion,
        x: np.ndarray,
        unknown: int,
        floor: float,
        cutoff: float,
        covariance: np.ndarray,
    ) -> None:
        self.criterion, self.x, self.unknown = criterion, x, unknown
        self.floor, self.cutoff = floor, cutoff
        self.guess = min(np.sqrt(cutoff * covariance[unknown]), 1 + abs(x[unknown]))
        self.valley = covariance / covariance[unknown]
        self.lowest = criterion(x)
        self.heights = {float(x[unknown]): max(criterion(x) - floor, 0)}

    def edge(self, side: int) -> float:
        space, centre = self.criterion.space, self.x[self.unknown]
        reach = abs(space.bounds[side > 0][self.unknown] - centre)
        distance, point = self._straight(side, reach) or self._search(side, reach)
        end = centre + side * distance
        thin = space.moments.effective_size(space.at(point)) < LEAST_EFFECTIVE_SIZE
        if np.isinf(end) or (thin and abs(end) > abs(centre)) or self._dips(point, side, reach):
            return side * np.inf
        return end

    def admits(self, value: float) -> bool:
        return self._visit(self.x, value, keep=False)[1] <= 1

    def _straight(self, side: int, reach: float) -> tuple[float, np.ndarray] | None:
        """The edge without a search, where the criterion turns out to be a parabola."""
        low, high = self.criterion.space.bounds
        point = self.x + side * self.guess * self.valley
        if self.guess >= reach or (point < low).any() or (point > high).any():
            return None
        rise = self._rise(height := max(self.criterion(point) - self.floor, 0))
        if abs(rise - 1) > 0.04:
            return None
        self.heights[float(point[self.unknown])] = height
        return self.guess / rise, point

    def _search(self, side: int, reach: float) -> tuple[float, np.ndarray]:
        centre = self.x[self.unknown]
        inside, outside, last = (0.0, self._rise(self.heights[centre])), None, self.x
        distance = min(self.guess, reach)
        for _ in range(MOST_POINTS):
            point, rise = self._visit(last, centre + side * distance)
            if abs(rise - 1) <= 0.01:
                return distance / rise, point
            if rise > 1:
                outside = distance, rise
            elif distance >= reach:
                return np.inf, point
            else:
                inside, last = (distance, rise), point
            distance = min(_next(inside, outside), reach)
        return outside[0] if outside else np.inf, last

    def trace(self, end: float) -> None:
        """Adds points on the way to an edge and past it, for drawing."""
        centre, (low, high) = self.x[self.unknown], self.criterion.space.bounds
        for share in (0.4, 0.75, 1.4) if np.isfinite(end) else ():
            value = np.clip(centre + share * (end - centre), low[self.unknown], high[self.unknown])
            self._visit(self.x, value)

    def _dips(self, edge: np.ndarray, side: int, reach: float) -> bool:
        """Whether the criterion comes back down far out, as it does under weak identification."""
        distance, centre = abs(edge - self.x)[self.unknown], self.x[self.unknown]
        if distance < 0.2 * max(abs(centre), 0.1):
            return False
        far = centre + side * min(30 * distance, reach)
        return self._visit(edge, far, keep=False)[1] <= 1

    def _visit(self, near: np.ndarray, value: float, keep: bool = True) -> tuple[np.ndarray, float]:
        low, high = self.criterion.space.bounds
        plain = near.copy()
        along = (near + self.valley * (value - near[self.unknown])).clip(low, high)
        plain[self.unknown] = along[self.unknown] = value
        start = min((plain, along), key=self.criterion)
        point = self.criterion.minimise(start, self.unknown, ftol=0.01 / (self.floor + self.cutoff))
        height = max(self.criterion(point) - self.floor, 0)
        if keep and np.isfinite(height):
            self.lowest = min(self.lowest, self.criterion(point))
            self.heights[float(value)] = height
        return point, self._rise(height)

    def _rise(self, height: float) -> float:
        """1 at the interval's edge, and nearly linear in the distance to it."""
        return float(np.sqrt(min(height, 1e6) / self.cutoff))


def _next(inside: tuple[float, float], outside: tuple[float, float] | None) -> float:
    """The next distance to try, from (distance, rise) at the last points inside and outside."""
    if outside is None:
        return inside[0] * min(1 / max(inside[1], 1e-9) ** (1 if inside[1] > 0.9 else 2), 8)
    share = (1 - inside[1]) / (outside[1] - inside[1])
    return inside[0] + np.clip(share, 0.05, 0.99) * (outside[0] - inside[0])
