"""A user's table as it was saved, with the means to name its columns and rows in messages."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, Self

import duckdb
import numpy as np
import pyarrow as pa

from ragirl_ray.errors import InputError, unknown

Decimal = Literal["point", "comma"]
DateOrder = Literal["day-first", "month-first"]

MOST_CELLS = 500_000_000


@lru_cache(maxsize=1 << 16)
def loose(name: str) -> str:
    """A column's name without regard to letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def check_size(name: str, cells: int) -> None:
    if cells > MOST_CELLS:
        raise InputError(
            f"{name} has {cells:,} cells, and the limit is {MOST_CELLS:,}. Read a part of it."
        )


def hash_files(files: Iterable[Path]) -> str:
    """One file's SHA-256, or that of several files' digests in order."""
    digests = []
    for path in files:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    joined = "".join(digests)
    return joined if len(digests) == 1 else hashlib.sha256(joined.encode()).hexdigest()


def database() -> duckdb.DuckDBPyConnection:
    """A DuckDB that sees only the arrays handed to it: no files, network or Python variables."""
    return _instance().cursor()


@cache
def _instance() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "enable_external_access": False,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
    )
    for setting in (
        "TimeZone = 'UTC'",
        "default_collation = 'nocase'",
        "max_expression_depth = 10000",  # the longest expression allowed is about 1,000 deep
        "lock_configuration = true",
    ):
        connection.execute(f"SET GLOBAL {setting}")
    return connection


def select(sql: str, **columns: pa.Array) -> pa.Array:
    """The value of one SQL expression in each row of the columns."""
    with database() as connection:
        connection.register("cells", pa.table(columns))
        result = connection.sql(f"SELECT {sql} FROM cells").to_arrow_table()
    return result.column(0).combine_chunks()


class Part(NamedTuple):
    """One of the files that a table was read from."""

    start: int  # what is added to the numbers of its rows
    name: str
    separator: str


@dataclass(frozen=True)
class Table:
    name: str
    cells: pa.Table
    rows: np.ndarray  # [row]: the number that the user knows each row by
    separator: str = ""  # of a text file
    decimal: Decimal | None = None
    date_order: DateOrder | None = None
    vectors: dict[str, list[str]] = field(default_factory=dict)  # a name for several columns
    notes: list[str] = field(default_factory=list)
    own_notes: dict[str, str] = field(default_factory=dict)  # by a --by group's label, case folded
    # Of a column of text, by `rows`' numbers: the cells that were stored as numbers, not typed.
    numeric: dict[str, np.ndarray] = field(default_factory=dict)
    files: tuple[Part, ...] = ()  # of a folder
    sizes: dict[str, int] = field(default_factory=dict)  # of a folder: the rows that each file gave
    paths: tuple[Path, ...] = ()  # the files that it was read from
    dropped: np.ndarray | None = None  # [row]: 0 if --where keeps it, else a code for why not

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.cells.column_names if name]

    @cached_property
    def kept(self) -> np.ndarray:
        """[row]: whether the row is a decision. Nothing in any other row is refused."""
        return np.ones(len(self), bool) if self.dropped is None else self.dropped == 0

    @cached_property
    def sha256(self) -> str:
        """Of its files, or of its cells where it has none."""
        if self.paths:
            return hash_files(self.paths)
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), self.cells.schema) as stream:
            stream.write_table(self.cells.combine_chunks())
        return hashlib.sha256(sink.getvalue()).hexdigest()

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.files or (Part(0, self.name, self.separator),)

    @cached_property
    def owners(self) -> np.ndarray:
        """[row]: its file's place among the `parts`."""
        return np.searchsorted([part.start for part in self.parts[1:]], self.rows, "right")

    def place(self, row: int) -> str:
        part = self.parts[self.owners[row]]
        return f"row {self.rows[row] - part.start} of {part.name}"

    def is_numeric(self, name: str) -> np.ndarray:
        """[row]: whether the cell of a text column was stored as a number."""
        return self.numeric[name][self.rows] if name in self.numeric else np.zeros(len(self), bool)

    def find(self, name: str) -> str | None:
        """The column that the user means by a name, if there is one."""
        vector = self.expand([name])
        found = _matches(vector[0] if len(vector) == 1 else name, self.names)
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns named {name!r}. Rename one.")
        return found[0] if found else None

    def require(self, name: str) -> str:
        if found := self.find(name):
            return found
        if len(vector := self.expand([name])) > 1:
            raise InputError(f"{name!r} is several columns. Name one, such as {vector[0]!r}.")
        names = [*self.names, *self.vectors]
        spelt = {loose(n): n for n in names}
        if near := get_close_matches(loose(name), spelt, n=1):
            raise InputError(f"Unknown column {name!r}. Did you mean {spelt[near[0]]!r}?")
        raise unknown("column", name, names[:40])

    def expand(self, names: Iterable[str]) -> list[str]:
        """The names, with each vector's replaced by those of its columns."""
        expanded = []
        for name in names:
            found = _matches(name, list(self.vectors))
            expanded += self.vectors[found[0]] if found and name not in self.names else [name]
        return expanded

    def column(self, name: str) -> pa.Array:
        return self.cells[name].combine_chunks()

    def take(self, index: np.ndarray) -> Self:
        """The rows at these positions, all kept."""
        return replace(self, cells=self.cells.take(index), rows=self.rows[index], dropped=None)

    def notes_on(self, group: str) -> list[str]:
        return [*self.notes, *filter(None, [self.own_notes.get(group.casefold())])]

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def refuse(self, name: str, bad: np.ndarray | pa.Array, problem: str, fix: str = "") -> None:
        """Raise an error that names the first row where `bad` holds, if there is one."""
        found = np.flatnonzero(np.asarray(bad) & self.kept)
        if not len(found):
            return
        first = found[self.rows[found].argmin()]
        cell = self.cells[name][first].as_py() if name in self.names else None
        value = "" if cell in (None, "") else f" ({str(cell)[:40]!r})"
        others = f", and in {len(found) - 1:,} more" if len(found) > 1 else ""
        raise InputError(f"{name!r} {problem} in {self.place(first)}{value}{others}. {fix}".strip())

    def refuse_missing(self, name: str, values: pa.Array) -> None:
        if values.null_count:
            spelt = name if name.isidentifier() else f'\\"{name}\\"'
            fix = f'If such rows are not decisions, give --where "{spelt} is not null".'
            self.refuse(name, values.is_null(), "has no value", fix)


def _matches(name: str, names: list[str]) -> list[str]:
    return [n for n in names if n == name] or [n for n in names if loose(n) == loose(name)]
