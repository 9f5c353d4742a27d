"""Which changes to its actions a book could have made, in either direction, as its log shows.

An optimum zeroes a slope only along such changes. So an action at a bound stays there, one that
was held from the row before moves with that row, and a budget that binds is kept.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ragirl_ray.inference.estimators.euler.blurred import is_foretold, saturated
from ragirl_ray.readers.books import Book

NEAR = 1e-3  # of an action's size: this close to a bound or a kink is on it
KINKED = 6  # a bend grows 4 times with a step 4 times as long at a kink, and 16 times elsewhere


@dataclass(frozen=True, eq=False)
class Actions:
    """A book's decisions, with each action in units of its own size."""

    book: Book
    values: np.ndarray  # [decision, action]
    sizes: np.ndarray  # [action]
    rows: np.ndarray  # [decision]: its row in the episodes

    @classmethod
    def of(cls, book: Book, taken: np.ndarray, rows: np.ndarray) -> Self:
        sizes = np.sqrt(np.mean(taken[rows].astype(float) ** 2, 0))
        sizes[sizes == 0] = 1
        return cls(book, taken[rows] / sizes, sizes, rows)

    def features(self, shift: np.ndarray) -> np.ndarray:
        """[row, feature], with `shift` added to the values."""
        return self.book.features(shift * self.sizes)

    def earlier(self, values: np.ndarray, steps: int = 1) -> np.ndarray:
        """[decision, ...]: those of some decisions before, or NaN before a series' start."""
        for _ in range(steps):
            values = np.where(self.book.follows[:, None], np.roll(values, 1, 0), np.nan)
        return values


@dataclass(frozen=True, eq=False)
class Local:
    """What the features do close to the actions taken. Each array is [decision, action, ...]."""

    slopes: np.ndarray  # [..., feature]: in the decision's own row
    kinked: np.ndarray  # whether some feature has a kink there
    carried: np.ndarray  # how far that kink moves with the action before
    resting: np.ndarray  # [feature] alone: the share of the actions that lie on a kink of its

    @classmethod
    def of(cls, actions: Actions) -> Self:
        """Nudges every other decision, so that the rest show the effect of the one before."""
        (count, assets), rows = actions.values.shape, actions.rows
        middle = actions.features(0 * actions.values)[rows]
        slopes = np.zeros((count, assets, middle.shape[1]))
        own, passed = np.zeros_like(slopes), np.zeros_like(slopes)
        turns = np.arange(count) % (1 + actions.book.looks_back)
        rounding = 1e-12 * np.abs(middle).max(0)
        for asset in range(assets):
            for nudged in turns == np.unique(turns)[:, None]:
                shift = NEAR * np.outer(nudged, np.arange(assets) == asset)
                up, down, *far = actions.features(np.multiply.outer((1, -1, 4, -4), shift))[:, rows]
                bend, wide = np.abs(up + down - 2 * middle), np.abs(sum(far) - 2 * middle)
                slopes[nudged, asset] = (up - down)[nudged] / (2 * NEAR)
                sharp = wide * (bend > rounding) * (wide < KINKED * bend)
                own[nudged, asset], passed[~nudged, asset] = sharp[nudged], sharp[~nudged]
        kinked = own.max(2) > 0
        ratios = np.where(own > 0, passed / np.where(own > 0, own, 1), np.inf).min(2)
        carried = np.where(kinked, ratios.clip(0, 2), 0)
        return cls(slopes, kinked, carried, (own > 0).mean((0, 1)))


