"""Sparse Gaussian elimination of x = source + P x, for a batch of matrices with one pattern.

Each round removes states that have few neighbours and do not lead to each other, so it takes a few
array operations whatever the batch. I - P is an M-matrix, or nearly, and needs no pivoting. The
source is a last column of P, as if of a state whose value is 1.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

MOST_PRODUCTS = 40  # a state's ways in times its ways out, past which it is left in
LEAST_SHARE, FEWEST_STATES = 0.1, 8  # that a round must remove; and that are worth a round


@dataclass(frozen=True, eq=False)
class Round:
    """Its numbers are places in the list of entries before it, unless they are states."""

    states: np.ndarray  # that it removes
    loops: np.ndarray  # [exit]: the entry from that exit's state to itself
    exits: np.ndarray  # the entries from a removed state to another
    ends: np.ndarray  # [exit]: the state that it leads to
    by_state: sparse.csr_array  # [removed state, exit]
    kept: np.ndarray
    paths: tuple[np.ndarray, np.ndarray]  # through a removed state: an entry in, and an exit
    merge: sparse.csr_array  # [entry after, kept entry and then path]

    def reduced(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entries [entry, batch] after this round, and the exits with their loops summed."""
        exits = entries[self.exits] / (1 - entries[self.loops])
        paths = entries[self.paths[0]] * exits[self.paths[1]]
        return self.merge @ np.concatenate([entries[self.kept], paths]), exits


@dataclass(frozen=True, eq=False)
class Plan:
    merge: sparse.csr_array  # [entry, each given entry and then each state's source]
    rounds: list[Round]
    states: np.ndarray  # that are left at the end
    rows: np.ndarray  # [entry] at the end, numbered among those states
    columns: np.ndarray  # the source's is the number of states left


def plan(rows: np.ndarray, columns: np.ndarray, states: int) -> Plan:
    """For a matrix with these entries, which may repeat."""
    return _plan((rows * (states + 1) + columns).astype(np.int64).tobytes(), states)


@lru_cache(8)
def _plan(pattern: bytes, states: int) -> Plan:
    width, left = states + 1, np.arange(states)
    rounds: list[Round] = []
    given = np.concatenate([np.frombuffer(pattern, np.int64), left * width + states])
    cells = np.union1d(given, left * width + left)
    merge = _summing(np.searchsorted(cells, given), len(cells))
    while len(left) > FEWEST_STATES:
        removed = _independent(*np.divmod(cells, width), left, width)
        if removed.sum() < LEAST_SHARE * len(left):
            break
        cells, each = _round(cells, removed)
        left, rounds = left[~removed[left]], [*rounds, each]
    rows, columns = np.searchsorted(left, np.divmod(cells, width))
    return Plan(merge, rounds, left, rows, columns)


def _independent(rows: np.ndarray, columns: np.ndarray, left: np.ndarray, width: int) -> np.ndarray:
    """[state]: a greedy choice of those that make least fill-in (Markowitz's rule)."""
    links = sparse.csr_array((rows != columns, (rows, columns)), (width, width))
    costs, neighbours = links.sum(0) * links.sum(1), (links + links.T).tocsr()
    chosen, barred = np.zeros((2, width), bool)
    cheap = left[costs[left] <= MOST_PRODUCTS]
    for state in cheap[np.argsort(costs[cheap], kind="stable")].tolist():
        if not barred[state]:
            chosen[state] = True
            barred[neighbours.indices[slice(*neighbours.indptr[state : state + 2])]] = True
    return chosen


def _round(cells: np.ndarray, removed: np.ndarray) -> tuple[np.ndarray, Round]:
    """Cells are sorted flat places in the matrix. Also gives those that are left."""
    width, states = len(removed), np.flatnonzero(removed)
    rows, columns = np.divmod(cells, width)
    exits = np.flatnonzero(removed[rows] & (rows != columns))
    entrances = np.flatnonzero(removed[columns] & (rows != columns))
    kept = np.flatnonzero(~removed[rows] & ~removed[columns])
    ways = _summing(columns[entrances], width).T @ _summing(rows[exits], width)
    first, second = ways.nonzero()
    made = np.concatenate([cells[kept], rows[entrances[first]] * width + columns[exits[second]]])
    after, places = np.unique(made, return_inverse=True)
    return after, Round(
        states=states,
        loops=np.searchsorted(cells, rows[exits] * (width + 1)),
        exits=exits,
        ends=columns[exits],
        by_state=_summing(np.searchsorted(states, rows[exits]), len(states)),
        kept=kept,
        paths=(entrances[first], second),
        merge=_summing(places, len(after)),
    )


def _summing(groups: np.ndarray, count: int) -> sparse.csr_array:
    """[group, item]: adds up the items of each group."""
    items = np.arange(len(groups))
    return sparse.csr_array((np.ones(len(items)), (groups, items)), (count, len(items)))
