"""On real Ray, which an RLlib algorithm needs even in one process."""

from pathlib import Path

import numpy as np
import pytest
import torch
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from ragirl_ray import envs, mdp
from ragirl_ray.envs.finite import all_observations, grid_of
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.experts.algorithm import RiskAlgorithm
from ragirl_ray.experts.health import NO_BETTER, UNFINISHED, training_warnings
from ragirl_ray.experts.module import joined
from ragirl_ray.experts.runner import from_batch
from ragirl_ray.experts.settings import Expert
from ragirl_ray.inference.evidence import Sample
from ragirl_ray.policies import Policy
from ragirl_ray.risk import measure_names
from ragirl_ray.rollout import rollout
from ragirl_ray.sweep.cluster import connect
from ragirl_ray.sweep.inversion import Inversion, invert_expert
from ragirl_ray.sweep.sampling import sample_shard

TINY = {"batch_steps": 1_000, "explore_batches": 5, "polish_batches": 15}


@pytest.fixture(scope="module", autouse=True)
def ray_session():
    with connect(cpus=1):
        yield


def algorithm(env, risk, aversion, temperature=None, gamma=1.0, **training):
    spec = envs.resolve(env, {}, Path()) if isinstance(env, str) else env
    expert = Expert.create(spec, risk, aversion, 0, temperature, gamma, training)
    return RiskAlgorithm(config={"expert": expert})


def trained(*settings, **training):
    learning = algorithm(*settings, **training)
    while not learning.train()["done"]:
        pass
    return learning


def inverted(learning, episodes, **inversion):
    shard = Episodes.from_arrow(sample_shard(learning.expert, learning.policy(), episodes, 0))
    sample, asked = Sample(episodes, lambda: [shard]), Inversion(**inversion)
    return invert_expert(learning.expert, asked, learning.policy(), sample)


def episodes_of(learning, batch):
    env = learning.env_runner.env
    return from_batch(batch[DEFAULT_MODULE_ID], env, env.siblings)


def loss_gradient(learning, sample):
    """Each layer's, head last, as RLlib's own update computes it."""
    learner = learning.learner
    batch = {DEFAULT_MODULE_ID: sample[DEFAULT_MODULE_ID]}
    losses = learner.compute_losses(fwd_out=learner.module.forward_train(batch), batch=batch)
    learner.compute_gradients(losses)
    return joined([p.grad for p in learner.network.parameters()])


@pytest.mark.parametrize("estimator", ["paired", "gpomdp", "reinforce"])
@pytest.mark.parametrize("risk", measure_names())
def test_the_loss_descends_the_gradient_that_enumeration_confirms(risk, estimator):
    learning = algorithm(
        "portfolio", risk, 0.4, 0.1, 0.9, explore_batches=0, estimator=estimator, batch_steps=1
    )
    sample, policy = learning.env_runner.sample(), learning.policy()
    episodes = episodes_of(learning, sample)
    basis = policy.basis(episodes.observations)
    log_probs, slopes = policy.score(policy.head @ basis, episodes.actions)
    multipliers = learning.expert.objective.multipliers(episodes, log_probs, estimator)
    expected = slopes * multipliers @ basis.T / len(episodes)
    assert -loss_gradient(learning, sample)[-1] == pytest.approx(
        expected, abs=1e-3 * float(np.abs(expected).max())
    )


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("env", ["gridworld", "CartPole-v1", "tests.envs.gambles:Desk"])
def test_the_network_and_its_gradient_are_those_of_autograd(env, frozen):
    learning = algorithm(envs.resolve(env, {}, Path(), horizon=20), "entropic", 1, batch_steps=2400)
    network, batch = learning.learner.network, learning.env_runner.sample()[DEFAULT_MODULE_ID]
    network.first.requires_grad_(not frozen)
    network.second.requires_grad_(not frozen)
    seen, moving = batch["obs"], [p for p in network.parameters() if p.requires_grad]
    last = network.second(network.first((seen - network.centre) / network.spread).tanh()).tanh()
    barred = 1 - seen[:, seen.shape[1] - network.masks :]
    both = network.forward_train(batch)["outputs"], network.head(torch.hstack([last, barred]))
    slopes = torch.randn(both[0].shape, generator=torch.Generator().manual_seed(0))
    found, expected = ([x, *torch.autograd.grad(x, moving, slopes)] for x in both)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


