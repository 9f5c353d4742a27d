"""Departures that have no parameter: an option's logit may err with any one thing that it offers.

The choices are grouped by that number, as in Hosmer and Lemeshow's test. Where the groups' shares
are clearly off, their errors are taken for random effects, whose variance the intervals then bear.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ragirl_ray.estimates import Fit
from ragirl_ray.inference.estimators.likelihood.flexible import descriptions
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.rows import rows_of, spanning
from ragirl_ray.inference.evidence.odds.markov import FEWEST_EXPECTED
from ragirl_ray.model import Agent
from ragirl_ray.reasons import note
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.levels import CLEAR
from ragirl_ray.stats.profile import Profile
from ragirl_ray.stats.sandwich import quantile

MOST_GROUPS = 50


class Pattern(NamedTuple):
    along: str  # what the choices were grouped by
    p_value: float
    reach: np.ndarray  # [axis]: the squared half-width that such errors add


def with_pattern(agent: Agent, fit: Fit, study: Study, profile: Profile) -> Fit:
    """Widens the intervals for each pattern that is clear after Bonferroni's correction."""
    peak = profile.peak
    # An information of 0.01 bounds nothing, and keeps the matrix invertible.
    inverse = np.linalg.inv(peak.information + 0.01 * np.eye(len(peak.point)))
    tried = list(_patterns(study, peak, inverse))
    if not (found := [each for each in tried if each.p_value * len(tried) < CLEAR]):
        return fit
    added = np.max([each.reach for each in found], 0) / (peak.cutoffs * np.diag(inverse))
    ends = peak.point + np.sqrt(1 + added) * (profile.ends - peak.point)
    wider = {row.parameter: row for row in rows_of(agent, replace(profile, ends=ends))}
    rows = [spanning(row, wider[row.parameter]) for row in fit.estimates]
    clearest = min(found, key=lambda each: each.p_value)
    sentence = (
        f"The choices follow {clearest.along} in a way that the model does not. The intervals are "
        f"up to {np.sqrt(1 + added.max()):.1f} times as wide for that, but the estimates may be "
        "off by more. Check how the options were shown, and try other preferences."
    )
    return fit.model_copy(update={"estimates": rows}).plus(note("pattern", sentence))


def _patterns(study: Study, peak: Peak, inverse: np.ndarray) -> Iterator[Pattern]:
    choices, chances = study.choices, np.exp(peak.details.found.logs[0])
    expected = chances * choices.visits[:, None]
    residuals, variances = choices.totals - expected, expected * (1 - chances)
    names, offers = study.task.feature_names, descriptions(study.task, choices.states)[:, :-1]
    places = np.ndindex(2, study.task.actions, len(names))
    for column, (spread, action, feature) in zip(offers.T, places, strict=True):
        groups = _grouped(column, variances[:, action])
        if not np.ptp(groups):
            continue
        slopes = peak.details.slopes.logs[0, :, :, action] * expected[:, action]
        each = residuals[:, action], variances[:, action], *slopes
        sums = np.array([np.bincount(groups, values) for values in each])
        sums = sums[:, sums[1] >= 1]
        if tested := _tested(sums[0], sums[1], sums[2:], inverse):
            what = f"{('mean', 'spread')[spread]} of {names[feature]}"
            yield Pattern(f"the {what} in option {study.problem.labels[action]}", *tested)


def _grouped(column: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """[cell]: runs of neighbouring values, each with about an equal share of the variance."""
    count = min(variances.sum() // FEWEST_EXPECTED, MOST_GROUPS)
    if count < 2 or np.allclose(column, column[0]):
        return np.zeros(len(column), int)
    places = np.unique(np.round(column / np.abs(column).max(), 9), return_inverse=True)[1]
    # A value that holds more than a share is a group of its own, and leaves the rest their shares.
    held, share = np.bincount(places, variances), variances.sum() / count
    sums = np.minimum(held, share).cumsum()
    edges = np.arange(1, round(sums[-1] / share)) * share
    return np.searchsorted(edges, sums - np.minimum(held, share) / 2)[places]


def _tested(
    residuals: np.ndarray, variances: np.ndarray, slopes: np.ndarray, inverse: np.ndarray
) -> tuple[float, np.ndarray] | None:
    """Pearson's test, and DerSimonian and Laird's variance, from sums [group] and [axis, group].

    Fitting takes up part of each residual, so the test has Satterthwaite's degrees of freedom.
    """
    scaled = slopes / np.sqrt(variances)
    left = np.eye(len(variances)) - scaled.T @ inverse @ scaled  # the residuals' covariance
    statistic, mean, squares = (residuals**2 / variances).sum(), np.trace(left), (left**2).sum(0)
    if mean < 1:
        return None
    scale = squares.sum() / mean
    variance = max(statistic - mean, 0) / (variances @ squares)
    reach = quantile(mean / scale) ** 2 * variance * ((inverse @ slopes) ** 2).sum(1)
    return float(chdtrc(mean / scale, statistic / scale)), reach
