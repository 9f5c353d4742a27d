"""Acts for an agent in a batch of its environment, and keeps the chances of what it did.

A gradient needs actions that vary. So a greedy agent is nudged, in a way that leaves its optimum
where it is, to first order. docs/agents.md says how.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ragirl_ray.errors import InputError
from ragirl_ray.inference.evidence.agent.answers import Gaussian, are_chances
from ragirl_ray.inference.evidence.agent.environment import Batch
from ragirl_ray.inference.evidence.agent.exploration import evenly, own_chances
from ragirl_ray.inference.evidence.agent.players import Player
from ragirl_ray.policies import continuous

HALVINGS = 5  # in the search for the point where an agent switches
MARGIN = 2.5  # deviations: nearer to its bounds than this, an action may be held there by them


@dataclass(frozen=True, eq=False)
class Manner:
    """How the agent is played. By default, just as it is."""

    exploration: float = 0.0  # the share of its steps that are random
    reach: np.ndarray | None = None  # [observed]: how far off a switch is looked for
    jitter: np.ndarray | None = None  # [dimension]: the deviation that its actions are given
    certain: bool = False  # apart from exploring, it never hesitates

    @property
    def nudged(self) -> bool:
        return self.reach is not None or self.jitter is not None


@dataclass(frozen=True, eq=False)
class Acting:
    """An `Actor` for one run. The tape holds arrays [copy, ...], by name, for each step."""

    player: Player
    batch: Batch
    manner: Manner
    tape: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    boxes: list[np.ndarray | None] = field(default_factory=list)

    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        live = self.batch.live
        seen = observations[live]
        parts = (self._choose if self.batch.sizes else self._move)(seen, live, rng)
        for name, values in parts.items():
            self.tape[name].append(np.zeros((len(observations), *values.shape[1:]), values.dtype))
            self.tape[name][-1][live] = values
        actions, (shift, scale) = self.tape["actions"][-1], self.player.stretch
        return actions if self.batch.sizes else shift + scale * actions

    def rows(self, name: str, lengths: np.ndarray) -> np.ndarray:
        """[row, ...], episode after episode."""
        steps = np.stack(self.tape[name], 1)
        return steps[np.arange(steps.shape[1]) < lengths[:, None]]

    def chances(self, rows: np.ndarray) -> np.ndarray:
        """[row, action], as the agent gives them."""
        sizes = self.batch.sizes
        found = self.player.chances(rows, sizes, self.batch.least)
        if found.shape != (shape := (len(rows), int(np.prod(sizes)))):
            raise InputError(f"policy: it gave the shape {found.shape}, and not {shape}.")
        if not are_chances(found).all():
            raise InputError(f"policy: it gave no chances at {rows[~are_chances(found)][0]}.")
        return found

    def own(self, chances: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
        """Without exploration, and among the allowed actions; all 0 if it wants none of them."""
        own = own_chances(chances, self.manner.exploration) * (1 if allowed is None else allowed)
        return own / np.maximum(own.sum(1, keepdims=True), 1e-300)

    def switches(
        self, rows: np.ndarray, allowed: np.ndarray | None, best: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The action just past a switch within one step either way, and the point of the switch.

        Where there is none, they are the `best` action and the row itself.
        """

        def choice(index: np.ndarray, shares: np.ndarray) -> np.ndarray:
            points = rows[index] + shares[:, None] * steps[index]
            if self.batch.bounds is not None:
                points = points.clip(*self.batch.bounds)
            masks = None if allowed is None else allowed[index]
            own = self.own(self.chances(points.astype(rows.dtype)), masks)
            return np.where(own.any(1), own.argmax(1), best[index])

        every = np.arange(len(rows))
        ahead, behind = choice(np.tile(every, 2), np.repeat([1, -1], len(rows))).reshape(2, -1)
        other = np.array(np.where(ahead != best, ahead, behind))
        far = np.where(ahead != best, 1.0, -1.0)
        near, index = np.zeros(len(rows)), np.flatnonzero(other != best)
        for _ in range(HALVINGS if len(index) else 0):
            found = choice(index, middle := (near + far)[index] / 2)
            past = found != best[index]
            near[index[~past]], far[index[past]] = middle[~past], middle[past]
            other[index[past]] = found[past]
        return other, rows + ((other != best) * (near + far) / 2)[:, None] * steps

    def _choose(
        self, seen: np.ndarray, live: np.ndarray, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        env, manner, parts = self.batch.env, self.manner, {}
        rows, allowed = self.batch.as_logged(seen), self.batch.allowed(seen)
        # Siblings share every draw but that of the agent's own choice.
        groups, group = env.num_envs // env.siblings, live // env.siblings
        own = self.own(given := self.chances(rows), allowed)
        if not own.any(1).all():
            raise InputError("policy: it gave no chance to any action that the mask allows.")
        if manner.reach is not None:
            steps = directions(manner.reach, groups, rng)[group]
            other, parts["switches"] = self.switches(rows, allowed, best := own.argmax(1), steps)
            own = np.eye(own.shape[1])[[best, other]].mean(0)
        explores, shared = rng.random((2, groups))[:, group]
        decided, draws = explores >= manner.exploration, rng.random(env.num_envs)[live]
        random = evenly(given if allowed is None else given * allowed)
        totals = np.where(decided[:, None], own, random).cumsum(1)
        actions = (totals <= np.where(decided, draws, shared)[:, None] * totals[:, -1:]).sum(1)
        return parts | {"actions": actions, "outputs": own, "decided": decided}

    def _move(
        self, seen: np.ndarray, live: np.ndarray, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        given, jitter = self.player.gaussian(self.batch.as_logged(seen)), self.manner.jitter
        _check(given, (len(seen), *(self.batch.env.single_action_space.shape or ())))
        noise = rng.standard_normal((self.batch.env.num_envs, given.mean.shape[1]))[live]
        deviation, decided = given.deviation, np.ones(len(seen), bool)
        if jitter is not None:
            low, high = self.limits
            room = np.minimum(given.mean - low, high - given.mean)
            deviation, decided = deviation + jitter, (room > MARGIN * jitter).all(1)
        actions = given.mean + deviation * noise * decided[:, None]
        if given.box is not None:
            actions = continuous.squashed(actions.T, given.box).T
        self.boxes[:] = [given.box]
        outputs = np.hstack([given.mean, deviation])
        return {"actions": actions, "outputs": outputs, "decided": decided}

    @property
    def limits(self) -> np.ndarray:
        """[low and high, dimension] of continuous actions, in the agent's own units."""
        space, (shift, scale) = self.batch.env.single_action_space, self.player.stretch
        return (np.stack([space.low, space.high]) - shift) / scale  # type: ignore[attr-defined]


def directions(reach: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, observed], evenly over a sphere. Each column's root mean square is its reach."""
    draws = rng.standard_normal((count, len(reach))) * (reach > 0)
    return reach * draws / np.sqrt((draws**2).sum(1, keepdims=True) / np.count_nonzero(reach))


def _check(given: Gaussian, shape: tuple[int, ...]) -> None:
    if given.mean.shape != shape:
        raise InputError(f"policy: its actions have the shape {given.mean.shape}, not {shape}.")
    if not np.isfinite([given.mean, given.deviation]).all() or given.deviation.min() < 0:
        raise InputError("policy: it gave a mean or deviation that is not finite, or one below 0.")
