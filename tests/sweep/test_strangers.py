"""A sweep's folder from somebody else runs nothing."""

import json
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import ragirl_ray
from ragirl_ray.cli import app


def without_spaces(folder):
    """As formats 1 and 2 have it."""
    record = json.loads((folder / "run.json").read_text())
    for env in record["resolved"]["environments"].values():
        env.pop("spaces", None)
    (folder / "run.json").write_text(json.dumps(record | {"format": 2}))


def test_nothing_that_opens_it_imports_what_it_names(foreign):
    run = ragirl_ray.load(foreign)
    expert = run.expert(name := run.results[0].expert)
    assert expert.act(2, 3) in (0, 1) and "trap:Wary" in run.table["risk"].to_pylist()
    assert run.summary() and repr(expert)
    for command in ("status", "report"):
        assert CliRunner().invoke(app, [command, str(foreign)]).exit_code == 0
    assert len(ragirl_ray.infer(foreign / f"episodes/expert={name}", risk="entropic", method="gmm"))
    without_spaces(foreign)
    with pytest.raises(ragirl_ray.InputError, match="name it: expert.ID, env='trap:Coins'"):
        ragirl_ray.load(foreign).expert(name)


def test_an_expert_acts_alike_from_its_stored_spaces_and_its_named_environment(
    moved, job, monkeypatch
):
    name = ragirl_ray.load(moved).results[0].expert
    stored = ragirl_ray.load(moved).expert(name)
    without_spaces(moved)
    monkeypatch.syspath_prepend(job.parent)
    named = ragirl_ray.load(moved).expert(name, env="coins:Coins")
    del sys.modules["coins"]
    chances = [each.probabilities([0, 1, 2], [0, 1, 3]) for each in (stored, named)]
    seen = np.float32([[1, 0, 0, 1], [0, 1, 0, 0.5], [0, 0, 1, -0.5]])
    assert np.array_equal(*chances) and np.array_equal(chances[0], named.policy.probabilities(seen))
