"""Logs of decision makers whose parameters are known by construction."""

import csv
import json
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest

import ragirl_ray
from benchmarks import worlds
from ragirl_ray import envs, mdp
from ragirl_ray.errors import InputError
from ragirl_ray.inference import analyse
from ragirl_ray.inference.checks.odds import unlike_environment
from ragirl_ray.inference.estimation import estimate
from ragirl_ray.inference.evidence import Evidence, Sample
from ragirl_ray.inference.evidence.cloning import Clone
from ragirl_ray.model.problem import Problem
from ragirl_ray.policies import Policy
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective
from ragirl_ray.rollout import rollout

RISK, GAMMA = "mean-variance", 0.8
TASK = worlds.random_mdp(np.random.default_rng(0), states=4, features=2, steps=5)
GOAL = Objective(measure(RISK), np.array([1, -0.5]), 0.6, 0.3, GAMMA)
STAKES = {"episode": "row", "action": "stake", "feature": "profit"}


@cache
def episodes(stationary=True, count=8_000):
    return TASK.sample(mdp.solve(TASK, GOAL, stationary), count, np.random.default_rng(1))


def first(log, **options):
    return analyse(log, **{"risk": RISK, "gamma": GAMMA, "method": "gmm"} | options)[0]


def from_table(table, **options):
    return first(table, **worlds.columns(episodes()) | options).fits[0]


def near(row, truth):
    """Within twice the interval's reach, which chance all but never breaks."""
    return row.verdict == "ok" and abs(row.estimate - truth) <= row.high - row.low


def numbers(fit):
    return np.array([[row.low, row.estimate, row.high] for row in fit.estimates])


@pytest.mark.parametrize("stationary", [True, False])
def test_the_policy_is_fitted_with_the_step_where_that_matters(stationary):
    result = first(episodes(stationary, 30_000), method=None)
    assert [fit.method for fit in result.fits] == ["likelihood", "gmm", "girl"]
    assert ("step" in result.policy) != stationary
    for fit in result.fits[:2]:
        assert fit.gradients == "counted" and all(map(near, fit.estimates, [1, -0.5, 0.6, 0.3]))


def test_an_expert_that_reacts_to_its_gains_is_noticed():
    result = first(
        worlds.reactive(np.random.default_rng(0), 15_000, 0.5, 0.2), gamma=1, method=None
    )
    found = result.fits[0]["aversion"]
    assert "gathered features" in result.policy and near(found, 0.5)


def test_the_order_of_rows_and_the_units_of_columns_change_nothing():
    table = worlds.as_log(episodes())
    plain = numbers(from_table(table))
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    assert numbers(from_table(shuffled)) == pytest.approx(plain, rel=1e-9)
    assert numbers(from_table(table, observe="miles=7 - 1000 * state")) == pytest.approx(
        plain, rel=1e-6
    )
    # With a in hundredths and b in thousands, the reward is 100 times larger.
    rescaled = numbers(from_table(table, feature=["a=100 * f0", "b=f1 / 1000"]))
    assert rescaled == pytest.approx(plain * np.array([[1], [1e5], [1e-2], [100]]), rel=1e-4)


def test_features_that_cancel_on_average_are_not_identified():
    """Both markets pay 0.4 a unit on average, so a fee of 0.4 makes every action equally good."""
    transitions = np.tile([[0.8, 0.2], [0.5, 0.5]], (3, 1, 1))
    units = np.broadcast_to(np.arange(3)[:, None, None], transitions.shape)
    features = np.stack([units * np.array([[0.6, -0.4], [1.2, -0.4]]), -units], axis=-1)
    task = mdp.FiniteMDP.from_dense(transitions, features, ("profit", "fee"), np.full(2, 0.5), 4)
    trader = mdp.solve(task, Objective(measure(RISK), np.array([1, 0.1]), 0.5, 0.1))
    found = first(task.sample(trader, 10_000, np.random.default_rng(0)), gamma=1).fits[0][
        "aversion"
    ]
    assert found.verdict == "not identified" and found.low <= 0.5 <= found.high


