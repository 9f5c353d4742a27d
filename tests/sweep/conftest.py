"""One small job, and one undisturbed run of it that every other run must match."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.sweep.support import Traps, started


def copy_job(folder):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(__file__).with_name("job"), folder, ignore=ignore)
    closes = 100 * np.exp(np.random.default_rng(0).normal(5e-4, 0.01, 300).cumsum())
    days = np.busday_offset("2020-01-01", np.arange(len(closes)))
    rows = (f"{day},{close:.2f}\n" for day, close in zip(days, closes, strict=True))
    (folder / "prices.csv").write_text("Date,Close\n" + "".join(rows))
    return folder / "job.yaml"


@pytest.fixture
def job(tmp_path):
    return copy_job(tmp_path / "job")


@pytest.fixture
def traps(tmp_path_factory):
    return Traps(tmp_path_factory.mktemp("traps"))


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """On one core. The runs that are compared with it have two."""
    home, traps = tmp_path_factory.mktemp("reference"), Traps(tmp_path_factory.mktemp("traps"))
    words = "ragirl", "sweep", copy_job(home / "job"), "--out", "a run", "--cpus", 1
    with started(*words, variables=traps.variables, cwd=home) as sweep:
        first = sweep.stdout.readline()
        sockets = [s for p in [sweep, *sweep.children(True)] for s in p.net_connections()]
        text = first + sweep.stdout.read()
        assert sweep.wait() == 0, text
    listening = {s.laddr.ip for s in sockets if s.status == "LISTEN"}
    return SimpleNamespace(
        out=home / "a run", text=text, listening=listening, visits=traps.visits(), traps=traps
    )


@pytest.fixture
def moved(reference, tmp_path):
    """The finished run, somewhere else."""
    return shutil.copytree(reference.out, tmp_path / "moved")


@pytest.fixture
def foreign(moved, tmp_path, monkeypatch):
    """Its environment and its preference are in a module that is importable from here."""
    for name in ("run.json", "results.jsonl"):
        text = (moved / name).read_text().replace("coins:Coins", "trap:Coins")
        (moved / name).write_text(text.replace('"mean-variance"', '"trap:Wary"'))
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield moved
    assert "trap" not in sys.modules and not (tmp_path / "sprung").exists()
