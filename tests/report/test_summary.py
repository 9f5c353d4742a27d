import subprocess
import sys

import pytest

from ragirl_ray.estimates import Departure, Prediction
from ragirl_ray.inference.checks.verdict import judged
from ragirl_ray.report import departures
from ragirl_ray.report.advice import advised
from ragirl_ray.report.commands import Commands
from ragirl_ray.report.headline import overview
from ragirl_ray.report.names import parameter_name
from ragirl_ray.report.summary import describe
from ragirl_ray.report.text import figures, number
from tests.report.made_up import EFFECT, INF, doubted, estimate, fit, group, held, population

WORTH = {"mean_return": 10.0, "certainty_equivalent": 7.5}
CLAIMS = ("risk averse", "risk seeking", "risk neutral")


def next_step(results, settings):
    return advised(results, Commands(settings)).words


def claims(text):
    return [claim for claim in CLAIMS if claim in text.lower()]


@pytest.mark.parametrize(
    ("aversion", "claim"),
    [
        (estimate(0.5, 0.4, 0.6), "risk averse"),
        (estimate(-0.5, -0.6, -0.4), "risk seeking"),
        (estimate(0.05, -0.01, 0.11), "risk neutral"),
        (estimate(0.05, 0, 0.11), "risk neutral"),
    ],
)
def test_the_attitude_follows_the_interval(aversion, claim):
    assert claims(describe(group(fit(aversion)))) == [claim]


@pytest.mark.parametrize(
    ("low", "high", "said"),
    [
        (0.2, INF, "at least 0.200"),
        (-INF, 0.9, "at most 0.900"),
        (0.2, 0.9, "0.200 to 0.900"),
        (-INF, INF, "do not bound it"),
        (None, None, "do not bound it"),
    ],
)
def test_an_unidentified_aversion_gets_bounds_and_no_claim(low, high, said):
    text = describe(group(fit(estimate(0.777, low, high, "not identified"), **WORTH)))
    assert said in text
    assert not claims(text)
    assert "0.777" not in text and "7.5" not in text


def test_a_misfit_gets_no_numbers_but_keeps_its_notes():
    wrong = fit(estimate(-0.777, -0.8, -0.7, "misfit"), notes=["Outcomes look scripted."], **WORTH)
    text = describe(group(wrong))
    assert not any(character.isdigit() for character in text)
    assert not claims(text)
    assert "No parameters" in text and "Outcomes look scripted." in text


@pytest.mark.parametrize("aversion", [held("aversion", 0.5), estimate(0.5, verdict=None)])
def test_a_held_or_unjudged_aversion_is_no_finding(aversion):
    assert not claims(describe(group(fit(aversion))))


def test_the_reward_and_its_certainty_equivalent_are_in_the_held_features_units():
    fee = estimate(-0.25, -0.3, -0.2, parameter="weight:fee")
    text = describe(group(fit(estimate(0.5, 0.4, 0.6), held("weight:euros", 1), fee, **WORTH)))
    assert "Reward = 1 * euros - 0.250 * fee." in text
    assert "In units of euros, an episode's mean return is 10 " in text
    assert "is 7.5: 2.5 less." in text


def test_an_unidentified_weight_is_left_out_of_the_reward_and_its_equivalent():
    fee = estimate(-0.777, -INF, 0, "not identified", "weight:fee")
    text = describe(group(fit(estimate(0.5, 0.4, 0.6), held("weight:euros", 1), fee, **WORTH)))
    assert "1 * euros + ? * fee" in text
    assert "0.777" not in text and "7.5" not in text


def test_entropic_aversion_prices_variance_at_half_its_value():
    assert "a loss of 0.25 " in describe(group(fit(estimate(0.5, 0.4, 0.6), risk="entropic")))


