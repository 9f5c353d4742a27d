"""What a few hundred random steps show of a user's environment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from ragirl_ray.envs.features import Features
from ragirl_ray.envs.making import make, step_limit, time_limits
from ragirl_ray.envs.spaces import Spaces
from ragirl_ray.errors import InputError

STEPS, REPLAYED_STEPS = 500, 100
COMPARED_STEPS = (STEPS, 100, 100, *[25] * 8)  # of further copies, to see that all are built alike


class Move(NamedTuple):
    before: Any
    action: Any
    after: Any
    features: np.ndarray
    ended: bool
    seen: Any = None  # before, as a policy sees it without a mask
    masked: bool = False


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
        own = step_limit(env)
        if not (horizon := horizon or own):
            raise InputError(f"horizon: {name} has no step limit of its own, so give one.")
        time_limits(env, horizon)
        spaces = Spaces(env.observation_space, env.action_space, horizon)
        return cls(name, options, features, env, spaces, horizon > (own or horizon))

    def copy(self) -> gym.Env:
        return make(self.name, self.options, self.spaces.horizon)

    def check_built_alike(self) -> None:
        """Refuses one that draws something when it is built: each worker would have another."""

        def course(env: gym.Env, steps: int) -> list[tuple[bytes, bytes]]:
            moves = islice(self._steps(env), steps)
            return [
                (m.seen.tobytes(), self.features(m.features, info).tobytes())
                for m, info, _ in moves
            ]

        def differs(env: gym.Env, steps: int) -> bool:
            """And each repeats itself: a rare draw that ignores the seed is another fault."""
            if not self.seeded or (own := course(env, steps)) == expected[:steps]:
                return False
            return own == course(env, steps) and course(first, steps) == expected[:steps]

        first = self.copy()
        table, expected = _table(first), course(first, STEPS)
        for steps in COMPARED_STEPS:
            if _table(env := self.copy()) != table or differs(env, steps):
                raise InputError(
                    f"env: two copies of {self.name} differ, with the same options and seed, so no "
                    "one expert fits them. Fix in env_options what it draws when it is built, such "
                    "as its map, or draw that in reset."
                )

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
        first, second = self.copy(), self.copy()
        once, again = self._trace(first), self._trace(first)
        if once != again and once == self._trace(second) == self._trace_anew():
            raise InputError(
                f"env: {self.name} ignores the seed given to reset, and every copy of it draws the "
                "same numbers, so its episodes are not independent. Call super().reset(seed=seed), "
                "and draw from self.np_random."
            )
        return once == again

    def _trace_anew(self) -> bytes:
        return self._trace(self.copy(), first_seed=10_000)

    def _trace(self, env: gym.Env, first_seed: int = 0) -> bytes:
        moves = self._walk(env, REPLAYED_STEPS, first_seed)
        return b"".join(move.seen.tobytes() + move.features.tobytes() for move in moves)

    def _walk(self, env: gym.Env, steps: int, first_seed: int = 0) -> list[Move]:
        """Whole episodes of random actions, until there are this many steps."""
        moves = []
        for move, info, last in self._steps(env, first_seed):
            moves.append(move._replace(features=self.features(move.features, info)))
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


def _table(env: gym.Env) -> list[bytes]:
    """A toy-text environment's, which shows what random steps would seldom reach."""
    own: Any = env.unwrapped
    try:
        pairs = np.ndindex(own.observation_space.n, own.action_space.n)
        return [np.array(own.P[state][action], float).tobytes() for state, action in pairs]
    except (AttributeError, LookupError, TypeError, ValueError):  # it has none
        return []
