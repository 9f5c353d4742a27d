"""The critic's advantages, against enumeration."""

from dataclasses import replace

import numpy as np
import pytest

from ragirl_ray import mdp
from ragirl_ray.experts.critic import Critic
from ragirl_ray.policies import Policy
from ragirl_ray.risk import measure_names
from tests import enumeration as listed
from tests.risk.test_measures import objective, population


def assessed(critic, goal, episodes, policy):
    log_probs, slopes = policy.score(policy.outputs(episodes.observations), episodes.actions)
    seen = np.column_stack([episodes.observations, episodes.steps - 1])
    scores = slopes[0] * episodes.observations.T / len(episodes)
    return critic.assess(episodes, seen, log_probs, goal), scores


def wrong_critic():
    critic = Critic.new(3, rng := np.random.default_rng(0))
    critic.head[:], critic.spread[:] = rng.normal(0, 0.3, critic.head.shape), 1
    return critic


@pytest.mark.parametrize("aversion", [0.7, -0.4])
@pytest.mark.parametrize("risk", measure_names())
def test_at_a_full_trace_a_wrong_critic_leaves_the_gradient_exact(risk, aversion):
    world, episodes, policy = population(1)
    found, scores = assessed(wrong_critic(), objective(risk, aversion), episodes, policy)
    expected = listed.gradient(risk, aversion, *world)
    assert scores @ found.advantages(1) == pytest.approx(expected, abs=1e-6)
    assert scores @ found.advantages(0) != pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("risk", measure_names())
def test_a_trained_critic_gives_the_gradient_from_single_steps(risk):
    world, episodes, policy = population(1)
    critic, rng = Critic.new(3, np.random.default_rng(0)), np.random.default_rng(1)
    for effort in np.linspace(1, 0.05, 8):
        found, scores = assessed(critic, objective(risk, 0.7), episodes, policy)
        critic.learn(found, effort, rng)
    expected = listed.gradient(risk, 0.7, *world)
    assert scores @ found.advantages(0) == pytest.approx(expected, abs=0.01)


def test_siblings_leave_the_gradient_and_take_off_the_luck_that_they_share():
    transitions, features, logits = world = listed.small_world(2)
    task = mdp.FiniteMDP.from_dense(transitions, features, ("a", "b"), np.eye(2)[0], 3)
    policy = Policy((), np.append(logits[:, 1] - logits[:, 0], 0)[None])
    drawn = task.sample(policy.probabilities(np.eye(2)), 40_000, rng := np.random.default_rng(0))
    luck = rng.normal(0, 10, 10_000).repeat(4).repeat(drawn.lengths) * (drawn.steps == 0)
    episodes = replace(
        drawn,
        observations=np.eye(2)[drawn.observations[:, 0].astype(int)],
        features=drawn.features + np.outer(luck, [1, 0]),
        observation_names=(),
        siblings=4,
    )
    found, scores = assessed(Critic.new(3, rng), objective("mean-variance", 0), episodes, policy)
    expected = listed.gradient("mean-variance", 0, *world)
    assert scores @ found.advantages(1) == pytest.approx(expected, abs=0.02)
    assert found.advantages(1).std() < luck.std() / 2


def test_rewards_that_never_vary_keep_it_finite():
    _, episodes, policy = population(0)
    critic, rng = Critic.new(3, np.random.default_rng(0)), np.random.default_rng(1)
    goal, few = replace(objective("entropic", 1), temperature=0), episodes.spaced(60)
    for reward in (0, 0, 1e6, 0):
        batch = replace(few, features=np.full_like(few.features, reward))
        critic.learn(found := assessed(critic, goal, batch, policy)[0], 1, rng)
        assert np.isfinite(found.advantages(0.5)).all() and np.isfinite(critic.head).all()
