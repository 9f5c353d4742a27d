import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from ragirl_ray.classic.experiments import grid
from ragirl_ray.cli import main
from ragirl_ray.errors import WorkError
from ragirl_ray.sweep.reproduce import reproduce

SWITCH = np.array([[[1.0, 0], [1, 0]], [[0, 1], [0, 1]]])  # action a leads to state a


@pytest.fixture
def lp(tmp_path, monkeypatch):
    def run(*options, **arrays):
        np.savez(tmp_path / "mdp.npz", **arrays)
        monkeypatch.chdir(tmp_path)
        command = "ragirl classic lp mdp.npz --gamma 0.9 --out out"
        monkeypatch.setattr(sys, "argv", [*command.split(), *options])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code

    return run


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
        ({"transitions": SWITCH / 2, "policy": [1, 1]}, "not probabilities"),
        ({"transitions": SWITCH, "policy": [0, 1]}, "infeasible"),
    ],
)
def test_lp_refuses_bad_input_and_writes_nothing(lp, tmp_path, capsys, arrays, message):
    assert lp(**arrays) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("out", "message"), [("runtime_resources/out", "Ray deletes"), ("mdp.npz", "Cannot write")]
)
def test_lp_refuses_a_folder_that_cannot_keep_results(lp, capsys, out, message):
    assert lp("--out", out, transitions=SWITCH, policy=[1, 1]) == 2
    assert message in capsys.readouterr().err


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


def test_a_failed_experiment_is_named_after_the_others_finish():
    finished = []
    with pytest.raises(WorkError, match="broken failed: division by zero"):
        finished.extend(name for name, _ in reproduce({"grid": grid.run, "broken": lambda: 1 / 0}))
    assert finished == ["grid"]
