"""An expert's settings as a stock `PPOConfig`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from ragirl_ray.experts.ppo.environment import OneCopy, Scales
from ragirl_ray.experts.ppo.module import Catalog, ExpertModule
from ragirl_ray.experts.ppo.settings import PPOExpert
from ragirl_ray.rllib import risk_averse
from ragirl_ray.rllib.runner import RiskAverseRunner


class ExpertRunner(RiskAverseRunner):
    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        config.env_config["prepare"]()  # first, since the measure may be the user's too
        torch.set_num_threads(1)
        super().__init__(config=config, **kwargs)

    def restart(self, seed: tuple[int, ...]) -> None:
        """From here its samples depend only on the seed and the weights."""
        sequence = np.random.SeedSequence((*seed, self.worker_index or 0))
        self._seed, of_actions = sequence.generate_state(2).tolist()
        torch.manual_seed(of_actions)
        self._needs_initial_reset, self._resets, self.num_env_steps_sampled_lifetime = True, 0, 0


def ppo_config(
    expert: PPOExpert, scales: Scales, prepare: Callable[[], None], gpus: float = 0
) -> PPOConfig:
    """Each runner calls `prepare` in its process."""
    given, config = expert.rllib, PPOConfig()
    training = {"gamma": expert.gamma, "vf_loss_coeff": 0.5 / scales.gains**2}
    training |= given.training.model_dump(mode="json", exclude_none=True)
    config.environment(OneCopy, env_config={"expert": expert, "scales": scales, "prepare": prepare})
    config.environment(normalize_actions=False, disable_env_checking=True)
    config.env_runners(**dict(given.env_runners), env_runner_cls=ExpertRunner)
    config.env_runners(sample_timeout_s=None)  # a late sample would be dropped
    config.env_runners(max_requests_in_flight_per_env_runner=100)  # and so would restored weights
    config.fault_tolerance(restart_failed_env_runners=False)  # the batch would shrink meanwhile
    config.learners(num_gpus_per_learner=gpus).rl_module(rl_module_spec=_module(expert, scales))
    config.debugging(seed=expert.root_seed // 2, log_sys_usage=False)
    risk_averse(config, aversion=0, progress=False).training(**training)
    return config.update_from_dict({"risk": expert.risk} | _schedules(expert, scales))


def _schedules(expert: PPOExpert, scales: Scales) -> dict[str, Any]:
    """Exploring starts warm and bold, as `Training` describes."""
    training, batch = expert.training, expert.rllib.training.train_batch_size_per_learner
    warm = max(expert.temperature, training.warmth * scales.reward)
    steps = training.explore_batches * batch
    bold = min(training.bold_batches * batch, steps)
    return {
        "aversion": [[0, 0], [bold / 2, 0], [bold, expert.aversion]] if bold else expert.aversion,
        "temperature": [[0, warm], [2 * steps / 3, warm], [steps, expert.temperature]],
    }


def _module(expert: PPOExpert, scales: Scales) -> RLModuleSpec:
    own = {"observed": expert.observed, "image": expert.image, "gains": scales.gains}
    model = expert.rllib.model.model_dump(mode="json")
    model["expert"] = own | {"box": expert.env.example.box}
    return RLModuleSpec(ExpertModule, model_config=model, catalog_class=Catalog)
