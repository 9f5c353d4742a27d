"""Where states are few: episodes counted into moves, and the MDP that the counts describe."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from ragirl_ray.episodes import Episodes
from ragirl_ray.mdp import FiniteMDP

BLOCKS = 2048  # clusters are folded into this many sums, so memory does not grow with them
UNSEEN = -1  # the successor of a last step that the horizon or the observer ended


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number among the distinct rows, and the first row that has each number."""
    if not rows.shape[1]:
        return np.zeros(len(rows), int), np.zeros(1, int)
    flat = np.ascontiguousarray(rows + 0)  # adding makes -0.0 and 0.0 the same bytes
    kind = pa.binary(flat.itemsize * flat.shape[1])
    encoded = pa.Array.from_buffers(kind, len(flat), [None, pa.py_buffer(flat)]).dictionary_encode()
    numbers = encoded.indices.to_numpy().astype(int)
    first = np.empty(len(encoded.dictionary), int)
    first[numbers[::-1]] = np.arange(len(numbers))[::-1]
    return numbers, first


def numbered(places: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each row's position among distinct `places`; past their end, for one that is not there."""
    return distinct(np.vstack([places, rows]))[0][len(places) :]


def moves_of(episodes: Episodes, states: np.ndarray, end: int, horizon: int | None) -> np.ndarray:
    """[row, 3 + feature]: state, action, successor and features. `end` is the terminal state."""
    successors = np.roll(states, -1)
    unseen = episodes.cut_off | (episodes.lengths == horizon)
    successors[episodes.starts + episodes.lengths - 1] = np.where(unseen, UNSEEN, end)
    return np.column_stack([states, episodes.actions, successors, episodes.features])


@dataclass(frozen=True, eq=False)
class Counts:
    shape: tuple[int, int, int]  # steps that a policy can tell apart, states, actions
    moves: np.ndarray  # [move, 3 + feature], as in `moves_of`
    of_moves: np.ndarray  # [block, move]
    of_decisions: sparse.csr_array  # [block, step * state * action]
    of_starts: sparse.csr_array  # [block, state]

    @property
    def decisions(self) -> np.ndarray:
        """[step, state, action]"""
        return self.of_decisions.sum(0).reshape(self.shape)

    @property
    def start(self) -> np.ndarray:
        """[state]: the share of episodes that begin there."""
        return self.of_starts.sum(0) / self.of_starts.sum()


def count(
    shards: Iterable[tuple[Episodes, np.ndarray]],
    states: int,
    actions: int,
    horizon: int | None,
    with_moves: bool = True,
) -> Counts:
    """Counts episodes, each given with its rows' state numbers, in one pass."""
    shape = horizon or 1, states, actions
    moves, of_moves = np.empty((0, 0)), np.zeros((BLOCKS, 0))
    of_decisions, of_starts = _tally([], [], math.prod(shape)), _tally([], [], states)
    for episodes, seen in shards:
        blocks = np.repeat(episodes.clusters % BLOCKS, episodes.lengths)
        cells = (episodes.steps % shape[0] * states + seen) * actions + episodes.actions
        made = episodes.choices
        of_decisions += _tally(blocks[made], cells[made], math.prod(shape))
        of_starts += _tally(blocks[episodes.starts], seen[episodes.starts], states)
        if with_moves:
            rows = moves_of(episodes, seen, states, horizon)[made]
            rows = np.vstack([moves.reshape(-1, rows.shape[1]), rows])
            # Single floats, so that a rounding error in a feature does not make a new move.
            numbers, first = distinct(rows.astype(np.float32))
            new = _tally(blocks[made], numbers[len(moves) :], len(first)).toarray()
            new[:, : len(moves)] += of_moves
            moves, of_moves = rows[first], new
    filled = np.flatnonzero(of_starts.sum(1))
    return Counts(shape, moves, of_moves[filled], of_decisions[filled], of_starts[filled])


def _tally(blocks: Iterable[int], items: Iterable[int], size: int) -> sparse.csr_array:
    index = np.asarray(blocks, int), np.asarray(items, int)
    return sparse.csr_array((np.ones(len(index[0])), index), (BLOCKS, size))


@dataclass(frozen=True, eq=False)
class Model:
    """An MDP, and how far each block of clusters moved its probabilities."""

    mdp: FiniteMDP
    errors: np.ndarray | None = None  # [block, state * action * outcome]; None if it is known
    tries: np.ndarray | None = None  # [state, action]: how many outcomes were seen
    # [state, action]: whether any of them showed the next state too. An action that was taken only
    # at the last step has a known reward, but `mdp` can only guess at where it leads.
    followed: np.ndarray | None = None


def estimate(
    counts: Counts, names: tuple[str, ...], horizon: int | None, places: np.ndarray
) -> Model:
    """The counted MDP. An untried action borrows from the nearest of `places` [state, column]."""
    _, states, actions = counts.shape
    state, action, successor = counts.moves[:, :3].astype(int).T
    pair, blind = state * actions + action, successor == UNSEEN
    # A move with no successor says nothing of the dynamics, unless it is all there is.
    followed = np.isin(np.arange(states * actions), pair[~blind])
    kept = np.flatnonzero(~blind | ~followed[pair])
    kept = kept[np.lexsort((successor[kept], pair[kept]))]
    successor = np.where(blind, states if horizon else state, successor)[kept]
    pair, seen = pair[kept], counts.of_moves[:, kept]
    slot = np.arange(len(pair)) - np.searchsorted(pair, pair)
    shape = states * actions, slot.max() + 1
    successors, totals = np.full(shape, states), np.zeros(shape)
    features = np.zeros((*shape, len(names)))
    successors[pair, slot], totals[pair, slot] = successor, seen.sum(0)
    features[pair, slot] = counts.moves[kept, 3:]
    tries = totals.sum(1)
    chances = totals / np.maximum(tries, 1)[:, None]
    tried = seen @ sparse.csr_array(
        (np.ones(len(pair)), (np.arange(len(pair)), pair)), (len(pair), len(tries))
    )
    errors = np.zeros((len(seen), *shape))
    errors[:, pair, slot] = (seen - tried[:, pair] * chances[pair, slot]) / tries[pair]
    tries = tries.reshape(states, actions)
    lender = _lenders(tries, places)
    mdp = FiniteMDP(
        successors[lender], chances[lender], features[lender], names, counts.start, horizon
    )
    return Model(mdp, errors.reshape(len(seen), -1), tries, followed.reshape(tries.shape))


def _lenders(tries: np.ndarray, places: np.ndarray) -> np.ndarray:
    """[state, action]: the flat pair whose outcomes each pair takes; its own where it was tried."""
    lenders = np.arange(tries.size).reshape(tries.shape)
    scaled = places / np.where(places.std(0) > 0, places.std(0), 1)
    for state, action in np.argwhere(tries == 0):
        others = np.flatnonzero(tries[:, action])
        if len(others):
            nearest = others[((scaled[others] - scaled[state]) ** 2).sum(1).round(9).argmin()]
            lenders[state, action] = lenders[nearest, action]
        else:
            lenders[state, action] = tries.argmax()
    return lenders
