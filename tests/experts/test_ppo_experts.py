"""Experts of `algorithm: ppo`, from their settings to a stored policy."""

import inspect
import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
import tree
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

import ragirl_ray
from ragirl_ray import InputError
from ragirl_ray.experts.ppo.algorithm import PPOTraining
from ragirl_ray.experts.ppo.environment import OneCopy
from ragirl_ray.experts.ppo.export import exported, widened
from ragirl_ray.experts.ppo.settings import Learning, Network, Sampling
from ragirl_ray.policies import Policy, continuous
from ragirl_ray.sweep import driver
from ragirl_ray.sweep.cluster import connect
from ragirl_ray.sweep.job import Job
from ragirl_ray.sweep.plan import make_plans
from tests.experts import scenes

pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")
BRIEF = {"explore_batches": 6, "polish_batches": 10, "batch_steps": 200, "width": 8}
SMALL = {"train_batch_size_per_learner": 120, "num_envs_per_env_runner": 10, "num_epochs": 2}


@pytest.fixture(scope="module", autouse=True)
def ray_session():
    with connect(cpus=2):
        yield


def keys(scene="Recall", rllib=None, training=None, **others):
    own = {"env": f"{scenes.__name__}:{scene}", "horizon": 3, "risk": "entropic", "aversion": 0.2}
    own |= {"algorithm": "ppo", "rllib": SMALL | (rllib or {}), "temperature": 0.05}
    return own | {"training": BRIEF | (training or {})} | others


def planned(*arguments, **given):
    (plan,) = make_plans(Job.checked({"experiments": [keys(*arguments, **given)]}), Path())
    return plan


def trained(training):
    while not training.train()["done"]:
        pass
    return training


def test_every_setting_has_rllibs_own_name():
    def named(*methods):
        return {name for method in methods for name in inspect.signature(method).parameters}

    assert Learning.model_fields.keys() <= named(PPOConfig.training, AlgorithmConfig.training)
    assert Sampling.model_fields.keys() <= named(PPOConfig.env_runners)
    assert Network.model_fields.keys() <= {each.name for each in fields(DefaultModelConfig)}


@pytest.mark.parametrize(
    ("scene", "model"),
    [
        ("Recall", {"fcnet_hiddens": [300, 40, 20], "fcnet_use_layernorm": True}),
        ("Recall", {"use_lstm": True, "vf_share_layers": True, "fcnet_activation": "swish"}),
        ("Picture", {}),
        ("Picture", {"conv_filters": [[4, [3, 2], [1, 2]], [4, 3, 2, "valid"]], "use_lstm": True}),
        (
            "Picture",
            {
                "fcnet_hiddens": [16],
                "fcnet_activation": "elu",
                "fcnet_kernel_initializer": "orthogonal_",
            },
        ),
        ("Dials", {"head_fcnet_hiddens": [5]}),
        ("Dials", {"free_log_std": True}),
    ],
)
def test_the_stored_policy_gives_each_action_the_density_that_ppos_network_does(scene, model):
    expert = planned(scene, {"model_config": model}).expert
    training = PPOTraining(expert)
    training.ppo.train()
    module = training.learner.module["default_policy"]
    with torch.no_grad():
        for values in module.pi.parameters():
            values += 0.3 * torch.randn_like(values)
    policy, _ = widened(exported(module, expert, training.scales), expert)
    policy = Policy.from_bytes(policy.to_bytes())
    assert policy.head.shape[1] - policy._masks - 1 <= 8

    theirs = OneCopy(training.config.env_config)
    watched = policy.watching(expert.env.build(1, 1))
    seen, _ = theirs.reset(seed=1)
    shown, _ = watched.reset(seed=int(np.random.default_rng(1).integers(2**31)))
    state = tree.map_structure(lambda part: part[None], module.get_initial_state())
    for _ in range(3):
        rows = torch.tensor(seen).reshape(1, *[1] * module.is_stateful(), -1)
        outputs = module.forward_exploration({"obs": rows, "state_in": state})
        chances = module.action_dist_cls.from_logits(outputs["action_dist_inputs"].reshape(1, -1))
        drawn, state = chances.sample(), outputs.get("state_out")
        taken = drawn.numpy()
        taken = continuous.squashed(taken.T, policy.box).T if policy.gaussian else taken
        density = policy.score(policy.outputs(shown), taken)[0]
        assert density == pytest.approx(chances.logp(drawn).detach().numpy(), abs=1e-3)
        seen, shown = theirs.step(drawn.numpy()[0])[0], watched.advance(taken)[0]


def test_a_trial_restored_in_either_phase_ends_with_the_same_policy(tmp_path):
    changing = {"use_kl_loss": True, "lr": [[0, 0.01], [4000, 0]], "use_lstm": True}
    changing |= {"entropy_coeff": [[0, 0.1], [4000, 0]], "batch_mode": "complete_episodes"}
    expert = planned(rllib=changing, training={"explore_batches": 12, "polish_batches": 20}).expert
    whole, phases, done = trained(PPOTraining(expert)), [], False
    training = PPOTraining(expert)
    while not (done := training.train()["done"]):
        phases.append(training.finish is None)
        training.save_checkpoint(tmp_path)
        (training := PPOTraining(expert)).load_checkpoint(tmp_path)
    assert done and set(phases) == {True, False}
    assert training.policy().to_bytes() == whole.policy().to_bytes()
    assert training.history == whole.history


