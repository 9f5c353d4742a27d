"""Choices under stated odds, against logits and choosers that are worked out here."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.special import expit, log_expit

from benchmarks.choosers import TRUTHS, Game, stated
from ragirl_ray.errors import InputError
from ragirl_ray.inference import analyse
from ragirl_ray.inference.estimation import estimate
from ragirl_ray.risk import preference

UTILITY = "prospect(noise=utility)"
COIN = {"options": {1: [{"chance": 0.5, "pays": "gain"}, {"pays": "-loss"}], 0: [{"pays": 0}]}}


def flips(rng, count, steep=2.0, noise=2.0):
    gain, loss = rng.integers(5, 41, count), rng.integers(3, 21, count)
    taken = rng.random(count) < expit((gain - steep * loss) / 2 / noise)
    return {"gain": gain, "loss": loss, "take": taken * 1}


def fitted(log, task=COIN, risk=UTILITY, **options):
    return analyse(log, task=task, action="take", risk=risk, **options)[0].fits


def played(label, shape=(1, 60), count=6_000, game=None):
    rng, truth = np.random.default_rng(0), TRUTHS[label] | {"temperature": 1.5}
    game = game or Game.drawn(rng, *shape)
    return stated(game.task(), game.played(game.gambling(label, truth), count, rng)), truth


def near(row, truth):
    return row.verdict == "ok" and abs(row.estimate - truth) <= row.high - row.low


def codes(fit):
    return [finding.code for finding in fit.findings]


def test_one_persons_hundred_choices_give_the_logits_estimate_and_profile_interval():
    log = flips(np.random.default_rng(0), 100) | {"who": np.zeros(100, int)}

    def cost(steep, log_noise):
        logits = (log["gain"] - steep * log["loss"]) / 2 / np.exp(log_noise)
        return -log_expit((2 * log["take"] - 1) * logits).sum()

    best = minimize(lambda x: cost(*x), [1.5, 1], tol=1e-9)

    def beyond(steep):
        return minimize_scalar(lambda x: cost(steep, x), (0, 1)).fun - best.fun - 3.8415 / 2

    (fit,) = fitted(log, cluster="who")
    row, ends = fit["loss-aversion"], [brentq(beyond, best.x[0], far) for far in (1, 4)]
    assert row.verdict == "ok"
    assert [row.estimate, fit.log_likelihood] == pytest.approx([best.x[0], -best.fun], rel=1e-4)
    # The sandwich may widen it a little, and never narrows it.
    assert np.ptp(ends) * 0.99 < row.high - row.low < np.ptp(ends) * 1.3
    assert [row.low, row.high] == pytest.approx(ends, rel=0.03)


@pytest.mark.parametrize("shape", [(1, 60), (3, 20)])
@pytest.mark.parametrize("label", TRUTHS)
def test_each_preference_comes_back(label, shape):
    evidence, truth = played(label, shape)
    (fit,) = estimate(evidence, [preference(label)]).result.fits
    assert all(near(fit[name], value) for name, value in truth.items())
    assert (fit.scope, fit.gradients) == ("decision", "stated") and fit.unexplained < 0.02
    assert all(abs(p - seen) < 2 / n**0.5 for p, seen, n in fit.calibration)


def test_the_curve_crosses_its_cutoff_at_the_intervals_ends():
    (fit,) = estimate(played("entropic", count=300)[0], [preference("entropic")]).result.fits
    ends = fit["aversion"].low, fit["aversion"].high
    assert np.interp(ends, *np.transpose(fit.curve)) == pytest.approx([fit.cutoff] * 2, rel=0.1)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_payoffs_unit_changes_nothing(scale):
    evidence, _ = played("entropic", count=500)
    task = evidence.odds.mdp
    scaled = stated(replace(task, features=task.features * scale), evidence.episodes)
    plain, other = (
        estimate(each, [preference("entropic")]).result.fits[0]["aversion"]
        for each in (evidence, scaled)
    )
    assert [other.low * scale, other.high * scale] == pytest.approx([plain.low, plain.high], 1e-4)


def test_four_people_who_differ_give_an_interval_that_holds_their_middle():
    rng, held = np.random.default_rng(0), []
    for _ in range(25):
        who = np.arange(4).repeat(300)
        log = flips(rng, 1_200, np.exp(rng.normal(np.log(2), 0.2, 4))[who]) | {"who": who}
        row = fitted(log, cluster="who")[0]["loss-aversion"]
        assert row.high < 6
        held.append(row.low <= 2 <= row.high)
    assert sum(held) >= 21  # with independent choices it would be about 11


def test_separation_leaves_the_temperature_open_and_bounds_the_rest():
    log = flips(np.random.default_rng(0), 100, steep=2.013, noise=1e-9)
    (fit,) = fitted(log)
    ratios, noise, row = log["gain"] / log["loss"], fit["temperature"], fit["loss-aversion"]
    assert (noise.estimate, noise.low, noise.reason) == (None, 0, "bounds")
    assert 1.7 < row.low <= ratios[log["take"] == 0].max()
    assert 2.4 > row.high >= ratios[log["take"] == 1].min() and row.reason == "bounds"


def test_always_taking_the_gamble_identifies_nothing():
    (fit,) = fitted(flips(np.random.default_rng(0), 100) | {"take": np.ones(100, int)})
    assert all(row.reason == "bounds" for row in fit.estimates if not row.fixed)


def test_random_choices_leave_the_sign_open():
    (fit,) = fitted(flips(np.random.default_rng(0), 300, noise=1e9), risk="entropic")
    assert "sign" in codes(fit) and fit["temperature"].high == np.inf


def test_a_cost_listed_first_gets_its_sign():
    task = {"options": {1: [{"pays": {"loss": "loss / 2", "gain": "gain / 2"}}], 0: [{"pays": 0}]}}
    (fit,) = fitted(flips(np.random.default_rng(0), 2_000), task, None)
    assert fit["weight:loss"].estimate == -1 and near(fit["weight:gain"], 0.5)
    assert fit["aversion"].fixed and any("uncertain" in note for note in fit.notes)


def test_mixed_gambles_at_even_odds_tell_only_the_loss_aversion():
    (fit,) = fitted(flips(np.random.default_rng(0), 2_000))
    assert fit["curvature"].fixed and fit["weighting"].fixed and codes(fit).count("held") == 2
    assert near(fit["loss-aversion"], 2)


def test_with_no_losses_the_loss_aversion_is_held_and_the_rest_is_usable():
    game = Game.drawn(np.random.default_rng(1), 1, 60)
    game = replace(game, high=game.high + 27, low=game.low + 20, sure=game.sure + 27)
    evidence, truth = played("prospect", count=40_000, game=game)
    (fit,) = estimate(evidence, [preference("prospect")]).result.fits
    assert fit["loss-aversion"].fixed and near(fit["weighting"], truth["weighting"])


def test_with_everything_fixed_a_fit_only_scores_the_choices():
    log = flips(np.random.default_rng(0), 200)
    (fit,) = fitted(log, fix={"weight:payoff": 1, "loss-aversion": 2, "temperature": 2})
    logits = (2 * log["take"] - 1) * (log["gain"] - 2 * log["loss"]) / 4
    assert fit.log_likelihood == pytest.approx(log_expit(logits).sum())


def test_by_default_the_true_preference_speaks_and_clear_losers_are_named():
    first, *rest = estimate(played("prospect")[0]).result.fits
    assert (first.risk, first.explains) == ("prospect", "best")
    assert {fit.explains for fit in rest} <= {"worse", "misfit"} and len(rest) > 4


def test_few_choices_tie():
    fits = estimate(played("entropic", count=150)[0]).result.fits
    assert {"entropic", "mean-variance"} <= {fit.risk for fit in fits if fit.explains == "tie"}


def test_preferences_that_predict_the_same_are_fitted_as_one():
    fits = fitted(flips(np.random.default_rng(0), 3_000), risk=None)
    assert fits[0].risk == UTILITY and not {"shortfall", "mean-cvar"} & {fit.risk for fit in fits}
    assert any("shortfall" in note for note in fits[0].notes)


def test_lapses_are_no_misfit_but_a_rule_that_no_preference_has_is():
    rng = np.random.default_rng(0)
    log = flips(rng, 4_000)
    lapsed = np.where(rng.random(4_000) < 0.1, rng.integers(2, size=4_000), log["take"])
    assert fitted(log | {"take": lapsed})[0]["loss-aversion"].verdict == "ok"
    middling = (abs(log["gain"] - 22) < 8) ^ (rng.random(4_000) < 0.1)
    assert fitted(log | {"take": middling * 1})[0]["loss-aversion"].verdict == "misfit"


@pytest.mark.parametrize(
    ("options", "words"),
    [({"risk": "crra"}, "wealth"), ({"fix": {"temperature": 0, "weight:payoff": 1}}, "above 0")],
)
def test_what_cannot_be_fitted_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        fitted(flips(np.random.default_rng(0), 50), **options)
