"""Whatever the user calls a policy, as one function of [row, observed].

A library is recognised only once the user has imported it, so none is imported here.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import gymnasium as gym
import numpy as np

from ragirl_ray.errors import InputError, users_code
from ragirl_ray.inference.evidence.agent.answers import Gaussian, chances_of, gaussian_of

MEMORY = "policy: it is recurrent, and ragirl reads only agents that act on what they now see."
# RLlib's connectors that do nothing to a batch of flat observations
PLAIN_CONNECTORS = {
    "AddObservationsFromEpisodesToBatch",
    "AddStatesFromEpisodesToBatch",
    "AddTimeDimToBatchAndZeroPad",
    "BatchIndividualItems",
    "FlattenObservations",
    "NumpyToTensor",
    "ShowLatestProgress",
}


@dataclass(frozen=True, eq=False)
class Player:
    """Its rows are flat observations, with a `Discrete` one as its number."""

    ask: Callable[[np.ndarray], Any]
    kind: str = "a function"
    gamma: float | None = None  # the discount that it was trained with, where it says
    # The action is shift + scale * what `ask` gives, for a library that acts between -1 and 1.
    stretch: tuple[Any, Any] = (0.0, 1.0)
    logs_stretched: bool = True  # false if its library records actions before that
    sees_progress: bool = False  # its rows end with the discounted gains and the steps so far
    shape: tuple[int, ...] | None = None  # of the observations that it was built for

    def facing(self, shape: tuple[int, ...] | None) -> Self:
        """For such observations. Stable-Baselines3 moves an image's channels to the front."""
        if (
            not shape
            or len(shape) != 3
            or self.shape != (shape[2], *shape[:2])
            or self.shape == shape
        ):
            return self
        order = np.arange(np.prod(shape)).reshape(shape).transpose(2, 0, 1).ravel()
        return replace(self, ask=lambda rows: self.ask(rows[:, order]), shape=shape)

    def chances(self, rows: np.ndarray, sizes: Sequence[int], least: Any = 0) -> np.ndarray:
        return chances_of(self._asked(rows), sizes, least)

    def gaussian(self, rows: np.ndarray) -> Gaussian:
        return gaussian_of(self._asked(rows))

    def _asked(self, rows: np.ndarray) -> Any:
        asked = f"an array of {len(rows)} observations, each of {rows.shape[1]} number(s)"
        with users_code(f"policy: it failed on {asked}"):
            return self.ask(rows.copy())  # it may write in them


def player_of(policy: Any) -> Player | None:
    """None if it is no policy at all."""
    if _is(policy, "stable_baselines3.common.base_class", "BaseAlgorithm"):
        return _of_sb3(policy.policy, policy.get_vec_normalize_env(), policy.gamma)
    if _is(policy, "stable_baselines3.common.policies", "BasePolicy"):
        return _of_sb3(policy, None, None)
    if _is(policy, "ray.rllib.algorithms.algorithm", "Algorithm"):
        return _of_algorithm(policy)
    if _is(policy, "ray.rllib.core.rl_module.rl_module", "RLModule"):
        return _of_module(policy, "an RLlib module")
    if _is(policy, "torch.nn", "Module"):
        return Player(partial(_through, policy, policy), "a torch module")
    return Player(policy) if callable(policy) else None