@dataclass(frozen=True, eq=False)
class Feasible:
    free: np.ndarray  # [decision, action]: whether it was chosen with nothing in its way
    nearest: Callable[[np.ndarray], np.ndarray]  # from a wish [decision, action] to a change
    limited: float  # the share of actions at a bound
    held: float  # the share that follow the action before
    budgeted: float  # the share of decisions in which a limit on several actions binds

    @classmethod
    def of(cls, actions: Actions, local: Local, known: np.ndarray) -> Self:
        """`known` [decision, regressor] is what could foretell the actions."""
        values = actions.values
        trades = values - actions.earlier(values)
        limited = (_at_edge(values, NEAR) | (values == 0)) & np.ptp(values, axis=0).any()
        held = (trades == 0) | _at_edge(trades, NEAR * np.nanmax(np.abs(trades), initial=0))
        if not np.ptp(values, axis=0).any():
            held = np.zeros_like(held)
        blurred = np.column_stack([saturated(column, known, NEAR) for column in values.T])
        limited |= blurred & ~held & ~local.kinked
        carried = np.where(local.kinked, local.carried, held) * ~limited
        carried *= actions.book.follows[:, None]
        free, normals = ~(limited | held | local.kinked), _normals(actions, known)
        keep = _keeping(normals, free)
        before = sparse.eye_array(values.size, k=-values.shape[1])
        chain = keep @ sparse.diags_array(carried.ravel()) @ before
        system = sparse.csc_array(sparse.eye_array(values.size) - chain)
        solve = splu(system, permc_spec="NATURAL", diag_pivot_thresh=0).solve

        def nearest(wish: np.ndarray) -> np.ndarray:
            return solve(keep @ (wish * free).ravel()).reshape(values.shape)

        shares = limited.mean(), np.mean(~free & ~limited), normals.any((1, 2)).mean()
        return cls(free, nearest, *map(float, shares))


def _at_edge(values: np.ndarray, tolerance: float) -> np.ndarray:
    """Whether each is its column's least or greatest. With no bound, that costs two rows."""
    least, most = np.nanmin(values, 0, initial=np.inf), np.nanmax(values, 0, initial=-np.inf)
    return (values <= least + tolerance) | (values >= most - tolerance)


def _normals(actions: Actions, known: np.ndarray) -> np.ndarray:
    """[decision, limit, action]: the slope of each joint limit where it binds, and else 0."""
    values, (count, assets) = actions.values, actions.values.shape
    if assets == 1:
        return np.zeros((count, 1, 1))
    sizes = actions.sizes / np.linalg.norm(actions.sizes)
    if not np.ptp(values, axis=0).any():  # a fixed mix shows no budget, unless it sums to 1
        return np.tile(sizes * np.isclose(values[0] @ actions.sizes, 1), (count, 1, 1))
    # A log's rounding shows in the gaps between its values.
    grids = np.array([np.diff(np.unique(column)).min(initial=np.inf) for column in values.T])
    blur = np.maximum(np.where(grids < 0.1, grids / 2, 0), NEAR / 10)
    net, gross = values @ sizes, np.abs(values) @ sizes
    # A sum that nothing foretells, of parts that are foretold, is a budget with noise on it.
    steady = not is_foretold(net, known) and any(is_foretold(each, known) for each in values.T)
    at_net = _at_edge(net, near := 2 * blur @ sizes) | saturated(net, known, near) | steady
    at_gross = gross >= gross.max() - near
    normals = [np.outer(at_net, sizes), at_gross[:, None] * np.sign(values) * sizes]
    variances, axes = np.linalg.eigh(np.cov(values.T))
    constant = axes.T[variances <= (blur @ np.abs(axes)) ** 2]
    return np.concatenate([np.stack(normals, 1), np.tile(constant, (count, 1, 1))], 1)


def _keeping(normals: np.ndarray, free: np.ndarray) -> sparse.csr_array:
    """The matrix that moves a flat change's free actions as little as keeps each joint limit."""
    count, _, assets = normals.shape
    binds = np.flatnonzero(normals.any((1, 2)))
    # Limits that differ only by rounding, as a sum does when it is found twice, count as one.
    blocks = np.linalg.pinv(normals[binds] * free[binds, None], rtol=0.02) @ normals[binds]
    entries = blocks, binds, np.searchsorted(binds, np.arange(count + 1))
    undone = sparse.bsr_array(entries, shape=(count * assets,) * 2)
    return sparse.csr_array(sparse.eye_array(count * assets) - undone)
