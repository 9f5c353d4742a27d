"""What one undisturbed `ragirl sweep` prints and leaves."""

import csv
import json
import re

import duckdb
import pandas as pd
import pyarrow.dataset as ds
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ragirl_ray.store.results import read_results
from tests.sweep.support import estimates, run


def test_each_expert_has_both_methods_beside_the_truth(reference):
    rows = csv.DictReader(estimates(reference.out).splitlines())
    found = [(row["truth"], row["method"]) for row in rows if row["parameter"] == "aversion"]
    assert found == [(t, m) for t in ("0.1", "0.3", "0.6", "20.0") for m in ("gmm", "girl")]


def test_the_start_says_how_to_watch(reference):
    assert re.search(r"Dashboard: +http://127.0.0.1:\d+", reference.text)
    assert f"tensorboard --logdir '{reference.out}/tune'" in reference.text


def test_the_log_is_plain_progress_lines(reference):
    progress = reference.text.partition("\n\n")[0].splitlines()[4:]
    assert len(progress) >= 12
    assert all(re.match(r"\[ +\d+:\d\d\] (train|sampled|inverted)", line) for line in progress)
    assert not re.search("\x1b|INFO|WARNING|Warning|pid=", reference.text)


def test_each_stage_of_each_expert_is_told(reference):
    order = re.findall(r"\] (trained|sampled|inverted) ", reference.text)
    assert order[:4] == ["trained"] * 4
    assert sorted(order[4:]) == ["inverted"] * 4 + ["sampled"] * 4


def test_local_ray_asks_no_cloud_where_it_is(reference):
    assert reference.traps.requests() == set()


def test_local_ray_listens_on_loopback_only(reference):
    assert reference.listening
    assert reference.listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_one_process_trains_every_expert_and_tasks_never_import_torch(reference):
    assert [visit["stage"] for visit in reference.visits if visit["torch"]] == ["train"]
    assert {visit["stage"] for visit in reference.visits} == {"train", "sample", "invert"}


def test_other_tools_open_the_episodes(reference):
    folder, steps = reference.out / "episodes", 3 * 400 * 4 + 20_400 * 50
    assert ds.dataset(folder, partitioning="hive").count_rows() == steps
    assert pd.read_parquet(folder, columns=["expert"])["expert"].nunique() == 4
    query = "SELECT count(*) FROM read_parquet(?, union_by_name = true)"
    assert duckdb.execute(query, [f"{folder}/*/*.parquet"]).fetchone() == (steps,)


def test_returns_are_those_of_the_stored_episodes_over_all_shards(reference):
    result = read_results(reference.out)[-1]
    rows = pd.read_parquet(reference.out / f"episodes/expert={result.expert}")
    rewards = (rows["feature_profit"] + 7e-5 * rows["feature_turnover"]).astype(float)
    returns = rewards.groupby(rows["episode"]).sum()
    expected = returns.mean(), returns.var(ddof=0), rewards.var(ddof=0)
    assert tuple(result.returns.model_dump().values()) == pytest.approx(expected, rel=1e-4)


def test_tensorboard_has_each_experts_curves(reference):
    for result in read_results(reference.out):
        (trial,) = reference.out.glob(f"tune/*/{result.expert}")
        events = EventAccumulator(str(trial)).Reload()
        for name in ("mean", "variance", "volatility", "entropy", "gradient_norm"):
            steps = [event.step for event in events.Scalars(f"ray/tune/{name}")]
            assert steps == [progress.steps for progress in result.training]


def test_the_record_has_the_resolved_job(reference):
    record = json.loads((reference.out / "run.json").read_text())
    assert record["format"] == 3
    assert record["typed"][:2] == ["ragirl", "sweep"]
    assert record["versions"]["ray"].startswith("2.")
    *_, trading = record["resolved"]["experts"].values()
    assert trading["temperature"] > 0
    assert len(record["resolved"]["environments"][trading["env"]]["options"]["closes"]) == 300


def test_status_and_report_work_on_a_moved_folder(moved):
    status, text = run("ragirl", "status", moved, "--watch")
    assert status == 0
    assert "small: finished (4 done)" in text
    for result in read_results(moved):
        assert re.search(f"{result.expert} +done", text)
    (moved / "report.html").unlink()
    assert run("ragirl", "report", moved)[0] == 0
    assert "small" in (moved / "report.html").read_text()
