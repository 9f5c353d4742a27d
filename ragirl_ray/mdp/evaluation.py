"""An objective's exact value and slopes under a policy."""

from dataclasses import dataclass, replace

import numpy as np

from ragirl_ray.mdp.chain import Chain, laid
from ragirl_ray.mdp.model import FiniteMDP
from ragirl_ray.risk import Measure
from ragirl_ray.risk.mean_variance import MeanVariance
from ragirl_ray.risk.objective import Objective

LEAST_LOG = -200  # of a probability, so that dividing by one never overflows
UNSEEN = 1e-200  # a state with no more visits than this has no gradient


@dataclass(frozen=True)
class Evaluation:
    """An objective's exact value and slopes. The last axis of each array is the batch."""

    value: np.ndarray  # [batch]
    outcomes: np.ndarray  # [step, state, action, outcome, batch]: slope in a move's probability
    actions: np.ndarray  # [step, state, action, batch]: slope in an action's, less the state's mean
    chain: Chain

    @property
    def visits(self) -> np.ndarray:
        """[step, state, batch]: discounted."""
        return self.chain.visits(self.chain.gamma)[:, :, 0, 0]

    def advantages(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The natural gradient of a policy with this many steps, and its states' visits."""
        slope, visits = self.actions, self.visits[:, :, None]
        if steps == 1:
            slope, visits = slope.sum(0, keepdims=True), visits.sum(0, keepdims=True)
        return np.where(visits > UNSEEN, slope / np.maximum(visits, UNSEEN), 0), visits


def evaluate(mdp: FiniteMDP, log_policy: np.ndarray, objective: Objective) -> Evaluation:
    """Evaluates log-probabilities [step, state, action, batch]; one step serves for all.

    The objective's weights [feature, batch], aversion and temperature may be batched too.
    The policy is taken over the available actions alone.
    """
    chain, rewards, log_policy = chain_of(mdp, log_policy, objective)
    value, slope = objective.measure.having(objective.others).exact(
        chain, rewards, objective.aversion
    )
    if np.any(objective.temperature) or np.size(objective.temperature) > 1:
        visits, surprise = chain.visits(chain.gamma), -log_policy[:, :, :, None]
        value = value + objective.temperature * chain.total(visits * surprise)
        slope = slope + objective.temperature * visits * chain.ahead(surprise, chain.gamma)
    actions = np.einsum("tsak...,sak...->tsa...", slope, chain.chances)
    actions -= (chain.policy * actions).sum(2, keepdims=True)
    if mdp.available is not None:
        actions *= mdp.allowed[..., None]
    return Evaluation(value, slope, actions, chain)


def chain_of(
    mdp: FiniteMDP, log_policy: np.ndarray, objective: Objective
) -> tuple[Chain, np.ndarray, np.ndarray]:
    """Also gives its moves' rewards, and its log-policy, which is 0 for an unavailable action."""
    log_policy = laid(log_policy, 1)
    log_policy = np.where(log_policy.real < LEAST_LOG, LEAST_LOG, log_policy)
    if mdp.available is not None:
        log_policy = normalised(mdp, log_policy)
    chain = Chain(mdp, np.exp(log_policy), objective.gamma, objective.chances)
    if mdp.available is not None:
        log_policy = np.where(mdp.allowed[..., None], log_policy, 0)
    rewards = mdp.features @ np.reshape(objective.weights, (len(mdp.feature_names), -1))
    return chain, laid(rewards, 0, chain.flow.shape[-1]), log_policy


def value(mdp: FiniteMDP, policy: np.ndarray, objective: Objective) -> float:
    """The objective of a policy [step, state, action] or [state, action]."""
    mdp.refresh()
    logs = np.log(np.maximum(policy, 1e-300, dtype=float))
    return float(evaluate(mdp, logs.reshape(-1, mdp.states, mdp.actions, 1), objective).value[0])


def worth(mdp: FiniteMDP, policy: np.ndarray, objective: Objective) -> tuple[float, float]:
    """A policy's mean return, and its certainty equivalent."""
    averse = replace(objective, temperature=0.0)
    neutral = replace(averse, measure=MeanVariance(), aversion=0.0, others={})
    return value(mdp, policy, neutral), value(mdp, policy, averse)


def centred(mdp: FiniteMDP, measure: Measure) -> FiniteMDP:
    """Takes out a wage that every episode earns alike: it changes no choice, and costs digits."""
    possible = mdp.probabilities > 0
    uneven = mdp.horizon != 1 and (mdp.successors[possible] == mdp.states).any()
    if uneven or not measure.shift_free:
        return mdp
    features = (mdp.features - mdp.features[possible].mean(0)) * possible[..., None]
    return replace(mdp, features=features)


def normalised(mdp: FiniteMDP, logits: np.ndarray) -> np.ndarray:
    """Logits [step, state, action, batch] as log-probabilities of the available actions."""
    if mdp.available is not None:
        logits = np.where(mdp.allowed[..., None], logits, -np.inf)
    excess = logits - logits.real.max(2, keepdims=True)
    return excess - np.log(np.exp(excess).sum(2, keepdims=True))
