"""The gradient method on real decisions."""

import os
from pathlib import Path

import pyarrow.csv
import pytest

from benchmarks.worlds import BALLOONS, BUSES, bus_dynamics
from ragirl_ray.inference import analyse

DATA = Path(os.environ.get("RAGIRL_DATA", "missing"))
PUBLISHED = {"weight:RC": 9.7558, "weight:theta11": 2.6275}  # Rust (1987), table IX, groups 1-4
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="RAGIRL_DATA names no folder")


def gmm(path, **options):
    return analyse(DATA / path, method="gmm", **options)[0].fits[0]


def test_rusts_costs_come_back_with_his_transition_model(tmp_path):
    moves = pyarrow.csv.read_csv(DATA / "rust/buses.csv")["bins_since_last"].drop_null().to_numpy()
    dynamics = bus_dynamics(moves, tmp_path / "buses.npz")
    fit = gmm("rust/buses.csv", dynamics=dynamics, policy="linear", **BUSES)
    for name, published in PUBLISHED.items():
        assert fit[name].estimate == pytest.approx(published, rel=0.05)
        assert fit[name].verdict == "ok" and fit[name].low < published < fit[name].high


def test_from_the_log_alone_they_are_bounded_but_rest_on_untried_actions():
    fit = gmm("rust/buses.csv", **BUSES)
    assert "rough-odds" in [finding.code for finding in fit.findings]
    for name, published in PUBLISHED.items():
        assert fit[name].verdict == "not identified"
        assert -5 < fit[name].low < published < fit[name].high < 30


def test_pooled_balloon_players_are_no_single_mean_variance_expert():
    found = gmm("bart/pumps.csv", risk="mean-variance", **BALLOONS)["aversion"]
    assert found.verdict == "misfit" and 0.005 < found.estimate < 0.03


def test_a_fit_in_which_winning_is_bad_is_never_a_finding():
    (result,) = analyse(
        DATA / "gambles/sokol_regulate.txt",
        episode="row",
        observe=["gain", "loss", "cert"],
        action="gamble",
        cluster="subjID",
        feature=["won=greatest(outcome, 0)", "lost=least(outcome, 0)"],
        risk="mean-variance",
    )
    assert not any(
        row.verdict == "ok" and not row.fixed for fit in result.fits for row in fit.estimates
    )
    assert next(fit for fit in result.fits if fit.method == "gmm").freedom > 5
