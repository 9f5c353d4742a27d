"""Counted odds misvalue each action by a little, so each logit gets a random offset of that size.

Without them, the actions that were tried least would weigh most, and their noise would pass for a
high temperature.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from ragirl_ray import mdp
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.mdp.evaluation import UNSEEN
from ragirl_ray.model import Agent
from ragirl_ray.risk import Gamble
from ragirl_ray.risk.interface import Values
from ragirl_ray.risk.objective import Objective

MOST_ROUNDS, TOLERANCE = 60, 1e-5  # of Newton's method, whose last step squares its error
TINY, WIDEST = 1e-100, 1e3  # a standard error, in logits
MOST_UNSEEN = 10.0  # logits. With no limit, disasters never seen could explain any choices
NUDGE = 1e-4  # of the chances, in deviations of one try


class Doubts(NamedTuple):
    """What the odds' errors do at some parameters. The first axis is the batch."""

    errors: np.ndarray  # [step, state, action]: each logit's change for an offset of 1
    undoing: np.ndarray  # [step, state, action]: and for going back to the odds as counted
    tilts: np.ndarray  # [state, action, outcome]: each log-chance's change for an offset of 1


def doubts(study: Study, agent: Agent, values: Values, logs: np.ndarray) -> Doubts:
    """For the log-policy [step, state, action, batch] that solves the study's task."""
    assert study.counted is not None
    objective = agent.objective(study.task, values)
    tries, chances = study.counted.tries[..., None] + 1, study.task.probabilities[..., None]
    possible = (chances > 0) & study.task.allowed[..., None, None]

    def mean(values: np.ndarray) -> np.ndarray:
        return (chances * values).sum(-2)

    with np.errstate(all="ignore"):
        if agent.scope == "episode":
            worth, shares = _in_episode(study, objective, logs)
        else:
            worth, shares = _in_decision(study, objective), np.ones(1)
        surprises = np.where(possible, worth - mean(worth)[..., None, :], 0) / objective.temperature
        usual = (shares * surprises).sum(0)
        squares = usual**2
        variances = mean(squares)
        # One more try might bring an outcome not seen yet, as large as the surprises that matter.
        unseen = (tries * mean(squares**2)).sum((0, 1)) / ((tries * variances).sum((0, 1)) + TINY)
        unseen = unseen / (1 + unseen / MOST_UNSEEN**2) / tries
        scale = np.sqrt((variances + unseen + TINY) * tries)
        errors = np.clip((mean(surprises * usual) + unseen) / scale, -WIDEST, WIDEST)
        undoing = ((study.counted.chances[..., None] - chances) * surprises).sum(-2)
        found = errors, undoing, usual / scale[:, :, None]
    return Doubts(
        *(np.moveaxis(np.broadcast_to(x, (*x.shape[:3], logs.shape[-1])), -1, 0) for x in found)
    )


def shifted(
    logs: np.ndarray, errors: np.ndarray, counts: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Log-probabilities [batch, step, state, action] after the likeliest offsets, and those.

    The offsets [batch, state, action], like their `start`, are in standard errors.
    """
    # The step goes last, since NumPy is slow over a short last axis.
    logs, errors, counts = (np.moveaxis(x, -3, -1).copy() for x in (logs, errors, counts))
    visits = counts.sum(-2, keepdims=True)
    offsets, identity, used = start, np.eye(start.shape[-1]), errors * (visits > 0)
    pull = (errors * counts).sum(-1)
    for _ in range(MOST_ROUNDS):
        moved = used * softmax(logs + errors * offsets[..., None], -2)
        expected = visits * moved
        curvature = ((expected * errors).sum(-1) + 1)[..., None] * identity - expected @ moved.mT
        slope = pull - expected.sum(-1) - offsets
        step = np.linalg.solve(curvature, slope[..., None])
        # This shortening is the longest for which a logit's likelihood is sure to rise.
        reach = np.ptp(used * step, (2, 3))[..., None] + TINY
        offsets = offsets + step[..., 0] * np.log1p(reach) / reach
        if not (reach > TOLERANCE).any():
            break
    return np.moveaxis(log_softmax(logs + errors * offsets[..., None], -2), -1, 1), offsets


def _in_episode(
    study: Study, objective: Objective, logs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slope of an action's advantage in each outcome's chance, and each step's share of visits.

    Both are [step, state, action, outcome, batch], or broadcast to that.
    """
    exact = mdp.evaluate(study.task, logs, objective)
    outcomes, visits = exact.outcomes, np.maximum(exact.visits, UNSEEN)[:, :, None, None]
    if len(logs) == 1:
        outcomes, visits = outcomes.sum(0, keepdims=True), visits.sum(0, keepdims=True)
    return outcomes / visits, visits / visits.sum(0)


def _in_decision(study: Study, objective: Objective) -> np.ndarray:
    """[1, state, action, outcome, batch]: the slope of an option's index in each outcome's chance.

    It is taken to be quadratic in the payoff, which is exact for up to three outcomes.
    """
    task = study.task
    weights = np.reshape(objective.weights, (len(task.feature_names), -1))
    chances = np.moveaxis(task.probabilities, 2, 0)[..., None]
    payoffs = np.moveaxis(study.prospects @ weights, 2, 0)
    likeliest = np.take_along_axis(payoffs, chances.argmax(0, keepdims=True), 0)
    payoffs = np.where(chances > 0, payoffs, likeliest)

    def index(chances: np.ndarray) -> np.ndarray:
        return objective.measure.index(Gamble(payoffs, chances), objective.values())

    def unit(values: np.ndarray, least: np.ndarray | float) -> np.ndarray:
        size = np.sqrt((chances * values**2).sum(0))
        return np.where(size > least, values / size, 0)

    line = unit(payoffs - (chances * payoffs).sum(0), 1e-9 * np.abs(payoffs).max(0))
    bend = unit(line**2 - (chances * line**2).sum(0) - line * (chances * line**3).sum(0), 1e-4)
    plain = index(chances)
    along, across = (way * (index(chances * (1 + NUDGE * way)) - plain) for way in (line, bend))
    return np.moveaxis((along + across) / NUDGE, 0, 2)[None]
