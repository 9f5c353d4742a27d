"""Users' columns and expressions as values, computed by DuckDB from the columns alone."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import NoReturn

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ragirl_ray.errors import InputError, unknown
from ragirl_ray.readers.dates import DATE, parse_dates
from ragirl_ray.readers.numbers import MISSING, is_text, matches, text_of
from ragirl_ray.readers.syntax import TIMES, Use, to_sql
from ragirl_ray.readers.table import Table, select
from ragirl_ray.readers.values import encode, is_number, merge_case, typed, widened

NAMED = re.compile(r"""\s*([^=<>!()'"]+?)\s*=(?!=)(.*)""", re.DOTALL)
PLAIN_NAME = re.compile(
    r"(?i)(?!.*\b(true|false|not|and|or|is|when|row|from|between|like)\b)[^\W\d][\w ]*"
)
NO_LABEL = "(start)"


@dataclass(frozen=True)
class Term:
    name: str
    values: pa.Array  # [row], missing only in dropped rows
    column: str | None  # where the term is a column as it stands
    uses: frozenset[str]  # the columns that it reads in its own row


def name_and_text(table: Table, spec: str) -> tuple[str, str]:
    match = None if table.find(spec) else NAMED.fullmatch(spec)
    return (match[1], match[2].strip()) if match else (spec.strip(), spec.strip())


@dataclass
class Sql:
    """An expression as SQL over c0, c1, ...: the table's columns, with truth values as 0 and 1."""

    table: Table
    text: str = ""
    reads: frozenset[str] = frozenset()
    needs: frozenset[str] = frozenset()  # those read outside coalesce() and IS NULL
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # that a column is compared to

    def column(self, name: str, use: Use) -> str:
        column = self.table.require(name)
        self.reads |= {column}
        self.labels[column] = self.labels.get(column, ()) + use.labels
        self.needs |= set() if use.guarded else {column}
        return f"c{self.table.names.index(column)}"

    def earlier(self, *_: object) -> NoReturn:
        raise InputError("This expression cannot look at the step before with prev() or lag().")


@dataclass
class Scope:
    """A table's columns by name, and once the rows are ordered, the step before each."""

    table: Table
    previous: np.ndarray | None = None  # [row]: the row of the step before, or -1
    cache: dict[str, pa.Array] = field(default_factory=dict)
    from_zero: bool = False  # any number is 0 before the first step, as a book's positions are

    def values(self, column: str, missing_ok: bool = False) -> pa.Array:
        if column not in self.cache:
            self.cache[column] = typed(self.table, column)
        if not missing_ok:
            self.table.refuse_missing(column, self.cache[column])
        return self.cache[column]

    def term(self, spec: str, named: bool = True, missing_ok: bool = False) -> Term:
        """A column, `NAME=EXPRESSION`, or an expression that is its own name."""
        name, text = name_and_text(self.table, spec) if named else (spec.strip(), spec.strip())
        if column := self._column(text):
            return Term(name, self.values(column, missing_ok), column, frozenset([column]))
        expression = _Expression(self, text)
        try:
            values = expression.run(to_sql(text, expression, missing_ok))
        except duckdb.Error as error:
            raise InputError(f"Cannot compute {spec!r}: {str(error).splitlines()[0]}") from None
        if not missing_ok:
            fix = "Give one with ELSE or coalesce()."
            self.table.refuse(name, values.is_null(), "comes to no value", fix)
        return Term(name, values, None, frozenset(expression.uses))

    def holds(self, spec: str, option: str, missing_ok: bool = False) -> np.ndarray:
        """[row]: whether a condition, or a column of truth values, is true."""
        term = self.term(spec, named=False, missing_ok=missing_ok)
        codes, labels = encode(term.values)
        true = np.append(matches(labels, "^(1|true|t|yes|y)$"), False)[codes]
        false = np.append(matches(labels, "^(0|false|f|no|n)$"), True)[codes]
        fix = f"Give {option} a condition, such as \"status = 'done'\"."
        self.table.refuse(
            term.column or term.name, ~true & ~false, "is neither true nor false", fix
        )
        return true

    def sql(self, text: str) -> Sql:
        """A column or an expression, checked but not computed."""
        sql = Sql(self.table)
        column = self._column(text.strip())
        sql.text = sql.column(column, Use()) if column else to_sql(text, sql)
        return sql

    def _column(self, text: str) -> str | None:
        return self.table.require(text) if PLAIN_NAME.fullmatch(text) else self.table.find(text)


def check_labels(values: pa.Array, named: tuple[str, ...]) -> None:
    """A label that no row has would make a condition that is quietly never true."""
    if not named or not is_text(values):
        return
    labels = values.unique().drop_null().to_pylist()
    known = {"", *map(str.lower, labels)}
    for label in named:
        if unicodedata.normalize("NFKC", label).lower() not in known:
            fix = "" if label.isascii() else " If the labels are garbled, give --encoding."
            raise InputError(f"{unknown('label', label, labels[:40])}{fix}")


class _Expression:
    """Gathers what an expression reads, columns and earlier steps, as `inputs`."""

    def __init__(self, scope: Scope, text: str) -> None:
        self.scope, self.table, self.text = scope, scope.table, text
        self.inputs = {"number": pa.array(scope.table.rows)}
        self.names: dict[int, str] = {}  # of the inputs, by their identity
        self.uses: set[str] = set()

    def run(self, sql: str) -> pa.Array:
        if sql in self.inputs:
            return self.inputs[sql]
        if self.table.dropped is not None:
            sql = f"if({self._input(pa.array(self.table.kept))} = 1, {sql}, try({sql}))"
        read = {"number", *re.findall(r"c\d+", sql)}
        return widened(select(sql, **{n: x for n, x in self.inputs.items() if n in read}))

    def _input(self, values: pa.Array) -> str:
        # As 0 and 1, truth values serve in arithmetic and in conditions alike.
        values = values.cast(pa.int64()) if values.type == pa.bool_() else values
        name = self.names.setdefault(id(values), f"c{len(self.inputs)}")
        self.inputs[name] = values
        return name

    def column(self, name: str, use: Use) -> str:
        if name.lower() == "row" and not self.table.find(name):
            return "number"
        column = self.table.require(name)
        if not use.earlier:
            self.uses.add(column)
        values = self._read(column, use)
        if not use.guarded:
            self.table.refuse_missing(column, values)
        return self._input(values)

    def _read(self, column: str, use: Use) -> pa.Array:
        table, cells = self.table, self.table.cells[column]
        if use.function == "text":
            return text_of(table, column, missing="^$")
        if pa.types.is_temporal(cells.type):
            return self.scope.values(column, missing_ok=True)
        dated = any(re.match(r"\d{4}-\d\d-\d\d", label) for label in use.labels)
        if use.function in TIMES or ((use.ordered or dated) and self._holds_dates(column)):
            return pa.array(parse_dates(table, column))
        if any(re.match(MISSING, label, re.IGNORECASE) for label in use.labels):
            return self._checked(text_of(table, column, missing="^$").fill_null(""), use.labels)
        if is_text(cells) and any(re.search(r"[^-+\d.]", label) for label in use.labels):
            values = merge_case(table, column, text_of(table, column))  # even among numbers
        else:
            values = self.scope.values(column, missing_ok=True)
        return self._checked(values, use.labels)

    def _holds_dates(self, column: str) -> bool:
        cells = self.table.cells[column]
        return is_text(cells) and bool(matches(cells[:1000].combine_chunks(), DATE).any())

    def _checked(self, values: pa.Array, named: tuple[str, ...]) -> pa.Array:
        try:
            check_labels(values, named)
        except InputError as error:
            raise InputError(f"In {self.text!r}: {error}") from None
        return values

    def earlier(self, value: str, steps: int, first: str | None, use: Use) -> str:
        if (previous := self.scope.previous) is None:
            raise InputError(
                f"{self.text!r} chooses or orders the rows, so it cannot look at the step before."
            )
        index, values = previous, self.run(value)
        for _ in range(steps - 1):
            index = np.where(index < 0, -1, previous[index])
        gaps = np.append(np.asarray(values.is_null()) & (not use.guarded), False)
        while gaps[index].any():  # a step with no decision leaves the last value standing
            index = np.where(gaps[index], previous[index], index)
        earlier = values.take(pa.array(index, mask=index < 0))
        first = first or ("NULL" if use.guarded else self._first_value(values))
        if first == "0" and is_number(earlier):  # far quicker than asking the database
            return self._input(pc.if_else(index < 0, pa.scalar(0, earlier.type), earlier))
        earlier = self._input(earlier)
        return f"if({self._input(pa.array(index < 0))} = 1, {first}, {earlier})"

    def _first_value(self, values: pa.Array) -> str:
        """Nothing came before the first step: no label, or zero where the column can be zero."""
        if is_text(values):
            first = f"'{NO_LABEL}'"
        elif values.type == pa.bool_() or (
            is_number(values)
            and (self.scope.from_zero or pc.min(values).as_py() <= 0 <= pc.max(values).as_py())
        ):
            first = "0"
        else:
            raise InputError(
                f"{self.text!r} has no step before an episode's first, and 0 is outside the "
                "column's range. Say what it sees there: prev(column, first_value)."
            )
        self.table.note(f"In {self.text!r}, the step before an episode's first is {first}.")
        return first
