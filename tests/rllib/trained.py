"""Stock PPO on the wagers, and its policy read back as a user would deploy it."""

from functools import cache

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from ragirl_ray.rllib import risk_averse
from tests.rllib import wagers

BATCH, BATCHES = 1_500, 16


def small(env=wagers.Wagers, batch=BATCH, seed=0, **model):
    config = PPOConfig().environment(env).debugging(seed=seed, log_sys_usage=False)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=min(batch // 5, 50))
    config.rl_module(model_config={"fcnet_hiddens": [32, 32]} | model)
    return config.training(
        gamma=wagers.GAMMA,
        lr=[[0, 0.015], [BATCH * BATCHES, 0.001]],
        train_batch_size_per_learner=batch,
        minibatch_size=batch // 3,
        lambda_=0.5,
        num_epochs=4,
    )


def label(risk):
    return f"mean-cvar(alpha={wagers.ALPHA})" if risk == "mean-cvar" else risk


def policy_of(module, pipeline):
    """For a module without a memory, which sees of the earlier rounds only their progress."""

    @cache
    def policy(rewards, offer):
        episode, seen = SingleAgentEpisode(), wagers.Wagers().seen(offer)
        episode.add_env_reset(seen)
        for reward in rewards:
            episode.add_env_step(seen, 0, reward)
        batch = pipeline(rl_module=module, batch={}, episodes=[episode], explore=False)
        logits = module.forward_inference(batch)["action_dist_inputs"]
        return np.array(torch.softmax(logits.double(), -1)[0].tolist())

    return policy


def share_of_optimum(risk, seed):
    """The exact objective of the policy that PPO learns, over that of the best policy."""
    aversion = wagers.AVERSIONS[risk]
    config = small(seed=seed)
    risk_averse(config, label(risk), aversion=aversion, temperature=wagers.TEMPERATURE)
    algorithm = config.build_algo()
    for _ in range(BATCHES):
        algorithm.train()
    policy = policy_of(algorithm.get_module(), algorithm.env_runner._env_to_module)
    algorithm.stop()
    return wagers.objective(policy, risk, aversion) / wagers.optimum(risk, aversion)[0]
