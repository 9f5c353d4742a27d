"""Stretches of a book's log that are long enough to be nearly independent."""

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.readers.values import combine
from ragirl_ray.stats.levels import FEW

ENOUGH_CLUSTERS = 32  # to measure the noise by
LONGEST_MATCH = 64  # rows


def times(outcomes: np.ndarray) -> np.ndarray:
    """[row]: its time, from 0. Traders who met the same run of outcomes did so at the same time."""
    rows = np.arange(len(outcomes))
    codes = combine([np.unique(column, return_inverse=True)[1] for column in outcomes.T])
    chance = np.sum((np.bincount(codes) / len(rows)) ** 2)  # that two rows agree
    length = int(np.ceil(np.log(len(rows) / FEW) / -np.log(min(chance, 0.9))))
    runs = combine([np.roll(codes, -step) for step in range(min(length, LONGEST_MATCH))])
    first = np.unique(runs, return_index=True)[1][runs]
    # The last rows of a copy start no run that matches, but end one.
    found = np.minimum.reduce([np.roll(first, step) + step for step in range(length)] + [rows])
    return np.unique(found, return_inverse=True)[1] if np.mean(found < rows) > 10 * FEW else rows


def blocks(episodes: Episodes, time: np.ndarray, per_step: bool) -> np.ndarray:
    """[row]: its block, from 0.

    Blocks never split an episode that is judged whole, nor a cluster when there are 32 or more.
    """
    shared = time.max() + 1 < len(time)
    clusters = np.repeat(episodes.clusters, episodes.lengths)
    if episodes.clusters.max() + 1 >= ENOUGH_CLUSTERS and not shared:
        _, first, own = np.unique(clusters, return_index=True, return_inverse=True)
        starts = time[first[own]]
    else:
        starts = time if per_step else np.repeat(time[episodes.starts], episodes.lengths)
    length = int(np.ceil(np.sqrt(time.max() + 1) / 2))
    return np.unique(starts // length, return_inverse=True)[1]
