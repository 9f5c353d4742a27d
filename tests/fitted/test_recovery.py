import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from scipy.special import expit
from typer.testing import CliRunner

import ragirl_ray
from ragirl_ray.cli import app
from ragirl_ray.estimates import Estimate
from ragirl_ray.fitted.recovery import Refit, advice, replicate, scored
from ragirl_ray.fitted.simulation import Size
from ragirl_ray.fitted.study import study_of
from ragirl_ray.store.results import table_csv
from ragirl_ray.sweep.cluster import connect

GRID = {"gain": np.arange(10, 42, 4).repeat(8), "loss": np.tile(np.arange(5, 21, 2), 8)}
PLAN = {"task": "gains-and-losses", "risk": "mean-variance", "fix": {"aversion": 0}}
TRUTH = {"weight:loss": 2, "temperature": 2}


def rows(table):
    return {row["parameter"]: row for row in table.to_pylist()}


def test_the_error_is_the_logits_own():
    """The Cramer-Rao bound, from the logit's information matrix."""
    study = study_of(design=GRID, set=TRUTH, **PLAN)
    found = rows(scored(study, [replicate(study, Size(episodes=1280), 0, n) for n in range(25)]))
    index = (GRID["gain"] - 2 * GRID["loss"]) / 4
    slopes = np.array([-GRID["loss"] / 4, -index / 2])
    information = 20 * (slopes * expit(index) * expit(-index)) @ slopes.T
    for name, error in zip(TRUTH, np.sqrt(np.diag(np.linalg.inv(information))), strict=True):
        assert found[name]["rmse"] == pytest.approx(error, rel=0.4)
        assert found[name]["width"] == pytest.approx(2 * 1.96 * error, rel=0.1)
    assert list(found) == list(TRUTH) and found["weight:loss"]["ok"] == 1


def test_holding_a_parameter_at_a_wrong_value_shows_as_bias():
    study = study_of(design=GRID, set=TRUTH | {"aversion": 0.03}, free="none", **PLAN)
    found = rows(scored(study, [replicate(study, Size(episodes=6400), 0, 0)]))["weight:loss"]
    assert found["bias"] > 0.3 and found["coverage"] == 0


def test_a_planned_mixture_is_fitted_as_one_and_scored_type_by_type():
    types = {"type:1:weight:loss": 1.2, "type:2:weight:loss": 2.6, "type:1:share": 0.6}
    study = study_of(design=GRID, set=types | {"temperature": 2, "spread:weight:loss": 0.1}, **PLAN)
    refits = replicate(study, Size(people=40), 0, 0)
    found = rows(scored(study, [refits]))
    for name, truth in (types | {"type:2:share": 0.4, "type:2:temperature": 2}).items():
        assert found[name]["truth"] == pytest.approx(truth)
        assert abs(found[name]["bias"]) < found[name]["width"] < truth
    swapped = {"type:2:weight:loss": 1.2, "type:1:weight:loss": 2.6, "temperature": 2}
    again = rows(scored(study_of(design=GRID, set=swapped, **PLAN), [refits]))
    assert again["type:2:weight:loss"]["bias"] == found["type:1:weight:loss"]["bias"]


def test_scores_and_advice_follow_from_the_intervals():
    study = study_of(design=GRID, task="coin-flips", set={"loss-aversion": 1.5, "temperature": 1})

    def refit(estimate, low, high):
        row = Estimate(parameter="loss-aversion", estimate=estimate, low=low, high=high)
        return [Refit(expert="all", estimates=[row], people=30, rows=3000)]

    kinds = [refit(1.6, 1.2, 2), refit(1.2, 0.9, 1.4), refit(1.9, 1.1, 3), refit(None, None, None)]
    table = scored(study, kinds * 100)
    expected = {"bias": 0.2 / 3, "rmse": (0.26 / 3) ** 0.5, "coverage": 2 / 3, "power": 0.5}
    assert {name: table[name][0].as_py() for name in expected} == pytest.approx(expected)
    size, verdict = advice(table, kinds * 100)
    assert "30 people with 100 choices each" in size
    assert "not enough" in verdict and "roughly 62 people" in verdict  # 30 * (2.8 / 1.96) ** 2


def test_ray_gives_what_one_process_does_and_resumes(tmp_path):
    pyarrow.csv.write_csv(pa.table(GRID), design := tmp_path / "design.csv")
    words = ["recover", "--task", "gains-and-losses", "--design", str(design), "--people", "3"]
    words += ["--set", "weight:loss=2", "--set", "temperature=2", "--fix", "aversion=0"]
    out, plan = tmp_path / "out", PLAN | {"design": design, "set": TRUTH}
    with connect(cpus=2):
        ragirl_ray.recover(out=out, replications=3, people=3, **plan)
        first, *others = sorted(out.glob("replications/*/*.json"))
        first.write_text("damaged")
        written = [path.stat().st_mtime_ns for path in others]
        said = CliRunner().invoke(app, [*words, "--out", str(out), "--replications", "5"])
    assert said.exit_code == 0 and "5 simulated studies of 3 people" in said.output, said.output
    assert written == [path.stat().st_mtime_ns for path in others]
    study = study_of(**plan)
    alone = scored(study, [replicate(study, Size(people=3), 0, number) for number in range(5)])
    assert (out / "recovery.csv").read_bytes() == table_csv(alone)
    assert len(list(out.glob("earlier/*/recovery.csv"))) == 1


@pytest.mark.parametrize(
    ("name", "null"), [("discount", 1), ("elevation", 1), ("loss-curvature", 0.8)]
)
def test_a_departure_is_told_from_its_own_neutral_value(name, null):
    values = {"curvature": 0.8, "temperature": 1, name: 0.9}
    study = study_of(design=GRID, task="coin-flips", risk="prospect", set=values)
    row = Estimate(parameter=name, estimate=0.9, low=0.7, high=1)
    (found,) = scored(study, [[Refit(expert="all", estimates=[row], people=1, rows=9)]]).to_pylist()
    assert (found["null"], found["power"]) == (null, 0)
