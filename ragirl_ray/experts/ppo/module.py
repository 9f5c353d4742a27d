"""RLlib's default PPO network, on what `OneCopy` shows."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchDiagGaussian
from torch import nn
from torch.nn.functional import logsigmoid

from ragirl_ray.policies import BARRIER
from ragirl_ray.policies.continuous import FARTHEST

GAINS_UNITS = 64  # of the layer in which the critic reads the gains so far


class Catalog(PPOCatalog):
    """Builds the encoder for a vector, or for an image with the time left as one more channel."""

    def __init__(self, observation_space: Any, action_space: Any, model_config_dict: Any) -> None:
        own = model_config_dict["expert"]
        shape = (*own["image"][:2], own["image"][2] + 1) if own["image"] else (own["observed"],)
        super().__init__(gym.spaces.Box(-np.inf, np.inf, shape), action_space, model_config_dict)


class ExpertModule(DefaultPPOTorchRLModule):
    """Like every expert, its policy does not see the gains so far. Its critic must."""

    def setup(self) -> None:
        super().setup()
        self.own = self.model_config["expert"]
        units = self.catalog.latent_dims[0] + 1
        self.of_gains = nn.Sequential(
            nn.Linear(units, GAINS_UNITS), nn.Tanh(), nn.Linear(GAINS_UNITS, 1)
        )
        with torch.no_grad():  # the first policy is nearly even, or a Gaussian of 0 ± 1
            for values in self.pi.net.mlp[-1].parameters():
                values *= 0.01
        if self.own["box"] is not None:
            self.action_dist_cls = _squashed(self.own["box"])

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._masked(super()._forward(self._seen(batch), **kwargs), batch)

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._masked(super()._forward_train(self._seen(batch), **kwargs), batch)

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        if embeddings is None:
            embeddings = super()._forward_train(self._seen(batch))[Columns.EMBEDDINGS]
        both = torch.cat([embeddings, batch[Columns.OBS][..., -1:]], -1)
        return self.own["gains"] * (self.vf(embeddings) + self.of_gains(both)).squeeze(-1)

    def _seen(self, batch: dict[str, Any]) -> dict[str, Any]:
        seen = batch[Columns.OBS][..., : self.own["observed"]]
        if image := self.own["image"]:
            left = seen[..., -1, None, None, None].expand(*seen.shape[:-1], *image[:2], 1)
            seen = torch.cat([seen[..., :-1].unflatten(-1, image), left], -1)
        memory = {key: batch[key] for key in (Columns.STATE_IN,) if key in batch}
        return {Columns.OBS: seen, **memory}

    def _masked(self, outputs: dict[str, Any], batch: dict[str, Any]) -> dict[str, Any]:
        if (allowed := batch[Columns.OBS][..., self.own["observed"] : -1]).shape[-1]:
            barred = BARRIER * (1 - allowed)
            outputs[Columns.ACTION_DIST_INPUTS] = outputs[Columns.ACTION_DIST_INPUTS] - barred
        return outputs


def _squashed(box: np.ndarray) -> type:
    """A Gaussian whose log-density is that of the action after `continuous.squashed`.

    PPO's ratios are the same with either. The temperature must pay for the action's entropy.
    """
    low, high = np.isfinite(box)
    span = np.where(low & high, box[1] - box[0], 1)

    class Squashed(TorchDiagGaussian):
        def logp(self, value: torch.Tensor) -> torch.Tensor:
            above, below = (torch.as_tensor(side).to(value) for side in (low, high))
            drawn = value.clamp(-FARTHEST, FARTHEST)
            stretch = (above * logsigmoid(drawn) + below * logsigmoid(-drawn)).sum(-1)
            return super().logp(value) - stretch - float(np.log(span).sum())

    return Squashed
