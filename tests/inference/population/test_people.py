"""Populations fitted to simulated choices, which are made here from the textbook formulas."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import softmax

from benchmarks import limits, studies
from ragirl_ray import simulate
from ragirl_ray.errors import InputError
from ragirl_ray.inference import analyse
from ragirl_ray.inference.estimators.population import Population, hierarchy, integration

PLAIN = {"centres": studies.CENTRES * [1, 1, 1, 0, 0], "spreads": studies.SPREADS * [1, 1, 1, 0, 0]}
BETS = {"options": {1: [{"chance": 0.5, "pays": "gain"}, {"pays": -1}], 0: [{"pays": 0}]}}


def fitted(log, **options):
    return analyse(log, **(studies.OPTIONS | options))[0].fits[0]


def near(row, truth):
    """Within twice the interval's half-width, which a right fit almost never fails."""
    return row.verdict == "ok" and abs(row.estimate - truth) < row.high - row.low


def own(fit, name):
    people = sorted(fit.people, key=lambda person: int(person.person))
    rows = [row for person in people for row in person.estimates if row.parameter == name]
    return np.array([(row.estimate, row.low, row.high) for row in rows]).T


def bets(aversions, choices, seed=0):
    """Mean-variance choosers, with aversions [person] or [person, choice]."""
    rng, shape = np.random.default_rng(seed), (len(aversions), choices)
    gain, aversion = rng.uniform(1, 3, shape), np.reshape(aversions, (len(aversions), -1))
    worth = (gain - 1) / 2 - aversion * ((gain + 1) / 2) ** 2
    taken = worth + 0.1 * rng.logistic(size=shape) > 0
    who, trial = np.indices(shape).reshape(2, -1)
    return {"person": who, "trial": trial, "gain": gain.ravel(), "gamble": 1 * taken.ravel()}


@pytest.fixture(scope="module")
def study():
    made = studies.study(0, people=40)
    return made, fitted(made.log, effect="loss-aversion ~ second + C(group)")


def test_the_centres_spreads_and_effects_come_back(study):
    _, fit = study
    for index, name in enumerate(studies.OWN[:3]):
        assert near(fit[name], np.exp(studies.CENTRES[index]))
        assert near(fit[f"spread:{name}"], studies.SPREADS[index])
    effect = fit["effect:loss-aversion:second"]
    assert near(effect, -0.2) and effect.p_value < 0.001
    medians = [fit[f"median:loss-aversion:group[{level}]"].estimate for level in (0, 1)]
    assert np.diff(np.log(medians)) == pytest.approx(
        fit["effect:loss-aversion:group[T.1]"].estimate
    )
    assert fit["weighting"].fixed and not fit.misfit


def test_people_are_covered_and_reliability_is_what_it_says(study):
    made, fit = study
    estimate, low, high = np.log(own(fit, "loss-aversion"))
    truth = made.people[:, 0]
    assert np.mean((low < truth) & (truth < high)) >= 0.85
    explained = np.corrcoef(estimate, truth)[0, 1] ** 2
    assert fit["loss-aversion"].reliability == pytest.approx(explained, abs=0.07)
    assert all(abs(said - seen) < 0.08 for said, seen, _ in fit.calibration)


def test_a_stored_fit_gives_known_people_and_strangers(study):
    _, fit = study
    table = pa.table({"second": [0, 1, 1], "group": [1, 1, 1]})
    found = Population.of(fit).known(fit.people, ["3", "3", "new"], table)["loss-aversion"]
    base, slope = own(fit, "loss-aversion")[0, 3], own(fit, "effect:loss-aversion:second")[0, 3]
    median = fit["median:loss-aversion:group[1]"].estimate
    effect = fit["effect:loss-aversion:second"].estimate
    assert found == pytest.approx([base, base * np.exp(slope), median * np.exp(effect)])


def test_an_effect_that_differs_between_people_is_judged_against_that():
    """Pooling these 4,800 choices would put the mean slope many errors from zero."""
    slopes = np.linspace(-0.1, 0.14, 12)
    log = bets(0.15 + np.outer(slopes, np.arange(400) / 400), 400)
    fit = fitted(log, task=BETS, risk="mean-variance", effect="aversion ~ trial")
    effect = fit["effect:aversion:trial"]
    assert effect.p_value > 0.2 and effect.low < slopes.mean() / 400 < effect.high
    assert np.corrcoef(own(fit, "effect:aversion:trial")[0], slopes)[0, 1] > 0.85


