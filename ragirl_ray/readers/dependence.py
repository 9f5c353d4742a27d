"""Small measures of how one column depends on others, none of which changes with units."""

import numpy as np

from ragirl_ray.readers.values import combine

LEVELS = 64  # a column with more distinct values is cut into quantiles
QUANTILES = 8
EVIDENCE = 20  # rows that must agree before a coincidence is ruled out


def exact(values: np.ndarray) -> np.ndarray:
    """Codes from 0, equal where the values are equal to within rounding."""
    return np.unique(np.round(values / (np.abs(values).max() or 1), 9), return_inverse=True)[1]


def coarse(values: np.ndarray) -> np.ndarray:
    """Codes from 0 that are few enough to count."""
    codes = exact(values)
    if codes.max() < LEVELS:
        return codes
    return np.searchsorted(np.quantile(codes, np.arange(1, QUANTILES) / QUANTILES), codes)


def correlation(x: np.ndarray, y: np.ndarray) -> float:
    """The size of the correlation, or 0 if either is constant or the rows are few."""
    if len(x) < EVIDENCE or any(np.ptp(v) <= 1e-9 * np.abs(v).max() for v in (x, y)):
        return 0.0
    return abs(float(np.corrcoef(x, y)[0, 1]))


def determines(given: list[np.ndarray], codes: np.ndarray) -> bool:
    """Whether `codes` is a function of the given codes, on enough repeats to mean something."""
    cells = combine(given)
    count = len(np.unique(cells))
    return len(codes) - count >= max(EVIDENCE, count) and combine([cells, codes]).max() < count


def information(x: np.ndarray, y: np.ndarray, *given: np.ndarray) -> float:
    """Mutual information in nats given the other codes, or 0 where chance would explain it.

    Chance is measured by shuffling `x` among the rows that share the given codes, since the
    chi-squared law fails in tables with many thin cells.
    """
    cells = combine([np.zeros_like(x), *given])
    with_y = combine([cells, y]) * (x.max() + 1)

    def fit(codes: np.ndarray) -> tuple[float, int]:
        counts = np.unique(with_y + codes, return_counts=True)[1]
        return float(counts @ np.log(counts)), len(counts)

    shuffled = np.empty_like(x)
    draws = np.random.default_rng(0).random(len(x))
    shuffled[np.argsort(cells, kind="stable")] = x[np.argsort(cells + draws)]
    (real, _), (chance, size) = fit(x), fit(shuffled)
    return (real - chance) / len(x) if real - chance > 5 + 4 * np.sqrt(size) else 0.0
