"""The surprise of each action, -log pi(action), whose mean is the entropy that temperature pays."""

from typing import Any

import gymnasium as gym
import numpy as np
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.utils.spaces.space_utils import batch, get_base_struct_from_space


def surprise(episode: Any, config: Any) -> np.ndarray:
    """[step], with densities in the units of the environment's own actions.

    RLlib clips a Gaussian's draws into their box, so ever wider draws would earn entropy without
    changing anything. A draw that is d half-widths outside therefore earns d^2 / 2 less.
    """
    found = -np.asarray(episode.get_extra_model_outputs(Columns.ACTION_LOGP), float)
    if isinstance(episode.action_space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        return found
    actions = episode.get_actions() if episode.is_numpy else batch(episode.get_actions())
    spaces = tree.flatten(get_base_struct_from_space(episode.action_space))
    for space, drawn in zip(spaces, tree.flatten(actions), strict=True):
        if isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating):
            found = found + _in_box(space, drawn, config.normalize_actions)
    return found


def _in_box(box: gym.spaces.Box, drawn: np.ndarray, normalised: bool) -> np.ndarray:
    half, unit = (box.high.astype(float) - box.low) / 2, 0.0
    half = np.where(np.isfinite(half) & (half > 0), half, 1)
    if normalised and box.is_bounded():  # the module draws in [-1, 1]
        drawn, unit = box.low + (drawn + 1) * half, np.log(half).sum()
    outside = (drawn - np.clip(drawn, box.low, box.high)) / half
    return unit - (outside**2).reshape(len(drawn), -1).sum(1) / 2
