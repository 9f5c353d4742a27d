import math

import pytest

from ragirl_ray.estimates import Estimate, Fit
from ragirl_ray.inference.checks.agreement import against_gradient
from ragirl_ray.inference.checks.verdict import judged
from ragirl_ray.reasons import Reason, note


def fit_of(*rows, **fields):
    return Fit(**{"risk": "entropic", "method": "gmm", "estimates": list(rows)} | fields)


def row(estimate, low, high, parameter="aversion", **fields):
    return Estimate(parameter=parameter, estimate=estimate, low=low, high=high, **fields)


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        (row(1, 0.6, 1.4), None),
        (row(-0.02, -0.08, 0.04), None),
        (row(1.5, 0.1, 25), None),
        (row(1, 0.9, math.inf), "unbounded"),
        (row(None, -1, 1), "unbounded"),
    ],
)
def test_a_finite_interval_is_ok_whatever_its_size(found, reason):
    (found,) = judged(fit_of(found)).estimates
    assert (found.verdict, found.reason) == ("not identified" if reason else "ok", reason)


def test_a_misfit_overrides_doubts_and_a_note_changes_nothing():
    fit = fit_of(
        row(1, 0.9, 1.1), row(1, 1, 1, "weight:x", fixed=True), row(2, 1.9, 2.1, "temperature")
    )
    noted, doubt = note("note", "Noted."), Reason.CONFOUNDED.found("Doubted.", of=["temperature"])
    assert [e.reason for e in judged(fit.plus(noted, doubt)).estimates] == [None, None, doubt.code]
    assert {e.reason for e in judged(fit.plus(doubt, Reason.BEATEN.found(""))).estimates} == {
        "beaten"
    }
    assert judged(fit.plus(noted, doubt, noted)).notes == ["Noted.", "Doubted."]


def test_a_doubt_of_the_whole_fit_gives_the_reason_before_one_of_a_parameter():
    findings = [Reason.CONFOUNDED.found("", of=["aversion"]), Reason.SIGN.found("")]
    assert judged(fit_of(row(1, 0.2, 3), findings=findings))["aversion"].reason == "sign"


def test_a_gradient_fit_may_not_contradict_a_standing_likelihood():
    up, down = (fit_of(row(s, s, s, "weight:gain", fixed=True), risk=str(s)) for s in (1, -1))
    assert against_gradient(down, up, tied=False).code == "disagree"
    assert against_gradient(down, up.plus(Reason.SIGN.found("")), tied=False) is None
    low, near, far = (fit_of(row(x, x - 0.1, x + 0.1)) for x in (1, 1.14, 1.15))
    assert against_gradient(near, low, tied=False) is None
    assert against_gradient(far, low, tied=False).code == "disagree"
