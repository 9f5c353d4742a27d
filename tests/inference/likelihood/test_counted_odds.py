"""Logs whose odds must be counted from their own outcomes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

import ragirl_ray
from benchmarks import worlds
from ragirl_ray import mdp
from ragirl_ray.inference import analyse
from ragirl_ray.inference.evidence.odds.states import counted_states
from ragirl_ray.inference.evidence.odds.uncertainty import Uncertainty
from ragirl_ray.risk import preference
from ragirl_ray.risk.objective import Objective

RISK = "mean-variance"
STAKES = {"episode": "row", "observe": ["sure", "base"], "action": "bet", "risk": "entropic"}


def fitted(log, **options):
    return analyse(log, **{"risk": RISK, "method": "likelihood"} | options)[0].fits[0]


def near(row, truth):
    return row.verdict == "ok" and abs(row.estimate - truth) <= row.high - row.low


def market():
    """A trader holds 0 to 2 units in a calm or a wild market, and seldom 2 in a wild one."""
    transitions = np.tile([[0.8, 0.2], [0.5, 0.5]], (3, 1, 1))
    units = np.broadcast_to(np.arange(3)[:, None, None], transitions.shape)
    features = np.stack([units * np.array([[0.6, -0.4], [1.6, -0.4]]), -units], -1)
    return mdp.FiniteMDP.from_dense(transitions, features, ("profit", "fee"), np.full(2, 0.5), 8)


def trades(count, scope="episode", stationary=False, task=None, temperature=0.1):
    goal = Objective(preference(RISK), np.array([1, 0.1]), 0.5, temperature)
    policy = np.exp(mdp.log_policy(market(), goal, scope, stationary=stationary)[..., 0])
    return (task or market()).sample(policy, count, np.random.default_rng(0))


def stakes(rng, count, won=None):
    """An even chance of 20 against a sure sum, at an entropic aversion of 0.05."""
    sure, base = rng.choice([3, 5, 7, 9, 11], count), rng.choice([0, 20], count)
    bet = rng.random(count) < expit((-np.log((1 + np.exp(-1)) / 2) / 0.05 - sure) / 2)
    won = rng.random(count) < 0.5 if won is None else won
    return {"sure": sure, "base": base, "bet": bet * 1, "prize": np.where(bet, 20 * won, sure)}


@pytest.mark.parametrize(
    ("scope", "stationary"), [("episode", False), ("episode", True), ("decision", False)]
)
def test_held_out_choices_find_the_kind_of_chooser(scope, stationary):
    fit = fitted(trades(10_000, scope, stationary, temperature=0.2))
    assert (fit.scope, fit.stationary, fit.gradients) == (scope, stationary, "counted")
    assert (
        near(fit["aversion"], 0.5)
        and 0 < fit["temperature"].low < 0.2 < fit["temperature"].high < 0.4
    )


def test_a_sure_sum_added_to_every_outcome_changes_nothing():
    log = stakes(np.random.default_rng(0), 6_000)
    plain, raised = (fitted(log, feature=f, **STAKES) for f in ("prize", "total=prize + base"))
    assert near(plain["aversion"], 0.05) and plain.scope == raised.scope == "decision"
    assert raised["aversion"].estimate == pytest.approx(plain["aversion"].estimate, rel=1e-3)


def test_intervals_allow_for_odds_that_many_choosers_share():
    rng, errors = np.random.default_rng(0), []
    for _ in range(20):
        day = np.arange(300).repeat(10)
        log = stakes(rng, 3_000, (rng.random(300) < 0.5)[day]) | {"day": day}
        options = STAKES | {"risk": "entropic(scope=decision)", "observe": "sure"}
        row = fitted(log, feature="prize", cluster="day", **options)["aversion"]
        errors.append((row.estimate - 0.05) / (row.high - row.low) * 3.92)
    assert 0.6 < np.sqrt(np.mean(np.square(errors))) < 1.4  # in its own standard errors


@pytest.mark.parametrize(("count", "rough"), [(400, True), (20_000, False)])
def test_odds_from_few_tries_are_too_rough_to_tell_people_apart(count, rough):
    log = stakes(np.random.default_rng(0), count) | {"who": np.arange(count) % 8}
    options = STAKES | {"risk": "entropic(scope=decision)", "observe": "sure"}
    fit = fitted(log, feature="prize", person="who", **options)
    verdicts = [each.verdict for each in fit.findings if each.code == "rough-odds"]
    assert verdicts == ["not identified"] * rough and not fit.misfit
    assert near(fit["aversion"], 0.05) != rough


@pytest.mark.parametrize("clusters", [1, 2_000])
def test_the_draws_of_counted_odds_have_the_multinomial_covariance(clusters):
    log = trades(2_000, temperature=0.5)
    model = counted_states(replace(log, clusters=np.arange(2_000) % clusters), 3).model
    chances, draws = model.mdp.probabilities[0, 1], Uncertainty.of(model, 48).draws[0, 1]
    expected = (np.diag(chances) - np.outer(chances, chances)) / model.tries[0, 1]
    assert draws @ draws.T == pytest.approx(expected, rel=0.1)


def test_an_action_that_was_seldom_tried_and_lucky_does_not_spoil_the_fit():
    chances = market().probabilities.copy()
    chances[1, 2] = 0.65, 0.35  # as its 50 tries might turn out, once in 30 logs
    fit = fitted(trades(2_000, task=replace(market(), probabilities=chances)))
    assert fit.scope == "episode" and near(fit["aversion"], 0.5)


def test_an_action_that_was_never_tried_is_not_on_offer():
    policy = np.array([[1, 1, 1], [1.5, 1.5, 0]]) / 3
    states = counted_states(market().sample(policy, 300, np.random.default_rng(0)), 3)
    assert (states.task.allowed == (policy > 0)[states.grid[0, :, 0].astype(int)]).all()


def test_the_longest_episode_is_no_time_limit_where_it_ended_as_others_do():
    task, rng = market(), np.random.default_rng(0)
    ending = replace(task, successors=task.successors * 2, horizon=200)
    limited, free = (each.sample(np.full((2, 3), 1 / 3), 500, rng) for each in (task, ending))
    assert counted_states(limited, 3).task.horizon == 8
    assert counted_states(free, 3).task.horizon > free.lengths.max()


def test_a_chooser_who_is_only_near_the_optimum_gets_a_wider_interval():
    task, rng = market(), np.random.default_rng(0)
    goal = Objective(preference(RISK), np.array([1, 0.1]), 0.5, 0.2)
    logs = mdp.log_policy(task, goal, "episode")[..., 0]
    rows = []
    for error in 0, 0.1:
        policy = np.exp(logs + rng.normal(0, error, logs.shape))
        log = task.sample(policy / policy.sum(2, keepdims=True), 30_000, rng)
        rows.append(fitted(log, dynamics=task, risk=f"{RISK}(scope=episode)")["aversion"])
    exact, rough = (row.high - row.low for row in rows)
    assert all(near(row, 0.5) for row in rows) and rough > 2 * exact


def test_a_measure_that_the_choices_reject_is_not_ok():
    row = fitted(trades(4_000), risk="entropic")["aversion"]
    assert row.reason == "unexplained"


def test_people_who_cannot_see_the_step_are_predicted_so(tmp_path):
    log = worlds.as_log(episodes := trades(6_000, "episode", True, temperature=0.2))
    log = log.append_column("who", pa.array(np.arange(6_000).repeat(8) % 4))
    options = worlds.columns(episodes) | {"risk": f"{RISK}(scope=episode)", "free": "none"}
    ragirl_ray.infer(log, person="who", out=tmp_path, **options)
    run = ragirl_ray.load(tmp_path)
    assert run.results[0].fits[0].stationary
    chances, calm = np.asarray(run.predict(log)["p_2"]), episodes.observations[:, 0] == 0
    assert np.ptp(chances[calm & (np.asarray(log["who"]) == 0)]) < 1e-9
    assert chances[calm].mean() == pytest.approx((episodes.actions[calm] == 2).mean(), abs=0.02)
