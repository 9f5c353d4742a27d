"""How far the log-likelihood must fall to bound each parameter, given all sources of error."""

import numpy as np
from scipy.special import ndtri, stdtrit

from ragirl_ray.inference.likelihood.search import Peak
from ragirl_ray.mdp.evaluation import LEAST_LOG

LEVEL = 0.975  # of each end of an interval
PLAIN = ndtri(LEVEL) ** 2  # the cutoff for independent choices under a true model
RIDGE = 1e-2  # an information so small that it bounds nothing
NUDGE = 1e-2  # of the odds, in standard errors
FEWEST_EXPECTED = 5  # choices, for Pearson's statistic


def cutoffs(peak: Peak) -> np.ndarray:
    """[axis]: twice the fall. It is `PLAIN`, scaled by the variance's excess over Fisher's."""
    study, (found, slopes) = peak.surface.study, peak.scores
    inverse = np.linalg.inv(peak.information + RIDGE * np.eye(len(peak.point)))
    influences = np.tensordot(inverse, slopes.logs[0], 1)  # [axis, cell, action]
    expected = np.exp(found.logs[0]) * study.choices.visits[:, None]
    reach = _of_clusters(peak, influences)
    if study.counted:
        reach += _of_odds(peak, expected * influences)
        reach += PLAIN * (inverse @ _attenuation(peak, expected)) ** 2
    if not study.stated:
        reach += PLAIN * _misspecification(peak, expected, expected * influences)
    return np.fmax(reach / (np.diag(inverse @ peak.information @ inverse) + 1e-300), PLAIN)


def _of_clusters(peak: Peak, influences: np.ndarray) -> np.ndarray:
    """[axis]: the squared half-width by the sandwich, corrected for few or unequal clusters.

    A cluster that holds a share of the variance hides that share of its own error, and the shares
    give the degrees of freedom. A single cluster has only its choices, which are independent.
    """
    choices, chances = peak.surface.study.choices, np.exp(peak.scores[0].logs[0])
    variances = (chances * influences**2).sum(2)
    if choices.by_cluster.shape[0] == 1:
        return PLAIN * variances @ choices.visits
    shares = choices.by_cluster @ variances.repeat(chances.shape[1], 1).T + 1e-300
    shares /= shares.sum(0)
    pulls = choices.by_cluster @ influences.reshape(len(influences), chances.size).T
    pulls -= shares * pulls.sum(0)
    freedom = np.maximum(1 / (shares**2).sum(0) - 1, 1)
    return stdtrit(freedom, LEVEL) ** 2 * (pulls**2 / np.maximum(1 - shares, 0.01)).sum(0)


def _of_odds(peak: Peak, pulls: np.ndarray) -> np.ndarray:
    """[axis]: the squared half-width that counted odds add, by the delta method.

    `pulls` [axis, cell, action] say how far a change in each logit moves the estimate.
    """
    study = peak.surface.study
    assert study.counted is not None
    draws = np.pad(study.counted.draws, [(0, 0)] * 3 + [(1, 0)])
    chances = study.task.probabilities[..., None] + NUDGE * draws
    logs = study.by_cell(peak.surface.log_policy(peak.point[None], chances))
    logs = np.maximum(logs, LEAST_LOG)
    moves = np.tensordot(pulls, (logs[1:] - logs[:1]) / NUDGE, ((1, 2), (1, 2)))
    return stdtrit(study.counted.freedom, LEVEL) ** 2 * np.nansum(moves**2, 1)


def _attenuation(peak: Peak, expected: np.ndarray) -> np.ndarray:
    """[axis]: the pull with which offsets undo the flattening that noisy odds would cause.

    Their sizes rest on the same few tries, so this correction is taken to be as unsure as it is
    large. It does not average out over many states, as the other errors do.
    """
    study, (found, slopes) = peak.surface.study, peak.scores
    weights = study.by_step(expected * (1 - np.exp(found.logs[0]))).sum(0).ravel()
    return slopes.errors[0] @ (weights * found.errors[0] / (1 + weights * found.errors[0] ** 2))


def _misspecification(peak: Peak, expected: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """[axis]: the variance that comes of a chooser who is only near the optimum.

    Its logits are taken to err at random, for good and at each step, by as much as explains the
    lack of fit beyond two deviations of chance. This is DerSimonian and Laird's estimate.
    """
    study, found = peak.surface.study, peak.scores[0]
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