def test_a_budget_is_kept_and_an_expert_that_it_hurried_has_not_converged():
    expert = planned("Dials", training={"max_steps": 4_000, "explore_batches": 40}).expert
    training = trained(PPOTraining(expert))
    assert 3_800 < training.history[-1].steps <= 4_000 and not training.converged

    (heir := PPOTraining(expert)).start_from(training.policy())
    assert trained(heir).policy().body is training.policy().body and not heir.converged
    assert np.mean(heir.course.values) > np.mean(training.course.values)


def test_a_memory_and_an_image_are_trained_stored_inverted_and_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "write_report", lambda *_: None)
    quick = {"lr": 0.02, "num_epochs": 4}
    memory = keys(rllib=quick | {"use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 4})
    memory["rllib"]["num_env_runners"] = memory["siblings"] = 1
    image = keys("Picture", {"lr": 0.003}, env_options={"shape": [30, 30, 3]})
    both = [each | {"episodes": 400, "temperature": 0.25} for each in (memory, image)]
    table = ragirl_ray.run_sweep({"experiments": both}, tmp_path, quiet=True).to_pandas()
    assert table["expert"].nunique() == 2 and "aversion" in set(table["parameter"])

    run = ragirl_ray.load(tmp_path)
    assert all(
        result.returns.mean > least for result, least in zip(run.results, (0.9, 2.7), strict=True)
    )
    for file in tmp_path.glob("policies/*"):
        assert any(name.startswith("body.") for name in safetensors.numpy.load_file(file))
    stored = pd.read_parquet(next(tmp_path.glob("episodes/*picture*")))
    assert "obs_unit_0" in stored and stored.shape[1] < 25
    (_, used) = json.loads((tmp_path / "run.json").read_text())["resolved"]["experts"].values()
    assert used["algorithm"] == "ppo" and used["rllib"]["model"]["conv_filters"]

    agent, hidden = run.expert("recall"), np.zeros((2, 1))
    agent.act([[-1], [1]], 0), agent.act(hidden, 1), agent.act(hidden, 2)
    assert np.diag(agent.probabilities(hidden, 2)).min() > 0.9
    with pytest.raises(InputError, match="in order"):
        agent.act(hidden, 1)
    picture, info = (env := scenes.Picture((30, 30, 3))).reset(seed=0)
    chances = run.expert("picture").probabilities(picture, 0, info)
    assert chances[env.band] > 0.9 and chances[(env.band + 1) % 3] == 0


def test_gpus_are_reserved_and_given_to_the_learner_alone():
    resources = {"trial": {"gpus": 0.5, "cpus": 2}}
    assert planned(resources=resources).trial_bundles([]) == [{"CPU": 2, "GPU": 0.5}]
    plan = planned(rllib={"num_env_runners": 2}, resources=resources)
    assert [bundle.get("GPU") for bundle in plan.trial_bundles([])] == [0.5, None, None]
    config = PPOTraining(plan.expert, gpus=0.5).config
    assert (config.num_gpus_per_learner, config.num_gpus_per_env_runner) == (0.5, 0)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"rllib": {"fcnet_hidens": [8]}}, "Did you mean 'fcnet_hiddens'"),
        ({"rllib": {"lstm_use_prev_reward": True}}, "unsupported"),
        ({"rllib": {"gamma": 0.9}}, "the experiment's `gamma`"),
        ({"rllib": {"lambda": 0.9, "lambda_": 1}}, "twice"),
        ({"rllib": {"lr": "fast"}}, "rllib.lr"),
        ({"rllib": {"lr": [[5, 0.1], [9, 0]]}}, "rllib.lr: A schedule"),
        ({"rllib": {"num_epochs": True}}, "yes or no"),
        ({"rllib": {"lstm_cell_size": 8}}, "needs use_lstm"),
        ({"rllib": {"conv_filters": [[4, 3, 1]]}}, "needs an image"),
        ({"rllib": {"free_log_std": True}}, "continuous"),
        ({"rllib": {"minibatch_size": 500}}, "minibatch_size"),
        ({"rllib": {"fcnet_kernel_initializer": "lucky"}}, "orthogonal_"),
        ({"scene": "Picture", "rllib": {"conv_filters": [[4, 20, 1, "valid"]]}}, "past the image"),
        ({"rllib": {"rollout_fragment_length": 10}}, "within a tenth"),
        ({"training": {"learning_rate": 0.1}}, "does not apply"),
        ({"training": {"max_steps": 100}}, "need at least"),
        ({"algorithm": "natural"}, "rllib needs `algorithm: ppo`"),
        ({"algorithm": "sac"}, "algorithm"),
        ({"resources": {"trial": {"gpus": 2}}}, "gpus"),
        ({"resources": {"task": {"gpus": 1}}}, "Unknown key 'gpus'"),
        ({"resources": {"trial": {"gpus": 1}}}, "no node can ever give 1 CPU and 1 GPU"),
        ({"rllib": {"num_env_runners": 3}}, "room for 2"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_training(given, words, tmp_path):
    with pytest.raises(InputError, match=words):
        ragirl_ray.run_sweep({"experiments": [keys(**given)]}, tmp_path)
    assert not list(tmp_path.glob("tune"))
