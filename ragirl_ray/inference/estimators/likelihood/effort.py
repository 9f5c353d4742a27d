"""How finely a surface is searched, by what one height of it costs."""

from dataclasses import dataclass

from ragirl_ray.stats.criterion import Effort

MOST_CHEAP = 1_000  # numbers in a log-policy


@dataclass(frozen=True, kw_only=True)
class Budget(Effort):
    deepest: float = 16.0
    searched: bool = True  # for a fixed point, or for offsets
    step: float = 1e-3  # of a finite difference
    precision: float = 0.0  # of the log-probabilities of a chooser who is a fixed point
    climbs: int = 3  # from the best starts of each sign
    draws: int = 0  # of counted odds


EXACT = Budget(tolerance=1e-6, rounds=100, refits=100, searched=False, step=1e-5)
SEARCHED = Budget(tolerance=1e-3, rounds=25, refits=6, patience=5, precision=1e-6, draws=48)
COSTLY = Budget(tolerance=2e-2, rounds=12, refits=0, patience=3, precision=1e-5, climbs=1, draws=20)
