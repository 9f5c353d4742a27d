"""Folders as releases 0.2.0 and 0.3.1 wrote them, without their reports and training state.

Each `answers.json` holds what that release itself did with them. Never make them again.
"""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ragirl_ray
from ragirl_ray.readers.logs import Columns, read_log
from ragirl_ray.store.results import table_csv

RELEASES = sorted(Path(__file__).parent.glob("release-*"))
FOLDERS = [folder for release in RELEASES for folder in sorted(release.glob("*/"))]


def answers(kind, name):
    return [
        pytest.param(release, answer, id=f"{release.name}-{answer[name]}")
        for release in RELEASES
        for answer in json.loads((release / "answers.json").read_text()).get(kind, [])
    ]


def opened(folder, tmp_path):
    return ragirl_ray.load(shutil.copytree(folder, tmp_path / "folder"))


def rows(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def cells(table):
    return list(csv.DictReader(table_csv(table).decode().splitlines()))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_every_stored_cell_comes_back(folder, tmp_path):
    run = opened(folder, tmp_path)
    held = [row for result in run.results for fit in result.fits for row in fit.estimates]
    stored = rows(folder / "estimates.csv")
    signless = {r.expert for r in run.results if r.unsigned is not r}
    for before, now, row in zip(stored, cells(run.table), held, strict=True):
        assert before["estimate"] == ("" if row.estimate is None else str(row.estimate))
        # Tables now withhold the weights where the reward's sign is open.
        withheld = before["expert"] in signless and row.parameter.startswith("weight:")
        assert withheld or before.items() <= now.items()
    if (folder / "people.csv").exists():
        people = zip(rows(folder / "people.csv"), cells(run.people), strict=True)
        assert all(before.items() <= now.items() for before, now in people)
    assert run.summary()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_episode_is_read(release):
    for shards in (release / "sweep/episodes").iterdir():
        (episodes,) = read_log(shards, Columns()).groups.values()
        assert len(episodes) == 40


@pytest.mark.parametrize(("release", "answer"), answers("acts", "expert"))
def test_an_expert_acts_as_it_did(release, answer, tmp_path):
    expert = opened(release / "sweep", tmp_path).expert(answer["expert"])
    seen, steps = np.array(answer["observations"], np.float32), answer["steps"]
    if "probabilities" in answer:
        assert np.allclose(expert.probabilities(seen, steps), answer["probabilities"], atol=1e-5)
        return
    # The stored quartiles are of 4,000 draws, so their standard error is about 0.025.
    expert = replace(expert, rng=np.random.default_rng(0))
    drawn = expert.act(np.tile(seen, (4000, 1)), np.tile(steps, 4000)).reshape(4000, len(steps))
    assert np.allclose(np.quantile(drawn, [0.25, 0.5, 0.75], 0).T, answer["quartiles"], atol=0.12)
    assert np.abs(drawn).max() <= 2  # Pendulum's bounds


@pytest.mark.parametrize(("release", "answer"), answers("predictions", "folder"))
def test_a_fit_predicts_as_it_did(release, answer, tmp_path):
    found = opened(release / answer["folder"], tmp_path).predict(answer["log"])
    for name, chances in answer["columns"].items():
        assert found[name].to_pylist() == pytest.approx(chances, abs=1e-5)
