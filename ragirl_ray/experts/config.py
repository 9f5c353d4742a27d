"""The algorithm's RLlib config. An RLlib setting is honoured or refused, never ignored."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from ragirl_ray.errors import InputError
from ragirl_ray.experts.learner import RiskLearner
from ragirl_ray.experts.module import PolicyModule
from ragirl_ray.experts.runner import LockstepRunner
from ragirl_ray.experts.settings import Expert

# The runner makes no episode objects and there is no evaluation, so only these are called.
HOOKS = ("on_algorithm_init", "on_train_result", "on_checkpoint_loaded", "on_env_runners_recreated")
HONOURED = {
    *("expert", "prepare", "callbacks_class"),
    *("class", "simple_optimizer"),  # RLlib sets these itself
    *("num_env_runners", "num_cpus_per_env_runner", "custom_resources_per_env_runner"),
    *("num_cpus_for_main_process", "placement_strategy"),
    *("log_level", "log_sys_usage", "logger_config", "logger_creator"),
    *(f"callbacks_{hook}" for hook in HOOKS),
}
INSTEAD = {
    "lr": "the expert's training.learning_rate",
    "gamma": "the expert's gamma",
    "seed": "the expert's seed",
    "env": "the expert's env",
    "env_config": "the expert's env_options",
    "train_batch_size": "the expert's training.batch_steps",
    "train_batch_size_per_learner": "the expert's training.batch_steps",
    "fcnet_hiddens": "the expert's training.width",
}


class RiskConfig(AlgorithmConfig):
    """Our own settings are `expert`, and `prepare`, which each runner calls in its process."""

    def __init__(self, algo_class: type | None = None) -> None:
        from ragirl_ray.experts.algorithm import RiskAlgorithm

        super().__init__(algo_class=algo_class or RiskAlgorithm)
        self.expert: Expert | dict[str, Any] = {}
        self.prepare: Callable[[], None] | None = None
        self._dont_auto_sync_env_runner_states = True  # each request brings the policy
        self.env = "ragirl"  # RLlib wants a name; the runner builds it from the expert
        self.env_runner_cls = LockstepRunner
        self.log_sys_usage = False
        self.lr = self.gamma = None  # so that giving RLlib's own defaults is seen too

    @property
    def settings(self) -> Expert:
        return Expert.model_validate(self.expert)

    def validate(self) -> None:
        # RLlib validates a copy for evaluation, with changes of its own, though none is run.
        if not self.in_evaluation and (unheeded := [*self._changed(), *self._uncalled_hooks()]):
            named = (f"{key} (set {INSTEAD[key]})" if key in INSTEAD else key for key in unheeded)
            raise InputError(
                f"RiskAlgorithm cannot honour {', '.join(named)}. For RLlib's own settings, use "
                "its PPO with ragirl_ray.rllib.risk_averse."
            )
        super().validate()

    def _changed(self) -> list[str]:
        """The settings that are neither honoured nor at their defaults, misspelt ones included."""
        defaults, names = RiskConfig().get_state(), []
        for key, value in self.get_state().items():
            if key in HONOURED or (key in defaults and _same(value, defaults[key])):
                continue
            if key in ("model", "_model_config"):
                given, usual = value if isinstance(value, dict) else vars(value), defaults[key]
                if not isinstance(value, dict):
                    usual = vars(type(value)())
                names += [k for k in given if k not in usual or given[k] != usual[k]] or [key]
            else:
                names.append(key)
        return [name.lstrip("_") for name in names]

    def _uncalled_hooks(self) -> list[str]:
        given = self.callbacks_class
        return [
            f"the callback {hook}"
            for kind in (given if isinstance(given, list | tuple) else [given])
            for hook, usual in vars(RLlibCallback).items()
            if hook.startswith("on_") and hook not in HOOKS and getattr(kind, hook, usual) != usual
        ]

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        expert = self.settings
        env = expert.env.example
        scaling = {"centre": np.array(env.centre), "spread": np.array(env.spread)}
        own = {"seed": expert.root_seed, "opening": env.opening_policy(expert.training.width)}
        # Adam's small steps would take long to bend units that start out nearly linear.
        gains = (3, 2) if expert.training.step == "clipped" else (1, 1)
        return RLModuleSpec(PolicyModule, model_config=scaling | own | {"gains": gains})

    def get_default_learner_class(self) -> type[RiskLearner]:
        return RiskLearner


def _same(value: Any, default: Any) -> bool:
    """RLlib makes some default functions anew for each config."""
    code = getattr(default, "__code__", None)
    return bool(value == default) or (code is not None and code == getattr(value, "__code__", None))
