"""The moments, their noise and their slopes, each against another way to the same number."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.worlds import MEASURES, counted, sampled
from ragirl_ray.inference.estimators.gmm.criteria import Updated
from ragirl_ray.inference.estimators.gmm.gradient import Gradient
from ragirl_ray.inference.estimators.gmm.moments import Directions
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.gmm.roots import rounding
from ragirl_ray.inference.estimators.gmm.sums import Reducer
from ragirl_ray.policies import Policy
from ragirl_ray.risk import measure, measure_names
from tests.inference.exact_experts import GAMMA, PROBLEM, TASK, episodes_of, expert


@pytest.mark.parametrize(("moments_of", "count"), [(counted, 15_000), (sampled, 1_500)])
@pytest.mark.parametrize("risk", ["mean-variance", "entropic"])
def test_the_stated_noise_is_the_spread_over_repeated_samples(risk, moments_of, count):
    policy, rng = expert(risk), np.random.default_rng(2)
    truth = Parameters(np.array([1, -0.5, 0.3]), 0.6, 0.3)
    lengths = []
    for _ in range(25):
        moments = moments_of(TASK.sample(policy, count, rng), policy, risk, GAMMA)
        gradient, noise = moments.gradients([truth])[:, 0], moments.noise(truth)
        lengths.append(gradient @ np.linalg.solve(noise.T @ noise, gradient) / len(gradient))
    assert np.mean(lengths) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("risk", measure_names())
def test_jacobians_agree_with_differences(risk):
    policy = expert("mean-variance")
    moments = sampled(episodes_of(policy, 500), policy, risk, GAMMA)
    gradient = Gradient(moments, PROBLEM, PROBLEM.held(moments.measure)[0])
    x = np.array([-0.4, 0.2, 0.5, 0.3])
    central = [(gradient(x + h) - gradient(x - h)) / 2e-7 for h in 1e-7 * np.eye(4)]
    assert gradient.sloped(gradient.around(x))[1] == pytest.approx(np.array(central), abs=1e-4)


@pytest.mark.parametrize("moments_of", [counted, sampled])
@pytest.mark.parametrize("slack", [{}, {"scale": 3.0}, {"ridge": 0.5}])
def test_the_criterions_slope_agrees_with_differences(moments_of, slack):
    policy = expert("mean-variance")
    moments = moments_of(episodes_of(policy, 2_000), policy, "mean-variance", GAMMA)
    gradient = Gradient(moments, PROBLEM, PROBLEM.held(moments.measure)[0])
    values = {"weight:f1": -0.3, "weight:f2": 0.5, "aversion": 0.4, "temperature": 0.2}
    x, steps = gradient.space.point(values), 1e-4 * np.eye(4)
    criterion = Updated(gradient, replace(rounding(gradient.terms(x)), **slack))
    expected = (criterion.heights(x + steps) - criterion.heights(x - steps)) / 2e-4
    found = criterion.slopes(x[None]).gradients[0]
    assert found == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("risk", measure_names())
def test_every_short_cut_to_the_noise_agrees_with_each_blocks_own(risk):
    policy = expert("mean-variance")
    moments = sampled(episodes_of(policy, 3_000), policy, risk, GAMMA)
    batch = [Parameters(np.array([1, w, 0.3]), a, 0.3) for w, a in [(-0.5, 0.6), (0.2, -0.1)]]
    noises, blocks = list(map(moments.noise, batch)), list(map(moments.block_errors, batch))
    assert noises[0].T @ noises[1] == pytest.approx(blocks[0].T @ blocks[1], rel=1e-6, abs=1e-12)
    loadings = np.random.default_rng(0).normal(size=len(noises[0]))
    assert pytest.approx(loadings @ np.array(noises)) == moments.loaded(loadings, batch).T


@pytest.mark.parametrize("risk", MEASURES)
def test_exact_moments_are_those_of_the_task_solved_at_that_very_point(risk, monkeypatch):
    policy, at = expert("mean-variance"), Parameters(np.array([1, -0.5, 0.3]), 0.6, 0.3)
    episodes = episodes_of(policy, 2_000)
    whole = counted(episodes, policy, risk, GAMMA)
    gradients, noise = whole._gradients([at]), whole._noise(at)
    monkeypatch.setattr("ragirl_ray.mdp.curvature.MOST_NUMBERS", 0)
    monkeypatch.setattr("ragirl_ray.mdp.curvature.FEWEST_TOGETHER", 5)
    parted = counted(episodes, policy, risk, GAMMA)
    assert parted.gradients([at]) == pytest.approx(gradients, abs=1e-10)
    assert parted.noise(at) == pytest.approx(noise, abs=1e-5)


def test_on_supplied_odds_one_loading_of_the_noise_needs_none_of_the_rest():
    policy, rng = expert("mean-variance"), np.random.default_rng(0)
    moments = counted(episodes_of(policy, 2_000), policy, "entropic", GAMMA, TASK)
    moments.compact = rng.normal(size=moments.compact.shape)  # as if the policy had been fitted
    starts = moments.compact[:, -TASK.states :]
    starts -= starts.mean(1, keepdims=True)  # the start's chances still sum to 1
    batch = [Parameters(np.array([1, w, 0.3]), a, 0.3) for w, a in [(-0.5, 0.6), (0.2, -0.1)]]
    loadings = rng.normal(size=len(moments.compact))
    whole = loadings @ np.array(list(map(moments.noise, batch)))
    assert pytest.approx(whole, abs=1e-3 * abs(whole).max()) == moments.loaded(loadings, batch).T


@pytest.mark.parametrize("gaussian", [False, True])
def test_the_sums_follow_a_moved_policy_as_their_slopes_say(gaussian):
    rng, episodes = np.random.default_rng(0), episodes_of(expert("mean-variance"), 200)
    rows = len(episodes.actions)
    episodes = replace(
        episodes,
        observations=rng.normal(size=(rows, 2)),
        actions=rng.normal(size=(rows, 1)) if gaussian else episodes.actions,
        decided=rng.random(rows) < 0.8,
    )
    policy = Policy((), rng.normal(0, 0.3, (2, 3)), gaussian=gaussian)
    directions = Directions(rng.normal(0, 0.3, (6, 4)), np.ones(4))
    reducer = Reducer(policy, directions, tuple(map(measure, MEASURES)), GAMMA)

    def mean(step):
        return replace(reducer, policy=policy.moved(step))([episodes]).columns.sum(0) / 200

    differences = [(mean(1e-5 * v) - mean(-1e-5 * v)) / 2e-5 for v in directions.vectors.T]
    assert reducer.slopes(episodes) == pytest.approx(np.array(differences), rel=1e-3, abs=1e-4)
