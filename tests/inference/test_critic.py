"""The critic's gradients against enumeration, its noise against the jackknife, and its limits."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import worlds
from ragirl_ray import mdp
from ragirl_ray.errors import InputError
from ragirl_ray.inference.estimation import estimate
from ragirl_ray.inference.estimators.gmm import criticised, passes
from ragirl_ray.inference.estimators.gmm.critic import Batch, Critic, corrections
from ragirl_ray.inference.estimators.gmm.curves import Curves
from ragirl_ray.inference.estimators.gmm.lstd import Steps
from ragirl_ray.inference.estimators.gmm.moments import Setting
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.gmm.traces import agreement, trusted
from ragirl_ray.inference.evidence import Sample
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model import Problem
from ragirl_ray.risk import Measure, measure
from tests import enumeration
from tests.inference.exact_experts import GAMMA, PROBLEM, TASK, episodes_of, expert, goal_of

TRUTH = Parameters(np.array([1, -0.5, 0.3]), 0.6, 0.3)


def ladders(episodes, policy, *risks, gamma=GAMMA):
    observed, seen, _ = worlds._seen(episodes, policy)
    measures, cut_short = list(map(measure, risks)), episodes.cut_off.any()
    problem = Problem(episodes.feature_names, gamma)
    return passes.sampled(observed, Sample.of(seen), measures, problem, Setting(), cut_short)


def distance(moments, at=TRUTH, expected=0):
    """The mean square of the gradient's errors, in its own standard errors."""
    gap, noise = moments.gradients([at])[:, 0] - expected, moments.noise(at)
    return gap @ np.linalg.solve(noise.T @ noise, gap) / len(gap)


def listed_world():
    """Enumeration's world, in which a third state ends the episode, and a policy in it."""
    transitions, features, logits = enumeration.small_world(0)
    task = FiniteMDP(
        successors=np.broadcast_to(np.arange(3), (2, 2, 3)),
        probabilities=transitions.swapaxes(0, 1),
        features=features.swapaxes(0, 1),
        feature_names=("a", "b"),
        start=np.array([1.0, 0.0]),
        horizon=enumeration.HORIZON,
    )
    return task, np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


@pytest.mark.parametrize("watched", ["to the end", "for a random time"])
def test_every_trace_gives_the_enumerated_gradient(watched):
    (task, policy), rng = listed_world(), np.random.default_rng(0)
    episodes = task.sample(policy, 60_000, rng)
    risks = ["mean-variance", "mean-volatility", "entropic", "mean-cvar"]
    if watched == "for a random time":
        episodes, risks = worlds.cut(episodes, rng.integers(1, 5, len(episodes))), risks[:2]
    at = Parameters(enumeration.WEIGHTS, 0.5, enumeration.TEMPERATURE)
    found = ladders(episodes, policy[None], *risks, gamma=enumeration.GAMMA)
    for risk, ladder in zip(risks, found, strict=True):
        slopes = enumeration.gradient(risk, 0.5, *enumeration.small_world(0))
        expected = np.append(slopes, slopes.sum()) @ ladder[0].directions.vectors
        assert len(ladder) == 3
        if risk in ("entropic", "mean-cvar"):  # forecasts take these few returns for normal
            assert agreement(ladder[0], ladder[-1], at, 0.1) < 1e-4
            ladder = [each for each in ladder if agreement(each, ladder[-1], at, 0.1) > 0.01]
        for moments in ladder:
            assert distance(moments, at, expected) < 6 < distance(moments, at) / 10, risk


@pytest.mark.parametrize("markov", [True, False])
@pytest.mark.parametrize("trace", [0, 0.6, 1])
def test_an_episodes_stated_influence_is_what_leaving_it_out_does(trace, markov):
    """The basis here is poor, and the numbers are arbitrary: this is algebra alone."""
    rng, count = np.random.default_rng(0), 4_000
    live = np.arange(4)[:, None] < rng.integers(2, 5, count)
    states = np.stack([np.ones(live.shape), rng.normal(size=live.shape).cumsum(0)]) * live
    scores = (rng.normal(size=(2, *live.shape)) + 0.5 * states[1]) * live
    rewards = (rng.normal(1, 1, (2, *live.shape)) + scores + np.tanh(states[1])) * live

    def gradient(first):
        own, tents = scores[..., first:], np.linspace([1, 0], [0, 1], 4)
        steps = Steps(states[..., first:], tents, live[:, first:], np.zeros_like(live[:, first:]))
        critic = Critic([Batch(steps, rewards[..., first:])], 0.8, 2)
        (judged,), critic.markov = critic.fitted, markov
        direct = np.einsum("cte,dte->edc", np.concatenate(judged.multipliers(trace)), own)
        return direct + corrections(critic.pulls([own], trace), judged.equations())

    whole = gradient(0)
    assert whole.sum(0) - gradient(1).sum(0) == pytest.approx(whole[0], rel=0.01, abs=0.02)


@pytest.mark.parametrize("risk", worlds.MEASURES)
def test_a_good_critic_is_trusted_and_spares_noise(risk):
    (ladder,) = ladders(episodes_of(expert(risk), 5_000), expert(risk), risk)
    chosen, plain = (each.noise(TRUTH) for each in (trusted(ladder, PROBLEM), ladder[-1]))
    assert np.sum(chosen**2) < 0.7 * np.sum(plain**2)


