"""The job file's `rllib` key, and the expert that it belongs to. Nothing here imports RLlib."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import gymnasium as gym
import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ragirl_ray.envs import EnvSpec
from ragirl_ray.envs.spec import MOST_OBSERVED
from ragirl_ray.errors import InputError, invalid, unknown
from ragirl_ray.experts.settings import Expert
from ragirl_ray.readers.yaml_file import not_yes_or_no

MOST_PIXELS = 250_000  # or other observed numbers
MOST_OUTPUTS = 64  # of the last layer, which has as many inputs: polishing costs its size cubed
ALIASES = {"lambda": "lambda_", "train_batch_size": "train_batch_size_per_learner"}
OF_TRAINING = (  # the keys of `training` that apply
    *("explore_batches", "bold_batches", "warmth"),
    *("batch_steps", "polish_batches", "width", "directions", "max_steps"),
)
SET_ELSEWHERE = {
    "gamma": "Give the experiment's `gamma`.",
    "env": "Give the experiment's `env`.",
    "env_config": "Give the experiment's `env_options`.",
    "seed": "Give the job's `seeds`.",
    "num_gpus_per_learner": "Give `resources.trial.gpus`.",
    "num_learners": "An expert has one learner. For more, use risk_averse in your own code.",
}


def _rising_from_0(value: Any) -> Any:
    steps = [step for step, _ in value] if isinstance(value, list) else [0, 1]
    if len(steps) < 2 or steps[0] or sorted(set(steps)) != steps:
        raise ValueError("A schedule has two [step, value] or more, and its steps rise from 0")
    return value


Count = Annotated[int, BeforeValidator(not_yes_or_no), Field(ge=1)]
Amount = Annotated[float, BeforeValidator(not_yes_or_no), Field(ge=0)]
Scheduled = Annotated[Amount | list[tuple[int, Amount]], AfterValidator(_rising_from_0)]
Pair = Count | tuple[Count, Count]
Filter = tuple[Count, Pair, Pair] | tuple[Count, Pair, Pair, Literal["same", "valid"]]
Activation = Literal["tanh", "relu", "elu", "silu", "swish", "linear"]
Initializer = Literal[
    "orthogonal_", "xavier_uniform_", "xavier_normal_", "kaiming_uniform_", "kaiming_normal_",
    "normal_", "uniform_",
]  # fmt: skip


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Learning(_Part):
    """Of `PPOConfig.training`. RLlib's own defaults take many times longer on small networks."""

    lr: Scheduled = 1e-3
    train_batch_size_per_learner: Count = 4_000
    minibatch_size: Count = 250
    num_epochs: Count = 4
    shuffle_batch_per_epoch: bool = True
    lambda_: Annotated[Amount, Field(le=1)] = 0.95
    clip_param: Annotated[Amount, Field(gt=0)] = 0.2
    use_kl_loss: bool = False
    kl_coeff: Amount = 0.2
    kl_target: Amount = 0.01
    entropy_coeff: Scheduled = 0.0
    vf_loss_coeff: Amount | None = None  # by default, what makes the critic's loss about 1
    vf_clip_param: Annotated[Amount, Field(gt=0)] | None = None
    grad_clip: Annotated[Amount, Field(gt=0)] | None = None
    grad_clip_by: Literal["value", "norm", "global_norm"] = "global_norm"


class Sampling(_Part):
    """Of `PPOConfig.env_runners`."""

    num_env_runners: Annotated[int, BeforeValidator(not_yes_or_no), Field(ge=0, le=256)] = 0
    num_envs_per_env_runner: Count = 32
    rollout_fragment_length: Count | Literal["auto"] = "auto"
    batch_mode: Literal["truncate_episodes", "complete_episodes"] = "truncate_episodes"


class Network(_Part):
    """Of `DefaultModelConfig`: all that `policies.body` can hold."""

    fcnet_hiddens: Annotated[list[Count], Field(min_length=1)] = [64, 64]
    fcnet_activation: Activation = "tanh"
    fcnet_use_layernorm: bool = False
    fcnet_kernel_initializer: Initializer | None = None
    fcnet_kernel_initializer_kwargs: dict[str, Any] | None = None
    fcnet_bias_initializer: Literal["zeros_", "normal_", "uniform_"] | None = None
    conv_filters: Annotated[list[Filter], Field(min_length=1)] | None = None
    conv_activation: Activation = "relu"
    conv_kernel_initializer: Initializer | None = None
    conv_kernel_initializer_kwargs: dict[str, Any] | None = None
    head_fcnet_hiddens: list[Count] = []
    head_fcnet_activation: Activation = "relu"
    head_fcnet_use_layernorm: bool = False
    free_log_std: bool = False
    vf_share_layers: bool = False
    use_lstm: bool = False
    lstm_cell_size: Count = 64
    max_seq_len: Count = 20


