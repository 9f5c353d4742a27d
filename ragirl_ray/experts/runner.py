"""An RLlib runner that steps all copies at once, with no episode objects or connectors."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch
from ray.rllib.core import COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.checkpoints import Checkpointable

from ragirl_ray.envs import BatchedEnv
from ragirl_ray.envs.spec import SIBLINGS
from ragirl_ray.envs.users import Copies
from ragirl_ray.episodes import Episodes
from ragirl_ray.experts.module import OUTPUTS, SLOTS
from ragirl_ray.policies import Policy
from ragirl_ray.rollout import rollout

FEATURES = "features"


class LockstepRunner(EnvRunner, Checkpointable):
    """Holds no state but the weights: a sample is a function of those and its seed."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self.worker_index = kwargs.get("worker_index", 0)
        if config.prepare:
            config.prepare()
        self.make_env()
        self.make_module()
        self.inputs: np.ndarray | None = None

    def make_env(self) -> None:
        expert = self.config.settings
        self._built = cache(expert.env.build)
        self.env = self._built(expert.batch_episodes, SIBLINGS)

    def make_module(self) -> None:
        spec = self.config.get_rl_module_spec(spaces=self.get_spaces(), inference_only=True)
        self.module = spec.build()

    def get_spaces(self) -> dict[str, Any]:
        single = self.env.single_observation_space, self.env.single_action_space
        return {
            INPUT_ENV_SPACES: (self.env.observation_space, self.env.action_space),
            INPUT_ENV_SINGLE_SPACES: single,
            DEFAULT_MODULE_ID: single,
        }

    def assert_healthy(self) -> None:
        assert self.env is not None and self.module is not None

    def sample(
        self,
        *,
        policy: Policy | None = None,
        seed: tuple[int, ...] = (0,),
        exploring: bool = False,
        batch: tuple[int, int] | None = None,
        **kwargs: Any,
    ) -> MultiAgentBatch:
        """`batch` is its episodes and siblings. Its embeddings last until the next sample."""
        policy = policy or self.module.policy()
        batch = batch or (self.env.num_envs, SIBLINGS)
        if isinstance(self.env, Copies):
            return to_batch([self.share(policy, seed, batch)])
        if self.inputs is None:
            rows = self.env.horizon * self.env.num_envs
            self.inputs = np.empty((policy.head.shape[1], rows), np.float32)
        recorder = _Recorder(policy, None if exploring else self.inputs)
        episodes = rollout(self._built(*batch), recorder, seed, spread=True)
        return to_batch([episodes], recorder.columns(episodes))

    def share(self, policy: Policy, seed: tuple[int, ...], batch: tuple[int, int]) -> Episodes:
        """This runner's part of a batch.

        The policy still acts for every copy, so its draws and rounding are those of one runner.
        """
        index, runners = max(self.worker_index - 1, 0), self.config.num_env_runners or 1
        env = self._built(*batch)
        groups, size = env.num_envs // env.siblings, env.siblings
        first, last = (groups * each // runners * size for each in (index, index + 1))
        env.running = range(first, last)
        return rollout(env, policy, seed).select(slice(first, last))

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {}  # the learner owns the weights

    def set_state(self, state: dict[str, Any]) -> None:
        if isinstance(modules := state.get(COMPONENT_RL_MODULE), dict):
            self.module.set_state(modules[DEFAULT_MODULE_ID])

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {"config": self.config}


@dataclass
class _Recorder:
    """Acts as the policy does, and keeps the head's inputs, or else only its outputs."""

    policy: Policy
    inputs: np.ndarray | None  # [unit + 1, step * episode]
    outputs: list[np.ndarray] = field(default_factory=list)

    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        first = len(self.outputs) * (count := len(observations))
        room = None if self.inputs is None else self.inputs[:, first : first + count]
        self.outputs.append(self.policy.forward(observations, room)[1])
        return self.policy.draw(self.outputs[-1], rng)

    def columns(self, episodes: Episodes) -> dict[str, np.ndarray]:
        """Step after step, with each row's place in them: reordering would cost what they save."""
        owners = np.repeat(np.arange(len(episodes)), episodes.lengths)
        slots = {SLOTS: episodes.steps * len(episodes) + owners}
        if self.inputs is None:
            return slots | {OUTPUTS: np.hstack(self.outputs).T}
        return slots | {Columns.EMBEDDINGS: self.inputs[:, : len(self.outputs) * len(episodes)].T}


def to_batch(
    parts: list[Episodes], recorded: dict[str, np.ndarray] | None = None
) -> MultiAgentBatch:
    """Episodes as RLlib's learners take them. With `recorded`, a single part shares its memory."""
    names = {
        Columns.OBS: "observations",
        Columns.ACTIONS: "actions",
        Columns.T: "steps",
        FEATURES: "features",
    }
    if recorded is None:
        columns = {
            key: np.ascontiguousarray(np.concatenate([getattr(part, name) for part in parts]))
            for key, name in names.items()
        }
    else:
        (episodes,) = parts
        columns = {key: getattr(episodes, name) for key, name in names.items()} | recorded
    batch = SampleBatch({name: torch.from_numpy(values) for name, values in columns.items()})
    return MultiAgentBatch({DEFAULT_MODULE_ID: batch}, env_steps=len(columns[Columns.T]))


def from_batch(batch: Any, env: BatchedEnv, siblings: int) -> Episodes:
    """The inverse of `to_batch`, for one module's batch."""
    starts = np.flatnonzero(batch[Columns.T].numpy() == 0)
    return Episodes(
        observations=batch[Columns.OBS].numpy(),
        actions=batch[Columns.ACTIONS].numpy(),
        features=batch[FEATURES].numpy(),
        feature_names=env.feature_names,
        lengths=np.diff(starts, append=len(batch[Columns.T])),
        cut_off=np.zeros(len(starts), bool),
        clusters=np.arange(len(starts)) // siblings,
        siblings=siblings,
        markov=env.markov,
    )
