"""Episodes that need not fit in memory together."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from ragirl_ray.episodes import Episodes


@dataclass(frozen=True)
class Sample:
    """A log is a single shard."""

    episodes: int
    shards: Callable[[], Iterable[Episodes]]  # reads them anew on each call

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        return cls(len(episodes), lambda: [episodes])
