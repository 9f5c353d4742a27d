"""--exogenous, on books whose rules are solved without ragirl."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv
from scipy.optimize import brentq, minimize

from benchmarks import traders
from ragirl_ray.errors import InputError
from ragirl_ray.inference import analyse

PNL, SQUARE, SIZE = "pnl=w*ret", "fee=-(w-prev(w))^2", "fee=-abs(w-prev(w))"
ONE = {"action": "w", "exogenous": "ret", "feature": PNL, "risk": "mean-variance"}
THREE = {
    "action": ["w_a", "w_b", "w_c"],
    "exogenous": ["ret_a", "ret_b", "ret_c"],
    "observe": ["mu_a", "mu_b", "mu_c"],
    "feature": "pnl=w_a*ret_a + w_b*ret_b + w_c*ret_c",
}
DAYS = 6000


def fitted(log, **options):
    """The model as named: a default interval also allows for costs that the log cannot show."""
    return analyse(log, **ONE | {"free": "none"} | options)[0].fits[0]


def rng():
    return np.random.default_rng(0)


def assert_finds(fit, **truths):
    """Within three standard errors, and each of those small."""
    for name, truth in truths.items():
        row = fit[name if name == "aversion" else f"weight:{name}"]
        assert row.verdict == "ok", fit.notes
        assert abs(row.estimate - truth) < 1.5 * (row.high - row.low) / 2 < abs(truth)


@pytest.fixture(scope="module")
def timer():
    return traders.timer(rng(), DAYS)


@pytest.fixture(scope="module")
def smoother():
    return traders.smoother(rng(), 2 * DAYS, 8e-4)


def test_one_long_series_needs_no_episodes_signals_or_measure(timer):
    fits = {fit.risk: fit for fit in analyse(timer, **ONE | {"risk": None, "free": "none"})[0].fits}
    assert_finds(fits["mean-variance"], aversion=2)
    assert_finds(fits["entropic"], aversion=4)
    assert {(fit.method, fit.gradients) for fit in fits.values()} == {("gmm", "exogenous")}
    assert [row.parameter for row in fits["entropic"].estimates] == ["weight:pnl", "aversion"]


def test_noise_in_the_weights_does_not_pass_for_boldness():
    log = traders.timer(rng(), 2 * DAYS, noise=1.2)
    profit = log["w"] * log["ret"]
    fit = fitted(log, observe=["mu", "vol"])
    assert_finds(fit, aversion=2)
    assert profit.mean() / (2 * profit.var()) < fit["aversion"].low


def test_an_exact_rule_on_a_hidden_signal_needs_the_users_word():
    mu = 1e-3 * (draws := rng()).normal(size=DAYS)
    log = {"w": mu / (4 * 0.01**2), "ret": mu + 0.01 * draws.normal(size=DAYS)}
    assert fitted(log)["aversion"].reason == "unbounded"
    assert_finds(fitted(log, fix={"weight:pnl": 1, "temperature": 0}), aversion=2)


def value(risk, rewards, aversion):
    """Of rewards [episode, step], discounted by 0.9."""
    discounts = 0.9 ** np.arange(rewards.shape[1])
    returns = rewards @ discounts
    if risk == "mean-volatility":
        squares = (rewards - returns.mean() / discounts.sum()) ** 2
        return returns.mean() - aversion * (squares @ discounts).mean()
    if risk == "entropic":
        return -np.log(np.exp(-aversion * returns).mean()) / aversion
    if risk == "mean-cvar":
        tail = np.sort(returns)[: len(returns) // 10]
        return (1 - aversion) * returns.mean() + aversion * tail.mean()
    return returns.mean() - aversion * returns.var()


@pytest.mark.parametrize("risk", ["mean-variance", "mean-volatility", "entropic", "mean-cvar"])
def test_a_rule_that_is_best_on_its_own_log_gives_its_aversion_closely(risk):
    """Skewed returns tell the measures apart, and an anchor that is not the mean matters."""
    draws, shape = rng(), (1500, 3)
    signal = draws.uniform(-1, 1, shape)
    ret = 0.6 + 0.3 * signal + 1 - draws.exponential(size=shape)

    def loss(x):
        w = x[0] + x[1] * signal
        return -value(risk, w * ret - 0.1 * w**2, 0.3)

    x = minimize(loss, [0.5, 0.1], method="Nelder-Mead", tol=1e-9).x
    log = {"signal": signal, "w": x[0] + x[1] * signal, "ret": ret, "week": np.indices(shape)[0]}
    fit = fitted(
        {name: column.ravel() for name, column in log.items()},
        feature="pnl=w*ret - 0.1*w^2",
        episode="week",
        observe="signal",
        gamma=0.9,
        risk=risk,
    )
    assert fit["aversion"].verdict == "ok"
    assert fit["aversion"].estimate == pytest.approx(0.3, rel=0.02)


def test_bounds_and_a_budget_are_found_in_rounded_weights():
    fit = fitted(traders.long_only(rng(), 2 * DAYS), **THREE)
    assert_finds(fit, aversion=2)
    assert any("at a bound" in note and "100% of the rows meet" in note for note in fit.notes)


def test_a_cap_does_not_pass_for_caution(timer):
    capped = timer | {"w": timer["w"].clip(0, 2.5)}
    profit = capped["w"] * capped["ret"]
    fit = fitted(capped, observe=["mu", "vol"])
    assert fit["aversion"].low < 2 < fit["aversion"].high
    assert 0 < fit["aversion"].estimate < profit.mean() / (2 * profit.var())


@pytest.mark.parametrize("noise", [0.3, 1.0])
def test_a_cap_that_noise_has_blurred_does_not_pass_for_caution(noise):
    """With returns near their means the estimate is sharp, and risk's cost has to be a feature."""
    draws = np.random.default_rng(1)
    mu = 8e-4 + 6e-4 * traders.persistent(draws, DAYS, 0.95)
    w = (mu / (2 * 2e-4)).clip(0, 2.5) + noise * draws.normal(size=DAYS)
    log = {"mu": mu, "w": w, "ret": mu + 2e-4 * draws.normal(size=DAYS)}
    fit = fitted(log, feature=[PNL, "risk=-w^2"], observe="mu", fix={"aversion": 0})
    assert_finds(fit, risk=2e-4)
    assert fit["weight:risk"].high < mu.mean() / (2 * w.mean())
    assert any("at a bound" in note for note in fit.notes)


