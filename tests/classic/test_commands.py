import csv
import json
import subprocess
import sys
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

from ragirl_ray.classic.experiments import grid
from ragirl_ray.cli import main
from ragirl_ray.errors import WorkError
from ragirl_ray.sweep.reproduce import reproduce

SWITCH = np.array([[[1.0, 0], [1, 0]], [[0, 1], [0, 1]]])  # action a leads to state a


@pytest.fixture
def classic(tmp_path, monkeypatch):
    def run(command, *options, **arrays):
        np.savez(tmp_path / "in.npz", **arrays)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["ragirl", "classic", *command.split(), *options])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code

    return run


@pytest.fixture
def lp(classic):
    return partial(classic, "lp in.npz --gamma 0.9 --out out")


def columns(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def test_lp_writes_the_reward_and_keeps_an_earlier_one(lp, tmp_path, capsys):
    out = tmp_path / "out"
    for _ in range(2):
        assert lp(transitions=SWITCH, policy=[1.0, 1.0]) == 0
    assert "only optimal one" in capsys.readouterr().out
    assert columns(out / "reward.csv").dtype.names == ("state", "reward")
    assert columns(out / "reward.csv").tolist() == [(0, -1), (1, 1)]
    assert json.loads((out / "reward.json").read_text())["threshold"] == pytest.approx(2)
    assert not (out / "earlier").exists()

    assert lp("--bound", "3", transitions=SWITCH, policy=[0, 0]) == 0
    assert columns(out / "reward.csv").tolist() == [(0, 3), (1, -3)]
    assert columns(out / "earlier/001/reward.csv").tolist() == [(0, -1), (1, 1)]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"transitions": SWITCH}, "no array 'policy'"),
        ({"transitions": np.full((1, 1, 10_001), None), "policy": [0]}, "at most 10,000 states"),
        ({"transitions": SWITCH / 2, "policy": [1, 1]}, "not probabilities"),
        ({"transitions": SWITCH, "policy": [0, 1]}, "infeasible"),
    ],
)
def test_lp_refuses_bad_input_and_writes_nothing(lp, tmp_path, capsys, arrays, message):
    assert lp(**arrays) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("out", "message"), [("runtime_resources/out", "Ray deletes"), ("in.npz", "Cannot write")]
)
def test_lp_refuses_a_folder_that_cannot_keep_results(lp, capsys, out, message):
    assert lp("--out", out, transitions=SWITCH, policy=[1, 1]) == 2
    assert message in capsys.readouterr().err


def test_envelope_reads_a_file_or_simulates_an_expert(classic, tmp_path, capsys):
    # The cost is u^2 or (1 - u)^2, so the best u is the chance given to the second.
    u = np.array([0.7, 0.4])
    costs, slopes = np.c_[u**2, (1 - u) ** 2], 2 * np.c_[u, u - 1][..., None]
    assert classic("envelope in.npz --out own", costs=costs[:1], slopes=slopes[:1]) == 0
    assert columns(tmp_path / "own/chances.csv")[1].tolist() == pytest.approx((1, 0.7, 1), abs=1e-3)
    assert classic("envelope in.npz --out bad", costs=costs, slopes=slopes) == 2
    assert "demonstration 1 optimal" in capsys.readouterr().err
    assert not (tmp_path / "bad").exists()

    assert classic("envelope --demonstrations 5 --out made") == 0
    assert json.loads((tmp_path / "made/envelope.json").read_text())["true corners inside"] == 1
    text = "".join(ElementTree.parse(tmp_path / "made/envelope.svg").getroot().itertext())
    assert all(words in text for words in ("After 5", "true", "recovered"))


def test_reproduce_gives_the_papers_results(tmp_path):
    command = [sys.executable, "-m", "ragirl_ray.cli", "classic", "reproduce", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    cells = columns(tmp_path / "grid.csv")
    assert np.corrcoef((cells["x"] == 4) & (cells["y"] == 4), cells["recovered"])[0, 1] >= 0.95

    cost = columns(tmp_path / "mountain-car.csv")["recovered"]
    assert cost.mean() < 0
    assert cost == pytest.approx(np.full(120, cost.mean()), rel=0.15)

    car = columns(tmp_path / "parking.csv")
    distance = np.abs(car["position"] + 0.52)
    assert car["recovered"][distance < 0.15].min() > car["recovered"][distance > 0.25].max()

    with (tmp_path / "summary.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["experiment"] == "continuous-grid"]
    square = {row["quantity"]: float(row["value"]) for row in rows}
    assert square["share of states with another action"] <= 0.1
    loss = square["value of the expert"] - square["value of the recovered policy"]
    assert loss < 2 * square["standard error of a value"]

    text = "".join(ElementTree.parse(tmp_path / "rewards.svg").getroot().itertext())
    assert text.count(": true") == text.count(": recovered") == 4

    assert len(columns(tmp_path / "envelope.csv")) == 100
    with (tmp_path / "shortfall.csv").open() as file:
        agents = list(csv.DictReader(file))
    assert [row["verdict"] for row in agents] == ["ok"] * 12
    for row in agents:
        truth, estimate, low, high = (float(row[k]) for k in ("truth", "estimate", "low", "high"))
        assert abs(estimate - truth) < high - low < truth


def test_a_failed_experiment_is_named_after_the_others_finish():
    finished = []
    with pytest.raises(WorkError, match="broken failed: ZeroDivisionError: division by zero"):
        finished.extend(name for name, _ in reproduce({"grid": grid.run, "broken": lambda: 1 / 0}))
    assert finished == ["grid"]
