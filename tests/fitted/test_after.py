import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from scipy.special import expit, logit
from typer.testing import CliRunner

import ragirl_ray
from ragirl_ray import InputError
from ragirl_ray.cli import app
from ragirl_ray.fitted.saved import Saved
from ragirl_ray.inference import analysis

GRID = {"gain": np.arange(10, 42, 4).repeat(8), "loss": np.tile(np.arange(5, 21, 2), 8)}
LINEAR = {"task": "gains-and-losses", "risk": "mean-variance"}
NEUTRAL = {"fix": {"aversion": 0}}


@pytest.fixture(autouse=True, scope="module")
def _no_report():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "write_report", lambda *_: None)
        yield


def fitted(log, out, **options):
    ragirl_ray.infer(log, out=out, **options)
    return ragirl_ray.load(out)


def estimates(run):
    return {e.parameter: e.estimate for e in run.results[0].fits[0].estimates}


def takes(gain, loss, weight, temperature):
    return expit((np.asarray(gain) - weight * np.asarray(loss)) / 2 / temperature)


def flips(weights, rounds, seed=0):
    """Each person goes through the grid, with their own weight on losses."""
    who = np.arange(len(weights)).repeat(64 * rounds)
    log = {name: np.tile(values, len(weights) * rounds) for name, values in GRID.items()}
    chance = takes(*log.values(), np.array(weights)[who], 2)
    took = np.random.default_rng(seed).random(len(who)) < chance
    return log | {"who": [f"name{i}" for i in who], "took": np.where(took, 1, 0)}


