"""A run folder as release 0.1.0 wrote it. Every later release must open it: never make it again."""

import csv
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from typer.testing import CliRunner

from ragirl_ray.cli import app
from ragirl_ray.store.experts import ExpertFiles
from ragirl_ray.store.folder import Folder
from ragirl_ray.store.output import check_output
from ragirl_ray.store.results import read_results
from ragirl_ray.store.shards import read_shard


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "run")


def test_its_results_are_those_of_its_table(run):
    (result,) = read_results(run)
    rows = list(csv.DictReader((run / "estimates.csv").read_text().splitlines()))
    stored = [estimate.estimate for fit in result.fits for estimate in fit.estimates]
    assert stored == [float(row["estimate"]) if row["estimate"] else None for row in rows]
    assert check_output(run, "sweep").format == 1


def test_its_policy_and_episodes_pass_their_checksums_and_fit_together(run):
    (own,) = (run / "experts").iterdir()
    files = ExpertFiles(Folder(run), own.name)
    policy = files.policy(files.trained().policy)
    episodes = read_shard(pa.BufferReader(files.shard((own / "sample.txt").read_text(), 0)))
    assert (len(episodes), episodes.feature_names) == (120, ("income", "spending"))
    chance = policy.probabilities(episodes.observations)[:, 1]
    assert episodes.actions.mean() == pytest.approx(chance.mean(), abs=0.05)


def test_status_and_report_open_it(run):
    assert "finished (1 done)" in CliRunner().invoke(app, ["status", str(run)]).output
    assert CliRunner().invoke(app, ["report", str(run)]).exit_code == 0
    assert "portfolio" in (run / "report.html").read_text()