class Rllib(_Part):
    training: Learning
    env_runners: Sampling
    model: Network

    @classmethod
    def checked(cls, given: Mapping[str, Any], env: EnvSpec) -> Self:
        given = _flat(given)
        parts: dict[str, Any] = {"training": Learning, "env_runners": Sampling, "model": Network}
        known = [key for part in parts.values() for key in part.model_fields]
        for key in (key for key in given if key not in known):
            if key in SET_ELSEWHERE:
                raise InputError(f"rllib.{key} cannot be set here. {SET_ELSEWHERE[key]}")
            raise unknown("or unsupported key in rllib:", key, known)
        settings = _defaults(given, env) | given
        try:
            for name, part in parts.items():
                parts[name] = part(**{k: v for k, v in settings.items() if k in part.model_fields})
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"rllib.{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}."
            ) from None
        (made := cls(**parts))._check_used(given, env)
        return made

    def _check_used(self, given: Mapping[str, Any], env: EnvSpec) -> None:
        """RLlib ignores the settings of a part that it does not build."""
        model, training = self.model, self.training
        shape = getattr(env.spaces and env.spaces.observations, "shape", None) or ()
        needs = {
            ("conv_",): (len(shape) in (2, 3) and model.conv_filters, "an image and conv_filters"),
            ("fcnet_",): (not model.conv_filters, "no image. For one, give head_fcnet_hiddens"),
            ("fcnet_kernel_initializer_",): (model.fcnet_kernel_initializer, "its initializer"),
            ("conv_kernel_initializer_",): (model.conv_kernel_initializer, "its initializer"),
            ("head_fcnet_a", "head_fcnet_u"): (model.head_fcnet_hiddens, "head_fcnet_hiddens"),
            ("lstm_", "max_seq_len"): (model.use_lstm, "use_lstm"),
            ("kl_",): (training.use_kl_loss, "use_kl_loss"),
            ("grad_clip_by",): (training.grad_clip, "grad_clip"),
            ("free_log_std",): (_is_continuous(env), "continuous actions"),
        }
        for starts, (met, need) in needs.items():
            for key in (key for key in given if key.startswith(starts) and given[key] and not met):
                raise InputError(f"rllib.{key} needs {need}.")


def _flat(given: Mapping[str, Any]) -> dict[str, Any]:
    """The model's settings may stand under `model_config`, as in RLlib, or beside the others."""
    nested = given.get("model_config", {})
    if not isinstance(nested, Mapping):
        raise InputError("rllib.model_config must hold keys and values.")
    found: dict[str, Any] = {}
    for key, value in [
        *(item for item in given.items() if item[0] != "model_config"),
        *nested.items(),
    ]:
        if (key := ALIASES.get(key, str(key))) in found:
            raise InputError(f"rllib.{key} is given twice.")
        found[key] = value
    return found


def _defaults(given: Mapping[str, Any], env: EnvSpec) -> dict[str, Any]:
    """Those that follow from the environment, or from other settings."""
    found: dict[str, Any] = {}
    if isinstance(batch := given.get("train_batch_size_per_learner"), int) and batch > 0:
        found["minibatch_size"] = min(Learning().minibatch_size, batch)
    space = env.spaces and env.spaces.observations
    if isinstance(space, gym.spaces.Box) and len(space.shape) == 3 and "fcnet_hiddens" not in given:
        halvings = max(int(np.log2(max(space.shape[:2]) / 4)), 1)  # to a side of under 8
        found["conv_filters"] = [(min(16 * 2**layer, 64), 4, 2) for layer in range(halvings)]
    if given.get("conv_filters", found.get("conv_filters")):
        found["head_fcnet_hiddens"] = [64]
    return found


def _is_continuous(env: EnvSpec) -> bool:
    return isinstance(env.example.single_action_space, gym.spaces.Box)


