from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from ragirl_ray import envs, mdp
from ragirl_ray.errors import InputError
from ragirl_ray.policies import Policy
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective
from ragirl_ray.rollout import rollout

CLOSES = (100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 61).cumsum())).tolist()


def build(name, count=1, siblings=1, **options):
    return envs.resolve(name, options, Path()).build(count, siblings)


def play(env, actions):
    """Observations before each action, and the features after it, of the first copy."""
    seen, gained = [env.reset(seed=0)[0][0].copy()], []
    for action in actions:
        observation, features, _ = env.advance(np.full(env.num_envs, action))
        seen.append(observation[0].copy())
        gained.append(features[0])
    return np.array(seen[:-1]), np.array(gained)


def uniform(env):
    shape = env.single_action_space.n - 1, env.single_observation_space.shape[0] + 1
    return Policy((), np.zeros(shape, np.float32))


@pytest.mark.parametrize("name", ["Portfolio", "Trading", "Gridworld"])
def test_gymnasiums_checker_passes(name):
    env = gym.make(f"ragirl/{name}-v0", render_mode="ansi")
    check_env(env.unwrapped)
    assert isinstance(env.unwrapped.render(), str)


def test_a_vector_environment_resets_on_the_step_after_the_end():
    env = gym.make_vec("ragirl/Gridworld-v0", 2, map=["SG"], slip=0)
    start, _ = env.reset(seed=0)
    _, rewards, finished, _, info = env.step(np.array([1, 3]))
    assert finished.tolist() == [True, False] and rewards == pytest.approx([0, -0.1])
    assert info["features"].shape == (2, 2)
    seen, rewards, finished, *_ = env.step(np.array([3, 3]))
    assert np.array_equal(seen[0], start[0]) and rewards[0] == 0 and not finished.any()


def test_trading_pays_the_next_move_and_charges_for_changes():
    _, features = play(build("trading", closes=CLOSES), [2, 2, 0, 1])
    moves = np.diff(CLOSES) / CLOSES[:-1]
    assert features[:, 0] == pytest.approx([moves[10], moves[11], -moves[12], 0], rel=1e-5)
    assert features[:, 1].tolist() == [-1, 0, -2, -1]


def test_trading_never_shows_the_future():
    """The move that the sixth action is paid on, and all after it, change nothing seen so far."""
    changed = [*CLOSES[:16], *(3 * close for close in CLOSES[16:])]
    (seen, gained), (other, paid) = (
        play(build("trading", closes=c), [2] * 7) for c in (CLOSES, changed)
    )
    assert np.array_equal(seen[:6], other[:6]) and not np.array_equal(seen[6], other[6])
    assert np.array_equal(gained[:5], paid[:5]) and paid[5, 0] > 1


def test_trading_runs_on_the_real_index_by_default():
    closes = envs.resolve("trading", {"start": "2008-10-10", "end": "2009-03-09"}, Path()).options[
        "closes"
    ]
    assert (closes[0], closes[-1]) == pytest.approx((899.22, 676.53), abs=0.01)


@pytest.mark.parametrize(("compound", "payout"), [(True, 0.02 * 1.5**4), (False, 0.02 * 1.5)])
def test_a_holding_pays_at_maturity(compound, payout):
    env = build(
        "portfolio", low_rate=1.5, high_rate=1.5, liquid_rate=1, p_risk=0, compound=compound
    )
    _, features = play(env, [1, 0, 0, 0, 0, 0])
    assert features == pytest.approx(np.array([[0, -0.02], *[[0, 0]] * 3, [payout, 0], [0, 0]]))


def test_a_default_loses_the_holding():
    assert not play(build("portfolio", liquid_rate=1, p_risk=1), [1] * 9)[1][:, 0].any()


@pytest.mark.parametrize("name", ["portfolio", "trading", "gridworld"])
def test_the_thesis_features_give_the_same_reward_from_the_simplex(name):
    plain, thesis = build(name), build(name, features="thesis")
    rewards = [play(env, [1, 0, 1, 1, 0, 1])[1] @ env.weights for env in (plain, thesis)]
    assert rewards[0] == pytest.approx(rewards[1], abs=1e-7)
    assert thesis.weights.sum() == pytest.approx(1) and thesis.weights.min() > 0


def test_siblings_share_the_market_but_not_their_actions():
    env = build("trading", 8, 4)
    episodes = rollout(env, uniform(env), 0)
    moves, actions = episodes.padded(episodes.observations[:, 0]), episodes.padded(episodes.actions)
    assert (moves[:4] == moves[0]).all() and (moves[4] != moves[0]).any()
    assert len(np.unique(actions, axis=0)) == 8 and episodes.clusters.tolist() == [0] * 4 + [1] * 4


def test_the_gridworld_moves_as_its_mdp_says():
    env = build("gridworld", 20_000)
    goal = Objective(measure("mean-variance"), env.weights)
    exact = mdp.value(env.mdp, np.full((20, 4), 0.25), goal)
    assert goal.value(rollout(env, uniform(env), 0)) == pytest.approx(exact, rel=0.01)


def test_more_averse_walkers_keep_further_from_the_obstacles():
    env = build("gridworld")
    goals = [Objective(measure("entropic"), env.weights, a, 0.05) for a in (0.3, 2)]
    bold, timid = (env.route(mdp.solve(env.mdp, goal)).path for goal in goals)
    assert bold[-1] == timid[-1] == (3, 4) and (2, 2) in bold and (1, 2) in timid


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("trading", {"closes": CLOSES[:60]}, "too few prices"),
        ("trading", {"prices": "nowhere.csv"}, "env_options.prices"),
        ("portfolio", {"p_rsk": 0.1}, "'p_risk'"),
        ("portfolio", {"horizon": 10**7}, "limit"),
        ("gridworld", {"map": ["S.", "G"]}, "env_options.map"),
        ("gridwold", {}, "'gridworld'"),
    ],
)
def test_bad_options_are_named(name, options, words):
    with pytest.raises(InputError, match=words):
        envs.resolve(name, options, Path())