def test_a_budget_that_noise_has_blurred_is_kept():
    log, draws = traders.long_only(rng(), 2 * DAYS), np.random.default_rng(1)
    log |= {name: log[name] + 0.05 * draws.normal(size=2 * DAYS) for name in THREE["action"]}
    fit = fitted(log, **THREE)
    assert not fit.misfit
    assert 0.5 < fit["aversion"].low < 2 < fit["aversion"].high < 4
    assert any("100% of the rows meet" in note for note in fit.notes)


def test_a_fixed_position_gives_the_premium_over_twice_the_variance():
    ret = rng().normal(0.02, 0.1, 2000)
    fit = fitted({"w": np.full(2000, 0.6), "ret": ret}, action_type="continuous")
    assert fit["aversion"].verdict == "ok"
    assert fit["aversion"].estimate == pytest.approx(ret.mean() / (2 * 0.6 * ret.var()), rel=1e-3)


def test_a_fee_on_the_squared_trade_is_found_through_noise(smoother):
    noisy = smoother | {"w": smoother["w"] + 0.3 * np.random.default_rng(1).normal(size=2 * DAYS)}
    assert_finds(fitted(noisy, feature=[PNL, SQUARE], observe="mu"), aversion=2, fee=8e-4)


def test_prev_is_the_row_before_however_a_series_is_named(smoother):
    log = {name: column[:2000] for name, column in smoother.items()}
    options = {"feature": [PNL, SQUARE], "observe": "mu", "risk": "mean-volatility"}
    plain = fitted(log, **options)
    shuffle = rng().permutation(2000)
    shuffled = {name: column[shuffle] for name, column in log.items()} | {"day": shuffle}
    assert fitted(shuffled, **options, episode="row", step="day").estimates == plain.estimates
    cut = fitted(log, **options, episode_length=23)
    assert cut["weight:fee"].estimate == pytest.approx(plain["weight:fee"].estimate, rel=1e-3)


