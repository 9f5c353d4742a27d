"""Logs that invite a confident wrong number. Each gets the right one, or names the cause."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks import worlds
from ragirl_ray import mdp
from ragirl_ray.inference import analyse
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective

RISK = "mean-variance"
TRUTH = {"weight:fee": 0.1, "aversion": 0.5, "temperature": 0.1}


@cache
def market():
    """A calm or wild market, in which a trader holds up to two units; and the exact trader."""
    transitions = np.tile([[0.85, 0.15], [0.4, 0.6]], (3, 1, 1))
    units = np.broadcast_to(np.arange(3)[:, None, None], transitions.shape)
    features = np.stack([units * np.array([[0.5, -0.4], [2.0, -0.4]]), -units], axis=-1)
    task = mdp.FiniteMDP.from_dense(transitions, features, ("profit", "fee"), np.full(2, 0.5), 5)
    return task, mdp.solve(task, Objective(measure(RISK), np.array([1, 0.1]), 0.5, 0.1))


def weeks(count=8_000):
    task, trader = market()
    return task.sample(trader, count, np.random.default_rng(0))


def fits(log, **options):
    """Every fit that has verdicts."""
    (result,) = analyse(log, **{"risk": RISK} | options)
    return [fit for fit in result.fits if fit.method != "girl"]


def reasons(found):
    return {row.reason for fit in found for row in fit.estimates if not row.fixed}


def assert_recovered(found):
    assert [fit.method for fit in found] == ["likelihood", "gmm"]
    for row in (fit[name] for fit in found for name in TRUTH):
        assert row.verdict == "ok" and abs(row.estimate - TRUTH[row.parameter]) < row.high - row.low


def test_a_wage_changes_no_estimate():
    log = weeks()
    plain, paid = fits(log), fits(replace(log, features=log.features + [1000, 0]))
    assert_recovered(plain)
    for one, other in zip(plain, paid, strict=True):
        for name in TRUTH:
            ends = [(fit[name].low, fit[name].high) for fit in (one, other)]
            assert ends[1] == pytest.approx(ends[0], rel=0.01) and other[name].verdict == "ok"


def test_an_unobserved_state_is_named():
    log = weeks(2_000)
    blind = replace(log, observations=log.observations[:, :0], observation_names=(), categories=())
    assert reasons(fits(blind, policy="table")) == {"hidden-state"}


def test_a_reward_stored_one_row_late_is_named():
    log = weeks(2_000)
    late = np.roll(log.features[:, 0], 1) * (log.steps > 0)
    found = fits(replace(log, features=np.column_stack([late, log.features[:, 1]])), policy="table")
    assert reasons(found) == {"late-reward"}


def test_a_reward_that_truly_comes_later_is_no_fault():
    """A purchase pays on the next step, and what is pending is observed."""
    transitions = np.repeat(np.eye(2)[:, None], 2, 1)
    features = np.zeros((2, 2, 2))
    features[:, 1, 0], features[1, :, 1] = 1, -1
    task = mdp.FiniteMDP.from_dense(transitions, features, ("income", "cost"), np.eye(2)[0], 4)
    buyer = mdp.solve(task, Objective(measure(RISK), np.array([1, 0.6]), 0, 0.4))
    for fit in fits(task.sample(buyer, 4_000, np.random.default_rng(0)), fix={"aversion": 0}):
        assert fit["weight:cost"].verdict == "ok"
        assert fit["weight:cost"].estimate == pytest.approx(0.6, abs=0.05)


def test_padding_is_named_and_the_advice_works():
    log = worlds.as_log(weeks()).to_pydict()
    filler = {"trip": np.arange(8_000).repeat(3), "t": np.tile([5, 6, 7], 8_000), "state": 9}
    padded = {k: np.r_[v, np.broadcast_to(filler.get(k, 0), 24_000)] for k, v in log.items()}
    found = fits(padded, **worlds.columns(weeks(1)))
    assert reasons(found) == {"padding"} and '"state <> 9"' in found[0].notes[0]
    assert_recovered(fits(padded, where="state <> 9", **worlds.columns(weeks(1))))


def test_missed_trials_are_steps_with_no_decision():
    log = weeks()
    decided = np.random.default_rng(1).random(len(log.actions)) > 0.1
    assert_recovered(fits(replace(log, actions=log.actions * decided, decided=decided)))


def test_traders_who_share_a_market_say_no_less_than_one_of_them():
    one, rng = weeks(4_000), np.random.default_rng(1)
    states = one.observations[:, 0].astype(int)
    moves = np.where(states, 2.0, 0.5)
    moves[np.roll(states, -1) == 1] = -0.4
    last = one.steps == 4
    moves[last] = np.where(
        rng.random(last.sum()) < np.where(states[last], 0.6, 0.15),
        -0.4,
        np.where(states[last], 2.0, 0.5),
    )
    many = one.select(np.tile(np.arange(4_000), 4))
    chances = market()[1][many.steps, np.tile(states, 4)]
    units = (rng.random((len(chances), 1)) > chances.cumsum(1)).sum(1)
    many = replace(
        many, actions=units, features=np.column_stack([units * np.tile(moves, 4), -units])
    )
    alone, together = (fits(log, free="none") for log in (many.select(slice(0, 4_000)), many))
    assert_recovered(together)
    for a, b in zip(alone, together, strict=True):
        assert b["aversion"].high - b["aversion"].low < a["aversion"].high - a["aversion"].low


def test_a_root_that_values_winning_and_losing_alike_explains_nothing():
    rng = np.random.default_rng(0)
    odds, state = (
        np.array([[0.2, 0.3], [0.4, 0.2], [0.1, 0.35], [0.3, 0.25]]),
        rng.integers(4, size=5_000),
    )
    arm = (rng.logistic(size=5_000) < np.diff(odds)[state, 0] / 0.1).astype(int)
    log = {"state": state, "arm": arm, "win": (rng.random(5_000) < odds[state, arm]).astype(int)}
    options = {"episode": "row", "observe": "state", "action": "arm", "feature": "win"}
    found = fits(log, fix={"weight:win": 1}, **options)
    assert found[-1]["aversion"].reason == "confounded" and "every episode alike" in str(
        found[-1].notes
    )
    reasons = {"likelihood": "unbounded", "gmm": "confounded"}
    for fit in found:
        assert (
            fit["aversion"].low <= 0 <= fit["aversion"].high
            and fit["aversion"].reason == reasons[fit.method]
        )
        assert fit["temperature"].low <= 0.1 <= fit["temperature"].high


@pytest.mark.parametrize("distinct", [10, 10_000])
def test_expected_values_in_place_of_outcomes_show_no_risk(distinct):
    rng = np.random.default_rng(0)
    p = rng.integers(distinct, size=1_500) / distinct
    risky = (rng.logistic(size=1_500) < 8 * (p - 0.6)).astype(int)
    log = {"p": p, "risky": risky, "ev": np.where(risky, 200 * p, 80 + 20 * p)}
    options = {"episode": "row", "observe": "p", "action": "risky", "feature": "ev"}
    for fit in fits(log, **options, risk="entropic", free="none"):
        (finding,) = (each for each in fit.findings if each.code == "confounded")
        assert "--task" in finding.sentence and fit["aversion"].reason == (
            "unexplained" if fit.method == "likelihood" else "confounded"
        )


def test_few_clusters_keep_the_test_of_fit_and_widen_the_interval():
    log = weeks()
    (apart,), (teams,) = (
        fits(replace(log, clusters=log.clusters % count), method="gmm") for count in (8_000, 6)
    )
    assert teams.freedom == apart.freedom and teams["aversion"].verdict == "ok"
    copies = log.select(np.arange(600).repeat(10))
    (once,), (copied,) = (
        fits(
            replace(each, clusters=each.clusters % 12),
            method="gmm",
            policy="table",
            fix={"weight:profit": 1, "weight:fee": 0.1},
        )
        for each in (log.select(slice(0, 600)), copies)
    )
    widths = [fit["aversion"].high - fit["aversion"].low for fit in (once, copied)]
    assert 0.6 * widths[0] < widths[1] < np.inf  # unclustered, it would be a third


@pytest.mark.parametrize("options", [{"feature": ["f0", "f1"]}, {"risk": "mean-volatility"}])
def test_a_missing_feature_or_the_wrong_measure_is_caught(options):
    task = worlds.random_mdp(np.random.default_rng(0), steps=6)
    goal = Objective(measure(RISK), np.array([1, -0.5, 0.8]), 1.0, 0.3)
    log = task.sample(mdp.solve(task, goal), 10_000, np.random.default_rng(1))
    found = fits(worlds.as_log(log), **worlds.columns(log) | options)
    assert {fit["aversion"].verdict for fit in found} == {"misfit"}


def test_a_wrong_measure_cannot_hide_behind_features_that_cancel():
    """With a fee that takes the whole mean profit, little gradient is left to explain."""
    for fit in fits(weeks(), risk="entropic"):
        expected = {"likelihood": "unexplained", "gmm": "sign"}[fit.method]
        assert fit["aversion"].reason == fit["weight:fee"].reason == expected


def test_moves_that_the_task_cannot_make_are_named():
    task = {
        "horizon": 3,
        "options": {
            1: {"pays": "1 - count", "next": {"count": "least(count + 1, 2)"}},
            0: {"pays": 0},
        },
    }
    rng = np.random.default_rng(0)
    count = rng.integers(3, size=900)  # as if it had nothing to do with the choices
    log = {
        "trip": np.arange(900) // 3,
        "count": count,
        "took": 1 * (rng.logistic(size=900) > count - 1),
    }
    (fit,) = fits(log, task=task, episode="trip", action="took", fix={"aversion": 0})
    assert [each.code for each in fit.findings if each.verdict][0] == "outcome"


def test_a_group_that_cannot_be_fitted_does_not_stop_the_others():
    rng, group = np.random.default_rng(0), np.repeat(["few", "many"], [600, 1200])
    gain = rng.integers(1, 6, 1800)
    took = np.where(
        group == "few", rng.logistic(size=1800) < gain - 3, rng.integers(150, size=1800)
    )
    log = {"group": group, "gain": gain, "took": took}
    options = {"episode": "row", "observe": "gain", "action": "took", "action_type": "discrete"}
    few, many = analyse(
        log, by="group", feature="paid=took * (gain - 3)", fix={"aversion": 0}, **options
    )
    assert few.fits[0]["temperature"].verdict == "ok"
    assert many.fits[0]["temperature"].reason == "unfitted"
