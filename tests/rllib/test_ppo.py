"""`risk_averse` in a user's own RLlib code."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
import torch
from ray import tune
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import (
    EnvToModulePipeline,
    FlattenObservations,
    MeanStdFilter,
)
from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
from ray.rllib.connectors.learner.frame_stacking import FrameStackingLearner
from ray.rllib.core.rl_module import RLModule, RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.tune.schedulers import PopulationBasedTraining

from ragirl_ray import InputError, risk
from ragirl_ray.rllib import risk_averse
from ragirl_ray.sweep.cluster import connect
from tests.rllib import wagers
from tests.rllib.trained import label, policy_of, share_of_optimum, small

pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")
AVERSE = {"aversion": 0.35, "temperature": wagers.TEMPERATURE}


@pytest.fixture(scope="module", autouse=True)
def ray_session():
    torch.set_num_threads(1)
    with connect(cpus=5):
        yield


def seen_as(space, shown):
    members = {"observation_space": space, "seen": lambda self, offer: shown(offer)}
    return type("Shown", (wagers.Wagers,), members)


def recording(config, samples):
    return config.callbacks(on_sample_end=lambda **given: samples.extend(given["samples"]))


def returns_in(samples):
    """Discounted, of the episodes that ended."""
    rewards = defaultdict(list)
    for piece in samples:
        rewards[piece.id_] += list(piece.get_rewards())
    return np.array([wagers.discounted(rewards[piece.id_]) for piece in samples if piece.is_done])


@pytest.mark.parametrize("name", wagers.AVERSIONS)
def test_stock_ppo_comes_within_5_percent_of_the_optimum_and_other_policies_do_not(name):
    aversion = wagers.AVERSIONS[name]
    best, policy = wagers.optimum(name, aversion)
    assert wagers.objective(policy, name, aversion) == pytest.approx(best, abs=1e-5)
    _, neutral = wagers.optimum("mean-variance", 0)
    _, half = wagers.optimum(name, aversion / 2)
    for other in neutral, half, lambda *_: (0.5, 0.5), lambda *_: (1, 0):
        assert wagers.objective(other, name, aversion) < 0.9 * best
    if name == "mean-variance":  # ignoring the gains so far would not do
        assert wagers.objective(lambda _, offer: (offer, 1 - offer), name, aversion) < 0.9 * best
    assert 0.95 < share_of_optimum(name, seed=0) <= 1


def test_callbacks_and_metrics_see_the_environments_rewards_and_risk_is_of_whole_episodes():
    samples, told = [], []

    class Mine(RLlibCallback):
        def on_train_result(self, *, result, **_):
            told.append(result["risk"])

    config = risk_averse(small(batch=100), **AVERSE, risk_episodes=1_000)
    algorithm = recording(config, samples).callbacks(Mine).build_algo()
    *_, result = (algorithm.train() for _ in range(3))
    assert any(piece.t_started for piece in samples)
    assert {r for piece in samples for r in piece.get_rewards()} == {0.2, 2, 0, 3, -0.8}
    assert {piece.get_observations(0).shape for piece in samples} == {(2,)}
    returns, found = returns_in(samples), result["risk"]
    assert told[-1] == found and found["episodes"] == len(returns)
    assert (found["mean"], found["variance"]) == pytest.approx((returns.mean(), returns.var()))
    value = returns.mean() - 0.35 * returns.var()
    assert found["objective"] == pytest.approx(value + wagers.TEMPERATURE * found["entropy"])
    ended = [piece.id_ for piece in samples if piece.is_done][int(told[-2]["episodes"]) :]
    earned = sum(piece.get_return() for piece in samples if piece.id_ in ended)
    assert result["env_runners"]["episode_return_mean"] == pytest.approx(earned / len(ended))


def test_complete_episodes_are_whole_fair_and_fresh_and_a_seed_repeats_them():
    def run():
        samples = []
        config = small(batch=250).env_runners(batch_mode="complete_episodes")
        algorithm = risk_averse(recording(config, samples), **AVERSE).build_algo()
        return [algorithm.train()["risk"] for _ in range(5)], samples, algorithm.env_runner

    (results, samples, runner), (again, *_) = run(), run()
    assert results == again
    assert all(episode.is_done and len(episode) == episode.t for episode in samples)
    assert np.mean([len(episode) for episode in samples]) == pytest.approx(2.44, abs=0.1)
    offers = [[e.get_observations(0)[0] for e in runner.sample(num_episodes=20)] for _ in range(2)]
    assert offers[0] != offers[1]


class Masked(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.layer = torch.nn.Linear(gym.spaces.flatdim(self.observation_space["observations"]), 3)

    def outputs(self, batch):
        assert batch["obs"]["observations"].dtype == torch.uint8
        return self.layer(batch["obs"]["observations"].flatten(1) / 255)

    def _forward(self, batch, **_):
        logits = self.outputs(batch)[:, :2]
        return {"action_dist_inputs": logits + batch["obs"]["action_mask"].log().clamp(-1e9)}

    def compute_values(self, batch, embeddings=None):
        return self.outputs(batch)[:, 2]


def masked_bytes():
    image, mask = gym.spaces.Box(0, 255, (2, 2, 3), np.uint8), np.ones(2, np.float32)
    space = gym.spaces.Dict(observations=image, action_mask=gym.spaces.Box(0, 1, (2,)))
    env = seen_as(space, lambda offer: {"observations": image.high * offer, "action_mask": mask})
    return small(env, 100).rl_module(rl_module_spec=RLModuleSpec(Masked))


def stacked_images():
    env = seen_as(gym.spaces.Box(0, 1, (6, 6, 1)), lambda offer: np.full((6, 6, 1), offer, "f4"))
    config = small(env, 100, conv_filters=[[4, 3, 2]])
    config.env_runners(env_to_module_connector=lambda *_: FrameStackingEnvToModule(num_frames=2))
    return config.learners(learner_connector=lambda *_: FrameStackingLearner(num_frames=2))


def recurrent():
    config = small(
        seen_as(gym.spaces.Discrete(2), int), 100, use_lstm=True, lstm_cell_size=8, max_seq_len=2
    )
    return config.env_runners(env_to_module_connector=lambda *_: FlattenObservations())


def continuous():
    config = small("Pendulum-v1", 500).environment(env_config={"max_episode_steps": 7})
    return config.env_runners(episodes_to_numpy=False)


@pytest.mark.parametrize("made", [masked_bytes, stacked_images, recurrent, continuous])
def test_the_learner_sees_what_the_runner_saw_with_any_module(made):
    gaps = []

    class Checking(PPOTorchLearner):
        def compute_loss_for_module(self, *, batch, fwd_out, **given):
            gap = fwd_out["action_dist_inputs"] - batch["action_dist_inputs"]
            gaps.append(gap[batch["loss_mask"]].abs().max().item())
            return super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **given)

    config = made().training(lr=0.0, num_epochs=1).learners(learner_class=Checking)
    algorithm = risk_averse(config, "entropic", **AVERSE).build_algo()
    *_, result = (algorithm.train() for _ in range(3))
    assert gaps and max(gaps) < 1e-4 and np.isfinite(result["risk"]["objective"])
    bare = algorithm.env_runner.env.single_observation_space
    assert (
        gym.spaces.flatdim(algorithm.get_module().observation_space) >= gym.spaces.flatdim(bare) + 2
    )


def test_a_module_of_a_fixed_size_is_told_why_it_fails_and_may_do_without_progress():
    class Fixed(Masked):
        def setup(self):
            self.layer = torch.nn.Linear(12, 3)

    config = masked_bytes().rl_module(rl_module_spec=RLModuleSpec(Fixed))
    with pytest.raises(RuntimeError, match="progress=False"):
        risk_averse(config, **AVERSE).build_algo().train()
    assert risk_averse(config, **AVERSE, progress=False).build_algo().train()["risk"]["episodes"]


def test_temperature_pays_the_entropy_of_the_environments_actions():
    samples = []
    config = recording(continuous().training(gamma=1.0), samples)
    config.env_runners(batch_mode="complete_episodes")
    found = risk_averse(config, **AVERSE).build_algo().train()["risk"]
    drawn = np.concatenate([episode.get_actions() for episode in samples])[:, 0]
    inputs = [episode.get_extra_model_outputs("action_dist_inputs") for episode in samples]
    mean, log_deviation = np.concatenate(inputs).T
    torque = torch.distributions.Normal(*torch.tensor(np.array([mean, np.exp(log_deviation)])) * 2)
    beyond = np.maximum(np.abs(drawn) - 1, 0)
    surprises = -torque.log_prob(torch.tensor(2 * drawn)).numpy() - beyond**2 / 2
    assert beyond.any() and found["entropy"] == pytest.approx(7 * surprises.mean(), rel=1e-5)


class Cubic(risk.Measure):
    """Dislikes the mean cube of the shortfall below 1."""

    name = "cubic"
    unit_power = 2

    def utility(self, outcomes, anchor, aversion):
        return outcomes - aversion * (1 - outcomes) ** 3 * (outcomes.real < 1)


def test_a_users_measure_on_a_schedule_is_restored_and_deployed_from_a_checkpoint(tmp_path):
    samples = []
    config = small(batch=100).evaluation(evaluation_interval=2, evaluation_duration=2)
    risk_averse(config, Cubic(), aversion=[[0, 0], [400, 2]], risk_episodes=1_000)
    algorithm = PPOConfig.from_dict(config.to_dict()).build_algo()
    algorithm.env_runner.config.callbacks_on_sample_end = lambda **g: samples.extend(g["samples"])
    *_, result = (algorithm.train() for _ in range(2))
    found, returns = result["risk"], returns_in(samples)
    assert found["aversion"] == pytest.approx(1, abs=0.15) and "evaluation" in result
    penalty = found["aversion"] * np.maximum(1 - returns, 0) ** 3
    assert found["objective"] == pytest.approx(np.mean(returns - penalty))

    algorithm.save_to_path(tmp_path)
    module = RLModule.from_checkpoint(tmp_path / "learner_group/learner/rl_module/default_policy")
    pipeline = EnvToModulePipeline.from_checkpoint(tmp_path / "env_runner/env_to_module_connector")
    live = policy_of(algorithm.get_module(), algorithm.env_runner._env_to_module)
    assert policy_of(module, pipeline)((2.0,), 1) == pytest.approx(live((2.0,), 1))
    assert live((2.0,), 1) != pytest.approx(live((0.0,), 1))
    later = Algorithm.from_checkpoint(str(tmp_path)).train()["risk"]
    assert later["episodes"] > found["episodes"] + 20 and later["aversion"] > found["aversion"]


def test_two_learners_measure_the_whole_batch_of_two_runners():
    class Keeping(SingleAgentEnvRunner):
        def _sample(self, **given):
            self.kept = [*getattr(self, "kept", []), *(found := super()._sample(**given))]
            return found

    config = small(batch=100).learners(num_learners=2)
    config.env_runners(num_env_runners=2, env_runner_cls=Keeping, create_local_env_runner=False)
    config.env_runners(env_to_module_connector=lambda *_: [FlattenObservations(), MeanStdFilter()])
    algorithm = risk_averse(config, "entropic", aversion=1, risk_episodes=1_000).build_algo()
    try:
        *_, result = (algorithm.train() for _ in range(2))
        kept = algorithm.env_runner_group.foreach_env_runner(lambda runner: runner.kept)
        scales = algorithm.env_runner_group.foreach_env_runner(
            lambda runner: runner._env_to_module.get_state()["NoteProgress"]["shared"]
        )
    finally:
        algorithm.stop()
    returns = returns_in(kept[0] + kept[1])
    assert result["risk"]["episodes"] == len(returns)
    assert result["risk"]["value"] == pytest.approx(-np.log(np.exp(-returns).mean()))
    assert np.array_equal(*scales) and scales[0][0, 0] > 400


def test_a_tuner_searches_the_aversion_and_its_scheduler_mutates_it(tmp_path):
    config = risk_averse(
        small(batch=100), label("mean-cvar"), aversion=tune.grid_search([0.1, 0.9])
    )
    scheduler = PopulationBasedTraining(
        "training_iteration",
        perturbation_interval=1,
        hyperparam_mutations={"aversion": tune.uniform(0, 1)},
        resample_probability=0,
        synch=True,
    )
    results = tune.Tuner(
        "PPO",
        param_space=config,
        tune_config=tune.TuneConfig(metric="risk/objective", mode="max", scheduler=scheduler),
        run_config=tune.RunConfig(storage_path=tmp_path, stop={"training_iteration": 2}, verbose=0),
    ).fit()
    assert not results.errors
    used = sorted(list(result.metrics_dataframe["risk/aversion"]) for result in results)
    assert used[0] == [0.1, 0.1] and used[1][0] == 0.9
    assert round(used[1][1], 6) in (0.08, 0.12)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"risk": "mean-varience"}, "Did you mean"),
        ({"risk": "prospect"}, "single decisions"),
        ({"risk": Cubic}, "instance"),
        ({"risk": "mean-cvar", "aversion": 2}, "within"),
        ({"aversion": "0.5"}, "a number"),
        ({"aversion": float("nan")}, "finite"),
        ({"aversion": [0.1, 0.5]}, "a schedule"),
        ({"aversion": [[5, 0], [9, 1]]}, "start at 0"),
        ({"temperature": -1}, "within"),
        ({"risk_episodes": 1}, "risk_episodes"),
        ({"config": DQNConfig()}, "PPOConfig"),
        ({"config": PPOConfig().multi_agent(policies={"a", "b"})}, "several agents"),
        ({"config": PPOConfig().api_stack(False, False)}, "old API stack"),
    ],
)
def test_bad_arguments_are_refused_at_once(given, words):
    with pytest.raises(InputError, match=words):
        risk_averse(**{"config": PPOConfig(), "aversion": 1} | given)


class Halving(ConnectorV2):
    def __call__(self, *, batch, episodes, **_):
        for episode in episodes:
            episode.set_rewards(new_data=episode.get_rewards() / 2)
        return batch


@pytest.mark.parametrize(
    ("later", "words"),
    [
        ({"aversion": tune.uniform(0, 1)}, "needs a Tuner"),
        ({"clip_rewards": True}, "clip_rewards"),
        ({"use_critic": False}, "use_critic"),
        ({"explore": False}, "explore"),
        ({"gamma": 0}, "gamma"),
        ({"output": "episodes", "batch_mode": "complete_episodes"}, "Set that first"),
        ({"progress": "observations"}, "no Dict"),
        ({"env": seen_as(gym.spaces.Discrete(2), int)}, "FlattenObservations"),
        ({"_learner_class": PPOTorchLearner}, "learner_class .* replaced"),
        ({"env_runner_cls": SingleAgentEnvRunner}, "env_runner_cls .* replaced"),
        ({"callbacks_on_algorithm_init": lambda **_: None}, "on_algorithm_init .* replaced"),
        ({"_learner_connector": lambda *_: Halving()}, "changes the rewards"),
        (
            {"rl_module_spec": RLModuleSpec(observation_space=wagers.Wagers.observation_space)},
            "Leave it out",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_even_if_set_afterwards(later, words):
    config = risk_averse(small(batch=20), aversion=1).update_from_dict(later)
    with pytest.raises(InputError, match=words):
        config.build_algo().train()
