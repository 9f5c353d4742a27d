"""How far the log-likelihood must fall to bound each parameter, given all sources of error."""

from collections.abc import Callable

import numpy as np

from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.evidence.odds.markov import FEWEST_EXPECTED
from ragirl_ray.mdp.evaluation import LEAST_LOG
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.levels import PLAIN
from ragirl_ray.stats.sandwich import quantile, squared_reach

NUDGE = 1e-2  # of the odds, in standard errors

Believing = Callable[[np.ndarray], np.ndarray]  # a batch of odds to logs [batch, cell, action]


def cutoffs(study: Study, peak: Peak, believing: Believing) -> np.ndarray:
    """[axis]: twice the fall. It is `PLAIN`, scaled by the variance's excess over Fisher's."""
    # An information of 0.01 bounds nothing, and keeps the matrix invertible.
    inverse = np.linalg.inv(peak.information + 0.01 * np.eye(len(peak.point)))
    influences = np.tensordot(inverse, peak.details.slopes.logs[0], 1)  # [axis, cell, action]
    chances = np.exp(peak.details.found.logs[0])
    expected = chances * study.choices.visits[:, None]
    reach = _of_clusters(study, chances, influences)
    if study.counted:
        reach += _of_odds(study, believing, expected * influences)
        reach += PLAIN * (inverse @ _attenuation(study, peak, expected)) ** 2
    if not study.stated:
        reach += PLAIN * _misspecification(study, peak, expected, expected * influences)
    return np.fmax(reach / (np.diag(inverse @ peak.information @ inverse) + 1e-300), PLAIN)


def _of_clusters(study: Study, chances: np.ndarray, influences: np.ndarray) -> np.ndarray:
    """[axis]: the squared half-width. A single cluster's choices are taken to be independent."""
    choices, variances = study.choices, (chances * influences**2).sum(2)
    if choices.by_cluster.shape[0] == 1:
        return PLAIN * variances @ choices.visits
    shares = choices.by_cluster @ variances.repeat(chances.shape[1], 1).T + 1e-300
    pulls = choices.by_cluster @ influences.reshape(len(influences), chances.size).T
    return squared_reach(pulls, shares / shares.sum(0))


def _of_odds(study: Study, believing: Believing, pulls: np.ndarray) -> np.ndarray:
    """[axis]: the squared half-width that counted odds add, by the delta method.

    `pulls` [axis, cell, action] say how far a change in each logit moves the estimate.
    """
    assert study.counted is not None
    draws = np.pad(study.counted.draws, [(0, 0)] * 3 + [(1, 0)])
    logs = np.maximum(believing(study.task.probabilities[..., None] + NUDGE * draws), LEAST_LOG)
    moves = np.tensordot(pulls, (logs[1:] - logs[:1]) / NUDGE, ((1, 2), (1, 2)))
    return quantile(study.counted.freedom) ** 2 * np.nansum(moves**2, 1)


def _attenuation(study: Study, peak: Peak, expected: np.ndarray) -> np.ndarray:
    """[axis]: the pull with which offsets undo the flattening that noisy odds would cause.

    Their sizes rest on the same few tries, so this correction is taken to be as unsure as it is
    large. It does not average out over many states, as the other errors do.
    """
    found, slopes = peak.details.found, peak.details.slopes
    weights = study.by_step(expected * (1 - np.exp(found.logs[0]))).sum(0).ravel()
    return slopes.errors[0] @ (weights * found.errors[0] / (1 + weights * found.errors[0] ** 2))


def _misspecification(
    study: Study, peak: Peak, expected: np.ndarray, pulls: np.ndarray
) -> np.ndarray:
    """[axis]: the variance that comes of a chooser who is only near the optimum.

    Its logits are taken to err at random, for good and at each step, by as much as explains the
    lack of fit beyond two deviations of chance. This is DerSimonian and Laird's estimate.
    """
    found = peak.details.found
    full, rest = expected >= FEWEST_EXPECTED, 1 - np.exp(found.logs[0])
    statistic = ((study.choices.totals - expected)[full] ** 2 / expected[full]).sum()
    freedom = rest[full].sum() - len(peak.point)
    weights = study.by_step(expected * rest * full).sum(0).ravel()
    lasting = weights
    if study.counted:
        shown = weights / (study.by_step(expected * rest).sum(0).ravel() + 1e-300)
        statistic += shown @ found.offsets[0] ** 2
        lasting = weights / (1 + weights * found.errors[0] ** 2)
    excess = statistic - freedom - 2 * np.sqrt(2 * max(freedom, 1))
    if freedom < 0.5 or excess <= 0:
        return np.zeros(len(pulls))
    variance = excess / (weights + lasting).sum() * rest[full].sum() / freedom
    return variance * ((pulls**2).sum((1, 2)) + (study.by_step(pulls).sum(1) ** 2).sum((1, 2)))
