"""Objectives by listing every trajectory of a small MDP. Shares no code with the package."""

import math

import numpy as np

STATES, ACTIONS, HORIZON, GAMMA = 2, 2, 3, 0.8
WEIGHTS, TEMPERATURE, ALPHA = np.array([1.0, -0.6]), 0.3, 0.1


def small_world(seed):
    """Transitions [action, state, next] whose last column ends the episode, features and logits."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(STATES + 1, 2.0), (ACTIONS, STATES))
    features = rng.normal(size=(ACTIONS, STATES, STATES + 1, 2))
    return transitions, features, rng.normal(size=(STATES, ACTIONS))


def trajectories(transitions, logits, state=0, steps=HORIZON):
    """Pairs of a probability and a list of (state, action, next, log-probability)."""
    if steps == 0 or state == STATES:
        return [(1.0, [])]
    found = []
    for action in range(ACTIONS):
        chance = math.exp(logits[state, action]) / sum(map(math.exp, logits[state]))
        for after in range(STATES + 1):
            for rest, moves in trajectories(transitions, logits, after, steps - 1):
                move = state, action, after, math.log(chance)
                found.append((chance * transitions[action, state, after] * rest, [move, *moves]))
    return found


def objective(risk, aversion, transitions, features, logits):
    listed = trajectories(transitions, logits)
    chances = [chance for chance, _ in listed]
    rewards = [[features[a, s, n] @ WEIGHTS for s, a, n, _ in moves] for _, moves in listed]

    def mean(values):
        return sum(chance * value for chance, value in zip(chances, values, strict=True))

    def discounted(values):
        return sum(GAMMA**t * value for t, value in enumerate(values))

    returns = [discounted(each) for each in rewards]
    entropy = mean([discounted([-move[3] for move in moves]) for _, moves in listed])
    if risk == "mean-variance":
        value = mean(returns) - aversion * (mean([g * g for g in returns]) - mean(returns) ** 2)
    elif risk == "entropic":
        value = -math.log(mean([math.exp(-aversion * g) for g in returns])) / aversion
    elif risk == "mean-volatility":
        step = mean(returns) / mean([discounted([1] * len(each)) for each in rewards])
        value = mean([discounted([r - aversion * (r - step) ** 2 for r in rs]) for rs in rewards])
    else:
        left, tail = ALPHA, 0.0
        for outcome, chance in sorted(zip(returns, chances, strict=True)):
            tail, left = tail + min(chance, left) * outcome, max(left - chance, 0)
        value = (1 - aversion) * mean(returns) + aversion * tail / ALPHA
    return value + TEMPERATURE * entropy


def gradient(risk, aversion, transitions, features, logits):
    """[state]: the slope in action 1's logit, by central differences."""
    slopes = []
    for state in range(STATES):
        step = np.zeros_like(logits)
        step[state, 1] = 1e-5
        ends = [objective(risk, aversion, transitions, features, logits + s) for s in (step, -step)]
        slopes.append((ends[0] - ends[1]) / 2e-5)
    return np.array(slopes)
