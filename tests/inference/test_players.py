"""Each library's agent is read as the library itself would score it."""

from itertools import count

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from ray.rllib.algorithms import dqn, ppo, sac
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.utils.spaces.space_utils import normalize_action
from scipy.special import softmax
from torch import distributions

from benchmarks.agents import Shop, greedy
from ragirl_ray import infer
from ragirl_ray.errors import InputError
from ragirl_ray.inference.evidence.agent.environment import Stage, showing_progress
from ragirl_ray.inference.evidence.agent.players import player_of
from ragirl_ray.inference.evidence.agent.playing import Play
from ragirl_ray.inference.evidence.cloning.known import Given
from ragirl_ray.inference.options import Options
from ragirl_ray.inference.reading import read_evidence
from ragirl_ray.rllib import risk_averse
from ragirl_ray.sweep.cluster import connect

PLAIN, WIDE = Box(-3, 3, (2,)), Box(np.float32([-1, 0]), np.float32([3, 10]))


class Echo(gym.Env):
    """One step. It keeps what it showed and what it was given, in the order of the episodes."""

    def __init__(self, observations, actions, kept=None):
        self.observation_space, self.action_space = observations, actions
        self.kept = [] if kept is None else kept

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.seen = self.observation_space.sample()
        return self.seen, {}

    def step(self, action):
        self.kept.append((self.seen, action))
        return self.seen, 0.0, True, False, {}


def played(policy, observations, actions):
    """What the environment showed and got, and each action's log-probability as a fit has it."""
    kept = []
    stage = Stage.of(lambda: Echo(observations, actions, kept), (), 1)
    ((episodes, outputs),) = Play(player_of(policy).facing(stage.shape), stage, 0).shards([0])
    seen, taken = zip(*kept[-len(episodes) :], strict=True)
    if not episodes.discrete and not outputs.values[:, -1].any():
        return seen, np.array(taken), None
    given = Given.of(episodes, outputs)
    own = given.policy.outputs(given.pilot(episodes).observations)
    return seen, np.array(taken), given.policy.score(own, episodes.actions)[0]


@pytest.fixture(autouse=True)
def brief_survey(monkeypatch):
    for name, value in {"STEPS": 4, "REPLAYED_STEPS": 2, "COMPARED_STEPS": ()}.items():
        monkeypatch.setattr(f"ragirl_ray.envs.survey.{name}", value)


def stirred(network):
    torch.manual_seed(0)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.2)
    return network


def stacked(seen):
    if isinstance(seen[0], dict):
        return {key: np.array([each[key] for each in seen]) for key in seen[0]}
    return np.array(seen)


def test_a_torch_module_may_squash_and_rescale_a_normal_and_is_left_as_it_was():
    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.body = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Dropout())

        def forward(self, seen):
            scale = distributions.AffineTransform(torch.tensor([1, 5.0]), torch.tensor([2, 5.0]))
            normal = distributions.Independent(distributions.Normal(self.body(seen), 0.5), 1)
            squash = [distributions.TanhTransform(), scale]
            return distributions.TransformedDistribution(normal, squash)

    seen, taken, ours = played(network := stirred(Network()), PLAIN, WIDE)
    assert network.training
    theirs = network.eval()(torch.tensor(stacked(seen))).log_prob(torch.tensor(taken))
    np.testing.assert_allclose(ours, theirs.detach(), atol=2e-3)


@pytest.mark.parametrize(
    ("name", "observations", "actions"),
    [
        ("PPO", Discrete(5), Discrete(3)),
        ("PPO", Dict(a=PLAIN, b=Discrete(3)), MultiDiscrete([2, 3])),
        ("A2C", PLAIN, MultiBinary(2)),
        ("PPO", PLAIN, Box(-99, 99, (2,))),
        ("SAC", PLAIN, WIDE),
        ("DQN", PLAIN, Discrete(3)),
        ("DQN", Box(0, 255, (4, 5, 3), np.uint8), Discrete(3)),
        ("TD3", PLAIN, WIDE),
    ],
)
def test_stable_baselines(name, observations, actions):
    sb3 = pytest.importorskip("stable_baselines3")
    kind = "MultiInputPolicy" if isinstance(observations, Dict) else "MlpPolicy"
    small = {"policy_kwargs": {"net_arch": [8]}} | ({"buffer_size": 1} if name[0] in "SDT" else {})
    model = getattr(sb3, name)(kind, Echo(observations, actions), gamma=0.9, **small)
    network = stirred(model.policy)
    seen, taken, ours = played(model, observations, actions)
    assert player_of(model).gamma == 0.9
    if name in ("DQN", "TD3"):
        best = model.predict(stacked(seen), deterministic=True)[0]
        return np.testing.assert_allclose(taken, best, atol=1e-5)
    seen = network.obs_to_tensor(stacked(seen))[0]
    if name == "SAC":
        network.actor.action_log_prob(seen)
        theirs = network.actor.action_dist.log_prob(torch.tensor(network.scale_action(taken)))
    else:
        theirs = network.evaluate_actions(seen, torch.tensor(taken).float())[1]
    return np.testing.assert_allclose(ours, theirs.detach(), atol=2e-3)


def test_stable_baselines_sees_observations_as_its_wrapper_normalises_them():
    sb3 = pytest.importorskip("stable_baselines3")
    wrappers = sb3.common.vec_env
    env = wrappers.VecNormalize(wrappers.DummyVecEnv([lambda: Echo(PLAIN, Discrete(3))]))
    env.obs_rms.mean += 2
    model = sb3.DQN("MlpPolicy", env, buffer_size=1)
    stirred(model.policy)
    seen, taken, _ = played(model, PLAIN, Discrete(3))
    assert (taken == model.predict(stacked(seen) - 2, deterministic=True)[0]).all()


