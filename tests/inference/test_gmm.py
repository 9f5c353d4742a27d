"""What the gradient method concludes of exact experts: its estimates, intervals and verdicts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.worlds import MEASURES, counted, known, random_mdp, random_objective, sampled
from ragirl_ray import envs, mdp
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.inference.checks.verdict import judged
from ragirl_ray.inference.estimation import estimate
from ragirl_ray.inference.estimators.gmm import bounds, girl
from ragirl_ray.inference.estimators.gmm.diagnostics import indifferent
from ragirl_ray.inference.estimators.gmm.fitting import solved
from ragirl_ray.inference.estimators.gmm.moments import Setting
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.ranking import ranked
from ragirl_ray.model import Agent, Problem
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective
from tests.inference.exact_experts import GAMMA, NAMES, PROBLEM, TASK, episodes_of, expert, goal_of


def values(fit):
    return [row.estimate for row in fit.estimates]


def solution(moments, problem):
    return solved(moments, Agent(problem, moments.measure, "episode"))[0]


def gmm(moments, problem):
    return judged(ranked([solution(moments, problem)], named=True)[0][0])


def best_aversion(moments, problem):
    """Without its interval, which is most of a fit's time."""
    return solved(moments, Agent(problem, moments.measure, "episode"))[1][0].values["aversion"]


def fit_girl(moments, problem):
    return girl.fit_girl(moments, Agent(problem, moments.measure, "episode"))


def fit_bounds(moments, problem):
    return bounds.fit_bounds(moments, Agent(problem, moments.measure, "episode"))


def near(row, truth, verdict="ok"):
    """Within twice a finite interval's reach, which chance all but never breaks."""
    return row.verdict == verdict and abs(row.estimate - truth) <= row.high - row.low < np.inf


@pytest.mark.parametrize("risk", MEASURES)
def test_with_known_dynamics_both_methods_are_exact(risk):
    moments = counted(episodes_of(expert(risk), 2_000), expert(risk), risk, GAMMA, TASK)
    for fit in gmm(moments, PROBLEM), fit_girl(moments, PROBLEM):
        assert values(fit) == pytest.approx([1, -0.5, 0.3, 0.6, 0.3], abs=1e-4)


@pytest.mark.parametrize("moments_of", [counted, sampled])
@pytest.mark.parametrize("aversion", [0.6, -0.3])
@pytest.mark.parametrize("risk", MEASURES)
def test_every_parameter_is_recovered(risk, aversion, moments_of):
    policy = expert(risk, aversion)
    fit = gmm(moments_of(episodes_of(policy), policy, risk, GAMMA), PROBLEM)
    assert all(map(near, fit.estimates, [1, -0.5, 0.3, aversion, 0.3]))
    assert fit["aversion"].high - fit["aversion"].low < 0.5 and fit["temperature"].verdict == "ok"


def test_an_agents_own_error_adds_to_the_intervals_variance():
    policy, reaches = expert("mean-variance"), []
    moments = counted(episodes_of(policy, 2_000), policy, "mean-variance", GAMMA, TASK)
    for moments.setting in Setting(), Setting(own_error=0.1):
        row = gmm(moments, PROBLEM)["aversion"]
        reaches.append(row.high - row.estimate)
    own = 0.6 * np.expm1(1.96 * 0.1)
    assert reaches[1] ** 2 - reaches[0] ** 2 == pytest.approx(own**2, rel=0.01)


