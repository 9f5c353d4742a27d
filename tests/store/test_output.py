"""Claiming an output folder, and the results files in it."""

import csv
import json
import math
import os
import time
from pathlib import PureWindowsPath

import pytest
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from ragirl_ray.errors import InputError, WorkError
from ragirl_ray.estimates import Estimate, Fit, Result
from ragirl_ray.store.folder import DiskFull, Folder
from ragirl_ray.store.output import check_output, claim
from ragirl_ray.store.record import RunRecord, read_record
from ragirl_ray.store.results import read_results, write_results
from ragirl_ray.store.status import Status, read_status, write_status


def result(expert="all", value=-1.5):
    row = Estimate(parameter="aversion", estimate=value, low=-math.inf, high=math.inf)
    return Result(
        expert=expert, policy="table", fits=[Fit(risk="r", method="gmm", estimates=[row])]
    )


def record(command="infer", **settings):
    return RunRecord(command=command, title="title", settings=settings)


def test_results_come_back_whole_and_in_order(tmp_path):
    results = [result(name) for name in ("b", "../a", "é\n\u2028,", "B")]
    write_results(tmp_path, results)
    assert read_results(tmp_path) == results


def test_text_cannot_run_as_a_formula_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    write_results(tmp_path, map(result, [*formulas, "-3", "a=b"]))
    with (tmp_path / "estimates.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["expert"] for row in rows] == [f"'{text}" for text in formulas] + ["-3", "a=b"]
    assert [float(rows[0][k]) for k in ("low", "estimate", "high")] == [-math.inf, -1.5, math.inf]


@pytest.mark.parametrize("name", ["notes.txt", "run.json", "estimates.csv"])
def test_a_strangers_folder_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(InputError, match="not a ragirl run"), claim(tmp_path, record()):
        pass
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [(name, '{"mine": 1}')]


def test_a_file_and_another_commands_folder_are_refused(tmp_path):
    with claim(tmp_path, record("sweep")):
        pass
    with pytest.raises(InputError, match="ragirl sweep"), claim(tmp_path, record()):
        pass
    with pytest.raises(InputError, match="is a file"), claim(tmp_path / "run.json", record()):
        pass
    with pytest.raises(InputError, match="run.json/a"), claim(tmp_path / "run.json/a", record()):
        pass


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": 99, "versions": {"ragirl-ray": "9"}}))
    with pytest.raises(InputError, match="format 99.*ragirl-ray 9"):
        read_record(tmp_path)


def test_only_results_that_would_change_are_shelved(tmp_path):
    for gamma in (0.5, 0.5, 0.7, 0.9):
        with claim(tmp_path, record(gamma=gamma)) as folder:
            write_results(folder, [result(value=gamma)])
    places = [*sorted(tmp_path.glob("earlier/*")), tmp_path]
    assert [read_record(place).settings["gamma"] for place in places] == [0.5, 0.7, 0.9]
    assert [read_results(place) for place in places] == [[result(value=g)] for g in (0.5, 0.7, 0.9)]


def test_one_writer_at_a_time(tmp_path):
    with claim(tmp_path, record()), pytest.raises(InputError, match="Another ragirl command"):
        check_output(tmp_path, "infer")


@pytest.mark.parametrize(
    "out",
    ["", "file/out", "loop", "x" * 300, "a\0b", "~nobody-here/out", "/proc/out", "run", "s3://"],
)
def test_an_unusable_folder_is_refused_by_the_first_check(tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with claim("run", record()):
        (tmp_path / "run/estimates.csv").mkdir()
    with pytest.raises(InputError):
        check_output(out, "infer")


def test_the_first_check_leaves_nothing(tmp_path):
    assert check_output(tmp_path / "a/b", "infer") is None
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("number", "kind"), [(28, DiskFull), (5, WorkError)])
def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch, number, kind):
    def fail(_):
        raise OSError(number, os.strerror(number))

    (folder := Folder(tmp_path)).write("a/file", b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(kind, match="a/file"):
        folder.write("a/file", b"new")
    assert folder.names(recursive=True) == ["a/file"]
    assert folder.read("a/file") == b"old"


def test_a_run_whose_driver_is_silent_is_stopped(tmp_path, monkeypatch):
    write_status(Folder(tmp_path), Status(title="title"))
    assert read_status(tmp_path).state == "running"
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert read_status(tmp_path).state == "stopped"


@pytest.mark.parametrize("typed", [r"C:\Users\me\run", "file:///C:/Users/me/run"])
def test_a_windows_path_is_claimed_and_listed(tmp_path, monkeypatch, typed):
    """Windows resolves a path to backslashes, and Arrow lists it with forward slashes."""

    class OnWindows(PureWindowsPath):
        expanduser = resolve = lambda path: path

    monkeypatch.chdir(tmp_path)  # where C: is an ordinary folder
    with monkeypatch.context() as patch:
        patch.setattr("ragirl_ray.store.folder.Path", OnWindows)
        assert (location := Folder(typed).location) == "C:/Users/me/run"
    disk = SubTreeFileSystem(str(tmp_path), LocalFileSystem())
    monkeypatch.setattr("ragirl_ray.store.folder._absolute", lambda _: location)
    monkeypatch.setattr(Folder, "filesystem", disk)
    for _ in range(2):
        with claim(typed, record()) as folder:
            folder.write("model/a", b"")
    assert folder.names(recursive=True) == [".lock", "model/a", "run.json", "written.json"]
