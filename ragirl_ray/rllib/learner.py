"""PPO's learner, paid a risk measure's premium and the temperature on top of the rewards."""

import logging
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.connectors.common import AddTimeDimToBatchAndZeroPad
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import ALL_MODULES
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME as STEPS
from ray.util import log_once

from ragirl_ray.errors import InputError
from ragirl_ray.rllib.entropy import surprise
from ragirl_ray.rllib.ledger import Ledger, Piece
from ragirl_ray.rllib.premium import Premium
from ragirl_ray.rllib.progress import ShowProgress
from ragirl_ray.rllib.settings import Settings

RESULTS = "risk"  # the key of our metrics, and of our part of the learner's state
PAY = "ragirl_pay"  # in an episode's custom data: its own rewards, and what is added to them

logger = logging.getLogger(__name__)


class RiskAverseLearner(PPOTorchLearner):
    """The loss is PPO's own. Only copies of the episodes are changed."""

    is_risk_averse = True

    def build(self) -> None:
        super().build()
        self.risk = Settings.of(self.config)
        self.ledger = Ledger(self.risk.episodes)
        shown = [ShowProgress(self.risk.progress)] if self.risk.progress else []
        for connector in [*shown, Pay()]:  # after the user's, which see the episodes as they were
            self._learner_connector.insert_before(AddTimeDimToBatchAndZeroPad, connector)

    def update(
        self, *, training_data: Any = None, timesteps: dict[str, Any] | None = None, **kwargs: Any
    ) -> Any:
        data = training_data or TrainingData(episodes=kwargs.pop("episodes", None))
        data.solve_refs()
        if data.episodes is None:
            raise InputError("A risk-averse learner takes episodes, not a batch.")
        paid = self._paid(data.episodes, float((timesteps or {}).get(STEPS, 0)))
        return super().update(
            training_data=TrainingData(episodes=paid), timesteps=timesteps, **kwargs
        )

    def _paid(self, episodes: list[Any], step: float) -> list[Any]:
        aversion, temperature = self.risk.aversion.at(step), self.risk.temperature.at(step)
        episodes = [episode for episode in episodes if len(episode)]
        pieces = [self._piece(episode) for episode in episodes]
        known = self.ledger.enter(self._of_all_learners(pieces))
        premium = self._premium(aversion)
        self._report(premium, aversion, temperature)
        copies = []
        for episode, piece in zip(episodes, pieces, strict=True):
            so_far = known.get(piece.episode, piece.paid[:0])[: episode.t, 0]
            if len(so_far) < episode.t:  # its start was lost, and with it the gains so far
                continue
            rewards, extra = piece.paid[:, 0], temperature * piece.paid[:, 1]
            if premium:
                extra += premium.of(so_far, piece.first, piece.ended)
            if not np.isfinite(extra).all():
                raise InputError(
                    f"A reward, or its utility under {self.risk.measure.label}, is not finite."
                )
            copy = episode.slice(slice(None))
            copy.custom_data.update(episode.custom_data | {PAY: (rewards, extra)})
            copy.is_terminated, copy.is_truncated = piece.ended, False  # a time limit is an end
            copies.append(copy)
        return copies

    def _piece(self, episode: Any) -> Piece:
        paid = [episode.get_rewards(), surprise(episode, self.config)]
        return Piece(episode.id_, episode.t_started, np.array(paid, float).T, episode.is_done)

    def _of_all_learners(self, pieces: list[Piece]) -> list[Piece]:
        """RLlib deals a batch out among the learners, and may even cut an episode to do so."""
        if self.config.num_learners < 2:
            return pieces
        shares: list[Any] = [None] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(shares, pieces)
        return [piece for share in shares for piece in share]

    def _premium(self, aversion: float) -> Premium | None:
        if self.ledger.whole:
            rewards = [paid[:, 0] for paid in self.ledger.whole]
            return Premium(self.risk.measure, aversion, self.risk.gamma, rewards)
        if log_once("ragirl_no_episode"):
            logger.warning("No episode has ended yet. Until one does, updates are risk neutral.")
        return None

    def _report(self, premium: Premium | None, aversion: float, temperature: float) -> None:
        whole, gamma = self.ledger.whole, self.risk.gamma
        mean = variance = value = entropy = np.nan
        if premium:
            mean, variance, value = premium.returns.mean(), premium.returns.var(), premium.value
            entropy = np.mean([gamma ** np.arange(len(paid)) @ paid[:, 1] for paid in whole])
        found = {"mean": mean, "variance": variance, "value": value, "entropy": entropy}
        found |= {"objective": value + temperature * entropy, "episodes": len(whole)}
        found |= {"aversion": aversion, "temperature": temperature}
        for name, number in found.items():
            self.metrics.log_value((ALL_MODULES, RESULTS, name), float(number), window=1)

    def get_state(self, components: Any = None, **kwargs: Any) -> dict[str, Any]:
        """Episodes under way are left out, since a restored runner starts afresh."""
        own = {} if components else {RESULTS: list(self.ledger.batches)}
        return super().get_state(components, **kwargs) | own

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if RESULTS in state:
            self.ledger.batches = list(state[RESULTS])


class Pay(ConnectorV2):
    """Adds to the batch's rewards, just before the advantages are estimated."""

    def __call__(self, *, batch: dict[str, Any], episodes: list[Any], **_: Any) -> dict[str, Any]:
        columns = batch.pop(Columns.REWARDS)
        for episode in episodes:
            rewards, extra = episode.custom_data[PAY]
            # PPO has added a step to each episode, whose only use is the critic's last value.
            found = np.hstack(columns[(episode.id_,)])[:-1]
            if found.shape != rewards.shape or not np.allclose(found, rewards):
                raise InputError(
                    "A learner connector changes the rewards, after their risk was measured. "
                    "Change them in the environment, or in an env-to-module connector."
                )
            paid = np.append(rewards + extra, 0).astype(np.float32)
            self.add_n_batch_items(batch, Columns.REWARDS, paid, len(paid), episode)
        return batch
