"""Whether one fit clearly beats another: by held-out log-likelihood, or by Hansen's J."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np
from scipy.special import chdtrc

from ragirl_ray.stats.levels import LEAST_LEAD
from ragirl_ray.stats.sandwich import quantile

MARGIN = 6.0  # of J, in units of its own scale: a likelihood ratio of about 20


class Score(Protocol):
    # Whether it is earned by predicting. Otherwise a fit can win by having more noise.
    predictive: ClassVar[bool]

    def beats(self, other: Self) -> bool: ...


@dataclass(frozen=True, eq=False)
class HeldOut:
    by_cluster: np.ndarray  # log-likelihoods of data that the fit had not seen

    predictive: ClassVar[bool] = True

    @property
    def total(self) -> float:
        return float(self.by_cluster.sum())

    def beats(self, other: Self) -> bool:
        return clearly(self.by_cluster - other.by_cluster)


@dataclass(frozen=True)
class JTest:
    statistic: float
    freedom: int
    exact: bool = False  # its moments are the sharper kind, which the other kind never beats

    predictive: ClassVar[bool] = False

    def rejected(self, level: float, allowance: float = 1.0) -> bool:
        """`allowance` multiplies the statistic's expected size."""
        return bool(self.freedom and chdtrc(self.freedom, self.statistic / allowance) < level)

    def beats(self, other: Self) -> bool:
        lead = (other.statistic - other.freedom) - (self.statistic - self.freedom)
        scale = max(self.statistic / max(self.freedom, 1), 1)
        return self.exact >= other.exact and other.rejected(0.05) and lead > MARGIN * scale


def clearly(leads: np.ndarray) -> bool:
    """Whether leads in log-likelihood [cluster] sum to more than chance gives (Vuong's test)."""
    if len(leads) < 2:
        return False
    noise = quantile(len(leads) - 1) * np.sqrt(len(leads)) * leads.std(ddof=1)
    return bool(leads.sum() > max(noise, LEAST_LEAD))


def calibration(chances: np.ndarray, counts: np.ndarray) -> list[tuple[float, float, int]]:
    """(predicted, observed, count) for each tenth of the chances [..., action] of these counts."""
    offers = (counts.sum(-1, keepdims=True) * (chances > 1e-80)).ravel()
    bins = np.minimum(chances * 10, 9).astype(int).ravel()
    sums = (np.bincount(bins, x) for x in (offers * chances.ravel(), counts.ravel(), offers))
    return [(float(p / n), float(o / n), round(n)) for p, o, n in zip(*sums, strict=True) if n]
