from pathlib import Path

import numpy as np
import pytest

from ragirl_ray import envs
from ragirl_ray.envs.users import Copies, Vector
from ragirl_ray.errors import InputError
from ragirl_ray.policies import Policy
from ragirl_ray.rollout import rollout

LADDER, WEIGHTS = "tests.envs.gambles:Ladder", {"prize": 1, "effort": 0.5}
DESK, COIN = "tests.envs.gambles:Desk", "tests.envs.gambles:Coin"
COURIER = "tests.envs.gambles:Courier"
PUMP = """
options:
  pump: [{chance: 0.2, pays: -size}, {pays: 1, next: {size: size + 1}}]
  stop: [{pays: 0}]
available: {pump: size < 2}
start: {size: 0}
"""


def test_episodes_end_early_and_siblings_share_a_seed():
    env = envs.resolve(LADDER, {}, Path(), WEIGHTS, horizon=3).build(400)
    episodes = rollout(env, Policy((), np.zeros((1, 7), np.float32)), 0)
    assert set(episodes.lengths) == {1, 2, 3} and not episodes.cut_off.any()
    first_prizes = episodes.features[episodes.starts, 0].reshape(-1, 4)
    assert all(len(set(group) - {0}) <= 1 for group in first_prizes)
    assert set(first_prizes.ravel().round(1)) == {0, 0.6, 1.4}


def test_a_real_multi_objective_environment_runs_by_its_id():
    spec = envs.resolve("deep-sea-treasure-v0", {}, Path(), {"treasure": 1, "time": 0.5})
    episodes = rollout(spec.build(8), Policy((), np.zeros((3, 4), np.float32)), 0)
    assert spec.example.horizon == 100 and (episodes.features[:, 1] == -1).all()


@pytest.mark.parametrize(
    ("name", "weights", "horizon", "words"),
    [
        (LADDER, None, 3, "weights"),
        (LADDER, {"prize": 1}, 3, "1 are named, but a step gives 2"),
        (LADDER, WEIGHTS, None, "horizon"),
        (LADDER, {"prize": 0, "effort": 1}, 3, "cannot be 0"),
        ("tests.envs.gambles:Stake", {"proft": 1}, 1, "no 'proft'"),
        (COURIER, {"reward": 1, "feul": -1}, 3, "key of info .* Did you mean 'fuel'"),
        (COURIER, {"fuell": -1}, 3, "Did you mean 'fuel'"),
        (COURIER, {"road": 1}, 3, "road must be one number.*wet"),
        ("portfolio", {"incme": 2}, None, "Did you mean 'income'"),
        ("no_such_module:make", WEIGHTS, 3, "No module named"),
    ],
)
def test_faults_are_named(name, weights, horizon, words):
    with pytest.raises(InputError, match=words):
        envs.resolve(name, {}, Path(), weights, horizon)


def resolved(name, horizon=None, **options):
    return envs.resolve(name, options, Path(), horizon=horizon)


def random_episodes(spec, count, seed=0):
    env = spec.build(count)
    return rollout(env, env.opening_policy(env.single_observation_space.shape[0]), seed)


def test_weights_name_keys_of_info_beside_the_reward():
    spec = envs.resolve(COURIER, {}, Path(), {"fine": -1, "reward": 1, "fuel": -1}, 5)
    episodes = random_episodes(envs.EnvSpec(**spec.model_dump()), 2_000)
    (fine, fare, fuel), fast = episodes.features.T, episodes.actions
    assert (fare == 1 + fast).all() and (fuel == 0.5 * fast).all() and not fine[fast == 0].any()
    assert fine[fast == 1].mean() == pytest.approx(0.3, abs=0.08)
    renamed = random_episodes(envs.resolve(COURIER, {}, Path(), {"fare": 1}, 5), 8)
    assert (renamed.features[:, 0] == 1 + renamed.actions).all()


