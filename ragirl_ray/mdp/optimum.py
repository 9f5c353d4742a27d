"""An objective's exact value and slopes under a policy, and the policy that maximises it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from ragirl_ray.mdp.chain import Chain
from ragirl_ray.mdp.model import FiniteMDP
from ragirl_ray.risk.objective import Objective

LEAST_LOG = -200  # of a probability, so that dividing by one never overflows


@dataclass(frozen=True)
class Evaluation:
    """An objective's exact value and slopes. The last axis of each array is the batch."""

    value: np.ndarray  # [batch]
    visits: np.ndarray  # [step, state, batch]: discounted
    outcomes: np.ndarray  # [step, state, action, outcome, batch]: slope in a move's probability
    actions: np.ndarray  # [step, state, action, batch]: slope in an action's, less the state's mean


def evaluate(mdp: FiniteMDP, log_policy: np.ndarray, objective: Objective) -> Evaluation:
    """Evaluates log-probabilities [step, state, action, batch]; one step serves for all.

    The objective's weights [feature, batch], aversion and temperature may be batched too.
    """
    log_policy = np.where(log_policy.real < LEAST_LOG, LEAST_LOG, log_policy)
    chain = Chain(mdp, np.exp(log_policy), objective.gamma)
    rewards = mdp.features @ np.reshape(objective.weights, (len(mdp.feature_names), -1))
    value, slope = objective.measure.exact(chain, rewards, objective.aversion)
    visits, surprise = chain.visits(chain.gamma), -log_policy[:, :, :, None]
    value = value + objective.temperature * chain.total(visits * surprise)
    slope = slope + objective.temperature * visits * chain.ahead(surprise, chain.gamma)
    actions = np.einsum("tsakb,sak->tsab", slope, mdp.probabilities)
    actions -= (chain.policy * actions).sum(2, keepdims=True)
    return Evaluation(value, visits[:, :, 0, 0], slope, actions)


def value(mdp: FiniteMDP, policy: np.ndarray, objective: Objective) -> float:
    """The objective of a policy [step, state, action] or [state, action]."""
    logs = np.log(np.maximum(policy, 1e-300, dtype=float))
    return float(evaluate(mdp, logs.reshape(-1, mdp.states, mdp.actions, 1), objective).value[0])


def solve(mdp: FiniteMDP, objective: Objective, stationary: bool = False) -> np.ndarray:
    """The expert [step, state, action] that maximises the objective, by natural gradient.

    It sees the state and, unless `stationary` or without a horizon, the step. Aversion makes
    local maxima, such as never leaving a safe corner, so this is the better of two climbs:
    from the uniform policy, and from the risk-neutral expert.
    """
    steps = 1 if stationary else mdp.horizon or 1
    uniform = np.full((steps, mdp.states, mdp.actions, 1), -np.log(mdp.actions))
    neutral = _climb(mdp, replace(objective, aversion=0.0), uniform)
    softened = log_softmax(np.maximum(neutral, -10), axis=2)
    experts = [np.exp(_climb(mdp, objective, start)[..., 0]) for start in (uniform, softened)]
    return max(experts, key=lambda expert: value(mdp, expert, objective))


def _climb(mdp: FiniteMDP, objective: Objective, logits: np.ndarray) -> np.ndarray:
    best, rate = evaluate(mdp, logits, objective), 0.1
    scale = np.abs(mdp.features @ objective.weights).max() + objective.temperature
    for _ in range(3000):
        slope, visits = best.actions, best.visits[:, :, None]
        if len(logits) == 1:
            slope, visits = slope.sum(0, keepdims=True), visits.sum(0, keepdims=True)
        step = np.clip(rate / scale * slope / np.maximum(visits, 1e-200), -2, 2)
        moved = np.maximum(log_softmax(logits + step, axis=2), LEAST_LOG)
        trial = evaluate(mdp, moved, objective)
        change = np.abs(np.exp(moved) - np.exp(logits)).max()
        if trial.value[0] >= best.value[0] - 1e-14 * scale:
            logits, best, rate = moved, trial, rate * 1.2
            if objective.temperature > 0:  # a longer step overshoots the soft optimum
                rate = min(rate, scale / objective.temperature)
        else:
            rate /= 2
        if change < 1e-10:
            break
    return logits
