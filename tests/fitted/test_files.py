"""What predict and simulate read and write: nothing is lost, altered, run or given away."""

import csv
import shutil
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import ragirl_ray
from ragirl_ray import InputError
from ragirl_ray.inference import analysis, design
from ragirl_ray.inference.options import Options
from ragirl_ray.inference.reading import read_evidence
from ragirl_ray.spreadsheet import guarded, unguarded
from tests.fitted.test_after import GRID, LINEAR, NEUTRAL, flips, ragirl

OPTIONS = {"action": "took", "cluster": "who"} | LINEAR | NEUTRAL


@pytest.fixture(autouse=True, scope="module")
def _no_report():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "write_report", lambda *_: None)
        yield


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    ragirl_ray.infer(flips([2] * 4, 1), out=(out := tmp_path_factory.mktemp("fit")), **OPTIONS)
    return out


def rows_of(path):
    return list(csv.reader(path.read_text().splitlines()))


@pytest.mark.parametrize("log", ["logs", "logs/*.csv", "logs/**", "linked", "logs/old/a.csv"])
@pytest.mark.parametrize("out", ["logs/a.csv", "file://{}/logs/a.csv", "~/linked/a.csv", "b.csv"])
def test_no_file_that_is_read_is_overwritten(fit, tmp_path, monkeypatch, log, out):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "logs/old").mkdir(parents=True)
    (data := tmp_path / "logs/a.csv").write_text(text := "gain,loss\n20,10\n")
    (tmp_path / "linked").symlink_to("logs")
    (tmp_path / "b.csv").symlink_to(data)
    (tmp_path / "logs/old/a.csv").hardlink_to(data)
    for command in (("predict", fit, log), ("simulate", fit, "--design", log)):
        with pytest.raises(InputError, match="the log itself"):
            ragirl(*command, "--out", out.format(tmp_path), "--overwrite")
    assert data.read_text() == text


@pytest.mark.parametrize("name", ["estimates.csv", "model/design.parquet"])
def test_no_file_of_a_run_is_overwritten(fit, tmp_path, name):
    other = shutil.copytree(fit, tmp_path / "other")
    for run in (fit, other):
        with pytest.raises(InputError, match="folder of a ragirl run"):
            ragirl("simulate", fit, "--out", run / name, "--overwrite")
    assert (fit / name).read_bytes() == (other / name).read_bytes()


def test_an_overwritten_file_keeps_its_mode(fit, tmp_path):
    (out := tmp_path / "private.csv").write_text("old")
    out.chmod(0o600)
    ragirl("simulate", fit, "--out", out, "--overwrite")
    assert out.stat().st_mode & 0o777 == 0o600 and len(rows_of(out)) == 4 * 64 + 1


def test_predictions_stand_beside_the_cells_as_they_were_typed(fit, tmp_path):
    (log := tmp_path / "log.csv").write_text(
        ",who,gain,loss,well,phone,code,dose,note,sign,rt\n"
        '1,1.1,20,10.0,1E3,+15550100,(1),"-2,10",None,+,\n'
        '2,1.10,20.5,7.5,2E5,+15550101,(2),"2,1",5,\'=A1,3\n'
    )
    ragirl("predict", fit, log, "--out", out := tmp_path / "out.csv")
    assert [row[:-4] for row in rows_of(out)] == rows_of(log)
    table = ragirl_ray.load(fit).predict(log).to_pydict()
    assert [table[name] for name in ("gain", "loss", "rt")] == [[20, 20.5], [10, 7.5], [None, 3]]
    for name, *cells in list(zip(*rows_of(log), strict=True))[4:9]:
        assert table[name] == cells
    assert table["who"] == ["1.1", "1.10"]
    assert ragirl_ray.load(fit).predict(GRID | {"id": ["1"] * 64})["id"].type == pa.string()


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(
    "labels", [("+", "-"), ("=go", "@stay"), ("+1 card", "-x"), ("NA", "none"), ("007", "'+a")]
)
def test_what_simulate_writes_infer_reads(tmp_path, labels, suffix):
    toss, keep = labels
    task = {"options": {toss: [{"chance": 0.5, "pays": "prize"}, {}], keep: {"pays": 2.125}}}
    plan = {"task": task, "risk": "entropic"}
    truth = {"design": {"prize": np.arange(200) % 8}, "set": {"temperature": 1}}
    log = ragirl_ray.simulate(**plan, **truth)
    ragirl_ray.infer(log, action="action", out=tmp_path / "fit", **plan, **NEUTRAL)
    ragirl("simulate", tmp_path / "fit", "--out", out := tmp_path / f"new{suffix}")
    read = ragirl_ray.infer(out, action="action", **plan, **NEUTRAL)
    same = ragirl_ray.load(tmp_path / "fit").simulate()
    assert read == ragirl_ray.infer(same, action="action", **plan, **NEUTRAL)


