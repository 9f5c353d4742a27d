"""The critic where the state hides a drift or what is owed, and its noise where it does not."""

import numpy as np
import pytest

from benchmarks.hidden import AVERSION, PROBLEM, TEMPERATURE, Market
from ragirl_ray.inference.estimation import estimate
from ragirl_ray.inference.estimators.gmm import passes, traces
from ragirl_ray.inference.estimators.gmm.critic import Critic
from ragirl_ray.inference.estimators.gmm.moments import Setting
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.risk import measure
from tests.inference.test_critic import distance

RISK, TRUTH = [measure("mean-variance")], Parameters(np.ones(1), AVERSION, TEMPERATURE)


def ladder_of(market, count):
    seen = market.evidence(count, np.random.default_rng(0))
    return passes.sampled(seen.observed, seen.sample, RISK, seen.problem, Setting())[0]


def lowest_trace(drift, count):
    return ladder_of(Market(drift), count)[0]


@pytest.mark.parametrize("market", [Market(), Market(fee=0.15), Market(late=0.5)], ids=repr)
def test_what_is_booked_late_is_found_at_its_lag(market, monkeypatch):
    monkeypatch.setattr(traces, "_agrees", lambda *_: True)
    ladder = ladder_of(market, 2_000)
    assert (traces.trusted(ladder, PROBLEM) is ladder[-1]) == (market != Market())
    assert distance(ladder[-1], TRUTH) < 3


def test_the_lowest_trace_zeroes_the_gradient_of_a_trader_in_a_drifting_market(monkeypatch):
    assert distance(lowest_trace(1.0, 4_000), TRUTH) < 3
    monkeypatch.setattr(Critic, "markov", True)
    assert distance(lowest_trace(1.0, 4_000), TRUTH) > 15


def test_a_markov_state_spares_the_noise_of_other_steps_gains(monkeypatch):
    def noise(markov):
        monkeypatch.setattr(Critic, "markov", markov)
        moments = lowest_trace(0.0, 2_000)
        assert distance(moments, TRUTH) < 3
        return np.sum(moments.noise(TRUTH) ** 2)

    assert noise(True) < 0.6 * noise(False)


def test_an_interval_allows_for_the_drift_that_could_have_gone_unseen(monkeypatch):
    """Of n nearly normal returns, the variance is known to a share of root(2 / n)."""
    monkeypatch.setattr(Critic, "markov", True)
    moments = lowest_trace(0.0, 1_000)
    assert (doubt := moments.doubt(TRUTH)) == pytest.approx(1.5 * np.sqrt(2 / 1_000), rel=0.2)

    def width():
        seen = Market(0.0).evidence(1_000, np.random.default_rng(0))
        row = estimate(seen, RISK, ["gmm"]).result.fits[0]["aversion"]
        assert row.verdict == "ok"
        return (row.high - row.low) / 2 / 1.96 / row.estimate

    allowing = width()
    monkeypatch.setattr(type(moments), "doubt", lambda *_: 0.0)
    assert np.sqrt(allowing**2 - width() ** 2) == pytest.approx(doubt, rel=0.15)