def test_the_best_measure_speaks_and_ties_are_admitted():
    text = describe(
        group(
            fit(estimate(-9, verdict=None), method="girl"),
            fit(estimate(-3, -4, -2), risk="mean-volatility", explains="worse"),
            fit(estimate(1, 0.8, 1.2), risk="entropic", explains="tie"),
            fit(estimate(0.5, 0.4, 0.6), explains="best"),
        )
    )
    assert text.startswith("Risk averse: the mean-variance aversion is 0.500")
    assert "between entropic and mean-variance: they tie" in text
    assert "Fitting worse: mean-volatility." in text


def test_tied_measures_that_disagree_support_no_claim():
    result = group(
        fit(estimate(0.5, 0.4, 0.6), explains="best"),
        fit(estimate(-1, -2, -0.5), risk="entropic", explains="tie"),
    )
    assert "disagree" in describe(result)
    assert not claims(describe(result)) and not claims(overview([result, result]))


def test_the_policy_that_was_used_is_the_one_described():
    predictions = [
        Prediction(family="table", log_likelihood=-0.9, accuracy=0.5),
        Prediction(family="linear", log_likelihood=-0.41, accuracy=0.8, used=True),
    ]
    text = describe(group(fit(estimate(1, 0, 2)), policy="linear", predictions=predictions))
    assert "is linear" in text and "80.0%" in text and "-0.41" in text
    assert "50.0%" not in text


def test_a_failed_group_says_why_without_driving_the_terminal():
    assert describe(group(error="No\x1b[2J data.")) == "Not fitted: No [2J data."


def test_a_sweeps_score_counts_missing_estimates_and_failed_experts_as_misses():
    def expert(truth, *fits):
        return group(*fits, env="trading", risk="mean-variance", aversion=truth)

    text = overview(
        [
            expert(0, fit(estimate(0.001, -0.01, 0.01, truth=0))),  # has no relative error
            expert(1, fit(estimate(1.01, 0.9, 1.1, truth=1))),
            expert(2, fit(estimate(2.2, 2.1, 2.3, truth=2))),
            expert(4, fit(estimate(3, 1, INF, "not identified", truth=4))),
            expert(8, fit(estimate(None, -INF, INF, "not identified", truth=8))),
            expert(9),
        ]
    )
    assert "6 experts" in text
    assert "median error is 25.0%" in text  # of 1%, 10%, 25% and two misses
    assert "holds the truth for 3 of them, and the verdict is ok for 3" in text


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (130, "130"), (12345, "12300"), (7e-5, "7e-5"), (-2.5e9, "-2.5e9"), (0.9996, "1")],
)
def test_numbers(value, text):
    assert number(value) == text


def test_a_narrow_interval_is_not_rounded_away():
    assert figures(estimate(100.02, 100.01, 100.03)) == ("100.02", "100.01", "100.03")


def test_words_do_not_load_matplotlib():
    check = "import sys, ragirl_ray.report.summary; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_a_tied_measure_that_allows_zero_qualifies_the_answer():
    vague = fit(estimate(0.2, -1, INF, "not identified"), risk="entropic", explains="tie")
    firm = fit(estimate(0.5, 0.4, 0.6), explains="tie")
    assert not claims(describe(group(vague, firm)))
    answer = describe(group(firm, vague)).split("\n")[0]
    assert answer.startswith("Risk averse: the mean-variance aversion")
    assert "entropic would fit as well, and cannot rule out zero" in answer


def test_the_weight_that_sets_the_scale_is_not_stated_while_its_sign_is_in_doubt():
    scale = estimate(1, -1, 1, "not identified", "weight:euros", fixed=True)
    text = describe(group(fit(estimate(0.5, -0.6, 0.6, "not identified"), scale)))
    assert "Reward = ? * euros." in text and "held" not in text