def test_curves_spare_an_exponential_utilitys_noise_without_bias(monkeypatch):
    task, at = replace(TASK, horizon=12), replace(TRUTH, aversion=0.9)
    policy = mdp.solve(task, replace(goal_of("entropic", 0.9), gamma=1.0), stationary=True)
    episodes = episodes_of(policy, 8_000, task)
    ((curved, *_),) = ladders(episodes, policy, "entropic", gamma=1.0)
    monkeypatch.setattr(passes, "_with_curves", lambda reducer, *_: reducer)
    ((plain, *_),) = ladders(episodes, policy, "entropic", gamma=1.0)
    assert distance(curved, at) < 2.5
    assert np.sum(curved.noise(at) ** 2) < 0.6 * np.sum(plain.noise(at) ** 2)


def test_a_utility_that_is_not_defined_everywhere_gets_no_curves():
    class Logarithmic(Measure):
        name = "logarithmic"

        def utility(self, outcomes, anchor, aversion):
            return outcomes + aversion * np.log(outcomes)

    returns = np.random.default_rng(0).uniform(1, 2, (1, 500))
    assert Curves.of([Logarithmic()], np.ones(1), returns) is None
    curves = Curves.of([Logarithmic(), measure("mean-cvar")], np.ones(1), returns)
    assert curves(returns).var(1) == pytest.approx([1])


def test_a_critic_fitted_to_some_episodes_serves_the_rest(monkeypatch):
    monkeypatch.setattr(criticised, "FITTED_NUMBERS", 60_000)
    policy = expert("mean-variance")
    (ladder,) = ladders(episodes_of(policy), policy, "mean-variance")
    assert max(map(distance, ladder)) < 2.5


def paid_late(episodes):
    """The same discounted returns, all paid at the last step: the state no longer foretells it."""
    features = np.zeros_like(episodes.features)
    returns = np.add.reduceat(episodes.features * GAMMA ** episodes.steps[:, None], episodes.starts)
    features[episodes.starts + episodes.lengths - 1] = returns / GAMMA ** (TASK.horizon - 1)
    return replace(episodes, features=features)


def test_a_state_that_hides_what_is_owed_falls_back_on_the_return():
    policy = expert("mean-variance")
    (ladder,) = ladders(paid_late(episodes_of(policy)), policy, "mean-variance")
    assert trusted(ladder, PROBLEM) is ladder[-1]
    assert distance(ladder[-1]) < 2.5 and distance(ladder[0]) > 10
    assert trusted(ladder, PROBLEM, tail=0.5) is None


def test_what_is_owed_for_one_step_needs_only_the_next_trace():
    """No action moves the state here, and each is paid a step late, which the state hides."""
    task = replace(TASK, probabilities=np.full_like(TASK.probabilities, 1 / TASK.states))
    policy = mdp.solve(task, goal_of("mean-variance", 0.0), stationary=True)
    episodes = episodes_of(policy, 5_000, task)
    kept = (episodes.steps == task.horizon - 1)[:, None]
    late = episodes.features * kept + np.roll(episodes.features * ~kept, 1, 0) / GAMMA
    (ladder,) = ladders(replace(episodes, features=late), policy, "mean-variance")
    at = replace(TRUTH, aversion=0.0)
    assert distance(ladder[0], at) > 10 and distance(ladder[1], at) < 2.5
    assert np.sum(ladder[1].noise(at) ** 2) < 0.8 * np.sum(ladder[-1].noise(at) ** 2)


def test_an_approximate_critic_must_save_much_and_keeps_the_next_traces_noise(monkeypatch):
    monkeypatch.setattr(Critic, "markov", True)
    policy = expert("mean-variance")
    (ladder,) = ladders(episodes_of(policy, 5_000), policy, "mean-variance")
    good, plain = ladder[0], ladder[-1]
    poor = copy(plain)
    assert trusted([poor, plain], PROBLEM) is poor
    good.sums, poor.sums = (replace(each.sums, approximate=True) for each in (good, poor))
    assert trusted([poor, plain], PROBLEM) is plain
    found = trusted([good, plain], PROBLEM)
    assert found.gradients([TRUTH]) == pytest.approx(good.gradients([TRUTH]))
    assert np.sum(found.noise(TRUTH) ** 2) == pytest.approx(np.sum(plain.noise(TRUTH) ** 2), 0.01)


@pytest.mark.parametrize("risk", ["mean-variance", "mean-volatility"])
def test_steps_after_the_cuts_count_as_they_would_if_seen(risk):
    policy = mdp.solve(replace(TASK, horizon=None), goal_of(risk))
    episodes = worlds.cut(episodes_of(policy, 20_000), 4)
    (ladder,) = ladders(episodes, policy, risk)
    (finished,) = ladders(replace(episodes, cut_off=~episodes.cut_off), policy, risk)
    assert max(map(distance, ladder)) < 2.5 and distance(finished[0]) > 10


def test_a_measure_that_needs_the_shape_of_a_long_unseen_tail_is_refused():
    policy = expert("entropic")
    evidence = worlds.known(worlds.cut(episodes_of(policy, 500), 4), policy, GAMMA, gridded=False)
    with pytest.raises(InputError, match="more than the mean and variance"):
        estimate(evidence, [measure("entropic")], ["gmm"])
