"""What is stored is what the environment's own reset and step did."""

import json
import pickle
import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces as kinds
from packaging.requirements import Requirement

from ragirl_ray import InputError, envs
from ragirl_ray.envs.record import _described, _space
from ragirl_ray.envs.spaces import Spaces
from ragirl_ray.envs.users import Vector
from ragirl_ray.policies import Policy
from ragirl_ray.rollout import rollout
from tests.envs.oddities import ACTIONS, ENDS
from tests.envs.test_users import random_episodes, resolved

ODD = "tests.envs.oddities:"


@pytest.mark.parametrize(
    ("actions", "sums"), [("one", [-1, 0, 1]), ("two", [4, 5, 6, 5, 6, 7]), ("flags", [0, 1, 1, 2])]
)
def test_whole_numbers_are_discrete_actions(actions, sums):
    episodes = random_episodes(resolved(ODD + "Order", 2, actions=actions), 100)
    assert set(episodes.actions) == set(range(len(sums)))
    assert (episodes.features[:, 0] == np.array(sums)[episodes.actions]).all()


def test_too_many_whole_numbers_are_refused():
    with pytest.raises(InputError, match="10000 combinations .* round them"):
        resolved(ODD + "Order", 2, actions="many")


@pytest.mark.parametrize("name", ENDS)
def test_the_last_step_is_kept_in_every_autoreset_mode(name):
    spec = envs.resolve(name, {}, Path(), {"wage": 1, "crash": 1}, 60)
    episodes = random_episodes(spec, 100)
    last = episodes.starts + episodes.lengths - 1
    assert (episodes.features[last] == [1, -10]).all() and episodes.features[:, 1].sum() == -1000
    assert isinstance(spec.example, Vector) == (name == "EndsNEXT_STEPOwn-v0")


def test_a_subclass_is_run_by_its_own_step_and_reset():
    rightwards = np.zeros((3, 32), np.float32)
    rightwards[1, -1] = 100
    prize = rollout(resolved(ODD + "Prize", 30).build(4), Policy((), rightwards), 0)
    assert prize.features.sum() == 4 * 100
    start = random_episodes(resolved(ODD + "Start", 10), 100)
    assert set(start.observations[start.starts, :16].argmax(1)) == {2, 8}
    assert resolved(ODD + "Remapped", 10).example.mdp.states == 4


@pytest.mark.parametrize("lie", [None, "start", "odds", "jackpot", "stop"])
def test_a_users_table_is_used_only_if_its_steps_bear_it_out(lie):
    assert (resolved(ODD + "Liar", 10, lie=lie).example.mdp is None) == bool(lie)


def test_one_that_is_random_when_built_is_refused():
    for name, options in ("FrozenLake-v1", {"map_name": None}), (ODD + "Drawn", {}):
        with pytest.raises(InputError, match="two copies .* differ"):
            resolved(name, 20, **options)
    assert resolved(ODD + "Drawn", 1, rarely=True).example.horizon == 1


def test_the_declared_pydantic_writes_what_ids_are_hashed_from():
    spec = envs.EnvSpec(name="a", options={"fee": 7e-5, "cap": 1e21})
    written = '{"name":"a","options":{"fee":0.00007,"cap":1e+21},"weights":null,"horizon":null}'
    assert spec.model_dump_json() == written
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (needed,) = (Requirement(d) for d in project["dependencies"] if d.startswith("pydantic"))
    assert "2.12.5" not in needed.specifier  # the last that writes otherwise


NESTED = kinds.Dict(
    [
        ("z", kinds.Tuple([kinds.Discrete(3, start=-1), kinds.Box(0, 9, (2, 2), np.uint8)])),
        ("a", kinds.MultiDiscrete([2, 3], start=[1, 0])),
        ("on", kinds.MultiBinary([2, 1])),
        ("word", kinds.Text(3)),
        ("either", kinds.OneOf([kinds.Discrete(2), kinds.Box(-1, 1, (2,))])),
    ]
)


def through_json(space, **options):
    return _space(**json.loads(json.dumps(_described(space, **options), allow_nan=False)))


def test_observations_are_flattened_as_gymnasium_does_by_a_stored_space_too():
    NESTED.seed(0)
    for space in NESTED, through_json(NESTED, bounds=False):
        for observation in (NESTED.sample() for _ in range(10)):
            seen = Spaces(space, kinds.Discrete(2), 4).seen(observation, {}, 1)
            assert seen == pytest.approx([*kinds.flatten(NESTED, observation), 0.5])


def test_stored_action_spaces_are_exact():
    floats = kinds.Box(np.float32([-0.1, 1 / 3]), np.float32([np.inf, 0.7]))
    for space in floats, kinds.Box(0, 1, (2,), bool), *ACTIONS.values():
        assert (again := through_json(space)) == space
        assert np.array_equal(getattr(again, "low", 0), getattr(space, "low", 0))


def test_an_older_expert_on_whole_numbers_acts_as_it_did():
    fields = {"name": ODD + "Order", "options": {"actions": "one"}, "weights": {"reward": 1}}
    spec = envs.reopen(fields | {"horizon": 2, "traits": ["boxed"]}, ODD + "Order")
    policy = Policy((), np.float32([[0, 0, 2], [0, 0, -9]]), True, np.array([[-1.0], [1.0]]))
    agent = pickle.loads(pickle.dumps(envs.Agent(spec, policy)))
    assert agent.act(np.zeros(1), 0).tolist() == [0]  # 0.76, cut short


def test_gymnasiums_own_need_no_naming_in_an_older_folder():
    fields = {"name": "FrozenLake-v1", "options": {"map_name": "8x8"}, "weights": {"reward": 1}}
    spaces = envs.reopen(fields).spaces
    assert (spaces.observations, spaces.horizon) == (kinds.Discrete(64), 100)
    mine = envs.reopen(fields | {"name": "mine:Lake"}, gym.make("FrozenLake-v1"))
    assert mine.spaces.observations == kinds.Discrete(16)
