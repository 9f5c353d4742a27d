"""The changes to a book's rule along which its objective must be flat.

Each is made of what was known before acting. Noise in the executed action must stay out of them:
it adds risk and no return, and so would pass for a smaller aversion. The action itself is
therefore used once, last, where a nuisance parameter can take up what its noise costs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.estimators.euler.feasible import Actions, Feasible

NEW = 1e-3  # the least share of an instrument's length that the earlier ones must leave
MOST_LABELS = 20  # of an observed category; the rarer ones count as one

LAG = "the earlier actions"

Wish = tuple[str | None, np.ndarray]  # what it trades on, if one thing; [decision, action]


@dataclass(frozen=True, eq=False)
class Known:
    """What was known before each action, and holds none of the noise that its row pays for."""

    observed: list[tuple[str, np.ndarray]]  # each [decision, 1], with its name
    lags: list[np.ndarray]  # each [decision, action]
    regressors: np.ndarray  # [decision, regressor]: a constant, and all of those

    @classmethod
    def of(cls, episodes: Episodes, actions: Actions) -> Self:
        values, fees = actions.values, actions.book.looks_back
        observed = list(_observed(episodes, actions.rows))
        # A fee on the last action holds that action's noise, so lags then start a row further back.
        lags = [_centred(actions.earlier(values, step)) for step in ((2, 3) if fees else (1,))]
        known = [np.ones((len(values), 1)), *(column for _, column in observed), *lags]
        known += [_centred(actions.earlier(column)) for _, column in observed if fees]
        return cls(observed, lags, np.hstack(known))


@dataclass(frozen=True, eq=False)
class Instruments:
    changes: list[np.ndarray]  # each [decision, action]: feasible, orthogonal, and of size 1
    own: bool  # whether the last is the action itself
    # Each signal, with the mix of the changes [direction] that trades on it as the rule does not.
    probes: list[tuple[str, np.ndarray]]
    surprise: np.ndarray  # [decision, action]: what nothing known foretold of a free action

    @classmethod
    def of(cls, known: Known, actions: Actions, feasible: Feasible, most: int) -> Self:
        values, regressors = actions.values, known.regressors
        expected = regressors @ np.linalg.lstsq(regressors, values, 1e-8)[0]
        changes: list[np.ndarray] = []
        mixes, rule = [], 0
        for signal, wish in _wishes(expected, known, actions.book.looks_back):
            if len(changes) >= max(most - 1, 1):
                break
            mix = _extend(changes, feasible, wish)
            if signal:
                mixes.append((signal, np.r_[np.zeros(rule), mix[rule:]]))
            elif not mixes:
                rule = len(changes)
        count = len(changes)
        if count < most:
            _extend(changes, feasible, values)
        probes = [(signal, np.pad(mix, (0, len(changes) - len(mix)))) for signal, mix in mixes]
        return cls(changes, len(changes) > count, probes, (values - expected) * feasible.free)


def _observed(episodes: Episodes, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each observed number, and each label of a category, as [decision, 1]."""
    for index, name in enumerate(episodes.observation_names):
        column = episodes.observations[rows, index, None].astype(float)
        if index in episodes.categories:
            labels, counts = np.unique(column, return_counts=True)
            column = (column == labels[np.argsort(-counts)[:MOST_LABELS]]).astype(float)
        yield from ((repr(name), each[:, None]) for each in _centred(column).T if each.any())


def _wishes(expected: np.ndarray, known: Known, fees: bool) -> Iterator[Wish]:
    """The most telling come first, since a short log has room for few."""
    lags, observed = known.lags, known.observed
    assets, everywhere = np.eye(expected.shape[1]), np.ones((len(expected), 1))
    yield None, everywhere * expected.mean(0)
    yield None, expected
    yield from ((LAG, lag) for lag in lags)
    yield from ((None, everywhere * asset) for asset in assets)
    yield from ((name, column * asset) for asset in assets for name, column in observed)
    # How a position answers to the risk that is observed is what tells aversion from a cost.
    yield from ((None, expected * column) for _, column in observed)
    yield from ((LAG, lags[0] * asset) for asset in assets if fees)
    # That answer is not linear. Squares would show it too, but their tails are heavier.
    yield from ((None, expected * np.abs(column)) for _, column in observed)


def _extend(changes: list[np.ndarray], feasible: Feasible, wish: np.ndarray) -> np.ndarray:
    """Adds what is feasible and new in a wish (Gram-Schmidt); gives each change's share in it."""
    rest, shares = feasible.nearest(wish / (np.sqrt(np.vdot(wish, wish) / len(wish)) or 1)), []
    for change in changes:
        shares.append(np.vdot(change, rest) / len(rest))
        rest = rest - shares[-1] * change
    if (size := np.sqrt(np.vdot(rest, rest) / len(rest))) > NEW:
        changes.append(rest / size)
        shares.append(size)
    return np.array(shares)


def _centred(columns: np.ndarray) -> np.ndarray:
    """In standard units, with 0 for what is missing or never varies."""
    masked = np.ma.masked_invalid(columns)
    return ((masked - masked.mean(0)) / masked.std(0) * (np.ma.ptp(masked, 0) > 0)).filled(0)