def ragirl(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    """Moved after it was written."""
    home = tmp_path_factory.mktemp("pooled")
    options = {"action": "took", "where": "took >= 0", "cluster": "who"} | LINEAR | NEUTRAL
    fitted(flips([2] * 8, 2), home / "first", **options)
    return ragirl_ray.load(shutil.move(home / "first", home / "moved"))


def test_predictions_are_the_logit_at_the_estimates_in_the_logs_order(pooled):
    found, new = estimates(pooled), {"loss": [30, 1, 7.5], "gain": [50, 3, 12], "id": list("abc")}
    table = pooled.predict(new).to_pydict()
    expected = takes(new["gain"], new["loss"], found["weight:loss"], found["temperature"])
    assert table["p_1"] == pytest.approx(expected) and table["p_0"] == pytest.approx(1 - expected)
    assert list(table) == [*new, "value_0", "value_1", "p_0", "p_1"] and table["id"] == new["id"]


def test_another_task_gives_a_counterfactual(pooled):
    found = estimates(pooled)
    sure = {"options": {"yes": {"pays": {"gain": "gain"}}, "no": {"pays": {"gain": 20}}}}
    chances = pooled.predict(GRID, task=sure)["p_yes"]
    assert chances.to_numpy() == pytest.approx(expit((GRID["gain"] - 20) / found["temperature"]))
    with pytest.raises(InputError, match="pays 'payoff', for which the fit has no weight"):
        pooled.predict(GRID, task="coin-flips")


def test_rows_that_the_fit_would_drop_are_predicted_where_they_can_be(pooled):
    log = {"gain": [10, 20], "loss": [5, 5], "took": [1, -1]}
    assert pooled.predict(log)["p_1"].null_count == 0
    assert pooled.predict(log | {"gain": [10, None]})["p_1"].is_null().to_pylist() == [False, True]


def test_the_folder_keeps_the_design_and_no_choice_or_name(pooled):
    model = Path(pooled.folder.location) / "model"
    design = pyarrow.parquet.read_table(model / "design.parquet")
    assert [name for name in design.column_names if name[0] != " "] == ["gain", "loss"]
    assert not any(b"name0" in path.read_bytes() for path in model.iterdir())


def test_a_simulated_log_follows_the_fit_and_the_seed(pooled):
    log = pooled.simulate(people=5, episodes=6400, set={"weight:loss": 1.5})
    assert log.column_names[:5] == ["who", "episode", "gain", "loss", "took"]
    assert np.bincount(log["who"]).tolist() == [0] + [6400] * 5
    chance = takes(log["gain"], log["loss"], 1.5, estimates(pooled)["temperature"])
    for part in (chance < 0.5, chance >= 0.5):
        assert log["took"].to_numpy()[part].mean() == pytest.approx(chance[part].mean(), abs=0.01)
    assert len(pooled.simulate()) == 8 * 128
    assert pooled.simulate(seed=1) == pooled.simulate(seed=1) != pooled.simulate(seed=2)


def test_the_commands_write_files_and_replace_none(pooled, tmp_path):
    (log := tmp_path / "log.csv").write_text("id;gain;loss;note\n007;10,5;-5,5;=1+1\n")
    ragirl("predict", pooled.folder, log, "--out", out := tmp_path / "out.csv")
    assert out.read_text().splitlines()[1].startswith('007,"10,5","-5,5",\'=1+1,0.')
    for taken, message in ((out, "exists"), (log, "the log itself")):
        with pytest.raises(InputError, match=message):
            ragirl("simulate", pooled.folder, "--design", log, "--out", taken)
    ragirl("simulate", pooled.folder, "--episodes", 3, "--out", out, "--overwrite")
    assert len(pyarrow.csv.read_csv(out)) == 8 * 3


def test_balloons_are_planned_from_the_task_alone_and_fitted_back(tmp_path):
    truth = {"aversion": 0.04, "temperature": 2}
    plan = {"task": "balloons", "risk": "entropic"}
    log = ragirl_ray.simulate(episodes=3000, set=truth, **plan)
    step, pumped, payoff = (log[name].to_numpy() for name in ("step", "action", "payoff"))
    for k in range(1, 4):
        burst = payoff[(step == k) & (pumped == 1)] < 0
        assert burst.mean() == pytest.approx(1 / (12 - k), abs=0.02)
    run = fitted(log, tmp_path, action="action", **plan)
    assert estimates(run) == pytest.approx(truth | {"weight:payoff": 1}, rel=0.1)
    assert run.simulate()["episode"][-1].as_py() == 3000


def test_a_task_that_never_ends_is_watched_as_long_as_its_log_was(tmp_path):
    plan = {"task": "buses", "gamma": 0.9, "risk": "mean-variance"}
    truth = {"weight:RC": 4, "weight:theta11": 20, "temperature": 1}
    with pytest.raises(InputError, match="Give --steps"):
        ragirl_ray.simulate(set=truth, **plan)
    log = ragirl_ray.simulate(set=truth, episodes=10, steps=50, **plan)
    run = fitted(log, tmp_path, action="action", episode="episode", **plan, **NEUTRAL)
    assert np.bincount(run.simulate()["episode"]).tolist() == [0] + [50] * 10


def test_a_task_may_read_no_column(tmp_path):
    task = {"options": {"toss": [{"chance": 0.5, "pays": 4}, {}], "keep": {"pays": 1}}}
    log = {"bet": ["toss", "toss", "toss", "keep"] * 50}
    run = fitted(log, tmp_path, task=task, action="bet", risk="entropic", fix={"aversion": 0})
    assert run.predict(log)["p_toss"][0].as_py() == pytest.approx(0.75, abs=1e-4)
    assert run.simulate().column_names == ["episode", "bet", "payoff"]


def test_each_group_is_predicted_by_its_own_fit(tmp_path):
    run = fitted(flips([1, 3], 4), tmp_path, action="took", by="who", **LINEAR, **NEUTRAL)
    new = {"who": ["name1", "name0", "other"], "gain": [20] * 3, "loss": [10] * 3}
    cautious, bold, unknown = run.predict(new)["p_1"].to_pylist()
    assert cautious < 0.2 and bold > 0.8 and unknown is None
    assert run.simulate()["who"].unique().to_pylist() == ["name0", "name1"]


def test_people_are_predicted_by_their_own_estimates_and_strangers_by_all(tmp_path):
    weights = np.linspace(1, 3, 12)
    run = fitted(flips(weights, 3), tmp_path, action="took", person="who", **LINEAR, **NEUTRAL)
    new = {"who": ["name0", "name11", "stranger"], "gain": [16] * 3, "loss": [12] * 3}
    own = {(row["person"], row["parameter"]): row["estimate"] for row in run.people.to_pylist()}
    *known, stranger = run.predict(new)["p_1"].to_pylist()
    for who, chance in zip(new["who"], known, strict=False):
        assert chance == pytest.approx(
            takes(16, 12, own[who, "weight:loss"], own[who, "temperature"])
        )
    # The median person takes it 12% of the time.
    assert stranger == pytest.approx(takes(16, 12, weights, 2).mean(), abs=0.05)
    shares = run.simulate(people=200).group_by("who").aggregate([("took", "mean")])["took_mean"]
    true = [takes(*GRID.values(), weight, 2).mean() for weight in weights]
    assert np.std(shares) == pytest.approx(np.std(true), rel=0.3)


def test_a_planned_effect_shifts_its_group_and_groups_keep_their_proportions():
    design = {n: np.tile(x, 4) for n, x in GRID.items()} | {"who": np.arange(4).repeat(64)}
    design["arm"] = np.array(["a", "b", "a", "b"]).repeat(64)
    values = {"weight:loss": 1, "effect:weight:loss:arm[T.b]": 2, "temperature": 2}
    plan = {"design": design, "person": "who", "effect": "weight:loss ~ arm", "set": values}
    log = ragirl_ray.simulate(people=102, **plan, **LINEAR)
    for arm, weight in (("a", 1), ("b", 3)):
        took = log.filter(pa.compute.field("arm") == arm)["action"].to_numpy()
        assert len(took) == 51 * 64
        assert took.mean() == pytest.approx(takes(*GRID.values(), weight, 2).mean(), abs=0.02)


def stakes(rows=6000):
    """A safe 1 or a toss for 3 or -1 (`wild`: 5 or -2), by a mean-variance logit."""
    rng = np.random.default_rng(0)
    wild = rng.random(rows) < 0.5
    worth = np.where(wild, 1.5 - 0.1 * 3.5**2, 1 - 0.1 * 2**2) - 1
    tossed = rng.random(rows) < expit(worth / 0.5 + 1)
    prize = np.where(rng.random(rows) < 0.5, 3 + 2 * wild, -1 - wild)
    log = {"market": np.where(wild, "wild", "calm"), "bet": np.where(tossed, "toss", "keep")}
    return log | {"won": np.where(tossed, prize, 1)}, [tossed[wild].mean(), tossed[~wild].mean()]


@pytest.mark.parametrize("method", ["likelihood", "gmm"])
def test_a_fit_of_outcomes_predicts_a_log_that_has_only_some_states(tmp_path, method):
    log, shares = stakes()
    options = {"episode": "row", "observe": "market", "action": "bet", "feature": "won"}
    run = fitted(
        log,
        tmp_path,
        risk="mean-variance(scope=decision)" if method == "likelihood" else "mean-variance",
        method=method,
        **options,
    )
    wild, unseen = run.predict({"market": ["Wild", "zany"]})["p_toss"].to_pylist()
    assert wild == pytest.approx(shares[0], abs=0.01) and unseen is None
    if method == "gmm":
        with pytest.raises(InputError, match="needs a fit by the likelihood"):
            run.simulate()
        return
    new = run.simulate(episodes=20_000).to_pydict()
    calm, tossed = np.array(new["market"]) == "calm", np.array(new["bet"]) == "toss"
    assert tossed[calm].mean() == pytest.approx(shares[1], abs=0.02)
    assert set(np.array(new["won"])[calm & tossed]) == {3, -1}


def test_predictions_on_counted_odds_allow_for_their_noise(tmp_path):
    """Each of 8 markets has its own odds of winning 5, which a few hundred tosses tell roughly."""
    rng, market = np.random.default_rng(0), np.arange(8).repeat(500)
    odds = np.linspace(0.42, 0.58, 8)
    true = expit((10 * odds - 5) / 0.4)
    tossed = rng.random(4000) < true[market]
    won = tossed * np.where(rng.random(4000) < odds[market], 5, -5)
    options = {"episode": "row", "observe": "market", "action": "bet", "feature": "won"}
    options |= {"risk": "mean-variance(scope=decision)", "method": "likelihood", **NEUTRAL}
    run = fitted({"market": market, "bet": 1 * tossed, "won": won}, tmp_path, **options)

    def predicted(**changes):
        return run.predict({"market": np.arange(8)}, set=changes)["p_1"].to_numpy()

    own, chances = run.results[0].fits[0], predicted()
    assert chances == pytest.approx(true, abs=3 * np.sqrt(0.25 / 500))
    assert np.log(np.where(tossed, chances[market], 1 - chances[market])).sum() == pytest.approx(
        own.log_likelihood
    )
    noisier = predicted(temperature=2 * own["temperature"].estimate)
    assert logit(noisier) == pytest.approx(logit(chances) / 2)
    assert predicted(temperature=0) == pytest.approx(1.0 * (chances > 0.5))
    assert predicted(**{"spread:temperature": 1}) != pytest.approx(chances, abs=0.01)
    (tmp_path / "model/policies-0.safetensors").unlink()  # as release 0.3.0 left its folders
    assert 2 * abs(chances - true).max() < abs(predicted() - true).max() < 0.5


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("format-1", r"use load\(DIR\).expert"),
        ("format-1-infer", "0.2.0.*Run `ragirl infer` again"),
    ],
)
def test_a_folder_of_the_last_release_opens_and_says_what_it_lacks(name, message):
    old = ragirl_ray.load(folder := Path(__file__).parents[1] / "store" / name)
    stored = pyarrow.csv.read_csv(folder / "estimates.csv")
    assert old.table["estimate"] == stored["estimate"] and "aversion" in old.summary().lower()
    for later in (old.simulate, lambda: old.predict(GRID)):
        with pytest.raises(InputError, match=message):
            later()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": {"weight:loss": 2}}, "--set temperature=VALUE"),
        ({"set": {"weight:loss": 2, "temperature": 1, "averson": 1}}, "Did you mean 'aversion'"),
        ({"people": 0}, "--people takes a whole number from 1"),
        ({"set": {"weight:loss": 2, "temperature": 1}, "people": 10**9}, "at most 20,000,000"),
    ],
)
def test_a_bad_plan_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        ragirl_ray.simulate(design=GRID, **LINEAR, **options)


def test_how_to_read_a_design_is_refused_without_one(pooled):
    with pytest.raises(InputError, match="--where says how to read a --design"):
        pooled.simulate(where="gain > 20")


def test_a_group_that_was_not_fitted_does_not_hide_the_others_preference(pooled):
    saved = Saved.open(pooled.folder)
    (result,) = saved.results
    blank = result.fits[0].model_copy(update={"risk": "entropic"})
    failed = result.model_copy(update={"error": "Too few.", "fits": [blank]})
    found = replace(saved, results=[failed, result]).fits("mean-variance")
    assert [number for number, _, _ in found] == [1]