@pytest.mark.parametrize(
    ("config", "actions"),
    [
        (ppo.PPOConfig, Discrete(3)),
        (ppo.PPOConfig, MultiDiscrete([2, 2])),
        (ppo.PPOConfig, WIDE),
        (sac.SACConfig, WIDE),
        (dqn.DQNConfig, Discrete(3)),
    ],
)
def test_rllib_modules(config, actions):
    config = config().rl_module(model_config={"fcnet_hiddens": [8]})
    module = stirred(config.get_rl_module_spec(env=Echo(PLAIN, actions)).build())
    seen, taken, ours = played(module, PLAIN, actions)
    given = module.forward_inference({"obs": torch.tensor(stacked(seen))})
    if "actions" in given:
        return np.testing.assert_array_equal(taken, given["actions"])
    unclipped = np.array(
        [actions is not WIDE or (WIDE.low < a).all() and (a < WIDE.high).all() for a in taken]
    )
    own = np.array([normalize_action(each, actions) for each in taken])
    drawn = module.get_exploration_action_dist_cls().from_logits(given["action_dist_inputs"])
    assert unclipped.sum() > 30
    theirs = drawn.logp(torch.tensor(own)).detach()
    return np.testing.assert_allclose(ours[unclipped], theirs[unclipped], atol=5e-3)


def test_a_log_of_several_action_columns_is_matched_to_their_joint_chances():
    rng = np.random.default_rng(0)
    seen = rng.normal(size=(300, 1))
    log = {
        "x": seen,
        "a": rng.integers(2, size=300),
        "b": rng.integers(3, size=300),
        "r": seen[:, 0],
    }
    columns = {"episode": "row", "observe": "x", "action": ["a", "b"], "feature": "r", "known": "x"}
    options = Options.of(policy=lambda x: x * np.arange(5), **columns)
    evidence = read_evidence(log, options).groups["all"]
    parts = softmax(seen * [0, 1], 1), softmax(seen * [2, 3, 4], 1)
    expected = parts[0][np.arange(300), log["a"]] * parts[1][np.arange(300), log["b"]]
    found = evidence.policy.values[np.arange(300), evidence.episodes.actions]
    np.testing.assert_allclose(found, expected)


def test_a_recurrent_module_is_refused():
    config = ppo.PPOConfig().rl_module(model_config={"use_lstm": True, "fcnet_hiddens": [8]})
    with pytest.raises(InputError, match="recurrent"):
        player_of(config.get_rl_module_spec(env=Echo(PLAIN, Discrete(2))).build())


class Long(Echo):
    """Three steps, which can be repeated from the seed in the first info."""

    def __init__(self, config, seed=None):
        super().__init__(config["seen"], Discrete(3))
        self.seeds = count(int(seed or 1))

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=(seed := next(self.seeds)))[0], {"seed": seed}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), action + 0.5, self.steps == 3, False, {}


@pytest.fixture(scope="module")
def cluster():
    options = {"env": Shop, "policy": Shop.agent(0.6, greedy(0.05)), "risk": "mean-variance"}
    alone = infer(episodes=1500, **options)
    with connect(cpus=1):
        yield options, alone


@pytest.mark.parametrize(
    ("connector", "observations", "progress"),
    [(MeanStdFilter, PLAIN, True), (FlattenObservations, Discrete(4), False)],
)
def test_an_algorithm_acts_through_its_connectors(connector, observations, progress, cluster):
    config = (
        ppo.PPOConfig().environment(Long, env_config={"seen": observations}).training(gamma=0.9)
    )
    config.env_runners(num_env_runners=0, env_to_module_connector=lambda *_: connector())
    config.rl_module(model_config={"fcnet_hiddens": [8]})
    algorithm = (risk_averse(config, aversion=1) if progress else config).build_algo()
    try:
        stirred(algorithm.get_module())
        runner = algorithm.env_runner
        runner.sample(num_episodes=10)
        runner._env_to_module.connectors[0]._update_stats = False
        episode = runner.sample(num_episodes=2, explore=False)[-1]
        player = player_of(algorithm)
    finally:
        algorithm.stop()
    env = Long({"seen": observations}, episode.get_infos(0)["seed"])
    env = showing_progress(env, player.gamma)() if player.sees_progress else env
    rows = [env.reset()[0], *(env.step(action)[0] for action in episode.get_actions()[:-1])]
    ours = player.chances(np.float32(rows).reshape(3, -1), [3])
    logits = torch.tensor(np.array(episode.get_extra_model_outputs("action_dist_inputs")))
    np.testing.assert_allclose(ours, logits.softmax(1), 1e-4)


def test_tasks_give_what_one_process_does(cluster, capsys, tmp_path):
    options, alone = cluster

    def policy(seen):
        import os

        (tmp_path / str(os.getpid())).touch()
        return options["policy"](seen)

    assert infer(episodes=1500, **options | {"policy": policy}).equals(alone)
    assert len(list(tmp_path.iterdir())) > 1 and "Running here" not in capsys.readouterr().err


def test_an_agent_that_cannot_travel_is_run_here(cluster, capsys):
    (options, alone), held = cluster, (each for each in ())
    stuck = {"policy": lambda seen: held and options["policy"](seen)}
    assert infer(episodes=1500, **options | stuck).equals(alone)
    assert "Running here" in capsys.readouterr().err