def test_a_missing_fee_is_a_misfit():
    fit = fitted(traders.smoother(rng(), 20_000, 8e-4), observe="mu")
    assert fit["aversion"].reason == "unexplained"


@pytest.mark.parametrize("drift", [0, 1e-3])
def test_a_kinked_fee_is_found_from_whole_spells_without_a_trade(drift):
    """With returns at their means, only the rule's own error is left, and the fee is sharp.

    Aversion then has nothing to bite on, so its cost is a feature. A kink that is not quite
    at the last position leaves no tie to find it by.
    """
    log = traders.waiter(rng(), DAYS, traders.band(1e-3))
    log |= {"ret": log["mu"] + 2e-4 * rng().normal(size=DAYS)[::-1], "unit": 1 + drift * log["mu"]}
    fit = fitted(
        log | {"w": log["w"] * log["unit"]},
        feature=["pnl=w*ret", "fee=-abs(w - unit*prev(w/unit))", "risk=-w^2"],
        observe=["mu", "unit"],
        fix={"aversion": 0},
    )
    assert fit["weight:fee"].estimate == pytest.approx(1e-3, rel=0.05)
    assert fit["weight:risk"].estimate == pytest.approx(2e-4, rel=0.05)
    assert not fit.misfit


def test_noise_that_hides_the_spells_without_a_trade_withholds_only_the_fee():
    log = traders.waiter(draws := rng(), DAYS, traders.band(1e-3))
    fit = fitted(log | {"w": log["w"] + draws.normal(size=DAYS)}, feature=[PNL, SIZE], observe="mu")
    assert fit["weight:fee"].reason == "confounded"
    assert_finds(fit, aversion=2)


def test_the_second_order_condition_gives_the_sign(timer):
    usual, loss = fitted(timer), fitted(timer, feature="loss=-w*ret")
    assert loss["weight:loss"].estimate == -1
    assert loss["aversion"].estimate == pytest.approx(usual["aversion"].estimate, rel=1e-3)
    wrong = fitted(timer, feature="loss=-w*ret", fix={"weight:loss": 1})
    assert (
        wrong["aversion"].reason == "unexplained" and "at this objective's worst" in wrong.notes[-1]
    )
    aimless = fitted(timer | {"ret": 0.01 * rng().normal(size=DAYS)})
    assert aimless["aversion"].reason == aimless["weight:pnl"].reason == "sign"


def test_a_cost_listed_first_leaves_the_scale_to_the_profit(smoother):
    fit = fitted(smoother, feature=["cost=(w-prev(w))^2", PNL], observe="mu")
    assert fit["weight:pnl"].fixed
    assert_finds(fit, aversion=2, cost=-8e-4)


def test_copies_of_one_market_add_no_precision(timer):
    panel = {name: np.tile(column[:3000], 4) for name, column in timer.items()}
    panel["trader"] = np.repeat(np.arange(4), 3000)
    options = {"episode": "trader", "episode_length": 1}
    together, alone = (fitted(panel, **options, where=w)["aversion"] for w in (None, "trader = 2"))
    assert together.high - together.low == pytest.approx(alone.high - alone.low, rel=0.1)


def test_each_group_has_its_own_series(timer):
    panel = {name: np.repeat(column[:3000], 2) for name, column in timer.items()}
    panel |= {"size": (size := np.tile([1, 2], 3000)), "w": panel["w"] * size}
    small, large = (each.fits[0]["aversion"] for each in analyse(panel, **ONE, by="size"))
    assert small.estimate == pytest.approx(2 * large.estimate, rel=1e-3)


def test_a_column_that_looks_ahead_is_named(timer):
    log = timer | {"close": timer["ret"] + 0.1 * np.random.default_rng(1).normal(size=DAYS)}
    fit = fitted(log, observe=["mu", "close", "vol"])
    assert fit["aversion"].reason == "unexplained"
    assert any("Trading on 'close'" in note for note in fit.notes)


@pytest.mark.parametrize("impact", [-1e-3, 2e-3])
def test_returns_that_the_action_moves_are_a_misfit(timer, impact):
    noise = np.random.default_rng(1).normal(size=DAYS)
    log = timer | {"w": timer["w"] + noise, "ret": timer["ret"] + impact * noise}
    fit = fitted(log, observe=["mu", "vol"])
    assert (fit["aversion"].verdict, fit["aversion"].reason) == ("misfit", "not-exogenous")