def test_an_agent_is_less_sure_of_an_aversion_that_rare_episodes_carry():
    """For normal returns, the entropic utility's kurtosis is a lognormal's."""
    rng, count, found = np.random.default_rng(0), 40_000, {}
    for aversion in 0.3, 0.9:
        # A bet on a normal prize is taken by the odds exp(gain in expected utility / temperature).
        prizes = np.array([-0.2, 0.2, 0.6, 1.0])
        worth = np.exp(-aversion * prizes + aversion**2 / 2)
        chances = np.full(4, 0.5)
        for _ in range(100):
            chances = expit((1 - worth) / aversion / np.mean(1 + chances * (worth - 1)) / 0.2)
        states = rng.integers(4, size=count)
        bets = (rng.random(count) < chances[states]).astype(int)
        gains = bets * rng.normal(prizes[states])
        log = one_step(states, bets, gains[:, None])
        moments = sampled(log, np.column_stack([1 - chances, chances])[None], "entropic", 1.0)
        moments.setting = Setting(own_error=0.08)
        found[aversion] = gmm(moments, Problem(("f0",), 1.0, {"weight:f0": 1}))["aversion"]
    assert near(found[0.3], 0.3)
    assert (
        near(found[0.9], 0.9)
        and found[0.9].high / found[0.9].low > 2.5 > found[0.3].high / found[0.3].low
    )


def one_step(states, actions, features):
    count, names = len(states), NAMES[: features.shape[1]]
    ones, observations = np.ones(count, int), states[:, None].astype(float)
    return Episodes(observations, actions, features, names, ones, ones == 0, np.arange(count))


def test_returns_that_differ_only_by_rounding_have_no_gradient():
    policy, rng = expert("entropic"), np.random.default_rng(0)
    episodes = episodes_of(policy, 500)
    features = -1 + 1e-7 * rng.integers(2, size=episodes.features.shape)
    moments = sampled(replace(episodes, features=features), policy, "entropic", GAMMA)
    assert np.abs(moments.gradients([Parameters(np.ones(3), 0.5)])).max() < 1e-4


def test_an_action_too_rare_to_be_seen_does_not_make_an_exact_expert_a_misfit():
    features = TASK.features.copy()
    features[:2, 2, :, 0] -= 2
    task, goal = replace(TASK, features=features), goal_of("mean-variance")
    policy = mdp.solve(task, goal, stationary=True)
    episodes = episodes_of(policy, 1_000, task)
    assert not (episodes.actions[episodes.observations[:, 0] == 0] == 2).any()
    fit = gmm(sampled(episodes, policy, "mean-variance", GAMMA), PROBLEM)
    found = fit["aversion"]
    assert fit.criterion < 4 * fit.freedom and not fit.misfit
    assert 0.2 < found.low < goal.aversion < found.high < 1.2


def test_girls_aversion_gives_the_shortest_gradient():
    policy = expert("mean-variance")
    moments = sampled(episodes_of(policy, 500), policy, "mean-variance", GAMMA)
    fixed = {"weight:f0": 1, "weight:f1": -0.5, "weight:f2": 0.3, "temperature": 0.3}
    found = fit_girl(moments, replace(PROBLEM, fixed=fixed))["aversion"].estimate
    around = [Parameters(np.array([1, -0.5, 0.3]), found + h, 0.3) for h in (-1e-3, 0, 1e-3)]
    gradients = moments.directions.lengths * moments.gradients(around).T
    assert np.linalg.norm(gradients, axis=1).argmin() == 1


def test_a_cost_listed_first_keeps_its_sign():
    policy = expert("mean-variance", first=-1.0)
    fit = gmm(counted(episodes_of(policy), policy, "mean-variance", GAMMA), PROBLEM)
    assert fit["weight:f0"].estimate == -1 and near(fit["aversion"], 0.6)


@pytest.mark.parametrize(
    ("fixed", "factor"),
    [({"temperature": 0.6}, 2), ({"aversion": 0.15}, 4), ({"weight:f1": -5}, 10)],
)
@pytest.mark.parametrize("risk", ["mean-variance", "entropic"])
def test_anything_fixed_may_set_the_scale(risk, fixed, factor):
    moments = counted(episodes_of(expert(risk), 2_000), expert(risk), risk, GAMMA, TASK)
    expected = np.array([factor, -0.5 * factor, 0.3 * factor, 0.6 / factor, 0.3 * factor])
    assert values(gmm(moments, replace(PROBLEM, fixed=fixed))) == pytest.approx(expected, rel=1e-3)


