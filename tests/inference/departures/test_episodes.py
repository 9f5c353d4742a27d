"""A discount or an omitted cost must not pass for an attitude to risk."""

import numpy as np
import pytest

import ragirl_ray
from ragirl_ray.inference import analyse
from tests.inference.departures.choosers import (
    SEEDS,
    SHOP,
    fit_of,
    freed,
    holds,
    orchard,
    shop,
)


@pytest.mark.parametrize(
    ("name", "truth", "value"),
    [("discount", {"gamma": 0.5}, 0.5), ("weight:stock", {"holding": 0.8}, -0.8)],
)
def test_a_discount_or_an_omitted_cost_is_found(name, truth, value):
    """The two act alike here, so the other is held. One of them is tried among the rest."""
    rule = dict.fromkeys(["lapse", "bias:0", "bias:1", "bias:2"], 0)
    other = {"fix": {"weight:stock": 0}} if "gamma" in truth else {"gamma": 1, "fix": rule}
    fits = [fit_of(shop(seed, **truth), **SHOP, **other) for seed in SEEDS]
    assert sum(holds(fit["aversion"], 0) for fit in fits) >= 16
    assert sum(name in freed(fit) and holds(fit[name], value) for fit in fits) >= 15


def test_a_departure_that_would_do_in_place_of_the_freed_one_is_allowed_for():
    """With 600 episodes, a discount explains the shop's choices about as well as its cost does."""
    rule = dict.fromkeys(["lapse", "bias:0", "bias:1", "bias:2"], 0)
    fit = fit_of(shop(0, holding=0.3), **SHOP, fix=rule)
    (held,) = (each for each in fit.departures if not each.freed)
    (other,) = {"discount", "weight:stock"} - {held.parameter}
    alone = fit_of(shop(0, holding=0.3), **SHOP, fix=rule, free=held.parameter)["aversion"]
    assert freed(fit) == [other] and held.p_value < 0.01
    assert fit["aversion"].low < alone.low + 0.01 and alone.high - 0.01 < fit["aversion"].high


def test_errors_in_counted_odds_do_not_pass_for_a_discount():
    """The p-values of a true hypothesis are even, or half of them 1 where the test is one-sided."""
    fits = [fit_of(orchard(seed), **SHOP) for seed in SEEDS]
    p_values = [d.p_value for fit in fits for d in fit.departures if d.parameter == "discount"]
    assert len(p_values) == 20 and sum(p < 0.05 for p in p_values) <= 2
    assert sum(holds(fit["aversion"], 0) for fit in fits) >= 17


def test_an_observed_column_that_was_freed_is_paid_after_the_fit(tmp_path):
    ragirl_ray.infer(log := shop(0, holding=0.8), **SHOP, free="weight:stock", out=tmp_path)
    run = ragirl_ray.load(tmp_path)
    assert np.mean(run.simulate()["order"]) == pytest.approx(log["order"].mean(), abs=0.04)
    dearer = run.predict(log, set={"weight:stock": -3})
    assert np.mean(dearer["p_0"]) > np.mean(run.predict(log)["p_0"]) + 0.1


def test_of_the_candidates_only_the_one_that_matters_is_freed():
    """No likelihood is fitted beside a gradient of mean-cvar, which makes that one quick."""
    options = SHOP | {"gamma": 1, "candidate": ["odd=order % 2", "bought=order"]}
    options |= {"feature": "sales=profit + order", "fix": {"weight:sales": 1, "aversion": 0}}
    both = analyse(shop(0), **options | {"risk": "entropic", "method": None})[0].fits
    assert {f.method for f in both if freed(f) == ["weight:bought"]} == {"likelihood", "gmm"}
    options |= {"risk": "mean-cvar", "method": "gmm"}
    fits = [fit_of(shop(seed), **options) for seed in SEEDS]
    alone = [fit for fit in fits if freed(fit) == ["weight:bought"]]
    assert sum(holds(fit["weight:bought"], -1) for fit in alone) >= 15
    assert all(fit["weight:odd"].fixed and fit["weight:odd"].estimate == 0 for fit in alone)
