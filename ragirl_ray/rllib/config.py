"""`risk_averse`, and the three hooks that it leaves in a config.

The settings are plain attributes, and the hooks are classes and a function that read them when the
algorithm is built. So they survive `to_dict`, Tune's search and mutation, and checkpoints.
"""

from typing import Any

import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core import ALL_MODULES
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner
from ray.rllib.utils import force_list
from ray.rllib.utils.metrics import LEARNER_RESULTS
from ray.tune.search.sample import Domain

from ragirl_ray.errors import InputError
from ragirl_ray.rllib.learner import RESULTS, RiskAverseLearner
from ragirl_ray.rllib.progress import with_progress
from ragirl_ray.rllib.runner import RiskAverseRunner
from ragirl_ray.rllib.settings import Settings, check_kind, checked_measure


def risk_averse(
    config: PPOConfig,
    risk: Any = "mean-variance",
    *,
    aversion: Any,
    temperature: Any = 0.0,
    progress: bool | str = True,
    risk_episodes: int | None = None,
) -> PPOConfig:
    """Makes PPO maximise a risk measure of the return, plus `temperature` times the entropy.

    Like RLlib's own methods, it changes `config` and returns it.

    Args:
        risk: A measure's label, such as "mean-cvar(alpha=0.05)", or a `risk.Measure`.
        aversion: A number, a schedule [[step, value], ...] or a Tune search space.
        temperature: Reward per nat of entropy, given likewise.
        progress: Whether the module also sees the gains and the steps so far. For a Dict
            observation, it may be the key of the entry that is to show them.
        risk_episodes: The fewest of the latest episodes that risk is measured on.
    """
    if not isinstance(config, PPOConfig):
        raise InputError(f"risk_averse takes a PPOConfig, not {type(config).__name__}.")
    check_kind(config)
    given = {"risk": risk, "aversion": aversion, "temperature": temperature}
    given |= {"progress": progress, "risk_episodes": risk_episodes}
    if not any(isinstance(value, Domain | dict) for value in given.values()):
        Settings.checked(given)  # a search space is checked in each trial
    if isinstance(risk, str) and ":" in risk:
        given["risk"] = checked_measure(risk)  # found from this process's folder
    stock = OfflineSingleAgentEnvRunner if config.output else SingleAgentEnvRunner
    runner = _mixed(RiskAverseRunner, config.env_runner_cls or stock)
    learner = _mixed(RiskAverseLearner, config._learner_class or PPOTorchLearner)
    hooks = [f for f in force_list(config.callbacks_on_algorithm_init) if f is not on_init]
    config.update_from_dict(given)
    # PPO's default stops the critic learning from errors above 3.2: the very outcomes at stake.
    if config.vf_clip_param == PPOConfig().vf_clip_param:
        config.training(vf_clip_param=np.inf)
    config.env_runners(env_runner_cls=runner).learners(learner_class=learner)
    return config.callbacks(on_algorithm_init=[on_init, *hooks])


def _mixed(ours: type, theirs: type) -> type:
    """A class that does what both do."""
    (stock,) = ours.__bases__
    if not (isinstance(theirs, type) and issubclass(theirs, stock)):
        raise InputError(f"risk_averse needs a subclass of {stock.__name__}, not {theirs!r}.")
    if issubclass(theirs, ours):
        return theirs
    return ours if theirs is stock else type(f"RiskAverse{theirs.__name__}", (ours, theirs), {})


def on_init(*, algorithm: Any, **_: Any) -> None:
    settings = Settings.of(algorithm.config)
    if algorithm.env_to_module_connector is not None:  # it stands in for a local runner's
        algorithm.env_to_module_connector = with_progress(
            algorithm.env_to_module_connector, settings
        )
    algorithm.callbacks.insert(0, _Report())  # first, so that the user's see `risk` too


on_init.is_risk_averse = True  # type: ignore[attr-defined]


class _Report(RLlibCallback):
    def on_train_result(self, *, result: dict[str, Any], **_: Any) -> None:
        shared = result.get(LEARNER_RESULTS, {}).get(ALL_MODULES, {})
        result[RESULTS] = {name: float(value) for name, value in shared.pop(RESULTS, {}).items()}