def test_noise_shrinks_the_plain_norm_but_not_gmm():
    policy, rng, found = expert("mean-variance"), np.random.default_rng(3), []
    for _ in range(30):
        moments = sampled(TASK.sample(policy, 500, rng), policy, "mean-variance", GAMMA, trace=-1)
        shrunk = fit_girl(moments, PROBLEM)["aversion"].estimate or np.inf
        found.append([shrunk, best_aversion(moments, PROBLEM)])
    plain, weighted = np.median(found, axis=0)
    assert plain < 0.45 and weighted == pytest.approx(0.6, abs=0.15)


@pytest.mark.parametrize("moments_of", [counted, sampled])
def test_a_nearly_stationary_expert_widens_the_interval_and_does_not_run_off(moments_of):
    risk = "mean-variance"
    nudged = expert(risk) * np.exp(np.random.default_rng(4).normal(0, 0.07, (1, 6, 3)))
    nudged /= nudged.sum(2, keepdims=True)
    exact, rough = (
        gmm(moments_of(episodes_of(p, 50_000), p, risk, GAMMA), PROBLEM)
        for p in (expert(risk), nudged)
    )
    assert rough.criterion > 3 * rough.freedom and near(rough["aversion"], 0.6)
    assert rough["aversion"].estimate == pytest.approx(0.6, abs=0.2)
    widths = [fit["aversion"].high - fit["aversion"].low for fit in (exact, rough)]
    assert 1.5 * widths[0] < widths[1]


@pytest.mark.parametrize("moments_of", [counted, sampled])
def test_an_arbitrary_policy_is_a_misfit(moments_of):
    policy = np.random.default_rng(5).dirichlet(np.ones(3), (1, 6))
    fit = gmm(moments_of(episodes_of(policy), policy, "mean-variance", GAMMA), PROBLEM)
    assert fit["aversion"].reason == "unexplained" and fit.unexplained > 0.1


@pytest.mark.parametrize("moments_of", [counted, sampled])
@pytest.mark.parametrize("twin", [0, 1])
def test_collinear_features_are_not_identified(moments_of, twin):
    episodes = episodes_of(policy := expert("mean-variance"), 5_000)
    features = np.column_stack([episodes.features, 2 * episodes.features[:, twin]])
    twinned = replace(episodes, features=features, feature_names=(*NAMES, "twin"))
    fit = gmm(
        moments_of(twinned, policy, "mean-variance", GAMMA), Problem(twinned.feature_names, GAMMA)
    )
    assert fit["weight:twin"].reason == ("unbounded" if twin else "sign")
    # A twin of the first feature leaves the reward's scale open, and aversion with it.
    assert fit["aversion"].verdict == ("ok" if twin else "not identified")


@pytest.mark.parametrize(("count", "reason"), [(3, "few-data"), (20, "few-data"), (60, "sign")])
def test_too_few_episodes_are_not_identified(count, reason):
    policy = expert("mean-variance")
    fit = gmm(sampled(episodes_of(policy, count), policy, "mean-variance", GAMMA), PROBLEM)
    assert fit["aversion"].reason == reason


@pytest.mark.parametrize("moments_of", [counted, sampled])
def test_a_policy_that_never_varies_is_not_identified(moments_of):
    policy = np.eye(3)[expert("mean-variance").argmax(2)].clip(1e-30)
    found = gmm(moments_of(episodes_of(policy), policy, "mean-variance", GAMMA), PROBLEM)[
        "aversion"
    ]
    assert (found.estimate, *found.ends, found.reason) == (None, -np.inf, np.inf, "few-data")


