"""Whether a log's outcomes depend on the state and the action alone."""

import numpy as np
import scipy
from scipy import sparse

from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.evidence.odds.counts import distinct

LEVEL = 1e-5  # of each of four tests, whose null distributions are only rough
FEWEST_EXPECTED = 5  # in a cell, for Pearson's statistic
PERIODS = 12  # that an episode's steps are grouped into


def is_markov(
    episodes: Episodes, pairs: np.ndarray, moves: np.ndarray, horizon: int | None
) -> bool:
    """Given the state and action, neither the step nor the move before may predict the outcome."""
    last = episodes.steps == np.repeat(episodes.lengths, episodes.lengths) - 1
    unseen = last & np.repeat(episodes.cut_off | (episodes.lengths == horizon), episodes.lengths)
    kept = ~unseen if episodes.decided is None else ~unseen & episodes.decided
    if not kept.any():
        return True
    first, clusters = episodes.steps == 0, np.repeat(episodes.clusters, episodes.lengths)
    earlier = (np.where(first, 0, np.roll(x, 1) + 1) for x in (episodes.actions, pairs, moves))
    histories = episodes.steps * PERIODS // episodes.lengths.max(), *earlier
    return all(_independent(pairs[kept], moves[kept], h[kept], clusters[kept]) for h in histories)


def _independent(
    pairs: np.ndarray, moves: np.ndarray, history: np.ndarray, clusters: np.ndarray
) -> bool:
    """Pearson's test within each pair, on the cells that expect enough."""
    contexts, first = distinct(np.column_stack([pairs, history]))
    ones, sizes = np.ones(len(moves)), np.bincount(contexts)
    seen = sparse.csr_array((ones, (contexts, moves)))
    shares = sparse.csr_array((ones / np.bincount(pairs)[pairs], (pairs, moves)))
    expected = (shares[pairs[first]] * sizes[:, None]).tocoo()
    chances = expected.data / sizes[expected.row]
    full = (expected.data >= FEWEST_EXPECTED) & ~np.isclose(chances, 1)
    if not full.any():
        return True
    found = seen[expected.row[full], expected.col[full]]
    statistic = ((found - expected.data[full]) ** 2 / expected.data[full]).sum()
    freedom = (1 - chances[full]).sum()
    if scipy.stats.chi2.sf(statistic, freedom) > LEVEL:
        return True
    effect = _design_effect(contexts, moves, clusters, shares[pairs, moves])
    return bool(scipy.stats.chi2.sf(statistic / effect, freedom) > LEVEL)


def _design_effect(
    contexts: np.ndarray, moves: np.ndarray, clusters: np.ndarray, chances: np.ndarray
) -> float:
    """How far clusters inflate Pearson's statistic (Rao and Scott), as when they share a market.

    Two rows of one cluster and context add to it where their outcomes agree beyond chance.
    """
    groups = distinct(np.column_stack([clusters, contexts]))[0]
    cells = distinct(np.column_stack([groups, moves]))[0]
    weights = 1 / np.bincount(contexts)[contexts]
    together = np.bincount(cells)[cells] / chances - np.bincount(groups)[groups]
    return max(float(weights @ together / (weights @ (1 / chances - 1))), 1.0)
