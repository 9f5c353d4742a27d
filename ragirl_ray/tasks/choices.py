"""A log read under a task: the state and the choice in each row, in episodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.readers.expressions import Scope
from ragirl_ray.readers.logs import Columns, read_table
from ragirl_ray.readers.numbers import text_of
from ragirl_ray.readers.order import Key, group_key, key, order_rows
from ragirl_ray.readers.table import Table
from ragirl_ray.readers.values import encode
from ragirl_ray.tasks.graph import follows, reduced
from ragirl_ray.tasks.spec import Task
from ragirl_ray.tasks.unrolled import Unrolled, unroll


@dataclass(frozen=True, eq=False)
class Choices:
    """One group's rows, sorted by cluster, and otherwise in the order that they happened."""

    unrolled: Unrolled
    rows: np.ndarray  # [row]: positions in the table
    actions: np.ndarray | None  # [row]; a design has none
    clusters: np.ndarray | None  # [row] from 0, where the user named them
    cluster_labels: list[str]
    marked: np.ndarray | None  # [row]: whether it opens an episode, where the user named them

    @cached_property
    def states(self) -> np.ndarray:
        return self.unrolled.of_rows[self.rows]

    @cached_property
    def follows(self) -> np.ndarray:
        """[row]: whether the task can lead to it from the row before."""
        if not self.unrolled.task.sequential:
            return np.zeros(len(self.rows), bool)
        found = follows(self.unrolled.mdp, self.states, self.actions)
        return found if self.clusters is None else found & (np.diff(self.clusters, prepend=-1) == 0)

    @cached_property
    def opens(self) -> np.ndarray:
        """[row]: whether the task starts anew there."""
        if not self.unrolled.task.sequential:
            return ~self.follows
        return ~self.follows if self.marked is None else self.marked

    @property
    def can_end(self) -> np.ndarray:
        """[row]: whether the choice, or in a design any choice, may end the episode."""
        mdp = self.unrolled.mdp
        ends = ((mdp.successors == mdp.states) & (mdp.probabilities > 0)).sum(-1) > 0
        if self.actions is None:
            return np.full(len(self.rows), ends.any())
        return ends[self.states, self.actions]

    @property
    def impossible(self) -> float:
        """The share of the moves within the user's episodes that the task does not allow."""
        return float((~self.follows & ~self.opens).sum() / max((~self.opens).sum(), 1))

    @property
    def steps(self) -> np.ndarray:
        rows = np.arange(len(self.rows))
        return rows - rows[self.opens][np.cumsum(self.opens) - 1]

    @property
    def started(self) -> FiniteMDP:
        """The task's MDP, which starts where these rows do unless the task says otherwise."""
        if self.unrolled.task.start:
            return self.unrolled.mdp
        firsts = np.bincount(self.states[self.opens], minlength=self.unrolled.mdp.states)
        return replace(self.unrolled.mdp, start=firsts / firsts.sum())

    def with_own_mdp(self) -> tuple[Episodes, FiniteMDP]:
        """Episodes that observe their state's number, in the least MDP that holds them.

        A choice depends on its state alone, so unless the user names episodes, each row is one.
        """
        assert self.actions is not None
        task, (mdp, states) = self.unrolled.task, reduced(self.started, self.states)
        rows = np.arange(len(states))
        starts = rows if self.marked is None else rows[self.opens]
        lasts = np.append(starts[1:], len(rows)) - 1
        went_on = np.append(~self.opens[1:], False)
        clusters = self.clusters
        if clusters is None:
            clusters = rows if self.marked is None else np.cumsum(self.marked) - 1
        episodes = Episodes(
            observations=states[:, None].astype(float),
            actions=self.actions,
            features=np.zeros((len(rows), len(task.features))),
            feature_names=task.features,
            lengths=lasts - starts + 1,
            cut_off=went_on[lasts] | ~self.can_end[lasts],
            clusters=clusters[starts],
            observation_names=("state",),
            categories=(0,),
        )
        if episodes.lengths.max() > (task.horizon or np.inf):
            raise InputError(f"The task has a horizon of {task.horizon}; the log runs longer.")
        return episodes, mdp


def open_log(source: Any, task: Task, columns: Columns) -> Scope:
    """The task's expressions help to find the header, and a folder's tables."""
    return Scope(read_table(source, replace(columns, carry=(*columns.carry, *task.expressions))))


def read_choices(
    scope: Scope, task: Task, columns: Columns, firsts: Table | None = None
) -> Iterator[tuple[str, Choices]]:
    """Each group of the log, by its label."""
    unrolled = unroll(task, scope, firsts, whole=bool(columns.action))
    actions = _actions(scope, unrolled, columns.action) if columns.action else None
    by = group_key(scope, columns.by)
    cluster = key(scope, columns.cluster) if columns.cluster else None
    if columns.episode or columns.episode_start or columns.episode_length:
        order = order_rows(scope, columns)
        rows, marked = order.rows, order.first
    elif task.horizon and columns.action:
        raise InputError("The task has a horizon, so steps must be counted. Give --episode.")
    elif task.sequential and columns.step:
        raise InputError("--step orders the rows of each episode. Give --episode too.")
    else:
        keys = [each.codes for each in (cluster, by) if each]
        rows, marked = np.lexsort(keys) if keys else np.arange(len(scope.table)), None
    labels = by.labels.to_pylist() if by else ["all"]
    edges = np.searchsorted(by.codes[rows], np.arange(len(labels) + 1)) if by else [0, len(rows)]
    for label, first, last in zip(labels, edges, edges[1:], strict=False):
        own = rows[first:last]
        chosen = None if actions is None else actions[own]
        opens = None if marked is None else marked[first:last]
        yield label, Choices(unrolled, own, chosen, *_clusters(cluster, own), opens)


def _clusters(cluster: Key | None, rows: np.ndarray) -> tuple[np.ndarray | None, list[str]]:
    if cluster is None:
        return None, []
    codes = cluster.codes[rows]
    new = np.diff(codes, prepend=-1) != 0
    return np.cumsum(new) - 1, cluster.labels.take(codes[new]).to_pylist()


def _actions(scope: Scope, unrolled: Unrolled, specs: tuple[str, ...]) -> np.ndarray:
    """[table row]: the option that was chosen."""
    if specs[1:]:
        raise InputError("With --task, --action is one column or expression: the option's label.")
    table, task = scope.table, unrolled.task
    if name := table.find(specs[0]):
        values = text_of(table, name, missing="^$")  # "none" may be an option
    else:
        name, values = (term := scope.term(specs[0])).name, term.values.cast(pa.string())
    table.refuse_missing(name, values)
    codes, labels = encode(values)
    actions = np.array([task.number(label) for label in labels.to_pylist()])[codes]
    listed = ", ".join(task.labels)[:200]
    fix = "If such rows are not decisions, drop them with --where."
    table.refuse(name, actions < 0, f"is none of the task's options ({listed})", fix)
    if (barred := ~unrolled.mdp.allowed[unrolled.of_rows, actions]).any():
        label = task.labels[actions[barred.argmax()]]
        table.refuse(name, barred, f"is option {label}, which is not available", fix)
    return actions
