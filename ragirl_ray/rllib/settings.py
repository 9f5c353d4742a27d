"""What `risk_averse` was asked for, read back from a config, and the configs that it refuses."""

from dataclasses import dataclass
from math import ceil
from numbers import Integral
from typing import Any, Self

import numpy as np
from ray.rllib.utils import force_list

from ragirl_ray.errors import InputError
from ragirl_ray.risk import Measure, measure

NAMES = ("risk", "aversion", "temperature", "progress", "risk_episodes")
EPISODES = 100  # that risk is measured on, by default
TAIL_EPISODES = 10  # and at least this many in a measure's tail


@dataclass(frozen=True)
class Schedule:
    """A value that moves in straight lines between steps of the environment, as RLlib's do."""

    steps: tuple[float, ...]
    values: tuple[float, ...]

    @classmethod
    def checked(cls, name: str, given: Any, limits: tuple[float, float]) -> Self:
        pairs = np.array(given if isinstance(given, list | tuple) else [[0, given]], object)
        numbers = (int, float, np.integer, np.floating)
        if pairs.shape[1:] != (2,) or any(
            not isinstance(x, numbers) or isinstance(x, bool) for x in pairs.flat
        ):
            raise InputError(
                f"{name} must be a number or a schedule [[step, value], ...], not {given!r}. "
                "A search space needs a Tuner."
            )
        steps, values = pairs.astype(float).T
        if steps[0] != 0 or not (np.diff(steps) > 0).all():
            raise InputError(f"{name}: a schedule's steps must start at 0 and rise.")
        if not (np.isfinite(values) & (limits[0] <= values) & (values <= limits[1])).all():
            raise InputError(f"{name} must be finite and within {limits}, not {given!r}.")
        return cls(tuple(steps), tuple(values))

    def at(self, step: float) -> float:
        return float(np.interp(step, self.steps, self.values))


@dataclass(frozen=True)
class Settings:
    measure: Measure
    aversion: Schedule
    temperature: Schedule
    progress: bool | str
    episodes: int
    gamma: float

    @classmethod
    def checked(cls, given: dict[str, Any], gamma: float = 1.0) -> Self:
        chosen, episodes = checked_measure(given["risk"]), given["risk_episodes"]
        if episodes is None:
            episodes = max(EPISODES, ceil(TAIL_EPISODES / getattr(chosen, "alpha", 1)))
        if not isinstance(episodes, Integral) or int(episodes) < 2:
            raise InputError(f"risk_episodes must be a whole number from 2 up, not {episodes!r}.")
        if not isinstance(progress := given["progress"], bool | str):
            raise InputError(f"progress must be True, False or a key, not {progress!r}.")
        aversion = Schedule.checked("aversion", given["aversion"], chosen.limits)
        temperature = Schedule.checked("temperature", given["temperature"], (0, np.inf))
        return cls(chosen, aversion, temperature, progress, int(episodes), gamma)

    @classmethod
    def of(cls, config: Any) -> Self:
        """Each of the three hooks calls this, and so notices if another has been replaced."""
        hooks = {
            "env_runner_cls": config.env_runner_cls,
            "learner_class": config.learner_class,
            "on_algorithm_init": config.callbacks_on_algorithm_init,
        }
        for name, given in hooks.items():
            if not any(hasattr(hook, "is_risk_averse") for hook in force_list(given)):
                raise InputError(
                    f"The {name} that risk_averse set was replaced. Set yours before calling it."
                )
        check_kind(config)
        _check_options(config)
        return cls.checked({name: getattr(config, name) for name in NAMES}, config.gamma)


def checked_measure(risk: Any) -> Measure:
    if isinstance(risk, type) and issubclass(risk, Measure):
        raise InputError(f"risk takes an instance: write {risk.__name__}().")
    return measure(risk)


def _refuse(*cases: tuple[Any, str]) -> None:
    for reason in (reason for refused, reason in cases if refused):
        raise InputError(f"risk_averse cannot honour {reason}")


def check_kind(config: Any) -> None:
    """What no search space would vary, and so can be refused before anything is built."""
    _refuse(
        (not config.enable_env_runner_and_connector_v2, "the old API stack."),
        (config.is_multi_agent, "several agents: a measure judges one agent's return."),
        (config.is_offline, "offline input: it needs the policy's own episodes."),
    )


def _check_options(config: Any) -> None:
    training = not config.in_evaluation
    defaults = (
        config.add_default_connectors_to_env_to_module_pipeline
        and config.add_default_connectors_to_learner_pipeline
    )
    shared = config.merge_env_runner_states and config.broadcast_env_runner_states
    whole = config.batch_mode == "complete_episodes" and config.lambda_ == 1
    stock = config.env_runner_cls.__module__.startswith(__package__)
    _refuse(
        (config.output and stock, "`output` that is set after it is called. Set that first."),
        (not 0 < config.gamma <= 1, f"gamma={config.gamma}: it must be above 0 and at most 1."),
        (config.clip_rewards, "clip_rewards. Clip them in the environment."),
        (not defaults, "pipelines without RLlib's default connectors."),
        (training and not config.explore, "explore=False in training."),
        (
            training and not config.use_critic and not whole,
            "use_critic=False, unless lambda_=1 and batch_mode='complete_episodes': only the "
            "critic can tell an action of the risk that lies further on.",
        ),
        (
            training and config.num_env_runners > 0 and bool(config.progress) and not shared,
            "runners whose states are not merged and broadcast: they scale `progress` together.",
        ),
    )
