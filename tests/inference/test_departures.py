"""Lapses, a bias, a discount or an omitted cost must not pass for an attitude to risk."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logsumexp

import ragirl_ray
from benchmarks import traders
from ragirl_ray import InputError, risk
from ragirl_ray.estimates import Estimate
from ragirl_ray.inference import analyse
from ragirl_ray.inference.estimators.allowance import suspected
from ragirl_ray.model.weighting import RankDependent
from ragirl_ray.report.summary import describe
from ragirl_ray.risk.gamble import Gamble

SEEDS = range(20)
LOTTERY = {
    "options": {"yes": [{"chance": "p", "pays": "prize"}, {"pays": 0}], "no": [{"pays": "sure"}]}
}
STATED = {"task": LOTTERY, "action": "took", "risk": "entropic"}


def worth(log, aversion):
    if not aversion:
        return log["p"] * log["prize"]
    return -np.log(log["p"] * np.exp(-aversion * log["prize"]) + 1 - log["p"]) / aversion


def chance(log, aversion, temperature=0.4, bias=0.0, lapse=0.0, power=0.0, prelec=1.0):
    log = log | {"p": np.exp(-((-np.log(log["p"])) ** prelec))}
    temperature = temperature * (np.maximum(log["prize"], log["sure"]) / 5) ** power
    return lapse / 2 + (1 - lapse) * expit(
        (worth(log, aversion) - log["sure"]) / temperature + bias
    )


def lotteries(seed, count=2000, aversion=0.0, **rule):
    rng = np.random.default_rng(seed)
    log = {"p": rng.choice([0.2, 0.5, 0.8], count), "prize": rng.choice([2.0, 5, 10], count)}
    log["sure"] = np.round(log["p"] * log["prize"] * rng.uniform(0.3, 1.4, count), 1)
    return log | {"took": np.where(rng.random(count) < chance(log, aversion, **rule), "yes", "no")}


def fit_of(log, **options):
    return analyse(log, **options)[0].fits[0]


def freed(fit):
    return [each.parameter for each in fit.departures if each.freed]


def holds(row, truth):
    return row.verdict == "ok" and row.low <= truth <= row.high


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


@pytest.mark.parametrize("name", ["crra", "mean-variance", "mean-cvar", "shortfall", "envelope"])
def test_any_preference_takes_the_weights_of_ranked_outcomes_for_their_chances(name):
    inner, payoffs, named = risk.preference(name), np.array([4.0, 10, 1]), np.array([0, -1, 1])
    values = {p.name: p.typical[1] for p in inner.parameters(("a", "b"))}
    best, better = np.exp(-((-np.log([0.2, 0.7])) ** 0.6))
    gamble, weighted = (
        Gamble(payoffs, np.array(chances), 0.0, named, ("a", "b"))
        for chances in ([0.5, 0.2, 0.3], [better - best, best, 1 - better])
    )
    found = RankDependent(inner=inner).index(gamble, values | {"probability-weighting": 0.6})
    assert found == pytest.approx(inner.index(weighted, values))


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


def soft_plan(worths, steps, states):
    """Each step's log-policy, from `worths`, which turns the next values into [state, action]."""
    values, plan = np.zeros(states), []
    for _ in range(steps):
        logits = worths(values) / 0.3
        values, plan = 0.3 * logsumexp(logits, 1), [log_softmax(logits, 1), *plan]
    return plan


def played(plan, step, seed, episodes):
    """`step` takes a generator, states and actions to the profits and the next states."""
    rng, rows = np.random.default_rng(seed), []
    state = rng.integers(len(plan[0]), size=episodes)
    for logs in plan:
        action = (logs[state] + rng.gumbel(size=logs[state].shape)).argmax(1)
        profit, following = step(rng, state, action)
        rows.append([np.arange(episodes), state, action, profit])
        state = following
    columns = np.array(rows).transpose(1, 2, 0).reshape(4, -1)
    return dict(zip(("episode", "stock", "order", "profit"), columns, strict=True))


def shop(seed, episodes=600, gamma=1.0, holding=0.0):
    """A risk-neutral shop orders 0 to 2 units at 1 each, and sells up to 2 of them at 3."""
    stock, order, demand = np.meshgrid(range(4), range(3), range(3), indexing="ij")
    have = np.minimum(stock + order, 3)
    sold = np.minimum(have, demand)
    rewards = 3.0 * sold - order - holding * stock

    def step(rng, state, action):
        move = state, action, rng.integers(3, size=episodes)
        return 3.0 * sold[move] - action, (have - sold)[move]

    plan = soft_plan(lambda values: (rewards + gamma * values[have - sold]).mean(2), 6, 4)
    return played(plan, step, seed, episodes)


SHOP = {"episode": "episode", "observe": "stock", "action": "order", "feature": "profit"}
SHOP |= {"risk": "entropic(scope=decision)", "method": "likelihood", "action_type": "discrete"}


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


def orchard(seed, episodes=400):
    """A neutral grower picks a crop of age 0 to 4, or waits and may lose it. Few wait at 4."""
    age = np.arange(5)
    older = np.minimum(age + 1, 4)

    def step(rng, state, picks):
        paid = picks * (rng.choice([0.6, 1.8], episodes) * state - 1)
        return paid, older[state] * (picks == 0) * (rng.random(episodes) < 0.8)

    plan = soft_plan(lambda v: np.c_[0.2 * v[0] + 0.8 * v[older], 1.2 * age - 1 + v[0]], 10, 5)
    return played(plan, step, seed, episodes)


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


def test_a_population_refuses_to_ignore_a_candidate():
    log = shop(0, 100)
    with pytest.raises(InputError, match="--free weight:odd"):
        analyse(log | {"who": log["episode"] % 4}, **SHOP, person="who", candidate="odd=order % 2")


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


@pytest.mark.parametrize(
    ("family", "weight"),
    [
        ("prelec", lambda p, g, e: np.exp(-((-np.log(p)) ** g) / e)),
        ("goldstein-einhorn", lambda p, g, e: e * p**g / (e * p**g + (1 - p) ** g)),
        ("tversky-kahneman", lambda p, g, _: p**g / (p**g + (1 - p) ** g) ** (1 / g)),
    ],
)
def test_each_weighting_function_is_the_published_one(family, weight):
    values = {"loss-aversion": 2, "curvature": 0.8, "weighting": 0.6, "elevation": 0.7}
    values |= {"loss-curvature": 0.9, "loss-weighting": 0.7, "loss-elevation": 1.2}
    gamble = Gamble(np.array([10.0, -5, 4]), np.array([0.2, 0.3, 0.5]), 0.0)
    top, gains = weight(0.2, 0.6, 0.7), weight(0.7, 0.6, 0.7)
    expected = top * 10**0.8 + (gains - top) * 4**0.8 - 2 * weight(0.3, 0.7, 1.2) * 5**0.9
    chosen = risk.preference(f"prospect(noise=utility, weights={family})")
    assert chosen.index(gamble, values) == pytest.approx(expected)
