"""What the delta method misses in the odds of an action that was seldom tried.

An outcome that was never seen shows no variance. One that was seen once in two tries is far too
likely, and a steep utility compounds that where the path can loop.
"""

from dataclasses import replace

import numpy as np

from ragirl_ray.mdp import FiniteMDP

MOST_SEEN = 5  # times; an outcome that was seen more often is well clear of never
MOST_DROPPED = 12  # outcomes, since each costs a solution at every point that is tried
TRACE = 1e-12  # the chance of an outcome that is there only to have a slope


def with_repeats(task: FiniteMDP, tries: np.ndarray) -> FiniteMDP:
    """Gives each action a last outcome: the commonest move into its state happens again."""
    seen, (states, actions) = (task.probabilities * tries[..., None]).ravel(), tries.shape
    order = np.argsort(seen, kind="stable")
    commonest = np.zeros(states + 1, int)
    commonest[task.successors.ravel()[order]] = order
    moves = commonest[:-1]
    entered = (task.successors.ravel()[moves] == np.arange(states)) & (seen[moves] > 0)

    def added(outcomes: np.ndarray, last: np.ndarray) -> np.ndarray:
        return np.concatenate([outcomes, last[:, None, None].repeat(actions, 1)], 2)

    return replace(
        task,
        successors=added(task.successors, np.arange(states)),
        probabilities=added(task.probabilities, TRACE * entered),
        features=added(task.features, task.features.reshape(len(seen), -1)[moves]),
    )


def repeated(task: FiniteMDP, slopes: np.ndarray) -> np.ndarray:
    """[state, action, direction]: the gradient's slope towards that outcome, from its `slopes` in
    each chance [state, action, outcome, direction].
    """
    usual = np.einsum("sak,sakd->sad", task.probabilities, slopes)
    return (slopes[:, :, -1] - usual) * (task.probabilities[..., -1:] > 0)


def drops(chances: np.ndarray, tries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Takes away the least sure of the outcomes that were seldom seen, one at a time.

    Gives the changes [state, action, outcome, drop], and how many standard errors each is.
    """
    seen = np.round(chances * tries[..., None])
    unsure = np.argwhere((seen > 0) & (seen <= MOST_SEEN) & (chances <= 0.5))
    variances = (chances * (1 - chances) / np.maximum(tries, 1)[..., None])[tuple(unsure.T)]
    order = np.argsort(-variances, kind="stable")[:MOST_DROPPED]
    (states, actions, outcomes), found = unsure[order].T, np.zeros((len(order), *chances.shape))
    own, others = chances[states, actions, outcomes], chances[states, actions]
    changes = (others - np.eye(chances.shape[2])[outcomes]) * (own / (1 - own))[:, None]
    found[np.arange(len(order)), states, actions] = changes
    return np.moveaxis(found, 0, -1), own / np.sqrt(variances[order])
