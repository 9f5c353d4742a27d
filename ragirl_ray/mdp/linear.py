"""Values that flow for ever: the solution of x = source + P x, for a batch of matrices P."""

from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ragirl_ray.mdp.elimination import plan

MOST_DENSE = 150  # states; with more, a sparse factorisation of each matrix is quicker
MOST_CELLS = 1 << 22  # of the dense matrices that are held at once
LEAST_ELIMINATED = 400  # states times matrices, from which eliminating in all at once is quicker


def accumulate(
    successors: np.ndarray, flow: np.ndarray, source: np.ndarray, transposed: bool = False
) -> np.ndarray:
    """[state, batch], or NaN where there is no solution.

    P adds up `flow` [state, action, outcome, batch] by `successors` [state, action, outcome], of
    which one equal to the number of states leads nowhere. One P may serve every source.
    """
    states, batch = len(successors), flow.shape[-1]
    together = batch > 1 and states * batch >= LEAST_ELIMINATED
    # Zeros that come and go would each need a new plan of elimination.
    kept = (successors < states) & (together or flow.any(-1))
    rows, columns, entries = np.nonzero(kept)[0], successors[kept], flow[kept]
    if transposed:
        rows, columns = columns, rows
    source = np.broadcast_to(source, (states, max(batch, source.shape[-1])))
    return (_eliminated if together else _factorised)(rows, columns, entries, source)


def _eliminated(
    rows: np.ndarray, columns: np.ndarray, entries: np.ndarray, source: np.ndarray
) -> np.ndarray:
    """Removes the states that are cheap to remove, solves for the rest, and substitutes back."""
    order, exits = plan(rows, columns, len(source)), []
    entries = order.merge @ np.concatenate([entries, source])
    values = np.ones((len(source) + 1, source.shape[1]), entries.dtype)
    with np.errstate(all="ignore"):
        for each in order.rounds:
            entries, leaving = each.reduced(entries)
            exits.append(leaving)
        own = order.columns < len(order.states)
        core = order.rows[own], order.columns[own], entries[own], entries[~own]
        values[order.states] = _factorised(*core)
        for each, leaving in zip(order.rounds[::-1], exits[::-1], strict=True):
            values[each.states] = each.by_state @ (leaving * values[each.ends])
    return np.where(np.isfinite(values).all(0), values[:-1], np.nan)


def _factorised(
    rows: np.ndarray, columns: np.ndarray, entries: np.ndarray, source: np.ndarray
) -> np.ndarray:
    states, batch = len(source), entries.shape[1]
    sides = source.reshape(states, batch, -1).swapaxes(0, 1).astype(np.result_type(entries, source))
    size = MOST_CELLS // states**2 if states <= MOST_DENSE else 1
    solver = _dense if states <= MOST_DENSE else _sparse
    for at in range(0, batch, size):
        part = slice(at, at + size)
        sides[part] = solver(rows, columns, entries.T[part], sides[part])
    return sides.swapaxes(0, 1).reshape(states, -1)


def _dense(
    rows: np.ndarray, columns: np.ndarray, entries: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    count, states = sides.shape[:2]
    systems = np.tile(np.eye(states, dtype=entries.dtype), (count, 1, 1))
    cells = np.arange(count)[:, None] * states**2 + rows * states + columns
    np.subtract.at(systems.reshape(-1), cells.ravel(), entries.ravel())
    try:
        return np.linalg.solve(systems, sides)
    except np.linalg.LinAlgError:  # one singular matrix must not spoil the others
        singular = np.linalg.slogdet(systems).sign == 0
        systems[singular], sides[singular] = np.eye(states), np.nan
        return np.linalg.solve(systems, sides)


def _sparse(
    rows: np.ndarray, columns: np.ndarray, entries: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    states, found = sides.shape[1], np.full_like(sides, np.nan)
    for k in np.flatnonzero(np.isfinite(entries).all(1)):
        flow = sparse.csc_array((entries[k], (rows, columns)), (states, states), sides.dtype)
        with suppress(RuntimeError):  # it is singular
            found[k] = splu(sparse.eye_array(states, format="csc") - flow).solve(sides[k])
    return found
