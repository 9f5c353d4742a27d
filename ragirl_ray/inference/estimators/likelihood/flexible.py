"""A policy that may follow any pattern in the states: the yardstick of what is predictable."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.mdp import FiniteMDP

PRIOR = 5.0  # choices of each action that a part needs before it overrules the part around it
MOST_NUMBERS = 40_000  # cells times actions; of more, an even sample is enough


class Yardstick(NamedTuple):
    """Each but `part` is [cluster]."""

    flexible: np.ndarray  # the held-out log-likelihood of the flexible policy
    chance: np.ndarray  # and of choosing at random
    choices: np.ndarray  # how many choices those are of
    part: np.ndarray | float = 1.0  # [cell, 1]: 1 for the cells that were judged


def yardstick(study: Study, logs: np.ndarray) -> Yardstick:
    """The flexible policy starts from the best held-out log-probabilities [fold, cell, action]."""
    choices = study.choices
    cells = slice(None, None, 1 + choices.totals.size // MOST_NUMBERS)
    places = np.column_stack(
        [descriptions(study.task, choices.states[cells]), choices.steps[cells]]
    )
    part, corrected = np.zeros((len(choices.states), 1)), np.zeros(logs.shape)
    part[cells], corrected[:, cells] = 1, flexible(places, choices.folds[:, cells], logs[:, cells])
    judged = corrected, (study.chance * part)[None], np.broadcast_to(part, logs[:1].shape)
    return Yardstick(*map(choices.units.summed, judged), part)  # type: ignore[call-arg]


def descriptions(task: FiniteMDP, states: np.ndarray) -> np.ndarray:
    """[state, column]: the mean and spread of what each action offers, and the state's number."""
    chances, features = task.probabilities[states, ..., None], task.features[states]
    means = (chances * features).sum(2)
    spreads = np.sqrt((chances * (features - means[:, :, None]) ** 2).sum(2))
    return np.column_stack([*(x.reshape(len(states), -1) for x in (means, spreads)), states])


def flexible(places: np.ndarray, folds: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Corrects log-probabilities [fold, cell, action] by the other folds' choices.

    The cells, at `places` [cell, column], are halved again and again, and in each part the
    chances move towards the choices made there. The depth that predicts best is kept.
    """
    # The cell goes last, since NumPy is slow over a short last axis.
    folds, best = folds.mT.copy(), logs.mT.copy()
    known, chances, parts = folds.sum(0) - folds, np.exp(best), np.zeros(len(places), int)
    visits, height = known.sum(1, keepdims=True), (folds * best).sum()
    places = places[:, np.ptp(places, axis=0) > 0]
    places = (places - places.mean(0)) / places.std(0)
    while True:
        members = sparse.csc_array((np.ones(len(parts)), parts, np.arange(len(parts) + 1)))
        seen, expected = (
            (members @ x.reshape(-1, len(parts)).T).T.reshape(*x.shape[:2], -1)
            for x in (known, visits * chances)
        )
        chances *= ((seen + PRIOR) / (expected + PRIOR)).take(parts, 2)
        chances /= chances.sum(1, keepdims=True)
        if (reached := (folds * (found := np.log(chances))).sum()) > height:
            best, height = found, reached
        if (count := members.shape[0]) >= min(len(places), folds.sum() / PRIOR) or not places.size:
            return best.mT
        parts = _halved(places, parts, members)
        if parts.max() < count:
            return best.mT


def _halved(places: np.ndarray, parts: np.ndarray, members: sparse.csc_array) -> np.ndarray:
    """[cell]: each part is cut at the mean of the column along which it is widest."""
    offsets = places - (members @ places / np.bincount(parts)[:, None])[parts]
    widest = (members @ offsets**2).argmax(1)
    above = offsets[np.arange(len(parts)), widest[parts]] > 0
    return np.unique(2 * parts + above, return_inverse=True)[1]
