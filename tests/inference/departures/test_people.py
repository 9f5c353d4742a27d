"""Departures in a population, and within its people."""

import numpy as np
import pytest

from ragirl_ray import InputError
from ragirl_ray.inference import analyse
from tests.inference.departures.choosers import (
    SHOP,
    STATED,
    fit_of,
    freed,
    holds,
    lotteries,
    shop,
)


def test_a_population_refuses_to_ignore_a_candidate():
    log = shop(0, 100)
    with pytest.raises(InputError, match="--free weight:odd"):
        analyse(log | {"who": log["episode"] % 4}, **SHOP, person="who", candidate="odd=order % 2")


def crowd(seed, aversions, second, first=None):
    """Each person chooses under two conditions, of which `second` is the other's rule."""
    parts = [
        lotteries([seed, person, arm], 60, aversion, **(second if arm else first or {}))
        | {"who": np.full(60, person), "arm": np.full(60, "ab"[arm])}
        for person, aversion in enumerate(aversions)
        for arm in (0, 1)
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def test_a_change_of_bias_and_noise_is_no_effect_on_aversion():
    log = crowd(0, np.linspace(0, 0.3, 24), {"bias": -1.0, "temperature": 0.7})
    options = STATED | {"person": "who", "effect": "aversion ~ arm"}
    assert fit_of(log, **options, free="none")["effect:aversion:arm[T.b]"].p_value < 0.001
    for fit in fit_of(log, **options), fit_of(log, **options, free="bias:yes"):
        assert holds(fit["effect:aversion:arm[T.b]"], 0)
        assert holds(fit["effect:bias:yes:arm[T.b]"], -1)
        assert holds(fit["effect:temperature:arm[T.b]"], np.log(0.7 / 0.4))


@pytest.mark.parametrize(
    ("name", "rule"), [("lapse", {"lapse": 0.15}), ("probability-weighting", {"prelec": 0.6})]
)
def test_a_crowd_frees_what_its_people_share(name, rule):
    fit = fit_of(crowd(0, np.linspace(0, 0.2, 16), rule, rule), **STATED, person="who")
    assert freed(fit) == [name] and holds(fit["aversion"], 0.1)
    assert fit[name].verdict == "ok" and abs(fit[name].estimate - sum(rule.values())) < 0.06


def test_a_crowd_that_discounts_is_not_averse():
    log = shop(0, 8000, gamma=0.5)
    fit = fit_of(log | {"who": log["episode"] % 8}, **SHOP, person="who")
    assert freed(fit) == ["discount"] and holds(fit["discount"], 0.5) and holds(fit["aversion"], 0)


def test_a_skewed_crowd_gives_its_median_and_a_guesser_is_flagged():
    aversions = 0.1 * np.exp(np.random.default_rng(0).normal(size=60))
    log = crowd(0, aversions, {})
    log["took"][log["who"] == 7] = np.random.default_rng(0).choice(["yes", "no"], 120)
    fit = fit_of(log, **STATED, person="who")
    assert "skew" in freed(fit) and holds(fit["aversion"], np.median(aversions))
    assert [each.person for each in fit.people if each.unpredicted] == ["7"]
