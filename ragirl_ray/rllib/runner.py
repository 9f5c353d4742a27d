"""RLlib's runner, with the progress shown and a sample of episodes that is fair to their risk."""

from copy import deepcopy
from typing import Any

import numpy as np
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from ragirl_ray.errors import InputError
from ragirl_ray.rllib.ledger import LONGEST, UNENDING
from ragirl_ray.rllib.progress import UNSHOWN, with_progress
from ragirl_ray.rllib.settings import Settings


class RiskAverseRunner(SingleAgentEnvRunner):
    is_risk_averse = True

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        self.risk = Settings.of(config)
        self._resets = 0
        self._joining = False
        self._held: dict[str, Any] = {}  # episodes under way, in the mode `complete_episodes`
        super().__init__(config=config, **kwargs)

    def make_module(self) -> None:
        """The first chance to extend the pipeline, whose output the module is built for."""
        self._env_to_module: Any = with_progress(self._env_to_module, self.risk)
        stated = getattr(self.config._rl_module_spec, "observation_space", None)
        if self.risk.progress and stated not in (None, self._env_to_module.observation_space):
            raise InputError(
                f"The RLModuleSpec states the observation space {stated}, but with its progress "
                f"that is {self._env_to_module.observation_space}. Leave it out. {UNSHOWN}"
            )
        super().make_module()

    def sample(self, **kwargs: Any) -> list[Any]:
        """For `complete_episodes` RLlib keeps the first to end and drops the rest, which favours
        short ones. Here the rest go on, and are returned whole by a later call.
        """
        counted = kwargs.get("num_timesteps") is not None or kwargs.get("num_episodes") is not None
        whole = self.config.batch_mode == "complete_episodes" and not self.config.in_evaluation
        self._joining = whole and not counted
        if self._joining:
            fragment = self.config.get_rollout_fragment_length(self.worker_index)
            kwargs["num_timesteps"] = fragment * self.num_envs
        try:
            return super().sample(**kwargs)
        except RuntimeError as error:  # such as torch's, for a layer of a fixed size
            if self.risk.progress and not self.num_env_steps_sampled_lifetime:
                space = self._env_to_module.observation_space
                error.add_note(f"With its progress, an observation is in {space}. {UNSHOWN}")
            raise

    def _sample(self, **kwargs: Any) -> list[Any]:
        if not self._joining:
            return super()._sample(**kwargs)
        ended: list[Any] = []
        while not ended:
            joined = [self._joined(piece) for piece in super()._sample(**kwargs)]
            self._held = {episode.id_: episode for episode in joined if not episode.is_done}
            ended = [episode for episode in joined if episode.is_done]
            kwargs["force_reset"] = False
            if not ended and max(map(len, joined)) > LONGEST:
                raise InputError(UNENDING)
        return ended

    def _joined(self, piece: Any) -> Any:
        if (before := self._held.get(piece.id_)) is None:
            return piece if piece.is_done else deepcopy(piece)  # the metrics keep the piece itself
        before.concat_episode(piece)
        return before

    def _try_env_reset(self, *, seed: int | None = None, **kwargs: Any) -> Any:
        """Training never meets the same draws twice.

        RLlib gives the same seed again whenever it counts episodes or is restored. It also seeds
        runners, and the environments of each, with consecutive numbers, so that they overlap.
        """
        if seed is not None and not self.config.in_evaluation:
            self._resets += 1
            entropy = seed, int(self.num_env_steps_sampled_lifetime), self._resets
            seed = int(np.random.SeedSequence(entropy).generate_state(1)[0] // 2)
        return super()._try_env_reset(seed=seed, **kwargs)