def test_a_logs_overview_counts_each_kind_of_group():
    aversions = [estimate(1, 0.5, 2)] * 2 + [estimate(1, 0.5, 2, "misfit")]
    aversions += [estimate(1, 0.5, INF, "not identified")]
    assert overview([*(group(fit(a)) for a in aversions), group(error="Too few.")]) == (
        "Of 5 groups: 2 risk averse, 1 with a misfit, 1 whose aversion is not identified and "
        "1 not fitted. Under mean-variance, the 2 estimates of aversion that are ok run from "
        "1.00 to 1.00."
    )


def neutral_group(name, *check):
    weight = estimate(1.777, 0.4, 9, parameter="weight:loss")
    fitted = fit(held("aversion", 0), held("weight:gain", 1), weight, gradients="stated")
    return group(doubted(fitted, *check) if check else fitted, name=name)


def test_groups_with_aversion_held_are_judged_by_what_was_estimated():
    wide = [neutral_group(name, "imprecise", "Too wide.", "weight:loss") for name in "ab"]
    assert overview(wide) == "Nothing was identified in any of the 2 groups."
    assert next_step(wide, {"by": "subject"}) == (
        "For a and 1 more: Too wide. To pool the groups, give --person subject in place of --by."
    )
    assert "estimates of weight of loss" in overview([neutral_group("a"), neutral_group("b")])


def test_the_next_step_is_the_commonest_findings_own_sentence():
    results = [neutral_group("a", "sign", "Give --fix weight:gain=1.")]
    results += [neutral_group(name, "hidden-state", "Add it with --observe.") for name in "bc"]
    assert next_step(results, {}) == "For b and 1 more: Add it with --observe."
    text = describe(results[1])
    assert text.splitlines()[1] == "Next: Add it with --observe." and text.count("--observe") == 1


@pytest.mark.parametrize("code", ["imprecise", "few-episodes", "random", None])
@pytest.mark.parametrize("fitted", [fit(estimate(0.5, 0.4, 0.6)), population(2)])
def test_a_logs_next_step_always_names_an_option(fitted, code):
    assert "--" in next_step([group(doubted(fitted, code, "Why.") if code else fitted)], {})


def test_an_interval_that_a_check_doubts_is_not_offered_as_bounds():
    text = describe(group(doubted(fit(estimate(0.777, 0.666, 0.888)), "late-reward", "Late.")))
    assert text.startswith("Nothing was identified") and "666" not in text and "777" not in text


@pytest.mark.parametrize(("ends", "said"), [((0.45, 0.7), "agrees"), ((0.55, 0.7), "disagrees")])
def test_the_first_estimator_speaks_and_the_other_checks_it(ends, said):
    likely = fit(estimate(0.5, 0.4, 0.6), method="likelihood")
    text = describe(group(likely, fit(estimate(0.611, *ends)), policy="none"))
    assert "aversion is 0.500" in text and f"cross-check by gmm {said}" in text
    assert "0.611" not in text and "none" not in text


def test_an_effect_leads_and_a_log_scale_is_read_as_a_ratio():
    first, second, *_ = describe(group(population(2))).splitlines()
    assert first.startswith("Where mood is stress rather than calm, loss-aversion is 22% higher")
    assert "0.100 to 0.300, p < 0.001" in first
    assert second.startswith(
        "Loss averse: under prospect, the median person's loss-aversion is 1.8"
    )


def test_an_effect_that_may_be_zero_is_given_no_direction():
    null = doubted(population(2, (0.0777, -0.1, 0.25), 0.4), "imprecise", "Wide.", EFFECT)
    first = describe(group(null)).splitlines()[0]
    assert first.startswith("No clear effect of mood = stress on loss-aversion, p = 0.400")
    assert "777" not in first


def test_a_mixture_opens_with_its_types():
    values = {"1:weight:fee": 9, "1:aversion": 0.3, "1:share": 0.25}
    values |= {"2:weight:fee": 9, "2:aversion": 0.7, "2:share": 0.75}
    rows = [estimate(x, x - 0.1, x + 0.1, parameter=f"type:{name}") for name, x in values.items()]
    first = describe(group(fit(*rows))).splitlines()[0]
    assert "type 1, 25% of them, aversion is 0.300" in first
    assert "type 2, 75% of them, aversion is 0.700" in first


