"""Published studies, as their files are, through `ragirl_ray.infer`."""

import csv
import os
from pathlib import Path
from statistics import median

import pytest

import ragirl_ray

DATA = Path(os.environ.get("RAGIRL_DATA", "missing"))
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="RAGIRL_DATA names no folder")


def rows(path, **options):
    """Of the model as it was published."""
    table = ragirl_ray.infer(DATA / path, free="none", **options)
    return {row["parameter"]: row for row in table.to_pylist()}


def test_toms_people_have_the_published_loss_aversion(tmp_path):
    options = {"task": "coin-flips", "action": "respcat", "where": "respcat >= 0"}
    person = "subject=left(file, 6)"
    found = rows("gambles/tom2007", person=person, risk="prospect", out=tmp_path, **options)
    with (tmp_path / "people.csv").open(encoding="utf-8-sig") as file:
        people = [row for row in csv.DictReader(file) if row["parameter"] == "loss-aversion"]
    assert len(people) == 16 and found["loss-aversion"]["verdict"] == "ok"
    assert median(float(row["estimate"]) for row in people) == pytest.approx(1.93, rel=0.05)
    assert found["loss-aversion"]["low"] < 1.93 < found["loss-aversion"]["high"]
    assert found["curvature"]["verdict"] == "not identified"


def test_regulating_lowers_the_loss_aversion_of_sokol_hessners_people():
    options = {"task": "coin-flips-or-sure", "action": "gamble", "person": "subjID"}
    found = rows("gambles/sokol_*.txt", effect="loss-aversion ~ file", risk="prospect", **options)
    effect = found["effect:loss-aversion:file[T.sokol_regulate.txt]"]
    assert effect["verdict"] == "ok" and effect["high"] < 0 and effect["p_value"] < 0.01
    regulating = found["median:loss-aversion:file[sokol_regulate.txt]"]
    assert found["loss-aversion"]["estimate"] == pytest.approx(1.24, rel=0.05)
    assert regulating["estimate"] == pytest.approx(1.01, rel=0.05)


def test_balloon_players_aversion_by_diagnosis():
    options = {"task": "balloons", "action": "pump", "person": "subject", "risk": "entropic"}
    found = rows("bart/pumps.csv", effect="aversion ~ C(diagnosis, 'CONTROL')", **options)
    for diagnosis, known in ("CONTROL", 0.030), ("SCHZ", 0.053):
        row = found[f"median:aversion:diagnosis[{diagnosis}]"]
        assert row["verdict"] == "ok" and row["estimate"] == pytest.approx(known, abs=0.005)
    assert found["spread:aversion"]["estimate"] == pytest.approx(0.053, rel=0.05)
    assert found["aversion"]["reliability"] == pytest.approx(0.91, abs=0.02)


def test_pachurs_older_people_weigh_gains_more_hopefully():
    options = {
        number: [{"chance": f"p{side}1", "pays": f"{side}1"}, {"pays": f"{side}2"}]
        for number, side in ((1, "a"), (0, "b"))
    }
    freed = ["loss-weighting", "loss-elevation"]
    names = ["loss-aversion", "curvature", "weighting", "elevation", "temperature", *freed]
    table = ragirl_ray.infer(
        DATA / "gambles/pachur.csv.gz",
        task={"options": options},
        action="A",
        person="Subject",
        risk="prospect(noise=utility, weights=goldstein-einhorn)",
        free=freed,
        effect=[f"{name} ~ C(Age_group, 'younger')" for name in names],
    )
    effects = {r["parameter"].split(":")[1]: r for r in table.to_pylist() if r["p_value"]}
    assert effects["elevation"]["estimate"] == pytest.approx(0.41, abs=0.1)
    assert effects["elevation"]["p_value"] < 0.01 < 0.2 < effects["curvature"]["p_value"]
    assert effects["temperature"]["estimate"] > 0
