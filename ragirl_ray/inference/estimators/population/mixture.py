"""Types of people: each has its own centres, and all share the spreads and the effects."""

import numpy as np

from ragirl_ray.inference.estimators.population.gibbs import Chains, Posterior, marginals, sample
from ragirl_ray.inference.estimators.population.sites import Sites

SWEEPS = 40


def mixture(
    sites: Sites, single: Posterior, centres: int, types: int, rng: np.random.Generator
) -> Posterior:
    """Each chain starts from its own split of the people, and all go on from the best."""
    design, count = _typed(single.design[0], centres, types), len(single.last.shares)
    common = single.draws.coefficients.mean(0)
    offsets = single.people.mean - single.design[0] @ common
    splits = [
        _split(offsets[:, :centres], types, start, rng) for start in range(max(count, 2 * centres))
    ]
    means = np.array([[offsets[split == t].mean(0) for t in range(types)] for split in splits])
    rest = offsets - np.take_along_axis(means, np.array(splits)[..., None], 1)
    covariance = rest.mT @ rest / len(offsets) + single.people.covariance.mean(0)
    own = (means[..., :centres] + common[:centres]).reshape(len(splits), -1)
    coefficients = np.hstack([own, np.tile(common[centres:], (len(splits), 1))])
    starts = Chains(coefficients, covariance, np.full((len(splits), types), 1 / types))
    ends = sample(sites, design, starts, SWEEPS // 2, rng).last
    best = marginals(sites, design, ends).sum(1).argmax()
    return sample(sites, design, ends[np.full(count, best)], SWEEPS, rng)


def _typed(design: np.ndarray, centres: int, types: int) -> np.ndarray:
    """[type, person, dimension, coefficient], with a copy of the centres for each type."""
    own, shared = design[..., :centres], design[..., centres:]
    return np.array(
        [np.concatenate([*(own * is_own for is_own in row), shared], -1) for row in np.eye(types)]
    )


def _split(points: np.ndarray, types: int, start: int, rng: np.random.Generator) -> np.ndarray:
    """[person]: equal slices along one parameter; or, after those, round people far apart."""
    people, size = points.shape
    if start < size:
        return points[:, start].argsort().argsort() * types // people
    points = points / (points.std(0) + 1e-9) * rng.exponential(size=size)
    seeds, distances = [int(rng.integers(people))], np.empty((0, people))
    for _ in range(types):
        distances = np.vstack([distances, ((points - points[seeds[-1]]) ** 2).sum(1) + 1e-12])
        distances[-1, seeds[-1]] = 0
        if len(seeds) < types:
            seeds.append(rng.choice(people, p=distances.min(0) / distances.min(0).sum()))
    return distances.argmin(0)