def test_certain_choices_bound_aversion():
    """Gambles of 1 ± 1 are taken over a sure 0.7 and refused for 0.9: so 0.1 < aversion < 0.3."""
    transitions = np.zeros((2, 2, 3))
    transitions[:, :, :2] = 0.5
    features = np.zeros((2, 2, 3, 1))
    features[0, :, :, 0], features[1, :, 0] = [[0.7], [0.9]], 2
    task = mdp.FiniteMDP.from_dense(transitions, features, ("pay",), np.full(2, 0.5), 3)
    policy = np.array([[[0, 1], [1, 0]]]).clip(1e-30)
    moments = counted(episodes_of(policy, 1_000, task), policy, "mean-volatility", 1.0, task)
    found = judged(fit_bounds(moments, Problem(("pay",), fixed={"weight:pay": 1})))["aversion"]
    # Volatility is measured from the mean reward, 0.95, so a sure amount has a little too.
    edges = 0.1 / (1.0025 - 0.05**2), 0.3 / (1.0025 - 0.25**2)
    assert (found.low, found.high) == pytest.approx(edges, abs=2e-3)
    assert found.reason == "bounds"


@pytest.mark.parametrize("aversion", [1.4, 1.7, 2.0, 2.3])
def test_the_search_is_not_misled_by_starts_past_a_heavy_tail(aversion):
    grid = envs.resolve("gridworld", {"horizon": 15}, Path()).example
    goal = Objective(measure("entropic"), grid.weights, aversion, 0.05)
    policy = mdp.solve(grid.mdp, goal, stationary=True)
    moments = counted(episodes_of(policy, 100_000, grid.mdp), policy, "entropic", 1.0)
    found = best_aversion(moments, Problem(grid.feature_names, fixed={"weight:obstacle": 1}))
    assert found == pytest.approx(aversion, rel=0.05)


def test_a_sampled_entropic_interval_is_closed_while_many_episodes_carry_the_utility():
    """Far out any policy fits, and the utility's variance is carried by a handful long before."""
    task, rng = replace(TASK, horizon=12), np.random.default_rng(0)
    policy = mdp.solve(task, replace(goal_of("entropic", 1.0), gamma=1.0), stationary=True)
    for _ in range(3):
        moments = sampled(task.sample(policy, 2_000, rng), policy, "entropic", 1.0)
        row = gmm(moments, Problem(NAMES, 1.0, {"weight:f0": 1}))["aversion"]
        assert near(row, 1.0)
        assert not moments.testable(Parameters(np.array([1, -0.5, 0.3]), row.high))


def test_a_reward_that_hardly_ever_pays_hides_no_root_and_is_no_answer():
    """This walker all but never meets an obstacle, so their cost alone leaves no gradient."""
    grid = envs.resolve("gridworld", {"horizon": 15}, Path()).example
    goal = Objective(measure("entropic"), grid.weights, 2.0, 0.05)
    policy = mdp.solve(grid.mdp, goal, stationary=True)
    episodes = grid.mdp.sample(policy, 800, np.random.default_rng(9))
    problem = Problem(grid.feature_names, fixed={"weight:obstacle": 1})
    moments, agent = counted(episodes, policy, "entropic", 1.0), Agent(problem, goal.measure)
    peak = solved(moments, agent)[1][0]
    assert peak.criterion.best(0 * peak.point, "aversion", "temperature").height > peak.height - 3
    assert indifferent(agent, peak) is None
    assert peak.values["aversion"] == pytest.approx(2, rel=0.2)
    assert fit_girl(moments, problem)["aversion"].estimate is None


def test_a_heavy_tail_is_solved_by_counting_and_admitted_by_sampling():
    grid = envs.resolve("gridworld", {}, Path()).example
    policy = mdp.solve(
        grid.mdp, Objective(measure("entropic"), grid.weights, 2.0, 0.05), stationary=True
    )
    episodes, problem = (
        episodes_of(policy, 20_000, grid.mdp),
        Problem(grid.feature_names, fixed={"weight:obstacle": 1}),
    )
    exact, noisy = (
        gmm(moments_of(episodes, policy, "entropic", 1.0), problem)["aversion"]
        for moments_of in (counted, sampled)
    )
    assert exact.verdict == "ok" and exact.estimate == pytest.approx(2, rel=0.05)
    assert noisy.reason == "unbounded" and noisy.low <= 2


