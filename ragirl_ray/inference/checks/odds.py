"""Checks of the odds that were counted or supplied."""

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Finding, Fit
from ragirl_ray.inference.evidence.odds.states import States
from ragirl_ray.model import Problem
from ragirl_ray.reasons import Reason
from ragirl_ray.tasks.spec import PAYOFF

MOST_IMPOSSIBLE = 0.05  # of the logged moves
MOST_STRETCH = 3.0  # of an observed column's deviation, from the log's


def not_markov(states: States) -> Finding | None:
    sentence = "Outcomes depend on more than the observed state, so their odds cannot be counted."
    return None if states.markov else Reason.HIDDEN_STATE.found(sentence)


def upside_down(problem: Problem, fit: Fit) -> Finding | None:
    """A task's payoff is a good thing, unless the user says otherwise."""
    name = problem.weights[0] if len(problem.weights) == 1 else f"weight:{PAYOFF}"
    rows = [row for row in fit.estimates if row.parameter == name and name not in problem.fixed]
    if not rows or rows[0].ends[1] >= 0:
        return None
    return Reason.SIGN.found(
        f"The choices fit only if {name.partition(':')[2]} is a bad thing. The options' labels may "
        f"be swapped between the log and the task. If it is a cost, give --fix {name}=-1.",
        of=[row.parameter for row in fit.estimates if row.parameter == name or not row.fixed],
    )


def impossible(episodes: Episodes, states: States) -> Finding | None:
    mdp, numbers = states.model.mdp, states.numbers(episodes)
    rows = np.arange(len(numbers))[episodes.choices]
    rows = rows[np.roll(episodes.steps, -1)[rows] > 0]
    move = numbers[rows], episodes.actions[rows]
    reached = (mdp.successors[move] == numbers[rows + 1, None]) & (mdp.probabilities[move] > 0)
    if (share := np.sum(~reached.any(1)) / max(len(rows), 1)) <= MOST_IMPOSSIBLE:
        return None
    sentence = f"{share:.0%} of the logged moves are impossible under --dynamics."
    return Reason.DYNAMICS.found(sentence, share)


def unlike_task(episodes: Episodes, states: States) -> Finding | None:
    """Features that differ grossly from the log's are in another order, or another unit."""
    mdp, made = states.model.mdp, episodes.choices
    pairs = (states.numbers(episodes) * mdp.actions + episodes.actions)[made]
    expected, counts = (
        np.einsum("sak,sakf->fsa", mdp.probabilities, mdp.features),
        np.bincount(pairs),
    )
    for name, logged, own in zip(
        mdp.feature_names, episodes.features[made].T, expected, strict=True
    ):
        seen = (np.bincount(pairs, logged) / np.maximum(counts, 1))[pairs]
        own = own.ravel()[pairs]
        noise = 3 * (logged - seen).std() * np.sqrt((counts > 0).sum())
        size = max(np.linalg.norm(seen), np.linalg.norm(own))
        if logged.any() and np.linalg.norm(seen - own) > size / 2 + noise:
            sentence = f"{name!r} is far from the log's in --dynamics. Check its order and unit."
            return Reason.DYNAMICS.found(sentence)
    return None


def unlike_environment(log: Episodes, simulated: Episodes) -> Finding | None:
    """Likewise for observed columns, whose means may differ by up to a deviation."""
    # Each step counts as much as it does in the log, which may have been cut off early.
    steps = simulated.steps
    mass = np.bincount(log.steps, minlength=steps.max() + 1)[steps] / np.bincount(steps)[steps]
    names = log.observation_names or range(1, log.observations.shape[1] + 1)
    for name, logged, own in zip(names, log.observations.T, simulated.observations.T, strict=False):
        mean = np.average(own, weights=mass)
        spreads = logged.std(), np.sqrt(np.average((own - mean) ** 2, weights=mass))
        least, most = np.sort(spreads) + 1e-5 * abs(mean)  # a constant has rounding errors
        if abs(logged.mean() - mean) > most or most > MOST_STRETCH * least:
            return Reason.DYNAMICS.found(
                f"The observation {name!r} is far from what --dynamics shows in its "
                "place. Check the order and the units of --observe."
            )
    return None
