"""Choosers that depart from the model, written apart from it, and how their fits are judged."""

import numpy as np
from scipy.special import expit, log_softmax, logsumexp

from ragirl_ray.inference import analyse

SEEDS = range(20)
LOTTERY = {
    "options": {"yes": [{"chance": "p", "pays": "prize"}, {"pays": 0}], "no": [{"pays": "sure"}]}
}
STATED = {"task": LOTTERY, "action": "took", "risk": "entropic"}


def worth(log, aversion):
    if not aversion:
        return log["p"] * log["prize"]
    return -np.log(log["p"] * np.exp(-aversion * log["prize"]) + 1 - log["p"]) / aversion


def chance(log, aversion, temperature=0.4, bias=0.0, lapse=0.0, power=0.0, prelec=1.0):
    log = log | {"p": np.exp(-((-np.log(log["p"])) ** prelec))}
    temperature = temperature * (np.maximum(log["prize"], log["sure"]) / 5) ** power
    return lapse / 2 + (1 - lapse) * expit(
        (worth(log, aversion) - log["sure"]) / temperature + bias
    )


def lotteries(seed, count=2000, aversion=0.0, **rule):
    rng = np.random.default_rng(seed)
    log = {"p": rng.choice([0.2, 0.5, 0.8], count), "prize": rng.choice([2.0, 5, 10], count)}
    log["sure"] = np.round(log["p"] * log["prize"] * rng.uniform(0.3, 1.4, count), 1)
    return log | {"took": np.where(rng.random(count) < chance(log, aversion, **rule), "yes", "no")}


def fit_of(log, **options):
    return analyse(log, **options)[0].fits[0]


def freed(fit):
    return [each.parameter for each in fit.departures if each.freed]


def holds(row, truth):
    return row.verdict == "ok" and row.low <= truth <= row.high


def soft_plan(worths, steps, states):
    """Each step's log-policy, from `worths`, which turns the next values into [state, action]."""
    values, plan = np.zeros(states), []
    for _ in range(steps):
        logits = worths(values) / 0.3
        values, plan = 0.3 * logsumexp(logits, 1), [log_softmax(logits, 1), *plan]
    return plan


def played(plan, step, seed, episodes):
    """`step` takes a generator, states and actions to the profits and the next states."""
    rng, rows = np.random.default_rng(seed), []
    state = rng.integers(len(plan[0]), size=episodes)
    for logs in plan:
        action = (logs[state] + rng.gumbel(size=logs[state].shape)).argmax(1)
        profit, following = step(rng, state, action)
        rows.append([np.arange(episodes), state, action, profit])
        state = following
    columns = np.array(rows).transpose(1, 2, 0).reshape(4, -1)
    return dict(zip(("episode", "stock", "order", "profit"), columns, strict=True))


def shop(seed, episodes=600, gamma=1.0, holding=0.0):
    """A risk-neutral shop orders 0 to 2 units at 1 each, and sells up to 2 of them at 3."""
    stock, order, demand = np.meshgrid(range(4), range(3), range(3), indexing="ij")
    have = np.minimum(stock + order, 3)
    sold = np.minimum(have, demand)
    rewards = 3.0 * sold - order - holding * stock

    def step(rng, state, action):
        move = state, action, rng.integers(3, size=episodes)
        return 3.0 * sold[move] - action, (have - sold)[move]

    plan = soft_plan(lambda values: (rewards + gamma * values[have - sold]).mean(2), 6, 4)
    return played(plan, step, seed, episodes)


SHOP = {"episode": "episode", "observe": "stock", "action": "order", "feature": "profit"}
SHOP |= {"risk": "entropic(scope=decision)", "method": "likelihood", "action_type": "discrete"}


def orchard(seed, episodes=400):
    """A neutral grower picks a crop of age 0 to 4, or waits and may lose it. Few wait at 4."""
    age = np.arange(5)
    older = np.minimum(age + 1, 4)

    def step(rng, state, picks):
        paid = picks * (rng.choice([0.6, 1.8], episodes) * state - 1)
        return paid, older[state] * (picks == 0) * (rng.random(episodes) < 0.8)

    plan = soft_plan(lambda v: np.c_[0.2 * v[0] + 0.8 * v[older], 1.2 * age - 1 + v[0]], 10, 5)
    return played(plan, step, seed, episodes)
