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
from ragirl_ray.readers.books import Book, as_series, read_books
from ragirl_ray.readers.columns import Columns
from ragirl_ray.readers.expressions import Scope
from ragirl_ray.readers.numbers import is_text
from ragirl_ray.readers.order import Order, key, order_rows
from ragirl_ray.readers.outcomes import check_observations
from ragirl_ray.readers.sources import Source, open_source
from ragirl_ray.readers.syntax import clauses
from ragirl_ray.readers.table import Table, hash_files
from ragirl_ray.readers.values import combine

__all__ = ["Columns", "Log", "read_log", "read_table"]

REQUIRED = {
    "episode": "the column that says which episode a row belongs to "
    "(or --episode row, if each row is an episode of its own; "
    "or --episode-start or --episode-length, to cut one long series)",
    "action": "the column that holds the decision",
    "feature": "at least one column or NAME=EXPRESSION that the reward is made of",
}


@dataclass(frozen=True)
class Log:
    groups: dict[str, Episodes]  # "all", or one for each value of `by` in sorted order
    sha256: str  # of the files, or of the episodes where there is no file
    notes: list[str] = field(default_factory=list)  # how the input was understood
    doubts: list[str] = field(default_factory=list)  # reasons to withhold an `ok`
    carried: dict[str, pa.Table] = field(default_factory=dict)  # `Columns.carry`, row by row
    # [row] of each group: its position in `read_table`'s table, or -1 where nothing was decided
    rows: dict[str, np.ndarray] = field(default_factory=dict)
    cluster_labels: dict[str, list[str]] = field(default_factory=dict)  # given `Columns.cluster`
    categories: dict[str, list[str]] = field(default_factory=dict)  # an observation's labels
    books: dict[str, Book] = field(default_factory=dict)  # of each group, given `Columns.exogenous`
    sizes: dict[str, int] = field(default_factory=dict)  # of a folder: the rows of each file
    own_notes: dict[str, list[str]] = field(default_factory=dict)  # `notes`, and a group's own


def read_table(source: Any, columns: Columns = Columns()) -> Table:  # noqa: B008 (frozen)
    """A path, folder, glob, DataFrame, Arrow table or mapping as one table, after `where`."""
    opened, *others = open_source(source, columns)
    if others:
        raise InputError(f"{source} holds several experts' episodes. Name one expert's folder.")
    return _decisions(_mark_dropped(_spelt(opened, columns), columns))


def read_log(source: Any, columns: Columns = Columns()) -> Log:  # noqa: B008 (frozen)
    """Read a path, DataFrame, Arrow table, mapping of arrays or Episodes; see docs/input.md."""
    if isinstance(source, Episodes):
        if columns != Columns():
            raise InputError("Episodes have no columns to choose. To do so, pass their to_arrow().")
        return replace(_whole(source), sha256=_hash_episodes({"all": source}))
    log = Log({}, "")
    files: list[Path] = []
    for opened in open_source(source, columns):
        by_expert = opened.expert is not None and columns.by == "expert"
        wanted = replace(columns, by=None) if by_expert else columns
        part = _read_source(opened, wanted)
        for label, episodes in part.groups.items():
            names = [opened.expert, label if wanted.by or not opened.expert else ""]
            name = "/".join(filter(None, names))
            log.groups[name], log.rows[name] = episodes, part.rows[label]
            log.carried[name] = part.carried[label]
            log.own_notes[name] = opened.table.notes_on(label)
            log.cluster_labels[name] = part.cluster_labels.get(label, [])
            if part.books:
                log.books[name] = part.books[label]
        log.categories.update(part.categories)
        files += opened.files
        log.sizes.update({} if opened.expert else opened.table.sizes)
        log.notes.extend(note for note in opened.table.notes if note not in log.notes)
        log.doubts.extend(doubt for doubt in part.doubts if doubt not in log.doubts)
    pa.default_memory_pool().release_unused()  # the fit that follows needs the room
    return replace(log, sha256=hash_files(files) if files else _hash_episodes(log.groups))


def _whole(episodes: Episodes) -> Log:
    rows = np.arange(len(episodes.actions))
    return Log({"all": episodes}, "", [], [], {"all": pa.table({})}, {"all": rows}, {"all": []})


def _spelt(source: Source, columns: Columns) -> Table:
    table = source.table
    return replace(
        table, decimal=columns.decimal, date_order=columns.date_order, paths=source.files
    )


def _mark_dropped(table: Table, columns: Columns) -> Table:
    if not (where := columns.where):
        return table
    scope = Scope(table)
    kept = scope.holds(where, "--where", missing_ok=True)
    if not kept.any():
        raise InputError(f"--where {where!r} keeps no row of {table.name}.")
    tests = [] if table.find(where) else clauses(where)
    passed = [scope.holds(test, "--where", missing_ok=True).astype(int) for test in tests]
    reasons = combine([np.zeros(len(table), int), *passed]) + 1
    table = table if kept.all() else replace(table, dropped=np.where(kept, 0, reasons))
    if not (columns.by and _count_by_group(table, columns.by)):
        table.note(f"--where keeps {kept.sum():,} of {len(table):,} rows.")
    return table


def _count_by_group(table: Table, by: str) -> bool:
    """Note the rows that each group keeps. A fault in `by` is refused where the groups are made."""
    try:
        groups = key(Scope(table), by, strict=False)
    except InputError:
        return False
    labels = groups.labels.to_pylist()
    every = np.bincount(groups.codes + 1, minlength=len(labels) + 1)[1:]  # -1 is of no group
    kept = np.bincount(groups.codes[table.kept], minlength=len(labels))
    for label, some, total in zip(labels, kept, every, strict=True):
        note = f"--where keeps {some:,} of this group's {total:,} rows."
        table.own_notes[label.casefold()] = note
    return True


