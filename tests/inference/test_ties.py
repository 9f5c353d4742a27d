"""Rival scopes, signs and preferences: a tie widens the interval, and a loser is no answer."""

import numpy as np
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import poisson

from ragirl_ray import mdp
from ragirl_ray.inference import analyse
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective


def holds(row, truth):
    return row.verdict == "ok" and row.low < truth < row.high


def shop(rng, count):
    """Stock of 0 to 5, orders of 0 to 3 and Poisson demand; a keeper who judges each decision."""
    stock, order, demand = np.indices((6, 4, 6))
    chances = np.diff(poisson.cdf(np.arange(5), 1.5), prepend=0, append=1)[demand]
    sold = np.minimum(held := np.minimum(stock + order, 5), demand)
    features, left = np.stack([2.0 * sold, -order, sold - held], -1), held - sold
    values, policy = np.zeros(6), []
    for _ in range(12):
        payoffs = features @ [1, 0.8, 0.15] + values[left]
        worth = -logsumexp(-0.3 * payoffs, -1, chances) / 0.3
        values = 0.3 * logsumexp(worth / 0.3, 1)
        policy.insert(0, np.exp((worth - values[:, None]) / 0.3))
    task = mdp.FiniteMDP(left, chances, features, ("sales", "order", "hold"), np.full(6, 1 / 6), 12)
    return task.sample(np.array(policy), count, rng)


def test_a_tie_between_scopes_is_not_settled_by_default():
    (fit,) = analyse(shop(np.random.default_rng(1), 250), risk="entropic", method="likelihood")[
        0
    ].fits
    assert "scope" in [finding.code for finding in fit.findings]
    assert holds(fit["weight:hold"], 0.15) and holds(fit["aversion"], 0.3)


def test_a_measure_that_identifies_nothing_does_not_silence_the_rest():
    """Features of 0 or 1 are their own squares, so mean-volatility can mimic any weights."""
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.full(5, 0.5), (3, 5))
    features = np.broadcast_to(-1.0 * np.array([[1, 1], [0, 1], [0, 1], [0, 0], [0, 0]]), (3, 5, 2))
    task = mdp.FiniteMDP.from_dense(transitions, features, ("fall", "step"), np.full(5, 0.2), 6)
    policy = mdp.solve(task, Objective(measure("entropic"), np.array([3, 1.0]), 0.0, 1.0))
    options = {"dynamics": task, "fix": {"temperature": 1}, "method": "likelihood"}
    risks = ["mean-volatility", "mean-variance"]
    fits = analyse(task.sample(policy, 4_000, rng), risk=risks, **options)[0].fits
    assert fits[0].risk == "mean-variance" and not fits[1].identified
    assert holds(fits[0]["weight:fall"], 3) and holds(fits[0]["weight:step"], 1)


LOTTERY = {"options": {1: [{"chance": "p", "pays": "prize"}, {"pays": 2}], 0: [{"pays": "sure"}]}}


def lottery(count, aversion, weighting=1.0):
    rng = np.random.default_rng(0)
    p, prize = rng.choice([0.1, 0.25, 0.5, 0.75, 0.9], count), rng.choice([20, 50, 100], count)
    sure = (2 + p * (prize - 2) * rng.uniform(0.3, 1.3, count)).round(1)
    weight, power = np.exp(-((-np.log(p)) ** weighting)), 1 - aversion
    worth = (weight * prize**power + (1 - weight) * 2**power) ** (1 / power)
    return {
        "p": p,
        "prize": prize,
        "sure": sure,
        "take": 1 * (rng.random(count) < expit((worth - sure) / 3)),
    }


def test_a_small_aversion_is_as_ok_as_a_large_one():
    for truth in 0, 0.15, 0.5:
        (fit,) = analyse(lottery(200, truth), task=LOTTERY, action="take", risk="crra")[0].fits
        assert fit["aversion"].verdict == "ok" and abs(fit["aversion"].estimate - truth) < 0.15


def test_a_preference_that_another_clearly_beats_is_a_misfit_under_a_task_too():
    log = lottery(1_000, 0.5, weighting=0.65)
    best, lost = analyse(log, task=LOTTERY, action="take", risk=["crra", "prospect"])[0].fits
    assert (best.risk, best.explains, lost.explains) == ("prospect", "best", "worse")
    assert (lost["aversion"].verdict, lost["aversion"].reason) == ("misfit", "beaten")


def test_a_model_with_a_parameter_for_each_share_says_that_it_cannot_be_tested():
    log = {"p": [0.5] * 80, "prize": [20] * 80, "sure": [7, 11] * 40}
    log["take"] = [1, 0] * 28 + [0, 1] * 6 + [1, 1, 0, 0] * 3
    (fit,) = analyse(log, task=LOTTERY, action="take", risk="entropic")[0].fits
    assert any("2 distinct shares" in note and "cannot be tested" in note for note in fit.notes)


@pytest.mark.parametrize("people", [None, "who"])
def test_a_payoff_that_fits_only_as_a_bad_thing_is_never_ok(people):
    log = lottery(600, 0) | {"who": np.arange(600) % 6}
    options = {"task": LOTTERY, "action": "left=1 - take", "risk": "entropic", "person": people}
    (fit,) = analyse(log, **options)[0].fits
    assert {row.reason for row in fit.estimates} == {"sign"} and "swapped" in " ".join(fit.notes)
    (told,) = analyse(log, fix={"weight:payoff": -1}, **options)[0].fits
    assert told["aversion"].verdict == "ok"
