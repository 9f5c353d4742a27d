"""A log whose outcomes no action moves, so that its features can be computed for other actions."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.readers import parts
from ragirl_ray.readers.columns import Columns
from ragirl_ray.readers.dates import DATE, parse_dates
from ragirl_ray.readers.dependence import correlation
from ragirl_ray.readers.expressions import Scope, Term, name_and_text
from ragirl_ray.readers.numbers import is_text, matches
from ragirl_ray.readers.order import Order
from ragirl_ray.readers.outcomes import SAME
from ragirl_ray.readers.syntax import Use, to_sql
from ragirl_ray.readers.table import Table
from ragirl_ray.readers.values import is_number

MOST_BREAKS = 0.02  # the share of decisions that may follow a dropped one, where fees link them
MOST_STACKED = 50_000  # rows in one query, of several shifts


@dataclass(frozen=True)
class Formula:
    spec: str
    reads: frozenset[str]  # columns, in any row
    recalls: frozenset[str]  # those that it reads in earlier rows


@dataclass(frozen=True, eq=False)
class Book:
    """One group's features as functions of its actions."""

    scope: Scope  # of the group's rows, and the dropped ones that they look back at
    rows: np.ndarray  # [row] of the episodes: its place in the scope
    formulas: tuple[Formula, ...]
    actions: tuple[str, ...]
    exogenous: tuple[str, ...]
    follows: np.ndarray  # [decision]: whether the one before it is of the same series

    @property
    def looks_back(self) -> bool:
        return any(formula.recalls & set(self.actions) for formula in self.formulas)

    @property
    def outcomes(self) -> np.ndarray:
        """[row, exogenous]"""
        columns = [self._values(column)[self.rows] for column in self.exogenous]
        return np.nan_to_num(np.column_stack(columns))

    def features(self, shifts: np.ndarray) -> np.ndarray:
        """[..., row, feature], had `shifts` [..., decision, action] been added to the actions.

        A query costs more to plan than to run on a short book, so several shifts share one.
        """
        each = shifts.reshape(-1, *shifts.shape[-2:])
        size = max(MOST_STACKED // len(self.scope.table), 1)
        found = [self._shifted(each[at : at + size]) for at in range(0, len(each), size)]
        return np.concatenate(found).reshape(*shifts.shape[:-2], len(self.rows), -1)

    def _shifted(self, shifts: np.ndarray) -> np.ndarray:
        decisions, count = self.rows[self.scope.table.kept[self.rows]], len(shifts)
        scope, columns = _repeated(self.scope, count), {}
        for name, added in zip(self.actions, np.moveaxis(shifts, -1, 0), strict=True):
            values = np.tile(self._values(name), (count, 1))
            values[:, decisions] += added
            columns[name] = values.ravel()
        scope = _given(scope, columns)
        terms = (scope.term(formula.spec) for formula in self.formulas)
        features = [parts.numbers(scope.table, term).reshape(count, -1) for term in terms]
        return np.nan_to_num(np.stack(features, -1)[:, self.rows])

    def redrawn(self) -> "Book":
        """The book with each outcome taken from another row."""
        columns, kept = {name: self._values(name) for name in self.exogenous}, self.scope.table.kept
        for values in columns.values():
            values[kept] = np.random.default_rng(0).permutation(values[kept])
        return replace(self, scope=_given(self.scope, columns))

    def _values(self, column: str) -> np.ndarray:
        return np.array(self.scope.values(column, missing_ok=True).cast(pa.float64(), safe=False))


def _given(scope: Scope, columns: dict[str, np.ndarray]) -> Scope:
    """With other values in these columns."""
    cache = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    return replace(scope, cache=scope.cache | cache)


def _repeated(scope: Scope, count: int) -> Scope:
    """Several copies of its rows end to end, each of which looks back only at itself."""
    table, previous = scope.table, np.asarray(scope.previous)
    if count == 1:
        return scope
    copies = replace(
        table,
        cells=pa.concat_tables([table.cells] * count),
        rows=np.tile(table.rows, count),
        dropped=None if table.dropped is None else np.tile(table.dropped, count),
    )
    starts = np.arange(count)[:, None] * len(table)
    return replace(
        scope,
        table=copies,
        previous=np.where(previous < 0, -1, previous + starts).ravel(),
        cache={name: pa.concat_arrays([values] * count) for name, values in scope.cache.items()},
    )


def as_series(columns: Columns, table: Table) -> Columns:
    """Reads a book of one-row episodes as one series, so that prev() gives the row before."""
    by_row = [spec.lower() for spec in columns.episode] == ["row"] and not table.find("row")
    is_cut = columns.episode_start or columns.episode_length
    if columns.exogenous and (by_row or not columns.episode) and not (is_cut or columns.cluster):
        return replace(columns, episode=(), episode_length=1)
    return columns


def read_books(
    scope: Scope,
    order: Order,
    columns: Columns,
    groups: dict[str, Episodes],
    observed: list[Term],
    chosen: list[Term],
) -> dict[str, Book]:
    table = scope.table
    exogenous = _plain(table, parts.terms(scope, columns.exogenous, "--exogenous"), "--exogenous")
    actions = _plain(table, chosen, "--action")
    if any(episodes.discrete for episodes in groups.values()):
        raise InputError(
            "--exogenous needs actions that could have been a little larger or smaller. If they "
            "are amounts, give --action-type continuous; if they are options, leave it out."
        )
    seen = {column for term in observed for column in term.uses}
    for column in exogenous:
        if column in (*actions, *seen):
            raise InputError(
                f"{column!r} is --exogenous, an outcome that comes after the action, so it cannot "
                f'be an --action or be observed. To observe the last one: "last=prev({column})".'
            )
    formulas = tuple(_formula(scope, spec) for spec in table.expand(columns.feature))
    for formula in formulas:
        _check_reads(scope, order, formula, actions, {*exogenous, *seen})
    if not columns.step:
        _check_direction(table, order)
    books, edges = {}, np.cumsum([len(episodes.actions) for episodes in groups.values()])
    for label, rows in zip(groups, np.split(order.rows, edges[:-1]), strict=True):
        own, places, follows = _part(scope, order, rows)
        books[label] = book = Book(own, places, formulas, actions, exogenous, follows)
        if book.looks_back:
            _check_links(book)
    return books


def _plain(table: Table, terms: list[Term], option: str) -> tuple[str, ...]:
    for term in terms:
        parts.numbers(table, term)
        if not term.column:
            raise InputError(
                f"With --exogenous, {option} takes columns as they stand, and {term.name!r} is an "
                "expression. Put the arithmetic in the --feature."
            )
    return tuple(str(term.column) for term in terms)


@dataclass
class _Reads:
    """Notes where an expression reads each column."""

    table: Table
    now: set[str] = field(default_factory=set)
    before: set[str] = field(default_factory=set)

    def column(self, name: str, use: Use) -> str:
        if column := self.table.find(name):
            (self.before if use.earlier else self.now).add(column)
        return "column"

    def earlier(self, *_: object) -> str:
        return "earlier"


def _formula(scope: Scope, spec: str) -> Formula:
    reads, text = _Reads(scope.table), name_and_text(scope.table, spec)[1]
    if column := scope.table.find(text):
        return Formula(spec, frozenset([column]), frozenset())
    to_sql(text, reads)
    return Formula(spec, frozenset(reads.now | reads.before), frozenset(reads.before))


def _check_reads(
    scope: Scope, order: Order, formula: Formula, actions: tuple[str, ...], unmoved: Iterable[str]
) -> None:
    """Refuses a column that may depend on the action, since a shift would not update it."""
    later = order.rows[order.previous[order.rows] >= 0]
    for column in sorted(formula.reads - set(actions)):
        for action in actions if is_number(scope.values(column, missing_ok=True)) else ():
            values, taken = (np.asarray(scope.values(c, True), float) for c in (column, action))
            now, before = taken[later], taken[order.previous[later]]
            copies = {f"prev({action})": before, f"{action} - prev({action})": now - before}
            for text, copy in copies.items():
                if correlation(values[later], copy) > max(SAME, correlation(values[later], now)):
                    raise InputError(f"In {formula.spec!r}, write {column!r} as {text}.")
        if column not in unmoved:
            raise InputError(
                f"With --exogenous, a feature is an expression of the action, such as "
                f'"pnl={actions[0]}*ret", but {formula.spec!r} reads {column!r}. If the action '
                f"moves {column!r}, write its formula. If not, name it with --exogenous, or with "
                "--observe if it was known beforehand."
            )


def _check_direction(table: Table, order: Order) -> None:
    """In a file that starts with the newest day, the row before would lie in the future."""
    later = order.rows[order.previous[order.rows] >= 0]
    for name in dict.fromkeys(table.names) if len(later) else ():
        with suppress(InputError, KeyError):
            first = table.cells[name][:1].combine_chunks()
            if pa.types.is_date(first.type) or pa.types.is_timestamp(first.type):
                dates = np.asarray(table.column(name))
            elif is_text(first) and matches(first, DATE).all():
                dates = parse_dates(table, name)
            else:
                continue
            if np.mean(dates[later] < dates[order.previous[later]]) > 0.5:
                break
    else:
        return
    raise InputError(f"{name!r} runs backwards in {table.name}. Give --step {name}.")


def _part(scope: Scope, order: Order, rows: np.ndarray) -> tuple[Scope, np.ndarray, np.ndarray]:
    """A scope of these rows and what they look back at, their places in it, and `follows`."""
    table, previous = scope.table, order.previous
    before, needed = previous[rows[table.kept[rows]]], [rows]
    waiting = np.arange(len(before))
    while len(waiting := waiting[(before[waiting] >= 0) & ~table.kept[before[waiting]]]):
        needed.append(before[waiting])
        before[waiting] = previous[before[waiting]]
    index = np.unique(np.concatenate(needed))
    dropped = None if table.dropped is None else table.dropped[index]
    own = Scope(
        replace(table.take(index), dropped=dropped, notes=[]),
        np.where(previous[index] < 0, -1, np.searchsorted(index, previous[index])),
        {name: values.take(index) for name, values in scope.cache.items()},
        from_zero=True,
    )
    return own, np.searchsorted(index, rows), before >= 0


def _check_links(book: Book) -> None:
    """Refuses a feature of the action before, such as a fee, if that row is often missing."""
    if not book.follows.any():
        raise InputError(
            "A feature looks at the action before, but each episode has one row. For one long "
            "series leave out --episode, and order the rows with --step."
        )
    held = np.asarray(book.scope.values(book.actions[0], missing_ok=True).is_valid()).copy()
    held[book.rows] = False
    if np.append(held, False)[book.scope.previous][book.rows].mean() > MOST_BREAKS:
        raise InputError(
            "A feature looks at the action before, and --where drops many of those. Take the rows "
            "that are no steps out of the log, or keep one unbroken stretch."
        )