def _decisions(table: Table) -> Table:
    return table if table.dropped is None else table.take(np.flatnonzero(table.kept))


def _read_source(source: Source, columns: Columns) -> Log:
    table, defaults = _spelt(source, columns), source.defaults
    stored = sweep_episodes.is_stored(table)
    if stored:
        if columns == Columns() and (episodes := sweep_episodes.as_stored(table)):
            return _whole(episodes)
        table = sweep_episodes.with_short_names(table)
        defaults = sweep_episodes.stored_columns(table)
    if columns.action:
        defaults = replace(defaults, action_type=None)
    given = {option.name: getattr(columns, option.name) for option in fields(columns)}
    used = replace(defaults, **{name: value for name, value in given.items() if value})
    if (stored or source.observed_first) and not columns.observe:
        used = replace(used, known=used.observe)
    log = _read_episodes(_mark_dropped(table, used), as_series(used, table))
    if stored:
        log.groups.update(
            {k: sweep_episodes.restore(e, table, used) for k, e in log.groups.items()}
        )
    return log


def _read_episodes(table: Table, columns: Columns) -> Log:
    is_cut = columns.episode_start or columns.episode_length
    for option, meaning in REQUIRED.items():
        if not getattr(columns, option) and not (option == "episode" and is_cut):
            names = ", ".join(table.names)[:300]
            raise InputError(f"Give --{option}: {meaning}. {table.name} has: {names}.")
    scope = Scope(table, from_zero=bool(columns.exogenous and columns.episode_length))
    order = order_rows(scope, columns)
    scope.previous = order.previous
    observed = parts.terms(scope, columns.observe, "--observe")
    chosen = parts.terms(scope, columns.action, "--action")
    features = parts.terms(scope, columns.feature, "--feature")
    carried = [scope.term(spec) for spec in table.expand(dict.fromkeys(columns.carry))]
    decided = table.kept[order.rows]
    rows = np.where(decided, np.cumsum(table.kept)[order.rows] - 1, -1)
    made = [replace(term, values=term.values.filter(table.kept)) for term in chosen]
    held = columns.exogenous and all(len(term.values.unique()) == 1 for term in made)
    kind = columns.action_type or ("continuous" if held else None)
    actions, labels, doubts = parts.actions(_decisions(table), made, kind)
    pa.default_memory_pool().release_unused()  # what parsing took, before NumPy asks for more
    seen = {term.name: parts.observation(table, term, order) for term in observed}
    categories = {name: labels for name, (_, labels) in seen.items() if labels}
    episodes = Episodes(
        observations=_stack([values for values, _ in seen.values()], order),
        actions=actions[rows],
        features=_stack([parts.numbers(table, term)[order.rows] for term in features], order),
        feature_names=tuple(term.name for term in features),
        lengths=order.lengths,
        cut_off=_cut_off(scope, columns, order),
        clusters=order.clusters,
        observation_names=tuple(term.name for term in observed),
        categories=tuple(i for i, term in enumerate(observed) if is_text(term.values)),
        action_labels=labels,
        decided=decided,
    )
    beside = pa.table({term.name: order.filled(term.values) for term in carried})
    log = _split(episodes, order, beside, rows)
    for group in log.groups.values():
        parts.check_categories(group)
    if columns.exogenous:
        log.books.update(read_books(scope, order, columns, log.groups, observed, chosen))
    doubts += check_observations(episodes, table, order, observed, chosen, columns.known)
    return replace(log, doubts=doubts, categories=categories)


def _cut_off(scope: Scope, columns: Columns, order: Order) -> np.ndarray:
    """[episode]: whether --cut-off marks a row of it, or it is shorter than --episode-length."""
    short = order.lengths < (columns.episode_length or 0)
    if not columns.cut_off:
        return short
    marked = scope.holds(columns.cut_off, "--cut-off")[order.rows]
    return short | np.logical_or.reduceat(marked, order.starts)


def _stack(columns: list[np.ndarray], order: Order) -> np.ndarray:
    """[row, column], with 0 for what a step with no decision lacks."""
    stacked = np.array(columns, float).reshape(len(columns), len(order.rows))
    stacked[np.isnan(stacked)] = 0
    return stacked.T


def _split(episodes: Episodes, order: Order, carried: pa.Table, rows: np.ndarray) -> Log:
    log = Log({}, "")
    edges = np.searchsorted(order.groups, np.arange(len(order.group_labels) + 1))
    for label, first, last in zip(order.group_labels, edges, edges[1:], strict=False):
        group = episodes.select(slice(first, last))
        span = slice(order.starts[first], order.starts[first] + len(group.actions))
        log.rows[label], log.carried[label] = rows[span], carried[span]
        codes, clusters = np.unique(group.clusters, return_inverse=True)
        decided = group.decided if rows[span].min() < 0 else None
        log.groups[label] = replace(group, clusters=clusters, decided=decided)
        if order.cluster_labels is not None:
            log.cluster_labels[label] = order.cluster_labels.take(codes).to_pylist()
    return log


def _hash_episodes(groups: dict[str, Episodes]) -> str:
    digest = hashlib.sha256()
    for label, episodes in groups.items():
        digest.update(label.encode())
        for part in fields(episodes):
            value = getattr(episodes, part.name)
            is_array = isinstance(value, np.ndarray)
            digest.update(value.tobytes() if is_array else repr(value).encode())
    return digest.hexdigest()
