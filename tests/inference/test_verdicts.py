import math

import pytest

from ragirl_ray.estimates import Estimate, Finding, Fit
from ragirl_ray.inference.checks.agreement import opposite
from ragirl_ray.inference.checks.gradient import optimiser
from ragirl_ray.inference.checks.precision import precision
from ragirl_ray.inference.checks.verdict import judged


def fit_of(*rows, **fields):
    return Fit(risk="entropic", method="gmm", estimates=list(rows), **fields)


def row(estimate, low, high, parameter="aversion", **fields):
    return Estimate(parameter=parameter, estimate=estimate, low=low, high=high, **fields)


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        (row(1, 0.6, 1.4), None),
        (row(1, 0.2, 1.8), "imprecise"),
        (row(1, 0.9, math.inf), "unbounded"),
        (row(None, -1, 1), "unbounded"),
        (row(1, -4, 6, unit=200), None),
        (row(5.55, 0.41, 11.2, unit=200), "imprecise"),  # small, but it does not hold zero
    ],
)
def test_an_interval_is_ok_when_it_is_narrow_or_closely_holds_zero(found, reason):
    (found,) = judged((fit := fit_of(found)).plus(*precision(fit))).estimates
    assert (found.verdict, found.reason) == ("not identified" if reason else "ok", reason)


def test_an_imprecise_estimate_says_how_much_more_data_would_do():
    (finding,) = precision(fit_of(row(1, -0.5, 2.5)))
    assert finding.statistic == pytest.approx(9) and "9 times the data" in finding.sentence


def test_a_misfit_overrides_doubts_and_a_note_changes_nothing():
    fit = fit_of(
        row(1, 0.9, 1.1), row(1, 1, 1, "weight:x", fixed=True), row(2, 1.9, 2.1, "temperature")
    )
    note = Finding(code="note", sentence="Noted.", verdict=None)
    doubt = Finding(code="doubt", sentence="Doubted.", parameters=["temperature"])
    misfit = Finding(code="bad", sentence="Bad.", verdict="misfit")
    assert [e.reason for e in judged(fit.plus(note, doubt)).estimates] == [None, None, "doubt"]
    assert {e.reason for e in judged(fit.plus(doubt, misfit)).estimates} == {"bad"}
    assert judged(fit.plus(note, doubt, note)).notes == ["Noted.", "Doubted."]


def test_a_search_that_stopped_short_is_a_reason():
    fit = fit_of(row(1, 0.9, 1.1), gap=5)
    assert judged(fit.plus(optimiser(fit)))["aversion"].reason == "optimiser"


def test_a_doubt_of_the_whole_fit_gives_the_reason_before_one_of_width():
    """The report shows an interval whose only fault is its width."""
    narrow = Finding(code="rare-episodes", sentence="", parameters=["aversion"])
    fit = fit_of(row(1, 0.2, 3), findings=[narrow, Finding(code="sign", sentence="")])
    assert judged(fit)["aversion"].reason == "sign"


def test_a_gradient_fit_may_not_turn_a_standing_likelihoods_reward_upside_down():
    up, down = (fit_of(row(sign, sign, sign, "weight:gain", fixed=True)) for sign in (1, -1))
    assert opposite(down, [up]).verdict == "misfit"
    assert opposite(up, [up]) is opposite(down, [up, down]) is None
    assert opposite(down, [up.plus(Finding(code="rejected", sentence=""))]) is None
