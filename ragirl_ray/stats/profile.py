"""Profile intervals: how far each parameter can go, with the others refitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ragirl_ray.stats.criterion import Effort, Peak, Slopes
from ragirl_ray.stats.search import ascent, climb, summit

CLOSE = 0.05  # to the wanted depth, as a share of it, after which one correction is enough
BRIEF = 8  # rounds of a sketch, and refits in each
LEVEL = 0.01  # a fall in height that counts as none


@dataclass(frozen=True, eq=False)
class Profile:
    peak: Peak
    ends: np.ndarray  # [2, axis]: low, then high; infinite where no end was found
    level: np.ndarray  # [2, axis]: the criterion reaches that bound without falling
    higher: Peak | None = None  # a point above the peak that was met on the way

    @property
    def spans(self) -> dict[str, tuple[float, float]]:
        """Each free parameter's interval."""
        pairs = zip(self.peak.space.axes, self.ends.T, strict=True)
        return {a.name: tuple(np.clip(a.value(ends), *a.limits).tolist()) for a, ends in pairs}

    def ran_off(self, name: str) -> list[bool]:
        """Whether the maximum lies beyond every value that was tried: downwards, and upwards."""
        axis = self.peak.space.names.index(name)
        return (self.level[:, axis] & ~self.peak.space.axes[axis].limited).tolist()


def profiled(peak: Peak, others: Sequence[Peak] = ()) -> Profile:
    """`others` are the same criterion's lower maxima. A higher point restarts the search."""
    if not (peak.criterion.effort.refits and len(peak.point)):
        return wald(peak)
    found = _followed(peak, others, effort := peak.criterion.effort)
    for _ in range(3):
        if not found.higher:
            break
        others, top = [*others, found.peak], found.higher
        found = _followed(summit(top.criterion, top.point, top) or top, others, effort)
    return found


def sketched(peak: Peak) -> Profile:
    """With no restart and few rounds, which give the same ends but on a long, curved ridge."""
    effort = peak.criterion.effort
    brief = replace(effort, rounds=min(effort.rounds, BRIEF), refits=min(effort.refits, BRIEF))
    return _followed(peak, (), brief) if effort.refits else wald(peak)


def wald(peak: Peak) -> Profile:
    """As if the criterion were a parabola. An end past a bound is infinite."""
    variances = np.diag(np.linalg.inv(peak.information + 1e-4 * np.eye(len(peak.point))))
    low, high = peak.point + np.sqrt(peak.cutoffs * np.abs(variances)) * np.array([[-1], [1]])
    least, most = peak.space.bounds
    ends = np.array([np.where(low < least, -np.inf, low), np.where(high > most, np.inf, high)])
    return Profile(peak, ends, np.zeros(ends.shape, bool))


def curve(profile: Profile, name: str) -> list[tuple[float, float]]:
    """(value, twice the fall), from a little below a parameter's interval to a little above."""
    peak, criterion = profile.peak, profile.peak.criterion
    axis = peak.space.names.index(name)
    reach = np.clip(profile.ends[:, axis] - peak.point[axis], -1.5, 1.5)
    places = np.append(np.outer(reach, [0.35, 0.7, 1, 1.35]), 0) + peak.point[axis]
    places = np.unique(np.clip(places, *peak.space.bounds[:, axis]))
    stretch, path = _stretches(peak)[axis], _path(peak.information, axis)
    points = peak.point + (places - peak.point[axis])[:, None] / stretch * path
    at = criterion.slopes(np.clip(points, *peak.space.bounds), peak.at.solutions)
    pinned, tolerance = peak.space.among(name), 0.02 * peak.cutoffs[axis] / stretch**2
    at = climb(criterion, at, pinned, tolerance, rounds=criterion.effort.refits)[0]
    falls = np.maximum(2 * (peak.height - at.heights), 0) * stretch**2
    found = zip(peak.space.axes[axis].value(places).tolist(), falls.tolist(), strict=True)
    return [(value, fall) for value, fall in found if np.isfinite(fall)]


def _followed(peak: Peak, others: Sequence[Peak], effort: Effort) -> Profile:
    """Seeks all the ends together, so that each round is one batch."""
    criterion, size, stretches = peak.criterion, len(peak.point), _stretches(peak)
    falls, highest = peak.cutoffs / stretches**2, peak
    ends = [_End(peak, axis, sign, falls[axis], others) for sign in (-1, 1) for axis in range(size)]
    _accept_parabolas(peak, ends)
    for _ in range(min(40, effort.rounds)):
        if not (going := [end for end in ends if end.found is None]):
            break
        pinned = np.eye(size, dtype=bool)[[end.axis for end in going]]
        tolerances = np.array([end.wanted**2 / 200 for end in going])
        trials, starts = np.array([e.trial for e in going]), np.vstack([e.start for e in going])
        at = criterion.slopes(trials, starts)
        at = climb(criterion, at, pinned, tolerances, rounds=effort.refits)[0]
        heights = at.heights + ascent(peak.space, at, pinned, 0.1)[1]
        for index, end in enumerate(going):
            end.record(at.take([index]), heights[index])
        if at.heights.max() > highest.height + effort.roughness:
            highest = Peak(criterion, at.take([at.heights.argmax()]))
    places = np.reshape([end.sign * end.result() for end in ends], (2, size))
    level = np.reshape([end.level for end in ends], (2, size))
    places = peak.point + stretches * (places - peak.point)
    return Profile(peak, places, level, None if highest is peak else highest)


