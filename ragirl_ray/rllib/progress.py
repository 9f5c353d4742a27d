"""Shows the module an episode's progress: its discounted gains and its steps so far.

The best action under a measure of the return depends on both, and so does the critic's target.
Runners note the progress in each step's info. It joins the observation only in the module's batch,
after the user's connectors, so that episodes keep the environment's own observations.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from ray.rllib.connectors.common import AddTimeDimToBatchAndZeroPad
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import EnvToModulePipeline
from ray.rllib.core.columns import Columns
from ray.rllib.utils.spaces.space_utils import batch as stacked

from ragirl_ray.errors import InputError
from ragirl_ray.rllib.settings import Settings

PROGRESS = (
    "ragirl_progress"  # in an info: the gains and steps as shown. In custom data: as they are
)
REACH = 5.0  # in standard deviations: progress is clipped to it
USUAL_KEYS = ("observations", "observation")  # of a Dict, as in RLlib's action masking
UNSHOWN = "If the environment itself shows the gains so far and the time left, give progress=False."


class NoteProgress(ConnectorV2):
    """Standardises the progress by its moments over all training, which the runners share."""

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma
        self.reset_state()

    def __call__(
        self, *, batch: dict[str, Any], episodes: list[Any], explore: bool | None = None, **_: Any
    ) -> dict[str, Any]:
        progress = np.array([self._so_far(episode) for episode in episodes], float)
        if explore:
            self.own += [np.full(2, len(progress)), progress.sum(0), (progress**2).sum(0)]
        for episode, row in zip(episodes, self.shown(progress), strict=True):
            episode.get_infos(-1)[PROGRESS] = row
        return batch

    def shown(self, progress: np.ndarray) -> np.ndarray:
        """[row, gains and steps], as the module sees them."""
        count, total, squares = self.shared + self.own
        mean = total / np.maximum(count, 1)
        spread = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
        shown = np.clip((progress - mean) / np.where(spread > 0, spread, 1), -REACH, REACH)
        return shown.astype(np.float32)

    def _so_far(self, episode: Any) -> tuple[float, int]:
        gains, steps = episode.custom_data.get(PROGRESS, (0.0, 0))
        for t in range(steps, episode.t):
            gains += self.gamma**t * float(episode.get_rewards(t - episode.t))
        episode.custom_data[PROGRESS] = gains, episode.t
        return gains, episode.t

    def reset_state(self) -> None:
        # [count, sum and sum of squares; gains and steps], of all runners and of this one since
        self.shared, self.own = np.zeros((2, 3, 2))

    def get_state(self, *_: Any, **__: Any) -> dict[str, Any]:
        """Empty at first, when an algorithm with no runner of its own cannot yet merge it."""
        state = {"shared": self.shared.copy(), "own": self.own.copy()}
        return state if self.shared.any() or self.own.any() else {}

    def set_state(self, state: dict[str, Any]) -> None:
        if state:
            self.shared, self.own = np.array([state["shared"], state["own"]])

    def merge_states(self, states: list[dict[str, Any]]) -> dict[str, Any]:
        everyones = self.shared + self.own + sum(state["own"] for state in states)
        self.set_state({"shared": everyones, "own": 0 * everyones})
        return self.get_state()


class ShowProgress(ConnectorV2):
    """Adds two to the observation's last axis: entries of a vector, or channels of an image."""

    def __init__(self, key: bool | str) -> None:
        super().__init__()
        self.key = key

    def get_ctor_args_and_kwargs(self) -> tuple[tuple, dict[str, Any]]:
        return (self.key,), {}

    def recompute_output_observation_space(self, space: gym.Space, _: Any = None) -> gym.Space:
        if not isinstance(space, gym.spaces.Dict):
            if isinstance(self.key, str):
                raise InputError(f"progress={self.key!r} names a key, but {space} is no Dict.")
            return _wider(space)
        key = self._key_in(space.spaces)
        return gym.spaces.Dict([*(space.spaces | {key: _wider(space[key])}).items()])

    def __call__(self, *, batch: dict[str, Any], episodes: list[Any], **_: Any) -> dict[str, Any]:
        columns = batch.pop(Columns.OBS)
        for episode in episodes:
            items = columns[(episode.id_,)]
            seen = stacked(items, individual_items_already_have_batch_dim="auto")
            progress = np.array([info[PROGRESS] for info in episode.get_infos()[: len(episode)]])
            shown = self._joined(seen, progress)
            self.add_n_batch_items(batch, Columns.OBS, shown, len(episode), episode)
        return batch

    def _joined(self, seen: Any, progress: np.ndarray) -> Any:
        """`progress` is [2] for one observation, or [step, 2] for many."""
        if isinstance(seen, dict):
            key = self._key_in(seen)
            return seen | {key: self._joined(seen[key], progress)}
        seen = np.asarray(seen)
        planes = seen.ndim - progress.ndim
        if _is_image(seen.dtype, planes + 1):
            progress = np.rint(255 * (progress + REACH) / (2 * REACH)).astype(np.uint8)
        progress = progress.reshape(*progress.shape[:-1], *[1] * planes, 2)
        parts = seen, np.broadcast_to(progress, (*seen.shape[:-1], 2))
        return np.concatenate(parts, -1, dtype=progress.dtype, casting="unsafe")

    def _key_in(self, entries: dict[str, Any]) -> str:
        wanted = (self.key,) if isinstance(self.key, str) else USUAL_KEYS
        if found := [key for key in wanted if key in entries]:
            return found[0]
        raise InputError(
            f"Give as `progress` the entry that is to show it: one of {list(entries)}. {UNSHOWN}"
        )


