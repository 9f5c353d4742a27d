"""A book's hidden costs must not pass for an attitude to risk."""

import numpy as np
import pytest

from benchmarks import traders
from ragirl_ray.inference import analyse
from ragirl_ray.report.summary import describe
from tests.inference.departures.choosers import (
    SEEDS,
    fit_of,
    holds,
)

BOOK = {"action": "w", "exogenous": "ret", "feature": "pnl=w*ret", "risk": "mean-variance"}


def test_a_books_interval_allows_for_a_cost_of_holding():
    logs = [traders.timer(np.random.default_rng(seed), 4000) for seed in SEEDS]
    for log in logs:
        variance = traders.AVERSION * log["vol"] ** 2
        log["w"] *= variance / (variance + variance.mean())
    options = BOOK | {"observe": ["mu", "vol"]}
    default = [fit_of(log, **options)["aversion"] for log in logs]
    assert sum(holds(row, traders.AVERSION) for row in default) >= 17
    for row, log in sorted(zip(default, logs, strict=True), key=lambda p: -p[0].estimate)[:5]:
        named = fit_of(log, **options, free="none")["aversion"]
        assert named.low > traders.AVERSION and named.estimate == pytest.approx(row.estimate, 1e-3)


def test_a_steady_book_may_owe_all_its_caution_to_a_cost_and_the_summary_says_so():
    log = {"w": np.ones(20_000), "ret": np.random.default_rng(0).normal(0.001, 0.01, 20_000)}
    result, named = analyse(log, **BOOK)[0], fit_of(log, **BOOK, free="none")["aversion"]
    row = result.fits[0]["aversion"]
    assert row.verdict == "ok" and row.ends == pytest.approx((0, named.high), rel=0.03, abs=1e-9)
    assert "could also be 0, given a cost of holding" in describe(result)
    assert f"{named.low:.3g} to {named.high:.3g}" in describe(result)
    ruled_out = fit_of(log, **BOOK, fix={"weight:holding": 0, "weight:limit": 0})["aversion"]
    assert ruled_out.ends == pytest.approx(named.ends, rel=0.01)