def test_people_who_never_vary_or_barely_chose_stop_nothing():
    log = studies.study(1, people=20, choices=100, **PLAIN).log
    log["gamble"][log["person"] == 0], log["gamble"][log["person"] == 1] = 1, 0
    kept = (log["person"] != 2) | (np.arange(2_000) % 100 < 5)
    fit = fitted({name: column[kept] for name, column in log.items()})
    estimate, low, high = own(fit, "loss-aversion")
    assert np.isfinite([estimate, low, high]).all() and near(fit["loss-aversion"], 1.5)
    assert estimate.argmin() == 0 and estimate.argmax() == 1
    assert high[2] / low[2] > np.max(high[3:] / low[3:])


def test_if_nobody_varies_nothing_is_ok():
    log = bets(np.zeros(8), 30) | {"gamble": np.zeros(240, int)}
    fit = fitted(log, task=BETS, risk="mean-variance", fix={"weight:payoff": 1})
    assert {row.verdict for row in fit.estimates if not row.fixed} == {"not identified"}


def flawless():
    """Sixty people answer a price list without a mistake."""
    aversion = np.random.default_rng(0).normal(0.4, 0.25, 60)
    p, power = np.arange(1, 11) / 10, 1 - aversion[:, None]
    risky, safe = ((p * a**power + (1 - p) * b**power) / power for a, b in ((190, 5), (100, 80)))
    log = {
        "person": np.arange(600) // 10,
        "p": np.tile(p, 60),
        "gamble": 1 * (risky > safe).ravel(),
    }
    return fitted(log, task="price-list", risk="crra")


def test_people_who_make_no_mistakes_have_an_aversion_but_no_temperature():
    fit = flawless()
    assert near(fit["aversion"], 0.4) and near(fit["spread:aversion"], 0.25)
    assert fit["temperature"].low == 0 and fit["temperature"].verdict == "not identified"


def test_a_fit_that_is_stopped_while_it_still_moves_is_withheld(monkeypatch):
    monkeypatch.setattr(integration._Rounds, "_sampled", lambda _, state, effort: state)
    fit = flawless()
    (finding,) = (each for each in fit.findings if each.code == "optimiser")
    assert {"aversion", "spread:aversion"} <= set(finding.parameters)
    assert {fit[name].verdict for name in finding.parameters} == {"not identified"}


def test_types_are_found_where_there_are_some_and_only_there():
    rng, second = np.random.default_rng(3), np.arange(45) % 3 == 0
    options = {"task": BETS, "risk": "mean-variance", "types": "auto"}
    two = fitted(bets(rng.normal(0.1 + 0.12 * second, 0.01), 150), **options)
    assert near(two["type:1:aversion"], 0.1) and near(two["type:2:aversion"], 0.22)
    assert near(two["type:1:share"], 2 / 3)
    assert all(person.chances[int(second[int(person.person)])] > 0.9 for person in two.people)
    one = fitted(bets(rng.normal(0.15, 0.06, 45), 150), **options)
    assert near(one["spread:aversion"], 0.06) and not one.people[0].chances


def test_held_out_choices_pick_the_true_preference():
    log = studies.study(2, people=16, **PLAIN).log
    options = {"risk": ["mean-variance", "prospect"], "effect": "loss-aversion ~ group"}
    fits = analyse(log, **studies.OPTIONS | options)[0].fits
    assert [list(Population.of(fit).terms) for fit in fits] == [
        ["loss-aversion", "temperature"],
        ["temperature"],
    ]
    assert [fit.risk for fit in fits] == ["prospect", "mean-variance"]
    assert fits[0].explains == "best" and fits[1].explains in ("worse", "misfit")


def test_a_pattern_that_the_preference_lacks_is_a_misfit():
    log = bets(np.full(16, 0.15), 100)
    log["gamble"] = 1 * (np.sin(6 * log["gain"]) + log["gain"] / 4 > 0.5)
    assert fitted(log, task=BETS, risk="mean-variance").misfit


def test_people_who_meet_different_states_of_a_longer_task():
    """Pay 1 to look, then take or leave a prize. Each person has their own prizes."""
    rng, rows = np.random.default_rng(4), []
    temperatures = np.exp(rng.normal(np.log(0.5), 0.4, 24))
    for person, t in enumerate(temperatures):
        for trial, prize in enumerate(rng.uniform(-1, 3, 60)):
            look = t * np.logaddexp(0, prize / t) - 1 + t * rng.logistic() > 0
            rows.append((person, trial, prize, 0, int(look)))
            rows += [(person, trial, prize, 1, int(prize + t * rng.logistic() > 0))] * int(look)
    go = [
        {"chance": "1 - stage", "pays": -1, "next": {"stage": "stage + 1"}},
        {"chance": "stage", "pays": "prize"},
    ]
    log = pa.table(list(zip(*rows, strict=True)), ["person", "trial", "prize", "stage", "gamble"])
    fit = fitted(log, task={"options": {1: go, 0: [{"pays": 0}]}}, risk="entropic")
    assert near(fit["temperature"], 0.5)
    assert np.corrcoef(own(fit, "temperature")[0], temperatures)[0, 1] > 0.75


