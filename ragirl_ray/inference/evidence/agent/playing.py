"""An agent's episodes in its environment, shard by shard. A shard depends on its number alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from ragirl_ray.envs.finite import grid_of
from ragirl_ray.envs.spec import SIBLINGS
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError, users_code
from ragirl_ray.inference.evidence.agent.actors import Acting, Manner, directions
from ragirl_ray.inference.evidence.agent.environment import Batch, Stage
from ragirl_ray.inference.evidence.agent.exploration import (
    exploration_rate,
    is_certain,
    own_chances,
)
from ragirl_ray.inference.evidence.agent.players import Player
from ragirl_ray.inference.evidence.sources import Played
from ragirl_ray.readers.parts import MOST_CATEGORIES

COPIES = 256  # episodes in a shard
PILOT_ROWS = 5_000
# A nudge's bias grows as the square of its size. The size is the largest of these, in deviations of
# what is nudged, that leaves no more than this share of the decisions near a switch.
REACHES, MOST_NEAR = 0.15 * 0.8 ** np.arange(20), 0.25
JITTER = 0.2
SHARPER = 10  # it is as good as greedy if it hesitates this many times less often than it is near

Shard = tuple[Episodes, Played]


@dataclass(frozen=True, eq=False)
class Play:
    player: Player
    stage: Stage
    seed: int
    manner: Manner = Manner()

    @property
    def bounding(self) -> bool:
        """Whether the agent's choices can only bound its parameters, and the odds are known."""
        return self.manner.certain and not self.manner.nudged and self.stage.table is not None

    @cached_property
    def table(self) -> np.ndarray | None:
        """[step, state, action]: the agent's own chances, also in states that it never reaches."""
        if (task := self.stage.table) is None:
            return None
        with threadpool_limits(1), self.stage.built(SIBLINGS) as batch:
            acting, steps = Acting(self.player, batch, self.manner), grid_of(task)
            rows = (batch.as_logged(seen).astype(np.float32) for seen in steps)
            return np.array([acting.own(acting.chances(each), task.available) for each in rows])

    def shards(self, numbers: Sequence[int]) -> Iterator[Shard]:
        # Threads would make a network's sums, and so a rare action, depend on the machine.
        with threadpool_limits(1), self.stage.built(COPIES) as batch:
            yield from (self._shard(batch, number)[0] for number in numbers)

    def suited(self, may_nudge: bool = True) -> tuple[Self, Episodes]:
        """With the manner that a trial run calls for; and that run."""
        with threadpool_limits(1), self.stage.built(COPIES) as batch:
            (episodes, played), seen = self._shard(batch, 0)
            acting = Acting(self.player, batch, Manner())
            picked = np.random.default_rng(0).permutation(len(seen))[:PILOT_ROWS]
            _check_steady(acting, episodes.observations[picked])
            if batch.sizes:
                manner = _of_chooser(acting, seen[picked], _smooth(episodes) * may_nudge)
            else:
                manner = _of_mover(acting, episodes.actions, played)
        return replace(self, manner=manner), episodes

    def _shard(self, batch: Batch, number: int) -> tuple[Shard, np.ndarray]:
        """Also gives the observations as the batch does."""
        acting = Acting(self.player, batch, self.manner)
        with users_code(f"env: {self.stage.spec.name} failed"):
            run = batch.run(acting, (self.seed, number))
        kept = {name: acting.rows(name, run.lengths) for name in acting.tape}
        observations = np.array(batch.as_logged(run.observations), np.float32, order="C")
        episodes = replace(
            run,
            observations=observations,
            actions=kept["actions"],
            clusters=run.clusters + number * COPIES // run.siblings,
            categories=(0,) * (0 < batch.numbered <= MOST_CATEGORIES),
            decided=kept["decided"],
        )
        episodes = replace(episodes, markov=episodes.markov or is_markov(episodes))
        box = acting.boxes[0] if acting.boxes else None
        played = Played(kept["outputs"], box, self.manner.nudged, kept.get("switches"))
        return (episodes, played), run.observations