def test_a_return_that_came_before_the_action_is_a_misfit(timer):
    fit = fitted(timer | {"w": timer["w"] + 20 * timer["ret"]}, observe=["mu", "vol"])
    assert fit["aversion"].reason == "not-exogenous"


def test_a_short_log_or_one_long_episode_is_not_identified(timer):
    short = fitted({name: column[:12] for name, column in timer.items()})
    whole = fitted(timer | {"book": np.zeros(DAYS)}, episode="book")
    assert short["aversion"].reason == whole["aversion"].reason == "few-data"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature": "profit"}, "reads 'profit'"),
        ({"feature": "profit", "exogenous": "profit"}, "takes no risk"),
        ({"feature": [PNL, "fee=abs(w - last)"], "observe": "last"}, r"'last' as prev\(w\)"),
        ({"feature": [PNL, "loses=w*ret < -0.01"]}, "jumps"),
        ({"action": "side", "feature": "pnl=side*ret"}, "--action-type continuous"),
        ({"action": "twice=2*w"}, "as they stand"),
        ({"observe": "ret"}, r"prev\(ret\)"),
        ({"feature": [PNL, SIZE], "episode": "day"}, "each episode has one row"),
        ({"feature": [PNL, SIZE], "where": "day % 5 > 0"}, "--where drops"),
        ({"feature": [PNL, SIZE], "gamma": 0.9}, "--gamma"),
        ({"step": None}, "'date' runs backwards"),
        ({"risk": "prospect"}, "--risk"),
        ({"method": "likelihood"}, "--method gmm"),
        ({"policy": "linear"}, "--policy"),
        ({"fix": {"temperature": 0.1}}, "no temperature"),
    ],
)
def test_what_has_no_euler_equation_is_refused(timer, options, message):
    w, ret = timer["w"][:2000], timer["ret"][:2000]
    log = {"w": w, "ret": ret, "profit": w * ret, "last": np.r_[0, w[:-1]], "side": 1 * (w > 2)}
    log |= {"day": np.arange(2000), "date": np.datetime64("2020-01-01") - np.arange(2000)}
    with pytest.raises(InputError, match=message):
        fitted(log, **{"step": "day"} | options)


def test_the_command_writes_its_folder(timer, tmp_path):
    from typer.testing import CliRunner

    from ragirl_ray.cli import app

    csv.write_csv(pa.table(timer), log := tmp_path / "book.csv")
    options = [text for name, value in ONE.items() for text in (f"--{name}", value)]
    ran = CliRunner().invoke(app, ["infer", str(log), *options, "--out", str(tmp_path / "out")])
    assert ran.exit_code == 0, ran.output
    row = csv.read_csv(tmp_path / "out/estimates.csv").to_pylist()[-1]
    assert (row["parameter"], row["verdict"], row["gradients"]) == ("aversion", "ok", "exogenous")


def test_a_book_whose_episodes_were_cut_off_is_withheld():
    log = traders.timer(rng(), 2_000) | {"day": np.arange(2_000)}
    fit = fitted(log, episode_length=10, cut_off="day > 1000")
    assert fit["aversion"].reason == "cut-off"


def test_a_constant_weight_implies_the_aversion_of_its_euler_equation():
    returns = np.expm1(rng().normal(0.006, 0.045, 720))
    log = {"w": np.ones(720, int), "ret": returns}
    assert fitted(log)["aversion"].estimate == pytest.approx(returns.mean() / returns.var() / 2)
    row = fitted(log, risk="crra")["aversion"]
    root = brentq(lambda r: np.mean((1 + returns) ** -r * returns), 0, 20)
    assert row.verdict == "ok" and row.estimate == pytest.approx(root, rel=0.01)
    with pytest.raises(InputError, match="share of wealth"):
        fitted(log | {"ret": 100 * returns}, risk="crra")


def test_a_reward_for_trading_does_not_leave_the_sign_open():
    logs = (
        traders.waiter(np.random.default_rng(seed), 3000, traders.band(1e-3)) for seed in (0, 1)
    )
    for log in logs:
        assert fitted(log, feature=[PNL, SIZE], observe="mu", free="none")["weight:pnl"].low == 1
