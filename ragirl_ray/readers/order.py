"""Which episode each row belongs to, and the one order of rows that shuffling cannot change."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from ragirl_ray.errors import InputError
from ragirl_ray.readers.columns import Columns
from ragirl_ray.readers.dates import parse_dates
from ragirl_ray.readers.expressions import Scope
from ragirl_ray.readers.numbers import is_text
from ragirl_ray.readers.table import Table
from ragirl_ray.readers.values import combine, encode, identifiers, is_number, merge_case

MOST_GROUPS = 10_000
RESTARTS = "If episode ids start again for each subject or group, add that column as an --episode."


@dataclass(frozen=True)
class Key:
    name: str
    codes: np.ndarray  # [table row]: -1 where a dropped row has no value
    labels: pa.Array


@dataclass(frozen=True)
class Order:
    """The rows that are steps, sorted by group, cluster, episode and step."""

    rows: np.ndarray  # [row]: positions in the table
    starts: np.ndarray  # [episode]: positions in `rows`
    clusters: np.ndarray  # [episode]
    groups: np.ndarray  # [episode]
    group_labels: list[str]
    cluster_labels: pa.Array | None  # by code, where the user named the clusters
    previous: np.ndarray  # [table row]: the table row of the step before, or -1

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.rows))

    @cached_property
    def first(self) -> np.ndarray:
        """[row]: whether the row opens an episode."""
        first = np.zeros(len(self.rows), bool)
        first[self.starts] = True
        return first

    def filled(self, values: pa.Array) -> pa.Array:
        """[row]: the values, each gap taking the last in its episode, or else the next."""
        values = values.take(self.rows)
        if not values.null_count:
            return values
        known = np.flatnonzero(values.is_valid())
        last = np.searchsorted(known, np.arange(len(values)), "right") - 1
        earliest = np.repeat(np.searchsorted(known, self.starts), self.lengths)
        return values.take(known[np.maximum(last, earliest)])

    def cut(self, length: int, kept: np.ndarray) -> Self:
        """Each episode in pieces of `length` steps, less those that hold no decision."""
        opens = _places(self.first) % length == 0
        piece = np.cumsum(opens) - 1
        stays = np.bincount(piece, kept[self.rows])[piece] > 0
        whole = (np.cumsum(self.first) - 1)[opens & stays]
        return replace(
            self,
            rows=self.rows[stays],
            starts=np.flatnonzero(opens[stays]),
            clusters=np.arange(len(whole)) if self.cluster_labels is None else self.clusters[whole],
            groups=self.groups[whole],
        )


def order_rows(scope: Scope, columns: Columns) -> Order:
    table = scope.table
    keys = [key(scope, spec) for spec in columns.episode]
    cluster = key(scope, columns.cluster) if columns.cluster else None
    by = group_key(scope, columns.by)
    if by and (columns.episode_start or columns.episode_length):
        keys.insert(0, by)
    name, steps, timed = _steps(scope, columns)
    rows = np.flatnonzero(np.logical_and.reduce([timed, *(key.codes >= 0 for key in keys)]))
    episodes = combine([np.zeros(len(table), int), *(key.codes + 1 for key in keys)])
    if columns.episode_start:
        keys.append(_started(scope, columns.episode_start, rows, episodes, steps))
        episodes = keys[-1].codes
    rows = rows[np.lexsort((~table.kept[rows], steps[rows], episodes[rows]))]
    if not table.kept.all():
        rows = _with_undecided(table, rows, episodes, steps, numbered=bool(columns.step))

    clusters = _constant(table, cluster, episodes, keys) if cluster else episodes
    groups = _constant(table, by, episodes, keys) if by else np.zeros_like(episodes)
    rows = rows[np.lexsort((clusters[rows], groups[rows]))]
    starts = np.flatnonzero(_opens(episodes[rows]))
    present, groups = np.unique(groups[rows[starts]], return_inverse=True)
    labels = by.labels.take(present).to_pylist() if by else ["all"]
    named = cluster.labels if cluster else None
    order = Order(
        rows, starts, clusters[rows[starts]], groups, labels, named, _previous(rows, episodes)
    )
    if columns.step:
        _check_steps(table, name, steps[rows], order, keys)
    else:
        _check_file_order(table, order, keys)
    length = columns.episode_length
    return order.cut(length, table.kept) if length else order


def _opens(codes: np.ndarray) -> np.ndarray:
    return np.append(True, codes[1:] != codes[:-1])


def _places(opens: np.ndarray) -> np.ndarray:
    """Each row's distance from the last that opens a run."""
    return np.arange(len(opens)) - np.flatnonzero(opens)[np.cumsum(opens) - 1]


