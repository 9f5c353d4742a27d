"""Whether the evidence has few states, and what their odds are."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.evidence.odds import counts
from ragirl_ray.inference.evidence.odds.counts import Counts, Model, distinct, numbered
from ragirl_ray.inference.evidence.odds.markov import is_markov
from ragirl_ray.inference.evidence.odds.supplied import Finite
from ragirl_ray.inference.evidence.sample import Sample
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.stats.levels import REJECTED

MOST_STATES, MOST_MOVES = 400, 4_000
MOST_WORK = 300_000  # steps times moves, in one pass over the task
ROOM = 1.5  # times the longest episode, for a task that showed no time limit
ROWS_PER_PAIR = 5  # of a state and an action, on average
FEWEST_TRIES, LEAST_SHARE = 5, 0.02  # of a state's tries: an action needs one or the other

Source = Literal["counted", "supplied", "stated"]  # of the odds


@dataclass(frozen=True, eq=False)
class States:
    sample: Sample
    numbers: Callable[[Episodes], np.ndarray]  # each row's state
    grid: np.ndarray  # [step, state, observed]: what is seen there; one step without a horizon
    actions: int
    horizon: int | None
    supplied: Finite | None = None
    markov: bool = True  # outcomes depend on the state and action alone
    guessed: bool = False  # the horizon is only the longest episode's length

    @property
    def source(self) -> Source:
        if self.supplied is None:
            return "counted"
        return "stated" if self.supplied.stated else "supplied"

    @cached_property
    def counts(self) -> Counts:
        shards = ((shard, self.numbers(shard)) for shard in self.sample.shards())
        size = self.grid.shape[1], self.actions, self.horizon
        return counts.count(shards, *size, with_moves=self.supplied is None)

    @cached_property
    def model(self) -> Model:
        if self.supplied is None:
            names = next(iter(self.sample.shards())).feature_names
            return counts.estimate(self.counts, names, self.horizon, self.grid[0])
        mdp = self.supplied.mdp
        start = mdp.start if self.supplied.has_start else self.counts.start
        return Model(replace(mdp, start=start, horizon=self.horizon))

    @cached_property
    def task(self) -> FiniteMDP:
        """The MDP for a chooser to solve. An action that was all but never tried is not on offer:
        its outcomes are unknown, and a guess or one stroke of luck could make it the best.
        """
        mdp, tries = self.model.mdp, self.model.tries
        if self.guessed and self.horizon and self.horizon > 1 and not self._stopped:
            mdp = replace(mdp, horizon=math.ceil(ROOM * self.horizon))
        if tries is None:
            return mdp
        tries = tries * self.known[0]
        enough = np.minimum(FEWEST_TRIES, LEAST_SHARE * tries.sum(1, keepdims=True))
        return mdp if (tries >= enough).all() else replace(mdp, available=tries >= enough)

    @cached_property
    def known(self) -> np.ndarray:
        """[step, state, action]: whether all that follows a decision was seen, or is supplied.

        In a state where nothing was, every action keeps its guessed outcomes.
        """
        model, known = self.model, np.ones(self.counts.shape, bool)
        if model.tries is not None:
            known[:] = model.followed
            known[-1] |= (model.tries > 0) & bool(self.horizon)
        return known | ~known.any(2, keepdims=True)

    @property
    def _stopped(self) -> bool:
        """Whether the longest episodes met a limit, and did not just end as others do."""
        mdp, last = self.model.mdp, self.counts.decisions[-1]
        ending = (mdp.probabilities * (mdp.successors == mdp.states)).sum(2)
        return bool(np.prod(ending**last) < REJECTED)


def horizon_of(episodes: Episodes) -> int | None:
    """The longest episode's length; or None, if the task went on past what was seen."""
    longest = episodes.lengths == episodes.lengths.max()
    return None if episodes.cut_off[longest].any() else int(episodes.lengths.max())


def clocks(episodes: Episodes) -> tuple[np.ndarray, np.ndarray]:
    """Which observed columns only tell the step, and the longest episode's rows [step, column]."""
    longest = episodes.starts[episodes.lengths.argmax()]
    by_step = episodes.observations[longest : longest + episodes.lengths.max()]
    return (episodes.observations == by_step[episodes.steps]).all(0), by_step


def supplied_states(sample: Sample, dynamics: Finite) -> States:
    mdp, places = dynamics.mdp, dynamics.places
    horizon = mdp.horizon
    if not (horizon or dynamics.stated):
        horizon = horizon_of(next(iter(sample.shards())))
    if dynamics.stated:
        places = np.arange(mdp.states, dtype=float)[:, None]
    grid = np.broadcast_to(places, (horizon or 1, *places.shape))
    return States(
        sample,
        lambda e: dynamics.numbers(e.observations),
        grid,
        mdp.actions,
        horizon,
        dynamics,
        guessed=not mdp.horizon,
    )


def gridded_states(sample: Sample, grid: np.ndarray, actions: int) -> States:
    """Where the observation space itself lists the states."""
    timeless = (grid == grid[0]).all((0, 1))
    return States(sample, _finder(grid[0], timeless), grid, actions, len(grid))


def counted_states(episodes: Episodes, actions: int) -> States | None:
    """Tries the state without its clocks, such as the time left, and then with them."""
    seen, horizon, found = episodes.observations, horizon_of(episodes), None
    timing, by_step = clocks(episodes)
    timing &= bool(horizon)
    for dropped in (timing, timing & False)[: 1 + timing.any()]:
        numbers, first = distinct(seen[:, ~dropped])
        if len(first) > min(MOST_STATES, len(seen) / (ROWS_PER_PAIR * actions)):
            break
        moves = counts.moves_of(episodes, numbers, len(first), horizon).astype(np.float32)
        moves, kinds = distinct(moves)
        if len(kinds) > min(MOST_MOVES, MOST_WORK / (horizon or 1)):
            break
        grid = np.where(dropped, by_step[: horizon or 1, None], seen[first])
        markov = is_markov(episodes, numbers * actions + episodes.actions, moves, horizon)
        finder = _finder(seen[first], ~dropped)
        found = States(
            Sample.of(episodes), finder, grid, actions, horizon, markov=markov, guessed=True
        )
        if markov:
            break
    return found


def _finder(places: np.ndarray, columns: np.ndarray) -> Callable[[Episodes], np.ndarray]:
    def numbers(episodes: Episodes) -> np.ndarray:
        rows = episodes.observations[:, columns]
        return numbered(places[:, columns].astype(rows.dtype), rows)

    return numbers
