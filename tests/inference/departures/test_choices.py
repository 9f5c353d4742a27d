"""Lapses, a bias, the stakes or weighted odds must not pass for an attitude to risk."""

import numpy as np
import pytest
from scipy.optimize import minimize

import ragirl_ray
from ragirl_ray import InputError
from ragirl_ray.estimates import Estimate
from ragirl_ray.inference import analyse
from ragirl_ray.inference.estimators.allowance import suspected
from ragirl_ray.report.summary import describe
from tests.inference.departures.choosers import (
    SEEDS,
    STATED,
    chance,
    fit_of,
    freed,
    holds,
    lotteries,
    worth,
)


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("bias:yes", {"bias": -1.0}),
        ("lapse", {"lapse": 0.15}),
        ("stake-power", {"power": 1.0}),
        ("probability-weighting", {"prelec": 0.6}),
    ],
)
def test_what_the_data_call_for_is_freed_and_the_aversion_holds(name, rule):
    fits = [fit_of(lotteries(seed, aversion=0.1, **rule), **STATED) for seed in range(40)]
    assert all(name in freed(fit) for fit in fits)
    assert sum(holds(fit["aversion"], 0.1) for fit in fits) >= 34
    assert sum(holds(fit[name], *rule.values()) for fit in fits) >= 34


def test_clean_choices_seldom_free_anything_or_widen_an_interval():
    logs = [lotteries(seed, 400, 0.1) for seed in range(40)]
    fits, named = ([fit_of(log, **STATED, free=f) for log in logs] for f in ("auto", "none"))
    widths = [[np.ptp(fit["aversion"].ends) for fit in each] for each in (fits, named)]
    assert np.mean(np.divide(*widths)) < 1.1
    assert sum(bool(freed(fit)) for fit in fits) <= 5
    assert sum(each.code == "pattern" for fit in fits for each in fit.findings) <= 2
    assert sum(holds(fit["aversion"], 0.1) for fit in fits) >= 35


def test_the_estimates_are_those_of_a_likelihood_written_by_hand():
    log = lotteries(0, aversion=0.1, bias=0.5, lapse=0.1)

    def loss(x):
        yes = chance(log, *x)
        return -np.log(np.where(log["took"] == "yes", yes, 1 - yes)).sum()

    best = minimize(loss, [0.1, 0.4, 0.5, 0.1], method="Nelder-Mead", tol=1e-8).x
    fit = fit_of(log, **STATED, free=["lapse", "bias:yes"])
    found = [fit[name].estimate for name in ("aversion", "temperature", "bias:yes", "lapse")]
    assert found == pytest.approx(best, abs=2e-3)


def test_the_user_overrules_the_data():
    log = lotteries(0, bias=-1.0)
    neutral = {"bias:yes": 0, "lapse": 0, "stake-power": 0, "probability-weighting": 1}
    named, held = fit_of(log, **STATED, free="none"), fit_of(log, **STATED, fix=neutral)
    assert not (named.departures or held.departures) and named["aversion"].low > 0
    assert held["aversion"].estimate == pytest.approx(named["aversion"].estimate)
    assert holds(fit_of(log, **STATED, fix={"bias:yes": -1})["aversion"], 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"free": "lapses"}, "lapse"),
        ({"free": "weight:nothing"}, "parameter to free"),
        ({"free": ["none", "lapse"]}, "as named"),
        ({"free": "lapse", "fix": {"lapse": 0.1}}, "both fixed and freed"),
        ({"free": "discount", "gamma": 0.9}, "holds the discount"),
        ({"fix": {"lapse": 2}}, "lapse"),
        ({"candidate": "p"}, "Leave out --candidate"),
        ({"free": "lapse", "method": "gmm"}, "only by the likelihood"),
    ],
)
def test_a_departure_that_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        analyse(lotteries(0, 200), **STATED, **options)


def test_a_bias_too_weak_to_find_is_not_called_risk_aversion():
    """Where every gamble is about as risky, an aversion costs each about as much as a bias."""
    results = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        log = {
            "p": np.full(300, 0.5),
            "prize": rng.uniform(4.5, 5.5, 300),
            "sure": rng.uniform(1, 3, 300),
        }
        took = np.where(rng.random(300) < chance(log, 0, bias=-1), "yes", "no")
        results.append(analyse(log | {"took": took}, **STATED)[0])
    said = [describe(each) for each in results if each.fits[0]["aversion"].low > 0]
    assert all("the robust range of the aversion is" in text for text in said)
    assert len(said) >= 14 and sum(text.startswith("Risk averse") for text in said) <= 3
    assert (
        sum("could also be 0, given a leaning for or against option yes" in t for t in said) >= 12
    )


def test_an_interval_allows_for_a_bias_that_the_data_only_lean_towards():
    held, unfound = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        log = {"p": np.full(450, 0.5), "prize": rng.uniform(3, 7, 450)}
        log["sure"] = log["prize"] / 2 + rng.uniform(-1.2, 0.6, 450)
        took = np.where(rng.random(450) < chance(log, 0, bias=-0.8), "yes", "no")
        held.append(holds((fit := fit_of(log | {"took": took}, **STATED))["aversion"], 0))
        unfound.append(not freed(fit))
    assert sum(held) >= 33 and np.sum(np.logical_and(held, unfound)) >= 5


