"""Each person's likelihood, replaced by the Gaussian that gives them the same posterior moments.

This is expectation propagation (Minka 2001), and such a Gaussian is its "site". Points are in
standard units, in which the pooled fit is 0 and a large difference between people is 1.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtri, logsumexp, softmax

from ragirl_ray.stats.criterion import Criterion, Effort, Slopes
from ragirl_ray.stats.search import climb
from ragirl_ray.stats.space import Axis, Space

STEP = 1e-4  # of a finite difference
LEAST_LOG = -1e4  # stands for the log of an impossible choice, and for one that is undefined
FURTHEST = 3.0  # standard errors, from a person's posterior to their site's peak: see `_matched`


@dataclass(frozen=True, eq=False)
class Block:
    """A few people's choices, as counts in cells that are sorted by person."""

    people: slice
    starts: np.ndarray  # [person]: their first cell
    counts: np.ndarray  # [cell, action]
    solve: Callable[[np.ndarray], np.ndarray]  # [person, draw, dimension] to [cell, action, draw]

    def log_policy(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.fmax(self.solve(points), LEAST_LOG)

    def undefined(self, points: np.ndarray) -> np.ndarray:
        """[cell]: whether there is no chooser at these points [person, dimension]."""
        return np.all(self.log_policy(points[:, None]) <= LEAST_LOG, (1, 2))

    def by_person(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        return values.repeat(np.diff(self.starts, append=len(self.counts)), axis=0)

    def log_likelihood(self, log_policy: np.ndarray) -> np.ndarray:
        """[person, draw]"""
        return self.by_person(np.einsum("ca,cad->cd", self.counts, log_policy))

    def expected(self, logs: np.ndarray) -> np.ndarray:
        """[cell, action]: the counts that these log-probabilities would give."""
        return self.counts.sum(1, keepdims=True) * np.exp(logs)

    def log_slopes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-policy [cell, action] at [person, dimension], and its slope in each dimension."""
        size = points.shape[1]
        logs = self.log_policy(points[:, None] + STEP * np.eye(size + 1, size, -1))
        # A step over the edge of where the preference is defined is no slope. Nor is a jump to
        # another of the solutions that a task which loops may have.
        changes, defined = logs[..., 1:] - logs[..., :1], (logs > LEAST_LOG).all(-1, keepdims=True)
        return logs[..., 0], defined * (np.abs(changes) < 1) * changes / STEP

    def slopes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each person's log-likelihood, score and Fisher information."""
        logs, slopes = self.log_slopes(points)
        return (
            self.by_person(np.vecdot(self.counts, logs)),
            self.by_person(np.einsum("ca,cak->ck", self.counts, slopes)),
            self.by_person((self.expected(logs)[..., None] * slopes).mT @ slopes),
        )


@dataclass(frozen=True, eq=False)
class Normal:
    """One for each person."""

    mean: np.ndarray  # [person, dimension]
    covariance: np.ndarray  # [person, dimension, dimension]


@dataclass(frozen=True, eq=False)
class Sites:
    """A person's log-likelihood at x is taken to be height + slope . x - x . precision x / 2."""

    height: np.ndarray  # [person]
    slope: np.ndarray  # [person, dimension]
    precision: np.ndarray  # [person, dimension, dimension]

    @classmethod
    def around(
        cls, points: np.ndarray, value: np.ndarray, score: np.ndarray, precision: np.ndarray
    ) -> Self:
        pull = times(precision, points)
        return cls(value - np.vecdot(points, score + pull / 2), score + pull, precision)

    def halfway_to(self, other: Self) -> Self:
        return type(self)(**{name: (x + vars(other)[name]) / 2 for name, x in vars(self).items()})

    def at(self, points: np.ndarray) -> np.ndarray:
        """[person, draw], for points [person, draw, dimension]."""
        tilt = self.slope[:, None] - points @ self.precision / 2
        return self.height[:, None] + np.vecdot(points, tilt)

    def posterior(self, prior: Normal) -> Normal:
        covariance = np.linalg.inv(np.linalg.inv(prior.covariance) + self.precision)
        score = self.slope - times(self.precision, prior.mean)
        return Normal(prior.mean + times(covariance, score), (covariance + covariance.mT) / 2)

    def marginal(self, prior: Normal) -> np.ndarray:
        """[person]: the log-likelihood, with their parameters integrated out."""
        posterior = self.posterior(prior)
        score = self.slope - times(self.precision, prior.mean)
        volumes = [np.linalg.slogdet(each.covariance)[1] for each in (posterior, prior)]
        gain = np.vecdot(score, posterior.mean - prior.mean) + volumes[0] - volumes[1]
        return self.at(prior.mean[:, None])[:, 0] + gain / 2


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def at_modes(blocks: Iterable[Block], prior: Normal, starts: np.ndarray) -> Sites:
    """Laplace's approximation. A search begins at its start or the prior mean, if better."""
    precision = np.linalg.inv(prior.covariance)
    at = Slopes.joined(
        _Posteriors(block, prior.mean[block.people], precision[block.people]).modes(
            starts[block.people]
        )
        for block in blocks
    )
    pull = times(precision, at.points - prior.mean)
    values = at.heights + np.vecdot(at.points - prior.mean, pull) / 2
    return Sites.around(at.points, values, at.gradients + pull, at.informations - precision)


@dataclass(frozen=True, eq=False)
class _Posteriors(Criterion):
    """Those of a block's people, each with their own normal prior. A point's `solutions` hold its
    person's place, since a climb asks only for those who still move.
    """

    block: Block
    mean: np.ndarray
    precision: np.ndarray

    effort = Effort(tolerance=0.1, rounds=30, refits=0)

    @cached_property
    def space(self) -> Space:  # type: ignore[override]
        return Space((Axis("", 1.0, reach=np.inf),) * self.mean.shape[1], {})

    def modes(self, starts: np.ndarray) -> Slopes:
        if (starts != self.mean).any():
            other, own = self._heights(np.stack([self.mean, starts], 1)).T
            starts = np.where((own > other)[:, None], starts, self.mean)
        at = self.slopes(starts)
        # With no information, their chooser is undefined there. The pooled fit's, at 0, never is.
        if (lost := (at.informations == self.precision).all((1, 2))).any():
            at = self.slopes(np.where(lost[:, None], 0, starts))
        return climb(self, at)[0]

    def slopes(self, points: np.ndarray, starts: np.ndarray | None = None) -> Slopes:
        places, every = np.arange(len(self.mean))[:, None], self.mean.copy()
        asked = (places if starts is None else starts)[:, 0]
        every[asked] = points
        values, scores, informations = self.block.slopes(every)
        pull = times(self.precision, every - self.mean)
        heights = values - np.vecdot(every - self.mean, pull) / 2
        return Slopes(every, heights, scores - pull, informations + self.precision, places).take(
            asked
        )

    def _heights(self, points: np.ndarray) -> np.ndarray:
        """[person, draw]"""
        moves, block = points - self.mean[:, None], self.block
        return (
            block.log_likelihood(block.log_policy(points))
            - np.vecdot(moves @ self.precision, moves) / 2
        )


Visitor = Callable[[Block, np.ndarray, np.ndarray], None]


def refined(
    blocks: Iterable[Block],
    sites: Sites,
    prior: Normal,
    draws: int,
    visit: Visitor | None = None,
) -> Sites:
    """New sites, by importance sampling from the posteriors that the old ones give.

    `visit` is shown each block, its log-policy and its draws' log weights [person, draw].
    """
    people, size = prior.mean.shape
    old, (nodes, masses) = sites.posterior(prior), _nodes(people, draws, size)
    roots = np.linalg.cholesky(old.covariance)
    points = old.mean[:, None] + nodes @ roots.mT
    logs = np.log(masses) - sites.at(points)
    for block in blocks:
        log_policy = block.log_policy(points[block.people])
        logs[block.people] += block.log_likelihood(log_policy)
        if visit:
            visit(block, log_policy, logs[block.people])
    totals = logsumexp(logs, 1)
    weights = np.exp(logs - totals[:, None])
    mean = times(nodes.mT, weights)
    deviations = nodes - mean[:, None]
    covariance = (weights[..., None] * deviations).mT @ deviations
    # Where few draws carry the weight, they locate the posterior but cannot measure it.
    doubt = size / (size + 1 / (weights**2).sum(1)[:, None, None])
    covariance = (1 - doubt) * covariance + doubt * np.eye(size)
    new = _matched(Normal(old.mean + times(roots, mean), roots @ covariance @ roots.mT), prior)
    height = new.height + totals + sites.marginal(prior) - new.marginal(prior)
    return Sites(height, new.slope, new.precision)


def _matched(posterior: Normal, prior: Normal) -> Sites:
    """The sites that turn the prior into this posterior, up to their height.

    In a direction where choices move the mean but do not narrow the posterior, such a site would
    rise for ever, as no likelihood can. It gets enough curvature to peak, and everybody's is
    scaled down in return, so that together they claim no more information than they have.
    """
    whiten, identity = (
        np.linalg.inv(np.linalg.cholesky(prior.covariance)),
        np.eye(prior.mean.shape[1]),
    )
    shifts, covariance = (
        times(whiten, posterior.mean - prior.mean),
        whiten @ posterior.covariance @ whiten.mT,
    )
    variances, axes = np.linalg.eigh(covariance)
    least = np.clip((times(axes.mT, shifts) / FURTHEST) ** 2, 1e-12, 1)
    precisions = np.maximum(1 / variances - 1, least)
    claimed = (axes * (precisions / (1 + precisions))[:, None]) @ axes.mT
    shares, directions = eigh((identity - covariance).sum(0), claimed.sum(0))
    axes = (
        np.linalg.solve(directions.T, np.sqrt(np.clip(shares, 0.1, 1))[:, None] * directions.T)
        @ axes
    )
    precision = (axes * precisions[:, None]) @ axes.mT
    score = times(whiten.mT, shifts + times(precision, shifts))
    return Sites.around(prior.mean, np.zeros(len(score)), score, whiten.mT @ precision @ whiten)


def _nodes(people: int, draws: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes [person, draw, dimension] and masses that give a standard normal's first three moments.

    So a Gaussian likelihood is integrated exactly. They lie on spheres, spread wide to see heavy
    tails, at the ends of axes that are turned at random so that errors cancel over people. The
    radii are even quantiles, never drawn: on a curved ridge, a stray far node takes all the weight.
    """
    spheres, widening = round(draws / (2 * size)), 1 + 0.5 / np.sqrt(size)
    squares = widening**2 * chdtri(size, (np.arange(spheres) + 0.5) / spheres)
    masses = softmax(squares * (widening**-2 - 1) / 2)
    radii = np.sqrt(size * squares / (masses @ squares))
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((people, spheres, size, size))).Q
    half = (radii[:, None, None] * axes).reshape(people, -1, size)
    return np.hstack([half, -half]), np.tile(masses.repeat(size), 2) / (2 * size)
