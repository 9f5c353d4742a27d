"""Intervals where the gradient's slopes are mostly noise, or its odds rest on a few tries."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.worlds import counted
from ragirl_ray import envs, mdp
from ragirl_ray.inference.estimators.gmm import few_tries
from ragirl_ray.inference.estimators.gmm.criteria import Slack, Updated
from ragirl_ray.inference.estimators.gmm.gradient import Gradient
from ragirl_ray.inference.estimators.gmm.moments import Directions, Moments
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.gmm.weak import conditional_cutoff
from ragirl_ray.model import Problem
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