def test_siblings_that_share_a_backward_pass_give_every_layer_its_gradient():
    learning = algorithm("trading", "entropic", 2.0, 0.1, batch_steps=1)
    sample, policy = learning.env_runner.sample(), learning.policy()
    episodes = episodes_of(learning, sample)
    log_probs, _ = policy.score(policy.outputs(episodes.observations), episodes.actions)
    multipliers = learning.expert.objective.multipliers(episodes, log_probs)
    layers = policy.layers(episodes.observations, episodes.actions)[::-1]
    assert len(episodes.distinct_views()[0]) < 0.8 * len(multipliers)
    for found, (inputs, slopes) in zip(loss_gradient(learning, sample), layers, strict=True):
        expected = slopes * multipliers @ inputs.T / len(episodes)
        assert -found == pytest.approx(expected, abs=1e-3 * float(np.abs(expected).max()))


def grid_value(learning, policy):
    choices = policy.probabilities(all_observations(20, 30)).reshape(30, 20, 4)
    return mdp.value(learning.expert.env.example.mdp, choices, learning.expert.objective)


def test_the_exact_loss_descends_the_objective():
    learning = algorithm("gridworld", "mean-variance", 0.4, explore_batches=0)
    policy, step = learning.policy().astype(float), np.random.default_rng(0).normal(0, 1e-6, 195)
    change = grid_value(learning, policy.moved(step)) - grid_value(learning, policy.moved(-step))
    found = -loss_gradient(learning, learning.env_runner.sample())[-1].ravel() @ step
    assert found == pytest.approx(change / 2, rel=1e-3)


def test_a_very_averse_walker_is_optimal_and_recovered():
    learning = trained("gridworld", "entropic", 2.0)
    task, goal = learning.expert.env.example.mdp, learning.expert.objective
    best = mdp.value(task, mdp.solve(task, goal), goal)
    assert learning.converged
    assert grid_value(learning, learning.policy()) == pytest.approx(best, rel=0.01)
    found, girl = (fit["aversion"] for fit in inverted(learning, 30_000))
    assert girl.estimate == pytest.approx(2, rel=0.25)
    assert (
        found.verdict == "ok" and found.truth == 2 and found.estimate == pytest.approx(2, rel=0.05)
    )


def test_mean_cvar_trains_and_inverts():
    learning = trained("portfolio", "mean-cvar", 0.5, batch_steps=20_000, polish_batches=100)
    found = inverted(learning, 20_000, methods=["gmm"])[0]["aversion"]
    # Over training seeds the estimate has a deviation of 7%, and each processor rounds to its own.
    assert found.verdict == "ok" and found.estimate == pytest.approx(0.5, rel=0.2)


def test_at_temperature_zero_an_expert_stops_sharpening_and_is_recovered():
    learning = trained(
        "portfolio", "mean-variance", 0.5, 0.0, batch_steps=20_000, polish_batches=90
    )
    late = [progress.entropy for progress in learning.history[-6:]]
    found = inverted(learning, 10_000, methods=["gmm"])[0]["aversion"]
    assert max(late) < 1.25 * min(late) and found.estimate == pytest.approx(0.5, rel=0.15)


def test_a_continuous_stake_reaches_its_closed_form():
    spec = envs.resolve("tests.envs.gambles:Stake", {}, Path(), {"profit": 1}, horizon=1)
    learning = trained(spec, "mean-variance", 0.25, 0.1, explore_batches=20)
    seen = episodes_of(learning, learning.env_runner.sample()).observations
    mean, log_deviation = learning.policy().outputs(seen)[:, 0]
    assert mean == pytest.approx(0.5 / (2 * 0.25), rel=0.1)
    assert np.exp(2 * log_deviation) == pytest.approx(0.1 / (2 * 0.25 * 1.25), rel=0.2)
    assert inverted(learning, 8_000)[0]["aversion"].estimate == pytest.approx(0.25, rel=0.2)


@pytest.mark.parametrize("env", ["portfolio", "trading", "gridworld"])
def test_an_untrained_expert_is_marked_and_never_ok(env):
    learning = trained(env, "mean-variance", 1.0, batch_steps=1, max_steps=1, step="adam")
    assert not learning.converged
    reason = "unexplained" if env == "portfolio" else "few-data"
    assert inverted(learning, 4_000, methods=["gmm"])[0]["aversion"].reason == reason


def test_a_half_trained_expert_is_never_ok():
    learning = trained("gridworld", "entropic", 1.0, max_steps=40_000)
    fits = inverted(learning, 1_000)
    assert not learning.converged and fits[0]["aversion"].reason == "unexplained"
    assert fits[1]["aversion"].verdict is None


def test_the_thesis_protocol_keeps_its_weights_on_the_simplex():
    spec = envs.resolve("portfolio", {"features": "thesis"}, Path())
    learning = trained(spec, "mean-variance", 0.3, 0.0, step="adam", estimator="reinforce", **TINY)
    (girl,) = inverted(learning, 200, methods=["girl"], fix={"temperature": 0, "weight:after": 1})
    weights = [girl["weight:after"], girl["weight:before"]]
    assert sum(w.estimate for w in weights) == pytest.approx(1) and weights[0].truth == 0.5


