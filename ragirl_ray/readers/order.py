"""Which episode each row belongs to, and the one order of rows that shuffling cannot change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ragirl_ray.errors import InputError
from ragirl_ray.readers.columns import Columns
from ragirl_ray.readers.dates import parse_dates
from ragirl_ray.readers.expressions import Scope
from ragirl_ray.readers.numbers import is_text
from ragirl_ray.readers.values import combine, encode, identifiers, is_number, merge_case

MOST_GROUPS = 10_000
RESTARTS = "If episode ids start again for each subject or group, add that column as an --episode."


@dataclass(frozen=True)
class Key:
    name: str
    codes: np.ndarray  # [row]
    labels: pa.Array


@dataclass(frozen=True)
class Order:
    """Rows sorted by group, cluster, episode and step."""

    rows: np.ndarray  # [row]: positions in the table
    starts: np.ndarray  # [episode]: positions in `rows`
    clusters: np.ndarray  # [episode]
    groups: np.ndarray  # [episode]
    group_labels: list[str]

    @cached_property
    def first(self) -> np.ndarray:
        """[sorted row]: whether the row opens an episode."""
        first = np.zeros(len(self.rows), bool)
        first[self.starts] = True
        return first

    @property
    def previous(self) -> np.ndarray:
        """[table row]: the table row of the step before, or -1."""
        previous = np.empty_like(self.rows)
        previous[self.rows] = np.where(self.first, -1, np.roll(self.rows, 1))
        return previous


def order_rows(scope: Scope, columns: Columns) -> Order:
    keys = [_key(scope, spec) for spec in columns.episode]
    episodes = combine([key.codes for key in keys])
    cluster = _key(scope, columns.cluster) if columns.cluster else None
    by = _key(scope, columns.by, strict=False) if columns.by else None
    for key in filter(None, (by, cluster)):
        _check_constant(scope, key, episodes, keys)
    if by and len(by.labels) > MOST_GROUPS:
        raise InputError(f"{by.name!r} has {len(by.labels):,} values; --by takes {MOST_GROUPS:,}.")
    clusters = cluster.codes if cluster else episodes
    groups = by.codes if by else np.zeros_like(episodes)
    name, steps = _steps(scope, columns) if columns.step else ("", np.arange(len(episodes)))

    rows = np.lexsort((steps, episodes, clusters, groups))
    starts = np.flatnonzero(np.diff(episodes[rows], prepend=-1))
    labels = by.labels.to_pylist() if by else ["all"]
    order = Order(rows, starts, clusters[rows[starts]], groups[rows[starts]], labels)
    if columns.step:
        _check_steps(scope, name, steps[rows], order, keys)
    else:
        _check_file_order(scope, order, keys)
    return order


def _key(scope: Scope, spec: str, strict: bool = True) -> Key:
    """`strict` for ids, where letter case may be all that tells two apart."""
    table = scope.table
    if not (column := table.find(spec)):
        term = scope.term(f"row={spec}" if spec.lower() == "row" else spec)
        return Key(term.name, *encode(term.values))
    values = identifiers(table, column)
    table.refuse(column, values.is_null(), "has no value")
    if is_text(values):
        values = merge_case(table, column, values, strict)
    return Key(column, *encode(values))


def _where(scope: Scope, keys: list[Key], row: int) -> str:
    episode = ", ".join(f"{key.name}={key.labels[key.codes[row]].as_py()}" for key in keys)
    return f"in episode {episode}, at row {scope.table.rows[row]} of {scope.table.name}"


def _check_constant(scope: Scope, key: Key, episodes: np.ndarray, keys: list[Key]) -> None:
    firsts = np.unique(episodes, return_index=True)[1]
    if (changed := key.codes != key.codes[firsts][episodes]).any():
        raise InputError(
            f"{key.name!r} changes {_where(scope, keys, int(changed.argmax()))}. If episode ids "
            f"start again for each {key.name}, add --episode {key.name}."
        )


def _steps(scope: Scope, columns: Columns) -> tuple[str, np.ndarray]:
    """The step's name, and its values as whole numbers or times."""
    term = scope.term(columns.step or "")
    name, values = term.column or term.name, term.values
    if is_text(values) and term.column:
        return name, parse_dates(scope.table, term.column, columns.date_order, "--date-order")
    if pa.types.is_time(values.type):
        return name, np.asarray(values.cast(pa.time64("ns")).cast(pa.int64())).astype("m8[ns]")
    if not is_number(values) and not pa.types.is_temporal(values.type):
        raise InputError(f"The step {name!r} must be whole numbers, dates or times.")
    steps = values.to_numpy(zero_copy_only=False)
    if steps.dtype.kind == "f":
        fix = f'If it is a time in seconds, give --step "{name}=to_timestamp({name})".'
        whole = (steps == np.round(steps)) & (np.abs(steps) < 2**53)
        scope.table.refuse(name, ~whole, "is not a whole number", fix)
        return name, steps.astype(np.int64)
    return name, steps


def _check_steps(scope: Scope, name: str, steps: np.ndarray, order: Order, keys: list[Key]) -> None:
    def first_where(bad: np.ndarray) -> tuple[int, str]:
        return int(bad.argmax()), _where(scope, keys, order.rows[bad.argmax()])

    before = np.roll(steps, 1)
    if (repeated := (steps == before) & ~order.first).any():
        i, where = first_where(repeated)
        other = scope.table.rows[order.rows[i - 1]]
        raise InputError(f"{name!r} repeats step {steps[i]} of row {other} {where}. {RESTARTS}")
    if steps.dtype.kind != "i":
        scope.table.note(f"{name!r} holds times, which order the rows but cannot show a lost one.")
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
        scope.table.note(f"Episodes start at different values of {name!r}; each counts from there.")


def _check_file_order(scope: Scope, order: Order, keys: list[Key]) -> None:
    """Episodes may take turns row by row, but separate blocks look like ids used twice."""
    resumed = (np.diff(order.rows, prepend=0) != 1) & ~order.first
    if not resumed.any():
        return
    if 2 * resumed.sum() <= (~order.first).sum():
        where = _where(scope, keys, order.rows[resumed].min())
        raise InputError(
            f"Rows resume after other episodes {where}. {RESTARTS} Otherwise give --step."
        )
    scope.table.note("Episodes' rows are interleaved. Without --step, the file's order is taken.")