def counted(people, choices, shared=False):
    """A bet of 0 to 2 units that wins 1 or loses 1 a unit, at odds that only the log shows."""
    rng, units = np.random.default_rng(5), np.arange(3)
    aversions = rng.normal(0.15, 0.03, (people, 1, 1))
    state = rng.integers(2, size=(1 if shared else people, choices))
    chance = np.array([0.6, 0.8])[state]
    move, edge = np.where(rng.random(state.shape) < chance, 1, -1), 2 * chance[..., None] - 1
    chances = softmax((units * edge - aversions * units**2 * (1 - edge**2)) / 0.2, -1)
    bet = (rng.random((people, choices, 1)) > chances.cumsum(-1)).sum(-1)
    columns = np.broadcast_arrays(np.arange(people)[:, None], state, bet, bet * move)
    log = dict(zip(["person", "state", "bet", "won"], map(np.ravel, columns), strict=True))
    options = {"episode": "row", "observe": "state", "action": "bet", "feature": "won"}
    return analyse(log, person="person", risk="mean-variance(scope=decision)", **options)[0].fits[0]


def test_counted_odds_widen_the_intervals_and_more_so_where_people_share_outcomes():
    apart, together = counted(12, 2_000), counted(12, 2_000, shared=True)
    assert near(apart["aversion"], 0.15) and near(apart["temperature"], 0.2)
    for fit in apart, together:
        assert ("shared-outcomes" in {each.code for each in fit.findings}) == (fit is together)
    widths = [fit["temperature"].high - fit["temperature"].low for fit in (apart, together)]
    assert widths[1] > 2 * widths[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"effect": "aversion ~ trial", "fix": {"aversion": 0.1}}, "held by --fix"),
        ({"effect": "weight:payoff ~ trial"}, "sets the reward's scale"),
        ({"effect": "curvature ~ trial"}, "Unknown parameter"),
        ({"effect": "aversion ~ C(gain)"}, "levels"),
        ({"types": 50}, "--types must be"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        fitted(bets(np.zeros(4), 10), task=BETS, risk="mean-variance", **options)


@pytest.mark.parametrize(
    ("people", "options", "cause"),
    [
        (1, {}, "needs 2 people"),
        (4, {"types": 3}, "needs 6 people"),
        (4, {"effect": "aversion ~ C(person)"}, "need 5 people"),
        (4, {"effect": "aversion ~ trial + scale(trial)"}, "cannot be told apart"),
    ],
)
def test_too_few_people_for_the_question_give_no_estimate(people, options, cause):
    fit = fitted(bets(np.zeros(people), 10), task=BETS, risk="mean-variance", **options)
    assert fit["aversion"].estimate is None and cause in " ".join(fit.notes)


def test_an_aversion_that_the_task_leaves_open_does_not_carry_the_weights_away():
    """Pooled, these managers fit a little better at a vast aversion than at their own, of 0."""
    fit = analyse(limits.buses(30, 1000), risk="entropic", **limits.BUSES)[0].fits[0]
    assert fit["aversion"].verdict == "not identified" and near(fit["weight:theta11"], 2.6 / 9.8)
    assert near(fit["spread:weight:theta11"], 0.075) and fit["weight:theta11"].low > 0.2


def test_a_bias_that_the_task_confounds_is_not_fitted_to_people(monkeypatch):
    """A bias against replacing an engine is all but the same as a higher cost of replacing it."""
    plan = {"task": "buses", "gamma": 0.9, "risk": "entropic"}
    truth = {"weight:RC": 4, "weight:theta11": 20, "temperature": 1}
    log = simulate(set=truth, episodes=4, steps=200, **plan)
    begun, begin = [], hierarchy.Integration
    monkeypatch.setattr(hierarchy, "Integration", lambda *a: begun.append(a) or begin(*a))
    (fit,) = analyse(log, action="action", person="episode", fix={"aversion": 0}, **plan)[0].fits
    assert len(begun) == 1 and {d.parameter: d.freed for d in fit.departures} == {
        "bias:1": False,
        "lapse": False,
    }
    assert fit["temperature"].low < 1 / 4 < fit["temperature"].high < np.inf