@pytest.mark.parametrize(
    ("parameter", "name"),
    [
        (
            "spread:effect:weight:fee:time[T.9:30]:age",
            "spread of effect of time = 9:30 × age on weight of fee",
        ),
        ("median:upper:crash:arm[b]", "upper:crash where arm = b"),
        ("type:2:weight:fee", "weight of fee of type 2"),
    ],
)
def test_a_populations_rows_are_named_in_words(parameter, name):
    assert parameter_name(parameter) == name


def test_an_attitude_that_holds_at_one_level_only_is_not_called_everybodys():
    fitted = population(2)
    other = estimate(1.1, 0.9, 1.3, parameter="median:loss-aversion:mood[stress]")
    text = describe(group(fitted.model_copy(update={"estimates": [*fitted.estimates[:-1], other]})))
    assert "Loss averse" not in text and "1.60 to 2.00) where mood = calm." in text


@pytest.mark.parametrize(
    ("risk", "said"),
    [
        ("entropic", "0.600) per unit of pnl."),
        ("mean-cvar", "0.600) on the worst 10% of returns."),
        ("mean-cvar(alpha=0.025)", "0.600) on the worst 2.5% of returns."),
        ("crra", "0.600)."),
    ],
)
def test_an_aversion_is_given_with_its_unit_or_its_tail(risk, said):
    text = describe(group(fit(estimate(0.5, 0.4, 0.6), held("weight:pnl", 1), risk=risk)))
    assert text.splitlines()[0].endswith(said)


def test_a_sign_that_a_tied_fit_leaves_open_is_the_next_step():
    first = doubted(fit(estimate(None, -INF, INF), explains="tie"), "unbounded", "No.", "aversion")
    other = fit(estimate(1, 0, 2), risk="entropic", explains="tie")
    text = describe(group(first, doubted(other, "sign", "Give --fix weight:profit=1.")))
    assert "Next: Give --fix weight:profit=1." in text and "Reward = ? * profit" in text


def test_a_departure_that_would_turn_the_attitude_round_is_named():
    lapse = Departure(parameter="lapse", freed=False, estimates=[estimate(-0.2, -0.3, -0.1)])
    text = describe(group(judged(fit(estimate(0.5, 0.4, 0.6), departures=[lapse]))))
    assert "could also be 0, given choices made at random" in text


def test_a_doubted_estimate_gets_no_number_from_a_departures_fit():
    lapse = Departure(parameter="lapse", freed=True, estimates=[estimate(0.777, 0.7, 0.8)])
    found = doubted(fit(estimate(0.5, 0.4, 0.6), departures=[lapse]), "hidden-state", "Why.")
    assert "0.777" not in describe(group(found)) + str(departures.table(found))


def test_people_are_not_suggested_where_candidates_would_refuse_them():
    results = [group(fit(estimate(0.5, 0.4, 0.6), gradients="counted"))]
    assert "--person" in next_step(results, {"cluster": "who"})
    assert "--person" not in next_step(results, {"cluster": "who", "candidate": ["fee"]})


def test_a_suggested_fix_is_one_that_the_command_would_take():
    run = Commands(typed=["ragirl", "infer", "--free", "elevation", "--free", "lapse"])
    assert run.again("--fix", "elevation=1") == "ragirl infer --free lapse --fix elevation=1"
    prospect = fit(estimate(2, 1, 3, parameter="loss-aversion"), risk="prospect")
    found = doubted(prospect, "confounded", "Give --fix aversion=0.")
    assert not advised([group(found)], run).command


def test_a_spread_is_given_with_its_scale():
    assert "0.200 to 0.400) on the log scale." in describe(group(population()))