@pytest.mark.parametrize("step", ["natural", "clipped"])
def test_a_checkpoint_resumes_exactly(tmp_path, step):
    first, second = (algorithm("portfolio", "entropic", 0.5, **TINY, step=step) for _ in range(2))
    first.train()
    second.restore_from_path(first.save_to_path(str(tmp_path)))
    first.train()
    second.train()
    assert first.policy().to_bytes() == second.policy().to_bytes()
    assert first.history == second.history


def test_correlated_stakes_reach_their_closed_form():
    spec = envs.resolve("tests.envs.gambles:Hedge", {}, Path(), horizon=1)
    learning = trained(spec, "mean-variance", 0.5, 0.2, explore_batches=30, polish_batches=20)
    actions = episodes_of(learning, learning.env_runner.sample(policy=learning.policy())).actions
    expected = 0.2 / (2 * 0.5) * np.linalg.inv([[1, 0.8], [0.8, 1]])
    assert np.cov(actions.T) == pytest.approx(expected, rel=0.25)


def test_a_table_is_solved_and_recovered():
    spec = envs.resolve("FrozenLake-v1", {"reward_schedule": (10, -5, -0.1)}, Path(), horizon=20)
    learning = trained(spec, "entropic", 0.2, 0.05, imitate_steps=200)
    task, goal = spec.example.mdp, learning.expert.objective
    found = mdp.value(task, learning.policy().probabilities(all_observations(16, 20)), goal)
    assert found == pytest.approx(mdp.value(task, mdp.solve(task, goal), goal), abs=0.005)
    aversion = inverted(learning, 20_000, methods=["gmm"])[0]["aversion"]
    assert aversion.verdict == "ok" and aversion.estimate == pytest.approx(0.2, rel=0.1)


@pytest.mark.parametrize("shorts", [True, False])
def test_small_batches_neither_stamp_out_a_rare_action_nor_make_it_the_rule(shorts):
    spec = envs.resolve("tests.envs.gambles:Regimes", {"shorts": shorts}, Path(), horizon=3)
    learning = trained(spec, "mean-volatility", 0.5, 0.1, estimator="paired")
    task, goal = spec.example.mdp, learning.expert.objective
    found = learning.policy().probabilities(np.concatenate(grid_of(task))).reshape(3, 3, 3)
    best = mdp.solve(task, goal)
    assert learning.converged and best[:, 0, 2].max() < 0.01
    assert mdp.value(task, found, goal) == pytest.approx(mdp.value(task, best, goal), abs=0.005)
    assert np.log(found[:, 0, 2]) == pytest.approx(np.log(best[:, 0, 2]), abs=3)
    assert not training_warnings(learning.expert, rollout(spec.build(8_000), learning.policy(), 0))


@pytest.mark.parametrize("step", ["natural", "clipped", "adam"])
def test_a_larger_budget_goes_on_to_the_same_expert(step):
    settings = TINY | {
        "step": step,
        "bold_batches": 0,
        "explore_batches": 30 if step == "clipped" else 5,
    }
    short, whole = (
        trained("portfolio", "entropic", 0.5, **settings, max_steps=steps)
        for steps in (23_000, 46_000)
    )
    longer, shorter = (
        algorithm("portfolio", "entropic", 0.5, **settings, max_steps=steps)
        for steps in (46_000, 23_000)
    )
    longer.go_on_from(short.arrays())
    shorter.go_on_from(whole.arrays())
    # The short budget ended clipped steps' steady phase after 10 batches.
    assert longer.learner.updates == (10 if step == "clipped" else 7)
    assert shorter.learner.updates == 0
    while not longer.train()["done"]:
        pass
    assert longer.policy().to_bytes() == whole.policy().to_bytes()


def test_an_expert_is_not_converged_if_its_budget_ended_exploring_early():
    spec = envs.resolve("tests.envs.gambles:Stake", {}, Path(), {"profit": 1}, horizon=1)
    learning = trained(spec, "mean-variance", 0.25, 0.1, batch_steps=1, max_steps=3_000)
    assert learning.learner.polish.heads and learning.learner.schedule.hurried
    assert not learning.converged


def test_long_episodes_rescale_inputs_with_no_change_to_either_network():
    spec = envs.resolve("tests.envs.gambles:Desk", {}, Path(), horizon=101)
    learning = algorithm(spec, "mean-variance", 0.5, batch_steps=1)
    learning.train()
    learner, episodes = learning.learner, learning.learner.episodes

    def outputs():
        seen, surprises = learner.network.scaled(episodes.observations), 0 * episodes.steps
        found = learner.critic.assess(episodes, seen, surprises, learner.goal)
        return seen, found.forecasts, learner.network.scaled_policy().outputs(seen)

    before = outputs()
    for _ in range(60):
        learner._zoom(learner.critic)
    seen, *after = outputs()
    for old, new in zip(before[1:], after, strict=True):
        assert new == pytest.approx(old, abs=1e-3)
    assert seen[:, :3].std(0) == pytest.approx(1, abs=0.01) and set(seen[:, 3:].flat) == {0, 1}