def joined(shards: Sequence[Shard], count: int) -> Shard:
    """Their first `count` episodes."""
    parts, outputs = zip(*shards, strict=True)
    rows = np.concatenate([part.lengths for part in parts])[:count].sum()

    def whole(owners: Sequence[object], size: int, *names: str) -> dict:
        held = (name for name in names if getattr(owners[0], name) is not None)
        arrays = {n: np.concatenate([getattr(each, n) for each in owners])[:size] for n in held}
        # The layout decides the order of sums, and so their last digits.
        return {name: np.ascontiguousarray(values) for name, values in arrays.items()}

    arrays = whole(parts, count, "lengths", "cut_off", "clusters")
    arrays |= whole(parts, rows, "observations", "actions", "features", "decided")
    arrays["decided"] = None if arrays["decided"].all() else arrays["decided"]
    episodes = replace(parts[0], **arrays, markov=all(part.markov for part in parts))
    return episodes, replace(outputs[0], **whole(outputs, rows, "values", "switches"))


def is_markov(episodes: Episodes) -> bool:
    """Whether siblings that see and do the same always fare the same, even after they have parted.

    Their actions depend only on what they see, so a hidden difference would show here in time.
    """
    if episodes.siblings == 1 or not episodes.discrete:
        return False
    size, live = episodes.siblings, episodes.live.T
    seen, done, gained = (
        episodes.padded(np.atleast_2d(values.T))
        for values in (episodes.observations, episodes.actions, episodes.features)
    )
    index = np.arange(len(episodes))
    for k in range(1, size):
        other = index - index % size + (index + k) % size
        together = (seen == seen[:, other]).all(0) & (live == live[other])
        alike = together & live & (done == done[:, other]).all(0)
        same = (gained == gained[:, other]).all(0)
        same[:, :-1] &= together[:, 1:]
        if (alike & ~same).any():
            return False
    return True


def _check_steady(acting: Acting, rows: np.ndarray) -> None:
    def answer() -> np.ndarray:
        return acting.chances(rows) if acting.batch.sizes else acting.player.gaussian(rows).mean

    if not np.allclose(answer(), answer(), atol=1e-5):
        raise InputError(
            "policy: it gave two answers to the same observations. Return the distribution that "
            "it draws its actions from, and keep nothing between calls."
        )


def _smooth(episodes: Episodes) -> np.ndarray:
    """[observed]: each column's deviation; 0 for one that is a count, a label or a clock."""
    columns, most = episodes.observations.T, 2 * max(episodes.lengths.max(), 10)
    smooth = [(column % 1).any() and len(np.unique(column)) > most for column in columns]
    return columns.std(1, float) * smooth


def _of_chooser(acting: Acting, seen: np.ndarray, spread: np.ndarray) -> Manner:
    rows, allowed = acting.batch.as_logged(seen), acting.batch.allowed(seen)
    rate = exploration_rate(given := acting.chances(rows))
    plain = Manner(rate, certain=is_certain(own_chances(given, rate)))
    if not spread.any():
        return plain
    acting = replace(acting, manner=plain)
    best, own = (own := acting.own(given, allowed)).argmax(1), own.max(1)
    steps = directions(spread, len(rows), np.random.default_rng(0))
    for reach in REACHES:
        near = np.mean(acting.switches(rows, allowed, best, reach * steps)[0] != best)
        if near <= MOST_NEAR:
            break
    greedy = SHARPER * np.mean(1 - own) < near
    return replace(plain, reach=reach * spread) if greedy else plain


def _of_mover(acting: Acting, actions: np.ndarray, played: Played) -> Manner:
    deviations = np.split(played.values, 2, 1)[1]
    if deviations.all():
        return Manner()
    if deviations.any() or played.box is not None:
        raise InputError("policy: its deviations must all be above 0. Or return only the actions.")
    # An action that never varies is measured by its bounds, or else by its size.
    spans, sizes = np.ptp(acting.limits, axis=0), abs(actions).mean(0)
    otherwise = np.where(np.isfinite(spans), spans / 4, np.where(sizes > 0, sizes, 1))
    return Manner(jitter=JITTER * np.maximum(actions.std(0), otherwise / 4))