class ShowLatestProgress(ShowProgress):
    """The same on a runner, whose batch has each episode's latest observation."""

    def __call__(self, *, batch: dict[str, Any], episodes: list[Any], **_: Any) -> dict[str, Any]:
        for episode in episodes:
            items = batch[Columns.OBS][(episode.id_,)]
            items[0] = self._joined(items[0], episode.get_infos(-1)[PROGRESS])
        return batch


class ProgressPipeline(EnvToModulePipeline):
    def merge_states(self, states: list[dict[str, Any]]) -> dict[str, Any]:
        """By name. RLlib's goes by position, as if connectors with a state always came first."""
        merged = self.get_state()
        for connector in self.connectors:
            name = type(connector).__name__
            if theirs := [state[name] for state in states if name in state]:
                merged[name] = connector.merge_states(theirs)
        return merged


def with_progress(pipeline: EnvToModulePipeline, settings: Settings) -> EnvToModulePipeline:
    if not settings.progress or isinstance(pipeline, ProgressPipeline):
        return pipeline
    spaces = pipeline.input_observation_space, pipeline.input_action_space
    extended = ProgressPipeline(*spaces, connectors=pipeline.connectors)
    for connector in NoteProgress(settings.gamma), ShowLatestProgress(settings.progress):
        extended.insert_before(AddTimeDimToBatchAndZeroPad, connector)
    return extended


def _is_image(dtype: Any, axes: int) -> bool:
    """Such a one stays in bytes, which is what its module expects."""
    return dtype == np.uint8 and axes == 3


def _wider(space: gym.Space) -> gym.spaces.Box:
    if not isinstance(space, gym.spaces.Box) or not space.shape:
        raise InputError(
            f"Progress cannot be added to {space}. Flatten it with RLlib's FlattenObservations "
            f"connector. {UNSHOWN}"
        )
    image = _is_image(space.dtype, len(space.shape))
    padding = [(0, 0)] * (len(space.shape) - 1) + [(0, 2)]
    dtype, ends = (np.uint8, (0, 255)) if image else (np.float32, (-REACH, REACH))
    low, high = (
        np.pad(bound.astype(dtype), padding, constant_values=end)
        for bound, end in zip((space.low, space.high), ends, strict=True)
    )
    return gym.spaces.Box(low, high, dtype=dtype)
