"""An expert's episodes, valued under other objectives."""

from pathlib import Path

import numpy as np
import pytest

from ragirl_ray import envs
from ragirl_ray.policies import Policy
from ragirl_ray.rollout import rollout
from ragirl_ray.sweep.scores import Goal, Score, scores, winners

RISKS = ("mean-variance", "mean-volatility", "entropic", "mean-cvar")
LADDER = envs.resolve("tests.envs.gambles:Ladder", {}, Path(), {"prize": 1, "effort": 0.5}, 2)
EVEN = Policy((), np.zeros((1, 7), np.float32))


def test_values_are_those_of_the_enumerated_ladder():
    """Two rungs at even odds: stop, climb once, or climb twice. A climb costs 0.5 here."""
    paths = [(0.5, [0.0])] + [(0.125, [first, 0.0]) for first in (0.1, 0.9)]
    paths += [(0.0625, [first, second]) for first in (0.1, 0.9) for second in (-0.3, 1.3)]
    chances = np.array([chance for chance, _ in paths])
    returns = np.array([0.9 ** np.arange(len(pays)) @ pays for _, pays in paths])
    steps = 1 + 0.9 * 0.5  # expected, with the discount
    mean = chances @ returns
    spreads = [0.9 ** np.arange(len(p)) @ (np.array(p) - mean / steps) ** 2 for _, p in paths]
    expected = [
        mean - 0.7 * chances @ (returns - mean) ** 2,
        mean - 0.7 * chances @ spreads,
        -np.log(chances @ np.exp(-0.7 * returns)) / 0.7,
        0.3 * mean + 0.7 * 0.0625 * returns.min() / 0.1,  # the rest of the worst tenth pays 0
    ]
    goals = [Goal((1, 0.5), 0.9, risk, 0.2, 0.7).objective for risk in RISKS]
    found = scores([rollout(LADDER.build(4_000), EVEN, 0)], EVEN, goals)
    for score, value in zip(found, expected, strict=True):
        assert abs(score.value - value - 0.2 * np.log(2) * steps) < 3 * score.error < 0.04


def test_errors_are_the_spread_of_values_although_siblings_share_their_luck():
    env = envs.resolve("portfolio", {}, Path(), horizon=10).build(400)
    policy = env.opening_policy(env.single_observation_space.shape[0])
    goals = [Goal((1, 1), 1, risk, 0.02, 0.5).objective for risk in RISKS]
    found = np.array([scores([rollout(env, policy, seed)], policy, goals) for seed in range(200)])
    typical = np.sqrt((found[..., 1] ** 2).mean(0))
    assert typical == pytest.approx(found[..., 0].std(0), rel=0.2)
    for same in found.swapaxes(0, 1):
        equals = {str(seed): Score(*each) for seed, each in enumerate(same)}
        assert sum(bool(winners(equals.pop(str(seed)), equals)) for seed in range(40)) <= 1


def test_only_a_clear_gain_wins_and_a_small_lucky_sample_shows_none():
    own = Score(1.0, 0.01, 10_000)
    rivals = {"near": Score(1.03, 0.01, 10_000), "lucky": Score(1.3, 0.0, 50)}
    rivals |= {"good": Score(1.1, 0.01, 10_000), "best": Score(1.2, 0.01, 10_000)}
    assert winners(own, rivals) == ["best", "good"]
    assert not winners(Score(1.0, 0.0, 99), {"rounded": Score(1.000001, 0.0, 99)})
    assert not winners(own, {"alone": Score(9.0, 0.0, 1), "undefined": Score(np.nan, np.nan, 99)})
