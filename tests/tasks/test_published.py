"""Known answers from real choices, each by one command on the file as it is."""

import os
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import ragirl_ray
from ragirl_ray.cli import app
from ragirl_ray.inference import analysis

DATA = Path(os.environ.get("RAGIRL_DATA", "missing"))
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="RAGIRL_DATA names no folder")

NEUTRAL = "--risk mean-variance --fix aversion=0"
# Biogeme publishes the Swissmetro logit, and Rust (1987, table IX) the buses. The other two are
# from separate maximum-likelihood fits of the same models.
ANSWERS = {
    "gambles/tom2007": (
        "--task gains-and-losses --action respcat --where 'respcat >= 0' "
        f"--cluster 'subject=left(file, 6)' {NEUTRAL}",
        {"weight:loss": 1.953, "temperature": 3.39},
        -1821.5,
    ),
    "gambles/sokol_attend.txt": (
        "--task coin-flips-or-sure --action gamble --cluster subjID "
        "--risk 'prospect(noise=utility)' --fix weighting=1",
        {"loss-aversion": 1.115, "curvature": 0.832, "temperature": 1 / 1.147},
        -2214.1,
    ),
    "travel/swissmetro.dat": (
        "--task swissmetro --action CHOICE --where 'PURPOSE in (1, 3) and CHOICE <> 0' "
        f"--fix temperature=1 {NEUTRAL}",
        {"weight:time": -1.278, "weight:cost": -1.084, "weight:train": -0.701}
        | {"weight:car": -0.155},
        -5331.252,
    ),
    "rust/buses.csv": (
        f"--task buses --action replaced --gamma 0.9999 --fix temperature=1 {NEUTRAL}",
        {"weight:RC": 9.7558, "weight:theta11": 2.6275},
        -300.25,
    ),
}
# The buses call for no departure, so their default fit is the published one too.
CASES = [(log, "--free none") for log in ANSWERS] + [("rust/buses.csv", "")]


@pytest.mark.parametrize(("log", "free"), CASES)
def test_the_pooled_answer_comes_back_to_three_figures(log, free, tmp_path, monkeypatch):
    monkeypatch.setattr(analysis, "write_report", lambda *_: None)
    options, expected, height = ANSWERS[log]
    words = ["infer", str(DATA / log), *shlex.split(f"{options} {free}"), "--out", str(tmp_path)]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    (fit,) = ragirl_ray.load(tmp_path).results[0].fits
    assert {name: fit[name].estimate for name in expected} == pytest.approx(expected, rel=3e-3)
    assert {name: fit[name].verdict for name in expected} == dict.fromkeys(expected, "ok")
    assert fit.log_likelihood == pytest.approx(height, abs=0.06)
