"""A user's log of decisions, read as episodes."""

import hashlib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.readers import parts, sweep_episodes
from ragirl_ray.readers.columns import Columns
from ragirl_ray.readers.expressions import Scope
from ragirl_ray.readers.numbers import is_text
from ragirl_ray.readers.order import Order, order_rows
from ragirl_ray.readers.outcomes import check_observations
from ragirl_ray.readers.sources import Source, hash_files, open_source
from ragirl_ray.readers.table import Table

__all__ = ["Columns", "Log", "read_log"]

REQUIRED = {
    "episode": "the column that says which episode a row belongs to "
    "(or --episode row, if each row is an episode of its own)",
    "action": "the column that holds the decision",
    "feature": "at least one column or NAME=EXPRESSION that the reward is made of",
}


@dataclass(frozen=True)
class Log:
    groups: dict[str, Episodes]  # "all", or one for each value of `by` in sorted order
    sha256: str  # of the files, or of the episodes where there is no file
    notes: list[str] = field(default_factory=list)  # how the input was understood
    doubts: list[str] = field(default_factory=list)  # reasons to withhold an `ok`


def read_log(source: Any, columns: Columns = Columns()) -> Log:  # noqa: B008 (frozen)
    """Read a path, DataFrame, Arrow table, mapping of arrays or Episodes; see docs/input.md."""
    if isinstance(source, Episodes):
        if columns != Columns():
            raise InputError("Episodes have no columns to choose. To do so, pass their to_arrow().")
        return Log({"all": source}, _hash_episodes({"all": source}))
    groups: dict[str, Episodes] = {}
    files: list[Path] = []
    notes: list[str] = []
    doubts: list[str] = []
    for opened in open_source(source, columns):
        by_expert = opened.expert is not None and columns.by == "expert"
        wanted = replace(columns, by=None) if by_expert else columns
        found, doubted = _read_source(opened, wanted)
        for label, episodes in found.items():
            names = filter(None, [opened.expert, label if wanted.by or not opened.expert else ""])
            groups["/".join(names)] = episodes
        files += opened.files
        notes += opened.table.notes
        doubts += doubted
    pa.default_memory_pool().release_unused()  # the fit that follows needs the room
    sha256 = hash_files(files) if files else _hash_episodes(groups)
    return Log(groups, sha256, list(dict.fromkeys(notes)), list(dict.fromkeys(doubts)))


def _read_source(source: Source, columns: Columns) -> tuple[dict[str, Episodes], list[str]]:
    table, defaults = replace(source.table, decimal=columns.decimal), source.defaults
    stored = sweep_episodes.is_stored(table)
    if stored:
        if columns == Columns() and (episodes := sweep_episodes.as_stored(table)):
            return {"all": episodes}, []
        table = sweep_episodes.with_short_names(table)
        defaults = sweep_episodes.stored_columns(table)
    if columns.action:
        defaults = replace(defaults, action_type=None)
    given = {option.name: getattr(columns, option.name) for option in fields(columns)}
    used = replace(defaults, **{name: value for name, value in given.items() if value})
    if (stored or source.observed_first) and not columns.observe:
        used = replace(used, known=used.observe)
    groups, doubts = _read_table(table, used)
    if stored:
        groups = {label: sweep_episodes.restore(e, table, used) for label, e in groups.items()}
    return groups, doubts


def _read_table(table: Table, columns: Columns) -> tuple[dict[str, Episodes], list[str]]:
    for option, meaning in REQUIRED.items():
        if not getattr(columns, option):
            names = ", ".join(table.names)[:300]
            raise InputError(f"Give --{option}: {meaning}. {table.name} has: {names}.")
    scope = Scope(table)
    order = order_rows(scope, columns)
    scope.previous = order.previous
    observed = parts.terms(scope, columns.observe, "--observe")
    chosen = parts.terms(scope, columns.action, "--action")
    features = parts.terms(scope, columns.feature, "--feature")
    actions, labels, doubts = parts.actions(table, chosen, columns.action_type)
    pa.default_memory_pool().release_unused()  # what parsing took, before NumPy asks for more
    episodes = Episodes(
        observations=_stack([parts.observation(table, term) for term in observed], order),
        actions=actions[order.rows],
        features=_stack([parts.numbers(table, term) for term in features], order),
        feature_names=tuple(term.name for term in features),
        lengths=np.diff(order.starts, append=len(table)),
        cut_off=np.logical_or.reduceat(
            parts.cut_off(scope, columns.cut_off)[order.rows], order.starts
        ),
        clusters=order.clusters,
        observation_names=tuple(term.name for term in observed),
        categories=tuple(i for i, term in enumerate(observed) if is_text(term.values)),
        action_labels=labels,
    )
    doubts += check_observations(episodes, table, order, observed, chosen, features, columns.known)
    return _split(episodes, order), doubts


def _stack(columns: list[np.ndarray], order: Order) -> np.ndarray:
    stacked = np.empty((len(columns), len(order.rows)))
    for target, values in zip(stacked, columns, strict=True):
        target[:] = values[order.rows]
    return stacked.T


def _split(episodes: Episodes, order: Order) -> dict[str, Episodes]:
    edges = np.searchsorted(order.groups, np.arange(len(order.group_labels) + 1))
    groups = {}
    for label, first, last in zip(order.group_labels, edges, edges[1:], strict=False):
        group = episodes.select(slice(first, last))
        groups[label] = replace(group, clusters=np.unique(group.clusters, return_inverse=True)[1])
    return groups


def _hash_episodes(groups: dict[str, Episodes]) -> str:
    digest = hashlib.sha256()
    for label, episodes in groups.items():
        digest.update(label.encode())
        for part in fields(episodes):
            value = getattr(episodes, part.name)
            is_array = isinstance(value, np.ndarray)
            digest.update(value.tobytes() if is_array else repr(value).encode())
    return digest.hexdigest()