def test_an_interval_allows_for_a_pattern_that_no_departure_describes():
    """Each sure amount seems a little better or worse than it is, by an error of its own."""
    fits, named = [], []
    for seed in SEEDS:
        log, rng = lotteries(seed, 4000), np.random.default_rng([seed, 1])
        log["sure"] = np.ceil(log["sure"] * 2) / 2
        seems = log["sure"] + rng.normal(0, 0.25, 30)[(log["sure"] * 2).astype(int)]
        log["took"] = np.where(rng.random(4000) < chance(log | {"sure": seems}, 0.1), "yes", "no")
        fits.append(fit_of(log, **STATED))
        named.append(fit_of(log, **STATED, free="none"))
    said = "The choices follow the mean of payoff in option no"
    assert all(any(each.startswith(said) for each in fit.notes) for fit in fits)
    assert sum(holds(fit["aversion"], 0.1) for fit in fits) >= 17
    assert sum(holds(fit["aversion"], 0.1) for fit in named) <= 13


def test_noise_that_grows_with_the_stakes_is_predicted_at_other_stakes(tmp_path):
    table = ragirl_ray.infer(lotteries(0, aversion=0.1, power=1.0), **STATED, out=tmp_path)
    found = {row["parameter"]: row["estimate"] for row in table.to_pylist()}
    power, new = found["stake-power"], {"p": np.array([0.5]), "prize": np.array([20.0])}
    new["sure"], at_five = (
        np.array([5.0]),
        found["temperature"] * (5 / found["stake-unit"]) ** power,
    )
    expected = chance(new, found["aversion"], at_five, power=power)
    assert np.asarray(ragirl_ray.load(tmp_path).predict(new)["p_yes"]) == pytest.approx(expected)


def test_weighting_is_predicted_but_not_copied_from_a_preference_that_has_it(tmp_path):
    table = ragirl_ray.infer(log := lotteries(0, aversion=0.1, prelec=0.6), **STATED, out=tmp_path)
    found = {row["parameter"]: row["estimate"] for row in table.to_pylist()}
    aversion, temperature, prelec = map(
        found.get, ("aversion", "temperature", "probability-weighting")
    )
    expected = chance(log, aversion, temperature, prelec=prelec)
    assert np.asarray(ragirl_ray.load(tmp_path).predict(log)["p_yes"]) == pytest.approx(expected)
    fits = analyse(lotteries(0, 600, prelec=0.6), **STATED | {"risk": ["entropic", "prospect"]})[
        0
    ].fits
    assert [(f.risk, f.explains, freed(f)) for f in fits] == [
        ("prospect", "best", []),
        ("entropic", "worse", []),
    ]


@pytest.mark.parametrize(
    ("p_value", "ends", "allowed"),
    [
        (0.1, (-1.1, 0.1), True),
        (0.5, (-1.1, 0.6), False),  # the data do not lean
        (0.1, (-0.3, 0.03), False),  # they leave room only for a slight one
        (0.1, (-3.3, 0.3), False),  # they are too few for a leaning to find an ordinary one
        (0.005, (-0.3, -0.05), True),
        (0.02, (-2.5, -1.2), True),  # it is more than ordinary
        (0.3, (-1.5, -0.2), True),  # only its interval leans
    ],
)
def test_an_interval_allows_for_a_bias_only_where_that_can_help(p_value, ends, allowed):
    row = Estimate(parameter="bias:yes", estimate=np.mean(ends), low=ends[0], high=ends[1])
    assert suspected("bias:yes", p_value, [row]) == allowed


def test_a_freed_bias_is_shown_predicted_and_simulated(tmp_path):
    log = lotteries(0, aversion=0.1, bias=-1.0)
    table = ragirl_ray.infer(log, **STATED, out=tmp_path).to_pylist()
    found = {row["parameter"]: row["estimate"] for row in table}
    assert all(r["robust_low"] <= r["low"] for r in table if r["parameter"] == "aversion")
    page = (tmp_path / "report.html").read_text()
    assert (
        "The data call for a leaning for or against option yes" in page
        and 'id="departures"' in page
    )
    run, values = ragirl_ray.load(tmp_path), [found[n] for n in ("aversion", "temperature")]
    predicted, expected = run.predict(log), chance(log, *values, found["bias:yes"])
    assert np.asarray(predicted["p_yes"]) == pytest.approx(expected)
    assert np.asarray(predicted["value_yes"]) == pytest.approx(worth(log, found["aversion"]))
    assert np.asarray(predicted["value_no"]) == pytest.approx(log["sure"])
    lapsing = run.predict(log, set={"lapse": 0.5})["p_yes"]
    assert np.asarray(lapsing) == pytest.approx(expected / 2 + 0.25)
    assert np.mean(np.asarray(run.simulate()["took"]) == "yes") == pytest.approx(
        expected.mean(), abs=0.03
    )