def _is(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _through(network: Any, forward: Callable[[Any], Any], rows: np.ndarray | None) -> Any:
    """Calls a torch module as in evaluation, and leaves it as it was."""
    import torch

    like = next(network.parameters(), torch.empty(0))
    modes = {part: part.training for part in network.modules()}
    try:
        network.eval()
        with torch.no_grad():
            given = rows if rows is None else torch.as_tensor(rows).to(like)
            return forward(given)
    finally:
        for part, mode in modes.items():
            part.training = mode


def _stretch(space: gym.Space) -> tuple[Any, Any]:
    if not (isinstance(space, gym.spaces.Box) and space.is_bounded()):
        return 0.0, 1.0
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    return (high + low) / 2, (high - low) / 2


def _native(space: Any, rows: np.ndarray) -> Any:
    """A batch of the environment's own observations."""
    if isinstance(space, gym.spaces.Discrete):
        return rows[:, 0].astype(int)
    if isinstance(space, gym.spaces.Box):
        return rows.reshape(len(rows), *space.shape).astype(space.dtype)
    each = [gym.spaces.unflatten(space, row) for row in rows]
    empty = gym.vector.utils.create_empty_array(space, len(rows))
    return gym.vector.utils.concatenate(space, each, empty)


def _of_sb3(network: Any, normaliser: Any, gamma: float | None) -> Player:
    if hasattr(network, "lstm_actor"):
        raise InputError(MEMORY)
    normalised = normaliser.normalize_obs if normaliser else lambda seen: seen

    def ask(rows: np.ndarray) -> Any:
        seen = network.obs_to_tensor(normalised(_native(network.observation_space, rows)))[0]
        return _through(network, lambda _: _sb3_answer(network, seen), None)

    stretch = _stretch(network.action_space) if network.squash_output else (0.0, 1.0)
    return Player(
        ask, "a Stable-Baselines3 model", gamma, stretch, shape=network.observation_space.shape
    )


def _sb3_answer(network: Any, seen: Any) -> Any:
    if hasattr(network, "get_distribution"):  # PPO and A2C
        given = network.get_distribution(seen).distribution
    elif hasattr(getattr(network, "actor", None), "get_action_dist_params"):  # SAC
        actor = network.actor
        mean, log_deviation, more = actor.get_action_dist_params(seen)
        given = actor.action_dist.proba_distribution(mean, log_deviation, **more).distribution
    else:  # DQN, DDPG and TD3 learn the value of acting greedily
        return network._predict(seen, deterministic=True)
    return gaussian_of(given).squashed() if network.squash_output else given


def _of_algorithm(algorithm: Any) -> Player:
    config = algorithm.config
    if config.is_multi_agent or not config.enable_env_runner_and_connector_v2:
        raise InputError("policy: of RLlib's, give a single agent on its new API stack.")
    pipeline = getattr(algorithm.env_runner, "_env_to_module", algorithm.env_to_module_connector)
    noting = (each for each in pipeline.connectors if type(each).__name__ == "NoteProgress")
    progress: Any = next(noting, None)  # `risk_averse` adds it
    steps = [_connector(each) for each in pipeline.connectors if each is not progress]
    if progress and len(algorithm.get_module().observation_space.shape or ()) != 1:
        raise InputError("policy: with `progress`, ragirl runs only agents that see a vector.")
    module = _of_module(algorithm.get_module(), "an RLlib algorithm", config.normalize_actions)

    def ask(rows: np.ndarray) -> Any:
        seen = rows[:, :-2] if progress else rows
        for step in filter(None, steps):
            seen = step(seen)
        return module.ask(np.hstack([seen, progress.shown(rows[:, -2:])]) if progress else seen)

    return replace(module, ask=ask, gamma=config.gamma, sees_progress=progress is not None)


def _connector(connector: Any) -> Callable[[np.ndarray], np.ndarray] | None:
    """What it does to a batch. RLlib's own pipeline would need an episode object for each row."""
    name, space = type(connector).__name__, connector.input_observation_space
    if name == "FlattenObservations" and isinstance(space, gym.spaces.Discrete):
        return lambda rows: rows - space.start == np.arange(int(space.n))
    if name in PLAIN_CONNECTORS:
        return None
    if name == "MeanStdFilter" and isinstance(space, gym.spaces.Box):
        own = (connector._filters or {}).get(None)
        return own and (lambda rows: own(_native(space, rows), update=False))
    raise InputError(
        f"policy: ragirl cannot apply the connector {name}. Move what it does into the "
        "environment, as a wrapper, and give the algorithm's get_module()."
    )


def _of_module(module: Any, kind: str, normalised: bool = True) -> Player:
    """By RLlib's default, a module's actions are `normalised` to lie between -1 and 1."""
    if hasattr(module, "_rl_modules"):
        raise InputError("policy: this holds several modules. Give one, such as module[its id].")
    if module.is_stateful():
        raise InputError(MEMORY)
    space = module.observation_space

    def ask(rows: np.ndarray) -> Any:
        import torch

        if isinstance(space, gym.spaces.Box):
            size = gym.spaces.flatdim(space)
            if rows.ndim == 2 and rows.shape[1] == 1 < size:  # a `Discrete`, flattened
                rows = rows == np.arange(size)
            rows = rows.reshape(len(rows), *space.shape)
            return _through(module, partial(_rllib_answer, module), rows)
        seen = torch.utils._pytree.tree_map(torch.as_tensor, _native(space, rows))
        return _through(module, lambda _: _rllib_answer(module, seen), None)

    stretch = _stretch(module.action_space) if normalised else (0.0, 1.0)
    return Player(ask, kind, None, stretch, logs_stretched=False)


def _rllib_answer(module: Any, seen: Any) -> Any:
    given = module.forward_inference({"obs": seen})
    if "action_dist_inputs" not in given:  # DQN
        return given["actions"]
    drawn = module.get_exploration_action_dist_cls().from_logits(given["action_dist_inputs"])
    if hasattr(drawn, "_cats"):
        return [part._dist for part in drawn._cats]
    if hasattr(drawn, "_squash"):
        half = (drawn.high - drawn.low) / 2
        return gaussian_of(drawn._dist).squashed().moved(drawn.low + half, half)
    return drawn._dist
