"""What would have happened to a book's features under other rules, whatever the measure."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError, Uninformative
from ragirl_ray.inference.estimators.euler.blocks import blocks, times
from ragirl_ray.inference.estimators.euler.costs import COSTS
from ragirl_ray.inference.estimators.euler.feasible import Actions, Feasible, Local
from ragirl_ray.inference.estimators.euler.instruments import Instruments, Known
from ragirl_ray.inference.estimators.gmm.moments import BLOCKS_PER_DIRECTION, most_directions
from ragirl_ray.readers.books import Book

STEP = 1e-5  # of an action's size, for a slope
STRIDE = 0.1  # likewise, for a curvature
MOST_DIRECTIONS = 32
MOST_NUMBERS = 2**26  # in the slopes, which leaves a very long log fewer directions


@dataclass(frozen=True, eq=False)
class Slopes:
    features: np.ndarray  # [row, feature], with the costs last
    along: np.ndarray  # [feature, row, direction]
    instruments: Instruments
    risky: np.ndarray  # [feature]: whether the outcomes change its slope
    around: list[np.ndarray]  # [row, feature]: of a larger and a smaller book, and two jittery ones
    earned: np.ndarray  # [row, feature]: from the outcomes, by the actions' surprises
    blocks: dict[bool, np.ndarray]  # [row], for measures of episodes and of steps
    feasible: Feasible
    resting: np.ndarray  # as `Local` has it

    @classmethod
    def of(cls, book: Book, episodes: Episodes, kinds: set[bool], costs: list[str]) -> Self:
        """`kinds` holds the measures' `per_step`, and `costs` names some of `COSTS`."""
        actions = Actions.of(book, episodes.actions, np.arange(len(book.rows))[episodes.choices])
        if len(actions.rows) < BLOCKS_PER_DIRECTION:
            raise Uninformative("There are too few decisions to say anything.")
        _refuse_jumps(actions, episodes.feature_names)
        risky = _risky(actions)
        local, time = Local.of(actions), times(book.outcomes)
        known = Known.of(episodes, actions)
        feasible = Feasible.of(actions, local, known.regressors)
        parted = {kind: blocks(episodes, time, kind) for kind in kinds}
        # A measure with too few blocks for any direction should not starve the others.
        room = [most_directions(each.max() + 1, MOST_DIRECTIONS) for each in parted.values()]
        most = min([each for each in room if each > 1] or room)
        most = min(most, max(MOST_NUMBERS // episodes.features.size, 8))
        instruments = Instruments.of(known, actions, feasible, most)
        if not (changes := instruments.changes):
            raise Uninformative("Every action is at a bound, which says too little of the reward.")
        along = np.empty((*episodes.features.T.shape, len(changes)))
        for direction, change in enumerate(changes):
            up, down = actions.features(np.multiply.outer((STEP, -STEP), change))
            along[..., direction] = (up - down).T / (2 * STEP)
        jitter = changes[0] * np.random.default_rng(0).choice([-1, 1], (len(changes[0]), 1))
        around = [
            actions.features(side * STRIDE * way)
            for way in (changes[0], jitter)
            for side in (1, -1)
        ]
        earned = np.zeros(episodes.features.shape)
        earned[actions.rows] = _earned(book.outcomes[actions.rows], local, instruments.surprise)
        paid, slopes = _costs(costs, actions, known, changes, len(earned))
        features, along = np.hstack([episodes.features, paid]), np.concatenate([along, slopes])
        around, earned = [np.hstack([each, paid]) for each in around], np.hstack([earned, 0 * paid])
        return cls(
            features, along, instruments, risky, around, earned, parted, feasible, local.resting
        )


def _costs(
    names: list[str], actions: Actions, known: Known, changes: list[np.ndarray], rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """As features [row, cost], and as slopes [cost, row, direction]."""
    paid, slopes = np.zeros((rows, len(names))), np.zeros((len(names), rows, len(changes)))
    held, signals = actions.values * actions.sizes, known.regressors[:, : 1 + len(known.observed)]
    unexplained = held - signals @ np.linalg.lstsq(signals, held, 1e-8)[0]
    for index, name in enumerate(names):
        feature, slope = COSTS[name](held, unexplained)
        paid[actions.rows, index] = feature.sum(1)
        slopes[index, actions.rows] = np.einsum("da,kda->dk", slope * actions.sizes, changes)
    return paid, slopes


def _earned(outcomes: np.ndarray, local: Local, surprise: np.ndarray) -> np.ndarray:
    """The surprises times the part of the slopes that follows the outcomes, so without fees."""
    outcomes, slopes = outcomes - outcomes.mean(0), local.slopes.reshape(len(outcomes), -1)
    moving = outcomes @ np.linalg.lstsq(outcomes, slopes)[0]
    return np.einsum("da,daf->df", surprise, moving.reshape(local.slopes.shape))


def _refuse_jumps(actions: Actions, names: tuple[str, ...]) -> None:
    """Refuses features whose slopes would not tell what another action is worth."""
    shift = _uneven(actions)
    first, second, third, fourth = (actions.features(k * shift) for k in (1, 2, 1000, 1001))
    # Over a short way, a continuous feature is about as steep as at one of the ends.
    ends = np.maximum(np.abs(second - first), np.abs(fourth - third))
    jumps = np.abs(third - second) / 998 > 4 * (ends + ends.mean(0))
    for name in np.array(names)[jumps.sum(0) > 1 + 1e-4 * len(jumps)]:
        raise InputError(
            f"The feature {str(name)!r} jumps as the action changes, and --exogenous needs its "
            "slope. Make it continuous, as abs() and least() are, or leave it out."
        )


def _risky(actions: Actions) -> np.ndarray:
    shift, other = _uneven(actions), replace(actions, book=actions.book.redrawn())
    real, redrawn = (each.features(100 * shift) - each.features(shift) for each in (actions, other))
    risky = np.abs(redrawn - real).max(0) > 1e-6 * np.abs(real).max(0)
    if not risky.any():
        action, outcome = actions.book.actions[0], actions.book.exogenous[0]
        raise InputError(
            "In no feature does the action change what an --exogenous column brings, so it takes "
            f'no risk. Write the profit out, as in --feature "pnl={action}*{outcome}".'
        )
    return risky


def _uneven(actions: Actions) -> np.ndarray:
    """A small shift that differs from row to row, and so leaves every kink."""
    return np.random.default_rng(0).uniform(1, 2, actions.values.shape) * STEP