def test_a_wage_changes_nothing_where_every_episode_earns_it():
    rng = np.random.default_rng(0)
    stake = rng.normal(1, 0.5, 60_000)
    log = {
        "e": np.arange(60_000) // 30,
        "stake": stake,
        "gain": stake * rng.normal(0.3, 0.5, 60_000),
    }
    plain, paid = (
        first(log, episode="e", action="stake", feature=f, gamma=1).fits[0]
        for f in ("gain", "paid=gain + 5")
    )
    assert numbers(paid) == pytest.approx(numbers(plain), rel=1e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"action": ["stake", "rest=1 - stake"]}, "move together"),
        ({"action": "size=exp(2 * stake)"}, "far from Gaussian"),
        ({"action": "held=stake * open", "observe": "open", "known": "open"}, "hardly varies"),
        ({"feature": ["one=1", "profit"]}, "cannot set"),
    ],
)
def test_logs_that_break_the_model_are_never_ok(options, words):
    log = worlds.investor(np.random.default_rng(0), 4_000, 1, 0.3, 0.1, 0.3)
    fit = first(log.append_column("open", pa.array(np.arange(4_000) % 2)), **STAKES | options).fits[
        0
    ]
    assert fit["temperature"].reason == (
        "confounded" if "feature" in options else "policy"
    ) and words in " ".join(fit.notes)


def test_a_table_with_a_state_for_every_row_is_never_ok():
    table = worlds.as_log(episodes().select(slice(0, 80)))
    table = table.append_column("noise", pa.array(np.random.default_rng(0).normal(size=400)))
    fit = from_table(table, observe=["state", "noise"], policy="table")
    assert fit["temperature"].reason == "few-data" and "too few rows" in " ".join(fit.notes)


def test_hidden_state_that_the_data_reveal_is_never_ok():
    fit = from_table(worlds.as_log(episodes()), observe="half=state // 2")
    assert all(row.reason == "hidden-state" for row in fit.estimates if not row.fixed)


def test_dynamics_in_another_order_are_never_ok():
    swapped = replace(TASK, features=TASK.features[..., ::-1])
    fit = first(episodes(), dynamics=swapped).fits[0]
    assert fit["weight:f1"].reason == "dynamics" and "order and unit" in " ".join(fit.notes)


@pytest.mark.parametrize(
    "extra",
    [{"horizon": 2}, {"horizon": np.inf}, {"horizon": [5, 5]}, {"states": 4}, {"start": ["a"] * 4}],
)
def test_bad_arrays_of_dynamics_are_named(extra, tmp_path):
    np.savez(
        path := tmp_path / "d.npz",
        transitions=np.full((3, 4, 4), 0.25),
        features=np.ones((3, 4, 2)),
        **extra,
    )
    with pytest.raises(InputError, match=next(iter(extra))):
        first(episodes(), dynamics=path)


def test_a_cost_listed_first_gets_a_negative_weight():
    fit = from_table(worlds.as_log(episodes()), feature=["f1", "f0"])
    assert fit["weight:f1"].estimate == -1 and near(fit["aversion"], 0.3)


def cut_off(noise=0.0):
    """Five steps of a task that goes on for ever."""
    expert = mdp.solve(replace(TASK, horizon=None), GOAL)
    rng = np.random.default_rng(2)
    seen = TASK.sample(expert, 20_000, rng)
    return replace(seen, cut_off=~seen.cut_off, features=rng.normal(seen.features, noise))


def test_cut_off_episodes_are_continued_on_counted_transitions():
    assert all(map(near, first(cut_off()).fits[0].estimates, [1, -0.5, 0.6, 0.3]))


def test_cut_off_episodes_whose_outcomes_cannot_be_counted_are_continued_by_a_critic():
    fit = first(cut_off(noise=0.01)).fits[0]
    assert fit.gradients == "sampled" and all(map(near, fit.estimates, [1, -0.5, 0.6, 0.3]))


def test_episodes_that_never_finish_need_a_discount():
    with pytest.raises(InputError, match="gamma"):
        first(cut_off(), gamma=1)


def test_supplied_dynamics_narrow_the_interval():
    alone, supplied = (first(episodes(), dynamics=d).fits[0] for d in (None, TASK))
    assert supplied.gradients == "supplied" and near(supplied["aversion"], 0.6)
    assert np.ptp(numbers(supplied)[2]) < np.ptp(numbers(alone)[2])


def test_dynamics_that_the_log_contradicts_withhold_ok():
    stuck = replace(TASK, successors=TASK.successors * 0)
    fit = first(episodes(), dynamics=stuck).fits[0]
    assert fit["aversion"].reason == "dynamics" and any("impossible" in note for note in fit.notes)


def test_outcomes_that_depend_on_the_past_are_sampled_not_counted():
    fit = from_table(
        worlds.as_log(episodes()), feature=["f0", "f1", "fee=-abs(choice - prev(choice))"]
    )
    assert fit.gradients == "sampled" and fit["weight:fee"].estimate == pytest.approx(0, abs=0.05)


