from pathlib import Path

import numpy as np
import pytest

from ragirl_ray import envs
from ragirl_ray.errors import InputError
from ragirl_ray.policies import Policy
from ragirl_ray.rollout import rollout

LADDER, WEIGHTS = "tests.envs.gambles:Ladder", {"prize": 1, "effort": 0.5}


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
        ("no_such_module:make", WEIGHTS, 3, "No module named"),
    ],
)
def test_faults_are_named(name, weights, horizon, words):
    with pytest.raises(InputError, match=words):
        envs.resolve(name, {}, Path(), weights, horizon)
