from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ragirl_ray import mdp
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.policies import Policy
from ragirl_ray.risk import measure, measure_names
from ragirl_ray.risk.objective import Objective
from tests import enumeration as listed

CASES = [(risk, aversion) for risk in measure_names() for aversion in (0.7, -0.4)]
EXACT = [risk for risk in measure_names() if measure(risk).has_exact]


def objective(risk, aversion):
    return Objective(measure(risk), listed.WEIGHTS, aversion, listed.TEMPERATURE, listed.GAMMA)


def population(seed):
    """A world whose chances are all quarters or thirds, and each trajectory that many times over.

    The sample is then the distribution itself, so sampled formulas must be exact on it.
    """
    _, features, _ = listed.small_world(seed)
    rng = np.random.default_rng(seed)
    transitions = rng.permuted(np.tile([0.25, 0.25, 0.5], (2, 2, 1)), axis=2)
    logits = np.log([[1.0, 2.0], [2.0, 1.0]])
    paths = [
        m for p, m in listed.trajectories(transitions, logits) for _ in range(round(p * 12**3))
    ]
    state, action, after = np.array([move[:3] for path in paths for move in path]).T
    episodes = Episodes(
        observations=np.eye(2)[state],
        actions=action,
        features=features[action, state, after],
        feature_names=("a", "b"),
        lengths=np.array([len(path) for path in paths]),
        cut_off=np.zeros(len(paths), bool),
        clusters=np.arange(len(paths)),
    )
    policy = Policy((), np.append(logits[:, 1] - logits[:, 0], 0)[None])
    return (transitions, features, logits), episodes, policy


def sampled_gradient(goal, episodes, policy, estimator):
    log_probs, slopes = policy.score(policy.outputs(episodes.observations), episodes.actions)
    multipliers = goal.multipliers(episodes, log_probs, estimator)
    return slopes[0] * multipliers @ episodes.observations / len(episodes)


@pytest.mark.parametrize(("risk", "aversion"), CASES)
def test_value_agrees_with_enumeration(risk, aversion):
    world, episodes, policy = population(0)
    assert set(episodes.lengths) == {1, 2, 3}
    log_probs, _ = policy.score(policy.outputs(episodes.observations), episodes.actions)
    found = objective(risk, aversion).value(episodes, log_probs)
    assert found == pytest.approx(listed.objective(risk, aversion, *world), rel=1e-12)


@pytest.mark.parametrize("estimator", ["reinforce", "gpomdp", "paired"])
@pytest.mark.parametrize(("risk", "aversion"), CASES)
def test_gradient_agrees_with_enumeration(risk, aversion, estimator):
    world, episodes, policy = population(1)
    found = sampled_gradient(objective(risk, aversion), episodes, policy, estimator)
    # A baseline that leaves each episode out is unbiased in a sample, but not quite in a census.
    tolerance = 5e-3 if estimator == "paired" else 1e-8
    assert found == pytest.approx(listed.gradient(risk, aversion, *world), abs=tolerance)


@pytest.mark.parametrize("markov", [False, True])
@pytest.mark.parametrize("risk", measure_names())
def test_siblings_give_the_same_gradient(risk, markov):
    """Also where a comparison stops because two siblings have met in one state."""
    transitions, features, logits = world = listed.small_world(2)
    task = mdp.FiniteMDP.from_dense(transitions, features, ("a", "b"), np.eye(2)[0], 3)
    policy = Policy((), np.append(logits[:, 1] - logits[:, 0], 0)[None])
    drawn = task.sample(policy.probabilities(np.eye(2)), 200_000, np.random.default_rng(0))
    seen = np.eye(2)[drawn.observations[:, 0].astype(int)]
    episodes = replace(drawn, observations=seen, observation_names=(), siblings=4, markov=markov)
    found = sampled_gradient(objective(risk, 0.5), episodes, policy, "paired")
    assert found == pytest.approx(listed.gradient(risk, 0.5, *world), abs=0.015)


@settings(max_examples=15)
@given(st.sampled_from(EXACT), st.integers(0, 1000), st.floats(0.01, 2), st.sampled_from([1, -1]))
def test_dynamic_programming_agrees_with_enumeration(risk, seed, size, sign):
    transitions, features, logits = world = listed.small_world(seed)
    task = mdp.FiniteMDP.from_dense(transitions, features, ("a", "b"), np.eye(2)[0], 3)
    policy = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    exact = mdp.evaluate(task, np.log(policy)[None, ..., None], objective(risk, sign * size))
    assert exact.value[0] == pytest.approx(listed.objective(risk, sign * size, *world), rel=1e-9)
    slopes = policy[:, 1] * exact.actions[:, :, 1, 0].sum(0)
    assert slopes == pytest.approx(listed.gradient(risk, sign * size, *world), abs=1e-6)


@pytest.mark.parametrize("risk", measure_names())
def test_no_aversion_is_plain_girl(risk):
    _, episodes, policy = population(3)
    _, slopes = policy.score(policy.outputs(episodes.observations), episodes.actions)
    rewards = episodes.features @ listed.WEIGHTS * listed.GAMMA**episodes.steps
    returns = np.repeat(np.add.reduceat(rewards, episodes.starts), episodes.lengths)
    plain = slopes[0] * returns @ episodes.observations / len(episodes)
    neutral = replace(objective(risk, 0.0), temperature=0.0)
    assert sampled_gradient(neutral, episodes, policy, "gpomdp") == pytest.approx(plain)


@pytest.mark.parametrize("aversion", [2.0, -2.0])
def test_entropic_is_finite_for_returns_of_a_million(aversion):
    (transitions, features, _), episodes, policy = population(4)
    huge = Objective(measure("entropic"), 1e6 * listed.WEIGHTS, aversion)
    returns = np.add.reduceat(episodes.features @ huge.weights, episodes.starts)
    extreme = returns.min() if aversion > 0 else returns.max()
    assert huge.value(episodes) == pytest.approx(extreme, abs=5)
    assert np.isfinite(sampled_gradient(huge, episodes, policy, "paired")).all()
    task = mdp.FiniteMDP.from_dense(transitions, features, ("a", "b"), np.eye(2)[0], 3)
    assert mdp.value(task, policy.probabilities(np.eye(2)), huge) == pytest.approx(extreme, abs=5)


def test_labels_carry_options():
    assert measure(" Mean_CVaR(alpha=0.05)").alpha == 0.05
    assert measure("mean-cvar(alpha=0.05)").label == "mean-cvar(alpha=0.05)"
    assert measure("mean-cvar(alpha=0.1)").label == "mean-cvar"


@pytest.mark.parametrize(
    ("label", "words"),
    [("entropy", "'entropic'"), ("mean-cvar(alpha=2)", "alpha"), ("entropic(alpha=1)", "alpha")],
)
def test_bad_labels_are_named(label, words):
    with pytest.raises(InputError, match=words):
        measure(label)
