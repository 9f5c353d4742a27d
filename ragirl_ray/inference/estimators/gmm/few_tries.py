"""What the delta method misses in the odds of an action that was seldom tried.

An outcome that was never seen shows no variance. One that was seen once in two tries is far too
likely, and a steep utility compounds that where the path can loop.
"""

from dataclasses import replace

import numpy as np

from ragirl_ray.mdp import FiniteMDP

DROPS = 8  # each costs a solution at every point that is tried
TRACE = 1e-12  # the chance of an outcome that is there only to have a slope


def commonest_entries(task: FiniteMDP, tries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[state]: the flat move that most often led there, and whether any did."""
    seen, ends = (task.probabilities * tries[..., None]).ravel(), task.successors.ravel()
    order, commonest = np.argsort(seen, kind="stable"), np.zeros(task.states + 1, int)
    commonest[ends[order]] = order
    moves = commonest[:-1]
    return moves, (ends[moves] == np.arange(task.states)) & (seen[moves] > 0)


def with_repeats(task: FiniteMDP, tries: np.ndarray) -> FiniteMDP:
    """Gives each action a last outcome: the commonest move into its state happens again."""
    (moves, entered), (states, actions) = commonest_entries(task, tries), tries.shape

    def added(outcomes: np.ndarray, last: np.ndarray) -> np.ndarray:
        return np.concatenate([outcomes, last[:, None, None].repeat(actions, 1)], 2)

    return replace(
        task,
        successors=added(task.successors, np.arange(states)),
        probabilities=added(task.probabilities, TRACE * entered),
        features=added(task.features, task.features.reshape(task.successors.size, -1)[moves]),
    )


def repeated(task: FiniteMDP, slopes: np.ndarray) -> np.ndarray:
    """[state, action, direction]: the gradient's slope towards that outcome, from its `slopes` in
    each chance [state, action, outcome, direction].
    """
    usual = np.einsum("sak,sakd->sad", task.probabilities, slopes)
    return (slopes[:, :, -1] - usual) * (task.probabilities[..., -1:] > 0)


def drops(chances: np.ndarray, tries: np.ndarray) -> np.ndarray:
    """[state, action, outcome, drop]: how the chances change without the unusual outcomes that a
    random half of the tries would lack. Many go at once, since several may make one loop.
    """
    chances, seen = chances[..., None], (chances * tries[..., None])[..., None]
    draws = np.random.default_rng(0).random((*seen.shape[:-1], DROPS))
    kept = chances * np.where((draws < 0.5**seen) & (chances <= 0.5), TRACE, 1)
    return kept / kept.sum(2, keepdims=True) - chances