@pytest.mark.parametrize(
    ("aversion", "expected"), [(0.6, ["best", "beaten", "beaten"]), (0.0, ["tie"] * 3)]
)
def test_measures_are_compared_and_may_tie(aversion, expected):
    episodes = episodes_of(policy := expert("mean-variance", aversion), 50_000)
    found = [solution(counted(episodes, policy, risk, GAMMA), PROBLEM) for risk in MEASURES]
    fits = [judged(fit) for fit, _ in ranked(found, named=True)]
    assert fits[0].risk == "mean-variance"
    assert [
        fit.explains if fit.explains in ("best", "tie") else "beaten" for fit in fits
    ] == expected
    assert [fit["aversion"].verdict == "misfit" for fit in fits] == [
        e == "beaten" for e in expected
    ]


@pytest.mark.parametrize(
    ("fixed", "words"),
    [
        ({"weight:f9": 1}, "Did you mean"),
        ({"temperature": -1}, "cannot be"),
        ({"temperature": 0}, "sign"),
    ],
)
def test_impossible_fixes_are_refused(fixed, words):
    with pytest.raises(InputError, match=words):
        Problem(NAMES, fixed=fixed).check([measure("entropic")])


@pytest.mark.parametrize("seed", [15, 16, 17])
def test_luck_does_not_choose_between_separate_roots(seed):
    """Two states speak and three parameters are free. In sample 16 a false root wins."""
    prizes = np.array([[-0.3], [0.1], [0.5]]) + np.outer([0.6, 0.3, 1], [-1, 1] * 3)
    features = np.zeros((3, 2, 6, 2))
    features[:, 1, :, 0], features[:, 1, :, 1] = prizes, -1
    successors = np.tile(np.repeat(np.arange(3), 2), (3, 2, 1))
    odds, start = np.full((3, 2, 6), 1 / 6), np.full(3, 1 / 3)
    task = mdp.FiniteMDP(successors, odds, features, NAMES[:2], start, horizon=3)
    goal = Objective(measure("mean-variance"), np.array([1, 0.05]), 0.5, 0.05, 1.0)
    policy = mdp.solve(task, goal, stationary=False)
    episodes = task.sample(policy, 20_000, np.random.default_rng(seed))
    fit = gmm(sampled(episodes, policy, "mean-variance", 1.0), Problem(NAMES[:2], 1.0))
    assert fit["aversion"].reason == "sign"


@pytest.mark.parametrize("gridded", [False, True])
def test_a_root_far_from_weights_of_zero_is_found(gridded):
    """In this world, weights of the other sign leave little risk, and hold every usual start."""
    rng = np.random.default_rng([0, 11])
    task, goal = random_mdp(rng, steps=5), random_objective(rng, "mean-variance")
    policy = mdp.solve(task, goal, stationary=True)
    for _ in range(4):
        evidence = known(task.sample(policy, 5_000, rng), policy, goal.gamma, gridded)
        fit = estimate(evidence, [goal.measure], ["gmm"]).result.fits[0]
        assert fit["aversion"].estimate == pytest.approx(goal.aversion, rel=0.2)
        assert fit["weight:f1"].estimate < 0 and fit.criterion < 25


def test_an_empty_root_that_only_the_profile_comes_upon_is_not_reported():
    """With three rewards in all, mean-volatility has a ridge of roots, which ends where every
    step is valued alike.
    """
    grid = envs.resolve("gridworld", {"slip": 0.2, "horizon": 20}, Path()).example
    goal = Objective(measure("mean-volatility"), grid.weights, 0.8, 0.05)
    policy = mdp.solve(grid.mdp, goal, stationary=True)
    evidence = known(grid.mdp.sample(policy, 1_000, np.random.default_rng(115)), policy, 1.0, True)
    evidence = replace(evidence, problem=Problem(grid.feature_names, fixed={"weight:obstacle": 1}))
    found = estimate(evidence, [goal.measure], ["gmm"]).result.fits[0]["aversion"]
    assert found.reason == "confounded" and found.estimate is None
