"""What an estimator maximises, and the maxima that are found."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ragirl_ray.stats.levels import PLAIN
from ragirl_ray.stats.space import Space


class Slopes(NamedTuple):
    """A criterion at a batch of points. Where it is undefined, the height is -inf."""

    points: np.ndarray  # [point, axis]
    heights: np.ndarray  # [point]
    gradients: np.ndarray  # [point, axis]
    informations: np.ndarray  # [point, axis, axis]: the expected curvature
    # [point, entry]: what an inner search found there, from which one nearby may start.
    solutions: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, *parts: np.ndarray) -> "Slopes":
        """From heights, gradients, informations and any solutions, which may hold NaN."""
        heights, gradients, informations, solutions = (*parts, points[:, :0])[:4]
        defined = np.isfinite(heights) & np.isfinite(informations).all((1, 2))
        gradients[~defined], informations[~defined] = 0, 0
        heights = np.where(defined, heights, -np.inf)
        return cls(points.copy(), heights, gradients, informations, solutions)

    @classmethod
    def joined(cls, parts: Iterable["Slopes"]) -> "Slopes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, index: Any) -> "Slopes":
        return Slopes(*(part[index] for part in self))


@dataclass(frozen=True)
class Effort:
    """How finely a criterion is searched."""

    tolerance: float  # a gain in height that ends a climb
    rounds: int  # of a climb
    refits: int  # rounds at each point of a profile; with none, intervals are Wald's
    patience: int = 30  # a climb is given up if this many gains like its last would not catch up
    searched: bool = False  # each height needs an inner search, so heights may jump
    roughness: float = 0.01  # a rise over a peak that is only the criterion's own unevenness
    deepest: float = np.inf  # twice the fall, past which a profile is stretched and not followed


class Criterion(ABC):
    """Heights are on the scale of a log-likelihood: for GMM, minus half of its statistic."""

    space: Space
    effort: Effort

    @abstractmethod
    def slopes(self, points: np.ndarray, starts: np.ndarray | None = None) -> Slopes:
        """`starts` are the `solutions` of nearby points: one for each point, or one for all."""

    def heights(self, points: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        return self.slopes(points, starts).heights

    def negligible(self, heights: np.ndarray) -> np.ndarray | float:
        """A gain that is not worth another round, for climbs at these heights."""
        return 0.0

    def details(self, peak: "Peak") -> Any:
        """What else the estimator wants of a peak. `Peak.details` keeps it."""
        return None

    def cutoffs(self, peak: "Peak") -> np.ndarray:
        """[axis]: twice the fall that bounds a 95% interval, given each cluster's influence."""
        return np.full(len(peak.point), PLAIN)

    def level(self, rival: "Peak") -> float:
        """The p-value under which a lower maximum in another space is set aside."""
        return 0.05

    def is_open(self, peak: "Peak", axis: int, end: np.ndarray) -> bool:
        """Whether values beyond an interval's end, at the point `end`, may be true after all."""
        return False


@dataclass(frozen=True, eq=False)
class Peak:
    criterion: Criterion
    at: Slopes  # of this one point
    settled: bool = True  # the climb ended of itself

    @property
    def space(self) -> Space:
        return self.criterion.space

    @property
    def point(self) -> np.ndarray:
        return self.at.points[0]

    @property
    def height(self) -> float:
        return float(self.at.heights[0])

    @property
    def information(self) -> np.ndarray:
        return self.at.informations[0]

    @property
    def values(self) -> dict[str, float]:
        return {name: float(x) for name, x in self.space.values(self.point).items()}

    @cached_property
    def details(self) -> Any:
        return self.criterion.details(self)

    @cached_property
    def cutoffs(self) -> np.ndarray:
        return self.criterion.cutoffs(self)