def test_the_investor_has_its_closed_form_and_the_measures_tie():
    m, s, mu, sigma = 2, 0.5, 0.1, 0.2
    log = worlds.investor(np.random.default_rng(0), 40_000, m, s, mu, sigma)
    variance, entropic, *_ = analyse(log, risk=[RISK, "entropic"], **STAKES)[0].fits
    aversion = mu / (2 * m * sigma**2)
    assert near(variance["aversion"], aversion) and near(entropic["aversion"], 2 * aversion)
    assert near(variance["temperature"], 2 * aversion * s**2 * (sigma**2 + mu**2))
    assert variance.explains == entropic.explains == "tie"
    profit = log["profit"].to_numpy()
    sure = profit.mean() - variance["aversion"].estimate * profit.var()
    assert variance.certainty_equivalent == pytest.approx(sure)


def test_an_environment_stands_in_for_the_logged_outcomes():
    log = worlds.investor(np.random.default_rng(0), 300, m=1, s=0.4, mu=-3, sigma=9)
    fit = first(log, dynamics="tests.envs.gambles:Stake", **STAKES).fits[0]
    assert near(fit["aversion"], 0.5 / 2) and near(fit["temperature"], 0.5 * 0.4**2 * 1.25)
    # The interval must hold the fitted policy's own error: 0.4 / sqrt(300) in a mean of 1.
    assert np.ptp(numbers(fit)[1]) == pytest.approx(2 * 1.96 * 0.25 * 0.4 / 300**0.5, rel=0.3)


def test_observations_in_another_order_than_the_environments_are_doubted(monkeypatch):
    monkeypatch.setattr("ragirl_ray.inference.evidence.cloning.simulation.STEPS", 8_000)
    rng = np.random.default_rng(0)
    log = worlds.investor(rng, 300, m=1, s=0.4, mu=0.5, sigma=1).to_pydict()
    log |= {"wind": rng.normal(0, 1, 300), "heat": rng.normal(20, 5, 300)}
    right, swapped = (
        first(log, dynamics="tests.envs.gambles:Weather", observe=order, **STAKES).fits[0]
        for order in (["wind", "heat"], ["heat", "wind"])
    )
    assert near(right["aversion"], 0.25) and swapped["aversion"].reason == "dynamics"
    assert "Check the order" in " ".join(swapped.notes)


def test_where_exact_gradients_would_take_minutes_sampled_ones_answer():
    task = worlds.random_mdp(np.random.default_rng(0), states=20, features=12, steps=8)
    goal = replace(GOAL, weights=np.r_[1, np.full(11, 0.1)])
    log = task.sample(mdp.solve(task, goal, True), 4_000, np.random.default_rng(1))
    fixed = {f"weight:f{i}": goal.weights[i] for i in range(12)}
    fit = first(log, fix=fixed, policy="table").fits[0]
    assert fit.gradients == "sampled" and near(fit["aversion"], goal.aversion)


@pytest.mark.parametrize("gaussian", [True, False])
def test_a_continuous_policy_is_calibrated_only_where_the_actions_are_gaussian(gaussian):
    rng = np.random.default_rng(0)
    stake = rng.normal(1, 0.4, 4_000) if gaussian else rng.exponential(1, 4_000)
    result = first({"stake": stake, "profit": stake * rng.normal(0.5, 1, 4_000)}, **STAKES)
    predicted, observed, _ = np.transpose(result.predictions[0].calibration)
    assert (np.abs(predicted - observed).max() < 0.03) == gaussian


def test_a_log_that_was_cut_off_early_still_looks_like_its_environment():
    env = envs.resolve("portfolio", {}, Path()).build(400)
    whole = rollout(env, Policy((), np.zeros((1, 8), np.float32)), seed=0)
    early = {name: getattr(whole, name)[whole.steps < 12] for name in ("actions", "features")}
    early |= {"observations": whole.observations[whole.steps < 12], "lengths": np.full(400, 12)}
    log = replace(whole, cut_off=np.ones(400, bool), **early)
    assert unlike_environment(log, whole) is None


def test_a_table_is_not_tried_on_states_that_never_recur():
    rng = np.random.default_rng(0)
    log = worlds.investor(rng, 200, m=1, s=0.4, mu=0.5, sigma=1).to_pydict()
    result = first(log | {"wind": rng.normal(size=200)}, observe="wind", **STAKES)
    assert [tried.family for tried in result.predictions] == ["linear"]