def test_only_what_a_spreadsheet_would_run_is_guarded_and_the_guard_comes_off():
    plain = ["+", "-", "+/-", "-1e-3", "-2,10", "+15550100", "-5%", "'tis", "'+1", "a=b"]
    runs = ["=1+1", "+A1", "-1+2", "@SUM(1)", " =1", "\t1", "-1\n=2", "+cmd|' /C x'!A0", "'=1"]
    assert list(map(guarded, plain + runs)) == plain + [f"'{text}" for text in runs]
    assert [unguarded(guarded(text)) for text in plain + runs] == plain + runs


def test_a_module_that_a_folder_names_is_imported_only_for_a_caller_who_names_it(
    fit, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "their_own.py").write_text(
        "from ragirl_ray.risk.mean_variance import MeanVariance\nclass Theirs(MeanVariance): pass\n"
    )
    results = shutil.copytree(fit, tmp_path / "fit") / "results.jsonl"
    results.write_text(results.read_text().replace("mean-variance", "their_own:Theirs"))
    run = ragirl_ray.load("fit")
    assert run.summary() and len(run.table)
    ragirl("report", "fit")
    uses = run.simulate, lambda: run.predict(GRID), lambda: ragirl_ray.recover("fit", out="new")
    for use in uses:
        with pytest.raises(InputError, match="give --risk their_own:Theirs"):
            use()
    assert "their_own" not in sys.modules
    assert run.predict(GRID, risk="their_own:Theirs") == ragirl_ray.load(fit).predict(GRID)


def test_the_stored_design_is_the_same_whoever_has_which_name(tmp_path):
    log = flips([2] * 6, 1)
    log["gain"] = log["gain"] + np.arange(6).repeat(64)  # each person has trials of their own
    stored = []
    for names in ("abcdef", "fbdace"):
        ragirl_ray.infer(log | {"who": np.repeat(list(names), 64)}, out=tmp_path / names, **OPTIONS)
        stored.append(pyarrow.parquet.read_table(tmp_path / names / "model/design.parquet"))
    assert stored[0] == stored[1]
    assert np.array(stored[0][design.PERSON]).tolist() == np.arange(6).repeat(64).tolist()
    own = np.array(stored[0]["gain"]).reshape(6, 64) - GRID["gain"]
    assert sorted(own.tolist()) == [[shift] * 64 for shift in range(6)] != own.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": "auto"}, "gamma is a number"),
        ({"where": 1}, "where takes text"),
        ({"action": 3}, "action takes text"),
        ({"person": "who", "effect": [1]}, "effect takes text"),
        ({"task": "~no-such-user/x.yaml"}, "no task file ~no-such-user"),
        ({"out": "~no-such-user/x"}, "Cannot use the folder"),
        ({}, "no file or folder of tables at ~no-such-user"),
    ],
)
def test_an_option_of_the_wrong_kind_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        ragirl_ray.infer("~no-such-user/x.csv", **OPTIONS | options)


def test_ragirls_own_output_in_a_folder_of_logs_is_not_taken_for_choices(fit, tmp_path):
    for who in range(2):
        log = pa.table(flips([2] * 2, 1)).slice(64 * who, 64)
        pyarrow.csv.write_csv(log, tmp_path / f"sub{who}.csv")
    clean = ragirl_ray.infer(tmp_path, out=tmp_path / "run", **OPTIONS)
    for suffix in ("csv", "parquet"):
        ragirl("simulate", fit, "--people", 9, "--out", tmp_path / f"{suffix}-new.{suffix}")
        ragirl("predict", fit, tmp_path, "--out", tmp_path / f"{suffix}-chances.{suffix}")
    assert ragirl_ray.infer(tmp_path, out=tmp_path / "run", **OPTIONS) == clean
    files = ragirl_ray.load(tmp_path / "run").record.files
    assert list(files.values()) == [64, 64, 0, 0, 0, 0, 0] and "run" in files
    assert len(ragirl_ray.load(fit).predict(tmp_path / "csv-n*")) == 9 * 64  # alone, it is meant


@pytest.mark.parametrize(
    "model", [LINEAR, {"episode": "row", "feature": "gain", "observe": "loss"}]
)
def test_each_group_counts_its_own_rows_kept(model):
    log = flips([2, 2], 1) | {"rt": np.r_[np.arange(64), np.arange(64) + 6]}
    options = Options.of(action="took", by="who", where="rt >= 10", **model)
    groups = read_evidence(log, options).groups.values()
    assert [[f.sentence for f in each.findings if "--where" in f.sentence] for each in groups] == [
        [f"--where keeps {kept} of this group's 64 rows."] for kept in (54, 60)
    ]
