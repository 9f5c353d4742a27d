"""Sweeps and fits as releases 0.3.0 and 0.4.0 wrote them, all without their reports.

Every later release must open them: never make them again.
"""

import csv
import math
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import ragirl_ray
from ragirl_ray.cli import app
from ragirl_ray.store.results import table_csv


@pytest.fixture
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "folder")


def rows(text):
    return list(csv.DictReader(text.splitlines()))


@pytest.mark.parametrize(
    "folder", ["format-2", "format-2-infer", "format-3", "format-3-infer"], indirect=True
)
def test_the_results_are_those_of_the_table_and_can_be_reported(folder):
    stored = rows((folder / "estimates.csv").read_text())
    opened = rows(table_csv(ragirl_ray.load(folder).table).decode())
    assert [{name: row[name] for name in stored[0]} for row in opened] == stored
    assert CliRunner().invoke(app, ["report", str(folder)]).exit_code == 0


@pytest.mark.parametrize("folder", ["format-2-infer"], indirect=True)
def test_the_population_predicts_and_simulates(folder):
    run = ragirl_ray.load(folder)
    assert len(run.people) == len(rows((folder / "people.csv").read_text())) > 0
    offers = {"person": [0, 0], "gain": [40, 10], "loss": [5, 20]}
    good, bad = run.predict(offers)["p_1"].to_pylist()
    assert good > 0.95 and bad < 0.05 and len(run.simulate()) == 360


@pytest.mark.parametrize("folder", ["format-2"], indirect=True)
def test_the_expert_acts(folder):
    expert = ragirl_ray.load(folder).expert("portfolio")
    width = (*expert.policy.hidden, expert.policy.head)[0].shape[1] - 1
    assert expert.act([0.0] * width, 0) in (0, 1)


@pytest.mark.parametrize("folder", ["format-3-infer"], indirect=True)
def test_a_bias_and_lapses_are_predicted(folder):
    """By the estimates that it printed: a loss aversion of 1.96, and a temperature of 1.226."""
    meant = 1 / (1 + math.exp(2.058 - (15 - 1.96 * 4) / 2 / 1.226))
    (found,) = ragirl_ray.load(folder).predict({"gain": [15], "loss": [4]})["p_1"].to_pylist()
    assert found == pytest.approx(0.8992 * meant + 0.0504, abs=0.005)


@pytest.mark.parametrize("folder", ["format-3"], indirect=True)
def test_a_dense_and_a_recurrent_expert_act(folder):
    run = ragirl_ray.load(folder)
    assert run.expert("cartpole").act([0.0] * 4, 0) in (0, 1)
    assert run.expert("blackjack").act((14, 5, 0), 0) in (0, 1)
