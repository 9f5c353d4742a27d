"""Intervals where the gradient's slopes are mostly noise, or its odds rest on a few tries."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.worlds import counted
from ragirl_ray import envs, mdp
from ragirl_ray.inference.estimators.gmm import few_tries
from ragirl_ray.inference.estimators.gmm.criteria import Slack, Updated
from ragirl_ray.inference.estimators.gmm.fitting import solved
from ragirl_ray.inference.estimators.gmm.gradient import Gradient
from ragirl_ray.inference.estimators.gmm.implied import is_worthwhile
from ragirl_ray.inference.estimators.gmm.moments import Directions, Moments
from ragirl_ray.inference.estimators.gmm.odds import Odds
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.gmm.tangent import Tangent
from ragirl_ray.inference.estimators.gmm.weak import conditional_cutoff
from ragirl_ray.model import Agent, Problem
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.levels import PLAIN

SIZE = 14


class Linear(Moments):
    """The mean of rows [block, direction] of gains, less aversion times those of risks."""

    measure, source, feature_units = measure("mean-variance"), "sampled", np.ones(1)
    directions = Directions(np.eye(SIZE), np.ones(SIZE))

    def __init__(self, gains, risks):
        self.gains, self.risks, self.blocks = gains, risks, len(gains)

    def gradients(self, batch):
        return np.transpose([(self.gains - at.aversion * self.risks).mean(0) for at in batch])

    def noise(self, at):
        rows = self.gains - at.aversion * self.risks
        return (rows - rows.mean(0)) / self.blocks

    def spread(self, weights):
        return 1.0

    def worth(self, at):
        return 0.0, 0.0


@pytest.mark.parametrize("rank", [0.1, 10, 100])
def test_the_conditional_cutoff_is_the_quantile_of_moreiras_statistic(rank):
    one, spare = np.random.default_rng(0).chisquare([1, 11], (200_000, 2)).T
    excess = one + spare - rank
    cutoff = np.quantile((excess + np.sqrt(excess**2 + 4 * one * rank)) / 2, 0.95)
    assert conditional_cutoff(1 / (rank + cutoff), 11) == pytest.approx(cutoff, rel=0.02)


@pytest.mark.parametrize("strength", [5, 2_000])
def test_weak_slopes_raise_the_cutoff_until_it_holds_and_strong_ones_do_not(strength):
    rng, blocks, found = np.random.default_rng(0), 500, []
    held = {"weight:x": 1.0, "temperature": 0.0}
    for _ in range(150 if strength < 100 else 20):
        gains, risks = rng.normal(size=(2, blocks, SIZE)) + np.sqrt(strength / blocks / SIZE)
        gradient = Gradient(Linear(gains, risks), Problem(("x",), 1.0, held), held)
        criterion, truth = Updated(gradient, Slack(0)), gradient.space.point({"aversion": 1.0})
        peak = criterion.best(truth)
        found.append((2 * (peak.height - criterion.heights(truth[None])[0]), peak.cutoffs[0]))
    rises, cutoffs = np.transpose(found)
    if strength < 100:
        assert np.mean(rises < PLAIN) < 0.85 and 0.91 < np.mean(rises < cutoffs) < 0.99
    else:
        assert cutoffs == pytest.approx(PLAIN, rel=0.1)


def test_a_drop_lacks_the_unusual_outcomes_that_half_of_the_tries_would(monkeypatch):
    monkeypatch.setattr(few_tries, "DROPS", 4_000)
    seen = np.array([[[6.0, 2, 0], [3, 1, 0], [70, 30, 0], [1, 0, 0]]])
    chances = seen / seen.sum(2, keepdims=True)
    dropped = (chances[..., None] + few_tries.drops(chances, seen.sum(2)))[0]
    gone = dropped[:2, 1] < 1e-9
    assert dropped.sum(1) == pytest.approx(1) and np.ptp(dropped[2:], axis=2).max() < 1e-6
    assert [*gone.mean(1), gone.all(0).mean()] == pytest.approx([1 / 4, 1 / 2, 1 / 8], abs=0.03)


def walker(aversion, **options):
    grid = envs.resolve("gridworld", options, Path()).example
    goal = Objective(measure("entropic"), grid.weights, aversion, 0.05)
    agent = Agent(Problem(grid.feature_names, fixed={"weight:obstacle": 1}), goal.measure)
    return grid.mdp, mdp.solve(grid.mdp, goal, stationary=True), agent


def test_an_action_may_turn_out_like_its_neighbours_and_a_fluke_starts_at_nothing():
    successors = np.array([[[1, 0], [2, 2]], [[2, 2], [2, 2]]])
    chances = np.array([[[0.8, 0.2], [1, 0]], [[1, 0], [1, 0]]])
    features = -1.0 * (successors == 0)[..., None]
    task = mdp.FiniteMDP(successors, chances, features, ("cost",), np.eye(2)[0], 5)
    odds = Odds.of(task, np.array([[10.0, 30], [4, 4]]))
    assert odds.task.successors[0].tolist() == [[1, 0, 2], [2, 0, 1]]
    # Half of the one try is like each action, and half a try more repeats the way in.
    assert odds.guesses[0] == pytest.approx(np.array([[0.4, 0.6, 0.5], [0.5, 0.6, 0.4]]))
    assert odds.without_flukes().task.probabilities[0, 0] == pytest.approx([1, 0, 0])
    change = np.zeros(odds.counted.shape)
    change[0, 0] = 0.05, -0.1, 0.05
    for _ in range(40):
        odds = odds.towards(change, 0.7)
    assert odds.task.probabilities[0, 0] == pytest.approx([0.85, 0.1, 0.05], abs=1e-3)


def test_moments_at_other_odds_are_the_tangent_there_at_the_counted_ones():
    task, policy, _ = walker(1.0, horizon=12)
    moments = counted(task.sample(policy, 500, np.random.default_rng(0)), policy, "entropic", 1.0)
    batch = [Parameters(np.array([1, 0.1]), 0.5, 0.05)]
    near = Tangent(*moments.arguments).floored(batch[0])
    odds, chances = near.odds, near.odds.task.probabilities
    nudged = odds._at(chances + 1e-6 * (odds.counted - chances))
    here, there = near.under([odds, nudged], batch * 2).T
    assert near.gradients(batch)[:, 0] == pytest.approx(here + 1e6 * (there - here), abs=1e-5)
    loadings = np.random.default_rng(0).normal(size=len(noise := near.noise(batch[0])))
    loadings[-noise.shape[1] :] = 0  # the floor does not follow the parameters
    assert near.loaded(loadings, batch)[:, 0] == pytest.approx(loadings @ noise, abs=1e-4)


@pytest.mark.parametrize("aversion", [0.7, 2.0])
def test_the_odds_that_a_walker_implies_pin_its_aversion_from_a_thousand_episodes(aversion):
    task, policy, agent = walker(aversion)
    episodes = task.sample(policy, 1_000, np.random.default_rng(0))
    peak = solved(counted(episodes, policy, "entropic", 1.0), agent)[1][0]
    assert peak.values["aversion"] == pytest.approx(aversion, rel=0.25)
    assert peak.cutoffs.max() < 15


def test_plentiful_tries_are_taken_as_they_were_counted():
    task, policy, _ = walker(0.7)
    for count in 1_000, 10_000:
        episodes = task.sample(policy, count, np.random.default_rng(0))
        assert is_worthwhile(counted(episodes, policy, "entropic", 1.0)) == (count == 1_000)


def test_a_vague_fit_is_not_given_the_narrow_intervals_of_the_odds_that_it_implies():
    options = {"map": ["S..X", ".X..", "...X", "X..G"], "slip": 0.2, "horizon": 20}
    grid = envs.resolve("gridworld", options, Path()).example
    goal = Objective(measure("mean-variance"), grid.weights, 0.3, 0.05)
    policy = mdp.solve(grid.mdp, goal, stationary=True)
    agent = Agent(Problem(grid.feature_names, fixed={"weight:obstacle": 1}), goal.measure)
    for seed in 0, 3:
        episodes = grid.mdp.sample(policy, 1_000, np.random.default_rng(seed))
        solution = solved(counted(episodes, policy, "mean-variance", 1.0), agent)[0]
        row = solution.finish(solution.fit, False)["aversion"]
        assert row.low < 0.3 < row.high


def test_few_tries_among_obstacles_neither_reject_nor_misread_a_very_averse_walker():
    """A slip there repeats a cost that the utility multiplies by 7, and is seldom or never seen."""
    grid = envs.resolve("gridworld", {}, Path()).example
    goal = Objective(measure("entropic"), grid.weights, 2.0, 0.05)
    policy, held = mdp.solve(grid.mdp, goal, stationary=True), {"weight:obstacle": 1.0}
    truth, rng = {"weight:step": 0.1, "aversion": 2, "temperature": 0.05}, np.random.default_rng(0)
    excesses, rises, testable = [], [], []
    for _ in range(20):
        moments = counted(grid.mdp.sample(policy, 1_000, rng), policy, "entropic", 1.0)
        gradient = Gradient(moments, Problem(grid.feature_names, 1.0, held), held, grid.weights)
        criterion, point = Updated(gradient, Slack(0)), gradient.space.point(truth)
        peak = Peak(criterion, criterion.slopes(point[None]))
        variances = np.linalg.inv(peak.information)
        excesses.append(-2 * peak.height / len(moments.directions.lengths))
        rises.append((variances @ peak.at.gradients[0]) ** 2 / np.diag(variances) / peak.cutoffs)
        testable.append([moments.testable(Parameters(grid.weights, x, 0.05)) for x in (2, 15)])
    assert np.median(excesses) > 0.2 and max(excesses) < 2
    assert np.mean(np.less(rises, 1)) >= 0.9 and np.mean(rises) > 0.02
    assert np.mean(testable, 0) == pytest.approx([1, 0], abs=0.3)