def _previous(rows: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    previous = np.full(len(episodes), -1)
    previous[rows] = np.where(_opens(episodes[rows]), -1, np.roll(rows, 1))
    return previous


def _started(
    scope: Scope, condition: str, rows: np.ndarray, series: np.ndarray, steps: np.ndarray
) -> Key:
    """The episodes that --episode-start opens. Where steps repeat, the file's order is used."""
    by_step = rows[np.lexsort((steps[rows], series[rows]))]
    ordered = (_opens(series[by_step]) | _opens(steps[by_step])).all()
    rows = by_step if ordered else rows[np.argsort(series[rows], kind="stable")]
    starts = Scope(scope.table, _previous(rows, series)).holds(condition, "--episode-start")
    if not starts.any():
        raise InputError(f"--episode-start {condition!r} holds in no row of {scope.table.name}.")
    codes = np.full(len(series), -1)
    codes[rows] = np.cumsum(starts[rows] | _opens(series[rows])) - 1
    return Key("number", codes, pa.array(np.arange(codes.max() + 1)))


def _with_undecided(
    table: Table, rows: np.ndarray, episodes: np.ndarray, steps: np.ndarray, numbered: bool
) -> np.ndarray:
    """The sorted rows, less the dropped ones that are no steps, such as padding or instructions."""
    rows = rows[table.kept[rows] | _opens(episodes[rows]) | _opens(steps[rows])]
    kept, opens = table.kept[rows], _opens(episodes[rows])
    episode, seen = np.cumsum(opens) - 1, np.cumsum(kept)
    before = seen - (seen - kept)[opens][episode]  # decisions so far in the episode
    after = np.bincount(episode, kept)[episode] - before
    inside = ~kept & (before > 0) & (after > 0)
    # At an episode's edge, a row is a missed step if rows are dropped for the same reason
    # between decisions, or if it leads up to the first decision with a step's number.
    counted = numbered and steps.dtype.kind == "i"
    reasons = np.asarray(table.dropped)[rows]
    place = steps[rows] if counted else _places(opens)
    missed = np.isin(reasons, reasons[inside]) | (counted & (after > 0))
    missed &= (before + after > 0) & (place[kept].min() <= place) & (place <= place[kept].max())
    if count := int((~kept & (inside | missed)).sum()):
        table.note(f"{count:,} of the dropped rows stay in their episodes, with no decision.")
    if (~kept & ~missed & (before > 0) & (after == 0)).any():
        table.note("Episodes end where --where ends them. If they went on, give --cut-off.")
    return rows[kept | inside | missed]


def key(scope: Scope, spec: str, strict: bool = True) -> Key:
    """`strict` for ids, where letter case may be all that tells two apart."""
    table = scope.table
    if not (column := table.find(spec)):
        term = scope.term(spec)
        return Key(term.name, *encode(term.values))
    values = identifiers(table, column)
    table.refuse_missing(column, values)
    if is_text(values):
        values = merge_case(table, column, values, strict)
    return Key(column, *encode(values))


def group_key(scope: Scope, by: str | None) -> Key | None:
    """Of --by, if it was given."""
    found = key(scope, by, strict=False) if by else None
    if found and (count := len(np.unique(found.codes[scope.table.kept]))) > MOST_GROUPS:
        raise InputError(f"{found.name!r} has {count:,} values; --by takes {MOST_GROUPS:,}.")
    return found


def _where(table: Table, keys: list[Key], row: int) -> str:
    episode = ", ".join(f"{key.name}={key.labels[key.codes[row]].as_py()}" for key in keys)
    return f"in episode {episode}, at {table.place(row)}" if keys else f"at {table.place(row)}"


def _constant(table: Table, key: Key, episodes: np.ndarray, keys: list[Key]) -> np.ndarray:
    """[table row]: the key's one code in the row's episode."""
    codes = np.zeros(episodes.max() + 1, int)
    present, firsts = np.unique(episodes[table.kept], return_index=True)
    codes[present] = key.codes[table.kept][firsts]
    if (changed := (key.codes != codes[episodes]) & table.kept).any():
        raise InputError(
            f"{key.name!r} changes {_where(table, keys, int(changed.argmax()))}. If episode ids "
            f"start again for each {key.name}, add --episode {key.name}."
        )
    return codes[episodes]


def _steps(scope: Scope, columns: Columns) -> tuple[str, np.ndarray, np.ndarray]:
    """The step's name, its values as whole numbers or times, and which rows have one."""
    if not columns.step:
        return "", np.arange(len(scope.table)), np.ones(len(scope.table), bool)
    term = scope.term(columns.step)
    name, values = term.column or term.name, term.values
    if is_text(values) and term.column:
        steps = parse_dates(scope.table, term.column)
    elif pa.types.is_time(values.type):
        steps = np.asarray(values.cast(pa.time64("ns")).cast(pa.int64())).astype("m8[ns]")
    elif pa.types.is_temporal(values.type):
        steps = np.asarray(values)
    elif is_number(values):
        steps = np.asarray(values.fill_null(0))
        fix = f'If it is a time in seconds, give --step "{name}=to_timestamp({name})".'
        whole = (steps.dtype.kind == "i") | (steps == np.round(steps)) & (np.abs(steps) < 2**53)
        scope.table.refuse(name, ~whole, "is not a whole number", fix)
        return name, np.where(whole, steps, 0).astype(int), whole & np.asarray(values.is_valid())
    else:
        raise InputError(f"The step {name!r} must be whole numbers, dates or times.")
    return name, steps, ~np.isnat(steps)


def _check_steps(table: Table, name: str, steps: np.ndarray, order: Order, keys: list[Key]) -> None:
    def first_where(bad: np.ndarray) -> tuple[int, str]:
        return int(bad.argmax()), _where(table, keys, order.rows[bad.argmax()])

    before = np.roll(steps, 1)
    if (repeated := (steps == before) & ~order.first).any():
        i, where = first_where(repeated)
        other = table.place(order.rows[i - 1]).removesuffix(f" of {table.name}")
        raise InputError(f"{name!r} repeats step {steps[i]} of {other} {where}. {RESTARTS}")
    if steps.dtype.kind != "i":
        table.note(f"{name!r} holds times, which order the rows but cannot show a lost one.")
        return
    if (skipped := (steps != before + 1) & ~order.first).any():
        i, where = first_where(skipped)
        raise InputError(
            f"{name!r} skips from step {before[i]} to {steps[i]} {where}. If it is a time, not "
            f'a count, give --step "{name}=to_timestamp({name})".'
        )
    origin = steps.min()
    late = order.first & (steps != origin)
    if late.any() and origin in (0, 1) and 2 * late.sum() < len(order.starts):
        i, where = first_where(late)
        raise InputError(
            f"{name!r} skips to step {steps[i]} {where}, where most episodes start at {origin}. "
            f'If episodes do start late, give --step "{name}=to_timestamp({name})".'
        )
    if late.any():
        table.note(f"Episodes start at different values of {name!r}; each counts from there.")


def _check_file_order(table: Table, order: Order, keys: list[Key]) -> None:
    """Episodes may take turns row by row, but separate blocks look like ids used twice."""
    places = np.cumsum(np.bincount(order.rows))[order.rows]  # among the rows that are steps
    resumed = (np.diff(places, prepend=0) != 1) & ~order.first
    if not resumed.any():
        return
    if 2 * resumed.sum() <= (~order.first).sum():
        where = _where(table, keys, order.rows[resumed].min())
        raise InputError(
            f"Rows resume after other episodes {where}. {RESTARTS} Otherwise give --step."
        )
    table.note("Episodes' rows are interleaved. Without --step, the file's order is taken.")
