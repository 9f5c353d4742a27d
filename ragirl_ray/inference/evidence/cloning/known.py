"""A policy that is known only by what it gives for each logged row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.inference.evidence.agent.answers import are_chances
from ragirl_ray.inference.evidence.agent.players import Player
from ragirl_ray.inference.evidence.cloning.design import Design, with_history
from ragirl_ray.inference.evidence.observed import Transformed
from ragirl_ray.inference.evidence.sources import Outputs, Played
from ragirl_ray.policies import Policy

LEAST_CHANCE = 1e-12  # stands for none, which has no logarithm
MOST_ENTRIES, FEWEST_AXES = 1_500, 8  # of a head, whose cube is the work; of the observations


def outputs_of(player: Player, episodes: Episodes) -> Outputs:
    """What an agent gives for each row of a log."""
    if episodes.discrete:
        return Outputs(player.chances(episodes.observations, _sizes(episodes)))
    given = player.gaussian(episodes.observations)
    given = given.moved(*player.stretch) if player.logs_stretched else given
    return Outputs(np.hstack([given.mean, given.deviation]), given.box)


def _sizes(episodes: Episodes) -> list[int]:
    """How many values each dimension of the action has, as far as the log shows."""
    labels = [label.split(", ") for label in episodes.action_labels]
    if labels and all(part.isdecimal() for label in labels for part in label):
        return (np.array(labels, int).max(0) + 1).tolist()
    return [len(labels) or int(episodes.actions.max()) + 1]


@dataclass(frozen=True, eq=False)
class Given(Transformed):
    """Its gradient is taken in the ways that any network can move: each output's bias, the
    outputs mixed into each other, and terms that are linear in the observations.

    A nudged agent's moves shift its switches, and never sharpen them. So they read the point of
    the switch, which is the same from either side, in place of the observations.
    """

    design: Design
    outputs: np.ndarray  # [row, ...]: centred logits, and any switches; or means and log deviations
    free: np.ndarray  # [output, input + 1]: the entries of the head that can move
    axes: np.ndarray | None  # [design's column, axis]: principal ones, where columns are too many
    table: np.ndarray | None = None  # [step, state, action]: see `Played`

    @classmethod
    def of(cls, episodes: Episodes, source: Outputs) -> Self:
        _check(episodes, given := source.values)
        design = Design.of(history := with_history(episodes, 1))
        axes = _axes(design, history, max(MOST_ENTRIES // given.shape[1], FEWEST_AXES))
        played = source if isinstance(source, Played) else Played(given)
        if episodes.discrete:
            outputs = _logits(given)
            passing = np.eye(given.shape[1])[1:] - np.eye(given.shape[1])[0]
        else:
            mean, deviation = np.split(given, 2, 1)
            outputs, passing = np.hstack([mean, np.log(deviation)]), np.eye(given.shape[1])
        if played.switches is not None:
            unit = -np.log(LEAST_CHANCE)  # so that no kind of move outweighs the others
            centre, spread = design.centre[: design.observed], design.spread[: design.observed]
            switches = _along(axes, (played.switches - centre) / spread)
            outputs, passing = np.hstack([outputs / unit, switches]), passing * unit
        inputs = outputs.shape[1] + (design.width if axes is None else axes.shape[1]) + 1
        head = np.pad(passing, ((0, 0), (0, inputs - given.shape[1])))
        free = np.ones(head.shape, bool)
        if played.switches is not None:
            free[:, outputs.shape[1] : -1] = False
        if not episodes.discrete:  # many agents have one deviation for all states
            free[len(free) // 2 :] = False
            free[len(free) // 2 :, -1] = not played.nudged
        policy = Policy((), head, not episodes.discrete, source.box)
        return cls(policy, design, outputs, free, axes, played.table)

    @property
    def is_network(self) -> bool:
        return True

    @property
    def movable(self) -> np.ndarray:
        return self.free.ravel()

    def extended(self, episodes: Episodes) -> Episodes:
        rows = with_history(episodes, 1).observations
        return replace(episodes, observations=np.hstack([self.outputs, rows]))

    def on_grid(self, grid: np.ndarray) -> np.ndarray:
        assert self.table is not None
        rows = np.zeros((grid[..., 0].size, len(self.design.centre)))
        rows[:, : self.design.observed] = super().on_grid(grid)
        return np.hstack(
            [_logits(self.table.reshape(len(rows), -1)), _along(self.axes, self.design(rows))]
        )

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        outputs, rest = np.hsplit(rows, [self.outputs.shape[1]])
        return np.hstack([outputs, _along(self.axes, self.design(rest))])


def _axes(design: Design, history: Episodes, most: int) -> np.ndarray | None:
    if design.width <= most:
        return None
    rows = design(history.observations[:: len(history.actions) // (10 * design.width) + 1])
    return np.linalg.eigh(np.cov(rows.T))[1][:, -most:]


def _along(axes: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    return rows if axes is None else rows @ axes


def _logits(chances: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(chances, LEAST_CHANCE))
    return logs - logs.mean(1, keepdims=True)


def _check(episodes: Episodes, given: np.ndarray) -> None:
    actions, made = episodes.actions, episodes.choices
    if given.ndim != 2 or len(given) != len(actions):
        raise InputError(f"The policy gave the shape {given.shape} for {len(actions)} rows.")
    if not episodes.discrete:
        width = actions.shape[1]
        if given.shape[1] != 2 * width or not (
            np.isfinite(given).all() and given[:, width:].min() > 0
        ):
            raise InputError(f"The policy needs {width} mean(s), and as many deviations above 0.")
        return
    for fault, bad in (
        ("are not chances that sum to 1", ~are_chances(given)),
        ("give no chance to the action taken", given[np.arange(len(given)), actions] <= 0),
    ):
        if len(rows := np.arange(len(bad))[made][bad[made]]):
            episode = np.searchsorted(episodes.starts, rows[0], "right")
            raise InputError(
                f"The policy's probabilities {fault}, at step {episodes.steps[rows[0]]} of episode "
                f"number {episode}. Give one for each action, in sorted order."
            )
