"""What a few hundred random steps show of a user's environment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from ragirl_ray.envs.features import Features
from ragirl_ray.envs.making import make, time_limits
from ragirl_ray.envs.spaces import Spaces
from ragirl_ray.errors import InputError

STEPS, REPLAYED_STEPS = 500, 100


class Move(NamedTuple):
    before: Any
    action: Any
    after: Any
    features: np.ndarray
    ended: bool
    seen: np.ndarray  # before, as a policy sees it without a mask
    masked: bool


@dataclass(frozen=True, eq=False)
class Survey:
    name: str
    options: dict[str, Any]
    features: Features
    env: gym.Env
    spaces: Spaces
    extended: bool  # the horizon lies past the environment's own limit

    @classmethod
    def of(
        cls, name: str, options: dict[str, Any], features: Features, horizon: int | None
    ) -> Self:
        env = make(name, options)
        own = min(time_limits(env), default=getattr(env.spec, "max_episode_steps", None))
        if not (horizon := horizon or own):
            raise InputError(f"horizon: {name} has no step limit of its own, so give one.")
        time_limits(env, horizon)
        spaces = Spaces(env.observation_space, env.action_space, horizon)
        return cls(name, options, features, env, spaces, horizon > (own or horizon))

    def found_features(self) -> Features:
        """Where the names are: that is decided once, and is then one of a spec's traits."""
        steps = islice(self._steps(self.env), STEPS)
        return Features.among(
            self.features.names, ((move.features, info) for move, info, _ in steps)
        )

    @cached_property
    def moves(self) -> list[Move]:
        return self._walk(self.env, STEPS)

    @property
    def scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and spread of the observations and the time left."""
        seen = [move.seen for move in self.moves]
        # Half the range, not the deviation, which would inflate a column that is rarely set.
        spread = np.ptp(seen, axis=0) / 2
        spread[-1] = 1
        return np.mean(seen, 0), np.where(spread > 0, spread, 1)

    @cached_property
    def seeded(self) -> bool:
        """Whether equal seeds give equal episodes. Refuses one whose copies are all the same."""
        first, second = (make(self.name, self.options, self.spaces.horizon) for _ in range(2))
        once, again = self._trace(first), self._trace(first)
        if once != again and once == self._trace(second) == self._trace_anew():
            raise InputError(
                f"env: {self.name} ignores the seed given to reset, and every copy of it draws the "
                "same numbers, so its episodes are not independent. Call super().reset(seed=seed), "
                "and draw from self.np_random."
            )
        return once == again

    def _trace_anew(self) -> bytes:
        return self._trace(make(self.name, self.options, self.spaces.horizon), first_seed=10_000)

    def _trace(self, env: gym.Env, first_seed: int = 0) -> bytes:
        moves = self._walk(env, REPLAYED_STEPS, first_seed)
        return b"".join(move.seen.tobytes() + move.features.tobytes() for move in moves)

    def _walk(self, env: gym.Env, steps: int, first_seed: int = 0) -> list[Move]:
        """Whole episodes of random actions, until there are this many steps."""
        moves = []
        for move, info, last in self._steps(env, first_seed):
            features = np.array(self.features(move.features, info), float)
            moves.append(move._replace(features=features))
            if last and len(moves) >= steps:
                break
        return moves

    def _steps(self, env: gym.Env, first_seed: int = 0) -> Iterator[tuple[Move, dict, bool]]:
        """Each move with the reward for its features, its info, and whether its episode is over."""
        spaces = replace(self.spaces, actions=env.action_space)
        spaces.actions.seed(0)
        for seed in count(first_seed):
            before, info = env.reset(seed=seed)
            for step in range(spaces.horizon):
                seen, action = spaces.seen(before, info, step), spaces.random_action(before, info)
                masked = spaces.allowed(before, info) is not None
                after, reward, ended, stopped, info = env.step(action)
                move = Move(before, action, after, reward, bool(ended), seen, masked)  # type: ignore[arg-type]
                yield move, info, ended or stopped or step == spaces.horizon - 1
                if ended or stopped:
                    break
                before = after