def test_a_stored_clone_predicts_as_the_fitted_one():
    evidence = Evidence(Sample.of(log := episodes()), Problem(log.feature_names, GAMMA))
    clone = estimate(evidence, [measure(RISK)], ["girl"]).clone
    chances = Clone.from_bytes(clone.to_bytes()).probabilities(log)
    truth = mdp.solve(TASK, GOAL, True)[0, log.observations[:, 0].astype(int)]
    assert np.array_equal(chances, clone.probabilities(log)) and abs(chances - truth).max() < 0.02


def test_the_actions_unit_changes_nothing_where_lengths_differ():
    rng = np.random.default_rng(0)
    trip, state = np.arange(4_000), rng.integers(3, size=(2, 4_000))
    stake = rng.normal(1 + state / 2, 0.3)
    goes_on = np.stack([trip >= 0, stake[0] < rng.normal(1.5, 1, 4_000)])
    profit = stake * rng.normal(0.3 + state / 5, 1)
    columns = {
        "trip": np.tile(trip, (2, 1)),
        "t": np.indices(state.shape)[0],
        "state": state,
        "stake": stake,
        "profit": profit,
    }
    table = pa.table({name: values[goes_on] for name, values in columns.items()})
    options = {
        "episode": "trip",
        "step": "t",
        "observe": "state",
        "feature": "profit",
        "policy": "table",
    }
    dollars, cents = (first(table, action=a, **options).fits[0] for a in ("stake", "c=100 * stake"))
    assert numbers(cents) == pytest.approx(numbers(dollars), rel=1e-4)
    assert dollars.freedom == 6 - 3  # aversion, temperature, and the constant that the unit adds


def test_a_curved_policy_gets_a_network():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=6_000)
    edge = 0.6 * np.sin(2.5 * signal)
    # Betting gains the edge, less aversion 0.25 times a variance of about 1, at temperature 0.2.
    bet = rng.random(len(edge)) < 1 / (
        1 + np.exp(-(edge - 0.25 * (1 + edge**2 - 0.3 * edge)) / 0.2)
    )
    log = {"signal": signal, "bet": bet, "gain": bet * rng.normal(edge, 1)}
    result = first(log, episode="row", observe="signal", action="bet", feature="gain")
    assert result.policy == "mlp" and result.fits[0]["aversion"].estimate == pytest.approx(
        0.25, abs=0.1
    )
    linear, network = (p.log_likelihood for p in result.predictions)
    assert network > linear + 0.1


def test_copies_of_one_person_add_nothing_once_clustered():
    some = episodes().select(slice(0, 2_000))
    copies = some.select(np.arange(2_000).repeat(4))
    widths = [np.ptp(numbers(first(e).fits[0])[2]) for e in (some, copies)]
    assert widths[1] > 0.9 * widths[0]  # unclustered, it would halve


def test_a_group_that_cannot_be_fitted_does_not_stop_the_others():
    table = worlds.as_log(episodes())
    table = table.append_column("team", pc.if_else(pc.less(table["trip"], 3), "few", "many"))
    rows = ragirl_ray.infer(table, by="team", risk=RISK, gamma=GAMMA, **worlds.columns(episodes()))
    found = {
        r["expert"]: r
        for r in rows.to_pylist()
        if (r["method"], r["parameter"]) == ("gmm", "aversion")
    }
    assert (found["few"]["verdict"], found["few"]["estimate"]) == ("not identified", None)
    assert found["many"]["verdict"] == "ok"


def test_the_command_writes_its_results_settings_and_hash(tmp_path):
    pyarrow.csv.write_csv(worlds.as_log(episodes()), log := tmp_path / "log.csv")
    words = "--episode trip --step t --observe state --action choice --feature f0 --feature f1"
    words += f" --risk {RISK} --gamma {GAMMA} --fix temperature=0.3"
    command = [sys.executable, "-m", "ragirl_ray.cli", "infer", log, "--out", tmp_path / "out"]
    done = subprocess.run([*command, *words.split()], capture_output=True, text=True)
    assert done.returncode == 0 and "certainty equivalent" in " ".join(done.stdout.split()), done
    rows = list(csv.DictReader((tmp_path / "out/estimates.csv").open()))
    assert float(rows[0]["estimate"]) == pytest.approx(1, abs=0.1) and rows[3]["fixed"] == "true"
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert record["settings"]["gamma"] == GAMMA and len(record["inputs"]["log.csv"]) == 64
    assert (tmp_path / "out/report.html").is_file()
    wrong = subprocess.run(
        [*command, *words.split(), "--fix", "aversion"], capture_output=True, text=True
    )
    assert (
        wrong.returncode == 2
        and "PARAMETER=VALUE" in wrong.stderr
        and "Traceback" not in wrong.stderr
    )