def test_a_table_is_batched_and_gives_the_episodes_of_the_environment_itself():
    spec = resolved("FrozenLake-v1", 12, reward_schedule=(10, -5, -0.1))
    assert spec.example.mdp.states == 16 and spec.example.feature_names == ("reward",)
    own = Copies(1_000, 1, spec.survey, spec.spaces, np.ones(1))
    real, batched = rollout(own, own.opening_policy(17), 0), random_episodes(spec, 20_000)
    assert batched.lengths.mean() == pytest.approx(real.lengths.mean(), rel=0.05)
    assert batched.observations.mean(0) == pytest.approx(real.observations.mean(0), abs=0.03)
    assert batched.features.mean() == pytest.approx(real.features.mean(), rel=0.07)


def test_a_wrapped_table_is_not_trusted_and_the_temperature_follows_the_reward():
    wrapped = resolved("tests.envs.gambles:doubled_lake")
    assert wrapped.example.mdp is None and wrapped.defaults.temperature == 0.2
    assert resolved("CliffWalking-v1", 20).defaults.temperature == 0.05


def test_the_horizon_overrides_a_limit_of_the_environment():
    assert set(random_episodes(resolved("Pendulum-v1", 210), 4).lengths) == {210}
    spec, steady = resolved("CartPole-v1", 600), np.float32([[0, 300, 3_000, 1_000, 0, 0]])
    assert isinstance(spec.example, Vector)
    assert rollout(spec.build(8), Policy((), steady), 0).lengths.max() == 600


def test_masks_are_obeyed_over_combinations_and_in_a_table():
    episodes = random_episodes(resolved(DESK, 3), 400)
    banned = episodes.observations[:, 1] == 1
    assert set(episodes.actions[banned]) == set(range(3, 9))
    assert set(episodes.actions[~banned]) == set(range(9))
    taxi = resolved("Taxi-v3", 20)
    episodes = random_episodes(taxi, 100)
    masks = map(taxi.survey.env.unwrapped.action_mask, episodes.observations[:, :500].argmax(1))
    assert taxi.example.mdp and all(m[a] for m, a in zip(masks, episodes.actions, strict=True))


def test_an_environment_that_ignores_its_seed_is_noticed():
    assert resolved(DESK, 3).survey.seeded and not resolved(DESK, 3, draws="global").survey.seeded
    with pytest.raises(InputError, match="not independent"):
        resolved(COIN, 1)


def test_a_task_file_is_an_environment(tmp_path):
    (tmp_path / "pump.yaml").write_text(PUMP)
    spec = envs.resolve("pump.yaml", {}, tmp_path)
    assert (spec.name, spec.example.horizon, spec.example.masked) == ("pump", 3, True)
    reopened = envs.reopen(spec.model_dump(mode="json"))
    episodes = random_episodes(reopened, 4_000)
    assert (episodes.lengths == 3).mean() == pytest.approx(0.4**2, abs=0.02)
    agent = envs.Agent(reopened, spec.example.opening_policy(6))
    assert set(agent.act([{"size": 2}] * 50, 2)) == {"stop"}
    assert agent.probabilities({"size": 0}, 0) == pytest.approx([0.5, 0.5])


def test_an_agent_takes_raw_observations_and_gives_raw_actions():
    desk = resolved(DESK, 3)
    agent, env = envs.Agent(desk, desk.example.opening_policy(12)), desk.survey.env
    observation, info = env.reset(seed=0)
    for step in [0, 1, 2] * 10:
        observation, *_, info = env.step(agent.act(observation, step, info))
    for faulty, words in ((0, 0), "masks"), ((0, 3, info), "0 to 2"), ((7, 0, info), "is not in"):
        with pytest.raises(InputError, match=words):
            agent.act(*faulty)
    late = Policy((), np.float32([[0, 0, 0, 0, -1_000, 0]]))
    cart = envs.Agent(resolved("CartPole-v1"), late)
    assert cart.act(np.zeros((2, 4)), [0, 499]).tolist() == [0, 1]