class PPOExpert(Expert):
    algorithm: Literal["ppo"] = "ppo"
    rllib: Rllib

    @classmethod
    def of(cls, rllib: Mapping[str, Any], env: EnvSpec, *ours: Any, **shared: Any) -> Self:
        """The other arguments are those of `Expert.create`."""
        asked = shared.pop("training", None) or {}
        for key in (key for key in asked if key not in OF_TRAINING):
            raise InputError(
                f"training.{key} does not apply to algorithm: ppo, which takes "
                f"{', '.join(OF_TRAINING)}. PPO's own settings go under `rllib`."
            )
        explore = asked.get("explore_batches", 40)
        defaults = {"explore_batches": explore, "step": "natural", "estimator": "paired"}
        defaults["batch_steps"] = min(800 * env.example.horizon, 20_000)
        defaults["bold_batches"] = explore // 2 if isinstance(explore, int) else 0
        shared["training"] = defaults | asked
        plain = Expert.create(env, *ours, **shared)
        try:
            expert = cls(**dict(plain), rllib=Rllib.checked(rllib, env))
        except ValidationError as error:
            raise invalid(error) from None
        expert._check_sizes()
        return expert

    def _check_sizes(self) -> None:
        if self.outputs > MOST_OUTPUTS:
            raise InputError(
                f"algorithm: ppo takes up to {MOST_OUTPUTS + 1} actions, or {MOST_OUTPUTS // 2} "
                "continuous dimensions."
            )
        self._check_batches()
        sides = np.array(self.image or ())[:2]
        for _, kernel, stride, *padding in self.rllib.model.conv_filters or ():
            sides = -(-(sides - (np.array(kernel) - 1) * (padding == ["valid"])) // stride)
            if sides.min() < 1:
                raise InputError(f"rllib.conv_filters: a kernel of {kernel} is past the image.")
        if not self.training.explore_batches:
            raise InputError("training.explore_batches: PPO needs at least 1.")
        first_end = self.ppo_batch_steps + self.copies * self.env.example.horizon
        least = 2 * max(first_end, 2 * self.polish_batch_steps)
        if (self.training.max_steps or least) < least:
            raise InputError(f"training.max_steps: batches of these sizes need at least {least:,}.")

    def _check_batches(self) -> None:
        training, model = self.rllib.training, self.rllib.model
        batch, least = training.train_batch_size_per_learner, model.max_seq_len * model.use_lstm
        if not least <= training.minibatch_size <= batch:
            raise InputError(
                "rllib.minibatch_size must be at most train_batch_size_per_learner, and with an "
                "LSTM at least max_seq_len."
            )
        fragment = self.rllib.env_runners.rollout_fragment_length
        if fragment != "auto" and -batch % (fragment * self.copies) > batch / 10:
            raise InputError(
                f"rllib.rollout_fragment_length: {self.copies} environments at {fragment} steps "
                f"each cannot fill a batch of {batch} to within a tenth."
            )

    @property
    def outputs(self) -> int:
        """Of the head: PPO's Gaussian has no correlations."""
        space: Any = self.env.example.single_action_space
        return 2 * space.shape[0] if _is_continuous(self.env) else int(space.n) - 1

    @property
    def observed(self) -> int:
        """The columns before any mask, of which the last is the time left."""
        env = self.env.example
        return env.observed - env.masked * (self.outputs + 1)

    @property
    def image(self) -> tuple[int, ...] | None:
        """[height, width, channel]"""
        if not (self.rllib.model.conv_filters and self.env.spaces):
            return None
        return (*self.env.spaces.observations.shape, 1)[:3]  # type: ignore[misc]

    @property
    def kept(self) -> np.ndarray | None:
        """As in `Encoded`."""
        if self.image or self.observed > MOST_OBSERVED:
            return np.array([self.observed - 1])
        return np.arange(self.observed) if self.rllib.model.use_lstm else None

    @property
    def stored(self) -> int:
        """About how many observed numbers a step of its episodes holds."""
        return self.observed if self.kept is None else len(self.kept) + self.training.width

    @property
    def copies(self) -> int:
        """Of the environment, over all of PPO's runners."""
        runners = self.rllib.env_runners
        return runners.num_envs_per_env_runner * max(runners.num_env_runners, 1)

    @property
    def ppo_batch_steps(self) -> int:
        """The most in one batch. Runners fill it in rounds, and may have to wait for an end."""
        batch, runners = self.rllib.training.train_batch_size_per_learner, self.rllib.env_runners
        fragment = runners.rollout_fragment_length
        if runners.batch_mode == "complete_episodes":
            batch += self.copies * self.env.example.horizon
        return batch + 2 * self.copies * (1 if fragment == "auto" else fragment)

    @property
    def polish_batch_steps(self) -> int:
        """Likewise."""
        return self.batch_episodes * self.env.example.horizon

    @property
    def runners(self) -> int:
        return 1