def test_long_episodes_go_through_every_phase_within_a_budget_and_from_a_checkpoint(tmp_path):
    spec = envs.resolve("tests.envs.gambles:Ladder", {}, Path(), {"prize": 1, "toil": 0.1}, 101)
    settings = {"batch_steps": 1, "explore_batches": 10, "max_steps": 24_000}
    first, second = (algorithm(spec, "mean-variance", 0.2, **settings) for _ in "12")
    assert (first.learner.objective.gamma, first.learner.objective.aversion) == (0.99, 0)
    while first.learner.schedule.opening:
        first.train()
    assert first.learner.objective.gamma == 1 and 0 < first.learner.objective.aversion < 0.2
    second.restore_from_path(first.save_to_path(str(tmp_path)))
    for learning in first, second:
        while not learning.train()["done"]:
            pass
    assert first.policy().to_bytes() == second.policy().to_bytes()
    assert first.learner.objective.aversion == 0.2 and first.history[-1].steps <= 24_000


def test_the_budget_counts_the_steps_of_episodes_that_end_early():
    spec = envs.resolve("tests.envs.gambles:Ladder", {}, Path(), {"prize": 1, "toil": 1}, 40)
    learning = trained(spec, "entropic", 0.5, batch_steps=1, max_steps=4_000)
    assert 4_000 - 64 * 40 < learning.history[-1].steps <= 4_000


def test_an_expert_goes_on_from_a_stored_policy_and_is_not_bold_again():
    spec = envs.resolve("tests.envs.gambles:Weather", {}, Path(), {"profit": 1}, horizon=1)
    stored = trained(spec, "mean-variance", 0.5, 0.1, max_steps=2_000).policy()
    learning = algorithm(spec, "mean-variance", 1.0, 0.1)
    assert learning.learner.objective.aversion == 0
    learning.start_from(Policy.from_bytes(stored.to_bytes()))
    seen = rollout(spec.build(8), stored, 0).observations
    assert learning.policy().outputs(seen) == pytest.approx(stored.outputs(seen), abs=1e-4)
    assert learning.learner.objective.aversion == 1
    with pytest.raises(InputError, match="cannot start"):
        algorithm("portfolio", "entropic", 1).start_from(stored)


class Counting(RLlibCallback):
    def on_train_result(self, *, result, **_):
        result["seen"] = result["steps"]


class Watching(RLlibCallback):
    def on_episode_end(self, **_):
        raise AssertionError


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda c: c.training(lr=0.001), "lr .set the expert's training.learning_rate"),
        (lambda c: c.training(gamma=0.99), "gamma"),
        (lambda c: c.training(grad_clip=1, num_epochs=3), "grad_clip, num_epochs"),
        (lambda c: c.rl_module(model_config={"fcnet_hiddens": [8]}), "fcnet_hiddens"),
        (lambda c: c.rl_module(model_config=DefaultModelConfig(use_lstm=True)), "honour use_lstm"),
        (lambda c: c.learners(num_learners=2), "num_learners"),
        (lambda c: c.evaluation(evaluation_interval=1), "evaluation_interval"),
        (lambda c: c.callbacks(Watching), "on_episode_end"),
        (lambda c: c.callbacks(on_episode_step=print), "on_episode_step"),
        (lambda c: c.update_from_dict({"num_env_runers": 2}), "num_env_runers"),
    ],
)
def test_a_setting_of_rllib_that_would_do_nothing_is_refused(change, named):
    config = RiskAlgorithm.get_default_config()
    config.expert = Expert.create(envs.resolve("portfolio", {}, Path()), "entropic", 1, 0)
    with pytest.raises(InputError, match=named):
        change(config).build_algo()


def test_a_callback_on_results_is_called():
    config = RiskAlgorithm.get_default_config().callbacks(Counting)
    spec = envs.resolve("portfolio", {}, Path())
    config.expert = Expert.create(spec, "entropic", 1, 0, training={"max_steps": 1})
    assert config.build_algo().train()["seen"] == 40_000


def test_warnings_name_an_expert_that_hides_or_acts_at_random():
    expert = algorithm("gridworld", "entropic", 0.5).expert
    env = expert.env.build(400)
    chance = env.opening_policy(21)
    upwards = chance.moved(np.repeat([[0] * 21 + [-50]], 3, 0))
    assert training_warnings(expert, rollout(env, chance, 0)) == [NO_BETTER]
    assert training_warnings(expert, rollout(env, upwards, 0)) == [UNFINISHED]
