import os
from pathlib import Path

import pyarrow.csv
import pytest

from benchmarks.worlds import BALLOONS, BUSES, bus_dynamics
from ragirl_ray.inference import analyse

DATA = Path(os.environ.get("RAGIRL_DATA", "missing"))
PUBLISHED = {"weight:RC": 9.7558, "weight:theta11": 2.6275}  # Rust (1987), table IX, groups 1-4
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="RAGIRL_DATA names no folder")


def test_rusts_costs_come_back_with_his_transition_model(tmp_path):
    moves = pyarrow.csv.read_csv(DATA / "rust/buses.csv")["bins_since_last"].drop_null().to_numpy()
    dynamics = bus_dynamics(moves, tmp_path / "buses.npz")
    fit = analyse(DATA / "rust/buses.csv", dynamics=dynamics, policy="linear", **BUSES)[0].fits[0]
    assert {name: fit[name].estimate for name in PUBLISHED} == pytest.approx(PUBLISHED, rel=0.05)


@pytest.mark.parametrize("policy", [None, "linear", "table"])
def test_from_the_log_alone_no_ok_interval_misses_them(policy):
    fit = analyse(DATA / "rust/buses.csv", policy=policy, **BUSES)[0].fits[0]
    for name, published in PUBLISHED.items():
        assert fit[name].verdict != "ok" or fit[name].low <= published <= fit[name].high


@pytest.mark.parametrize(("by", "groups"), [(None, 1), ("diagnosis", 4)])
def test_cautious_balloon_players_are_never_confidently_bold_or_extreme(by, groups):
    results = analyse(DATA / "bart/pumps.csv", by=by, **BALLOONS)
    assert len(results) == groups and not any(result.error for result in results)
    for found in (fit["aversion"] for result in results for fit in result.fits):
        assert found.verdict != "ok" or 0 < found.estimate < 0.9