def _stretches(peak: Peak) -> np.ndarray:
    """[axis]. Where clusters make most of the error, the criterion far out says little of its
    shape. So it is followed only to the effort's `deepest`, and that distance is scaled up.
    """
    return np.sqrt(np.maximum(peak.cutoffs / peak.criterion.effort.deepest, 1))


def _path(information: np.ndarray, axis: int) -> np.ndarray:
    """How the best point moves for a step of 1 along an axis; little, in flat directions."""
    column = np.linalg.inv(information + (0.1 + 1e-14 * information) * np.eye(len(information)))
    return column[axis] / column[axis, axis]


def _accept_parabolas(peak: Peak, ends: list["_End"]) -> None:
    """Where Wald's interval is right at both ends, as with much data, nothing is refitted."""
    heights = peak.criterion.heights(np.array([end.trial for end in ends]), peak.at.solutions)
    shares = np.sqrt(np.maximum(2 * (peak.height - heights), 0)) / [end.wanted for end in ends]
    fitting = (np.abs(shares - 1) < CLOSE) & [end.inner is peak.at for end in ends]
    both = np.tile(fitting.reshape(2, -1).all(0), 2)
    for end, share in zip(np.array(ends)[both], shares[both], strict=True):
        end.found = end.origin + (end.place(end.trial) - end.origin) / share


class _End:
    """Newton's method for one end, kept within a bracket. Places grow outwards from the peak.

    A depth is the square root of twice the fall, which is nearly straight in the place.
    """

    def __init__(
        self, peak: Peak, axis: int, sign: int, fall: float, others: Sequence[Peak]
    ) -> None:
        self.peak, self.axis, self.sign, self.wanted = peak, axis, sign, np.sqrt(fall)
        self.origin = self.place(peak.point)
        self.bound = self.place(peak.space.bounds[int(sign > 0)])
        self.inner, self.path = peak.at, _path(peak.information, axis)
        self.outer, self.leap, self.undefined, self.level = np.inf, np.inf, False, False
        self.found: float | None = None
        width = self.wanted / np.sqrt(max(self.path @ peak.information @ self.path, 1e-9))
        width = min(width, 1 / np.abs(self.path).max() ** 0.5)
        for other in others:
            beyond = self.place(other.point) > max(self._inside, self.origin + width)
            if beyond and 2 * (peak.height - other.height) < fall:
                self.inner = other.at
        self._propose(self.inner, self.path, self._inside + width)

    def place(self, point: np.ndarray) -> float:
        return self.sign * point[self.axis]

    @property
    def _inside(self) -> float:
        return self.place(self.inner.points[0])

    def result(self) -> float:
        criterion = self.peak.criterion
        found = self._bracketed() if self.found is None else self.found
        if np.isfinite(found) and criterion.is_open(self.peak, self.axis, self.trial):
            return np.inf
        return found

    def _bracketed(self) -> float:
        """Where the criterion is undefined, or its inner search jumps, the data have not spoken."""
        return np.inf if self.undefined or self.peak.criterion.effort.searched else self.outer

    def record(self, at: Slopes, height: float) -> None:
        """Takes in the trial, once it has been refitted to this height, and proposes the next."""
        point, information = at.points[0], at.informations[0]
        here, depth = self.place(point), np.sqrt(2 * max(self.peak.height - height, 0))
        path = _path(information, self.axis)
        slope, aim, self.trial = -self.sign * path @ at.gradients[0], np.inf, point
        if slope > 0 and 0 < depth < np.inf:
            aim = here + (self.wanted - depth) * depth / slope
        tethered = self._tethered(point, information)
        if inside := depth < self.wanted:
            self.inner, self.path = at, path
        else:
            self.outer, self.leap, self.undefined = here, self.step, np.isinf(height) or tethered
        inner, gone = self._inside, here - self.origin
        if inside and (here >= self.bound or tethered):
            self.found, self.level = np.inf, depth**2 < 2 * LEVEL
        elif abs(depth / self.wanted - 1) < CLOSE and abs(aim - here) < 4 * CLOSE * gone:
            end = min(aim, self.outer, self.bound) if inside else max(aim, inner)
            self.found = np.inf if tethered else end
        elif self.outer - inner < 1e-3 * gone and self.leap < 1e-2 * gone:
            self.found = self._bracketed()
        elif inside and self.outer < aim and self.outer - here < self.leap / 3:
            # The outer point was refitted from afar, and may have missed a curved ridge.
            aim, self.outer = self.outer, np.inf
            self._propose(at, path, aim)
        elif np.isinf(self.outer):
            self._propose(at, path, min(aim, here + max(2 * gone, 1e-3)))
        elif inner < aim < self.outer and depth < 2 * self.wanted:
            self._propose(at, path, aim)
        else:
            self._propose(self.inner, self.path, (inner + self.outer) / 2)

    def _tethered(self, point: np.ndarray, information: np.ndarray) -> bool:
        """Whether another parameter has run to its reach, and would take this one further."""
        return any(
            self.sign * np.sign(point[other]) * _path(information, other)[self.axis] > 0.1
            for other, axis in enumerate(self.peak.space.axes)
            if other != self.axis and ((point[other] == axis.bounds) & ~axis.limited).any()
        )

    def _propose(self, near: Slopes, path: np.ndarray, place: float) -> None:
        move = min(place, self.bound) - self.place(near.points[0])
        self.step, self.start = abs(move), near.solutions
        self.trial = np.clip(near.points[0] + self.sign * move * path, *self.peak.space.bounds)
        self.trial[self.axis] = self.sign * min(place, self.bound)
