"""The files of a folder or a glob, read as one table."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ragirl_ray.errors import InputError
from ragirl_ray.readers.table import Table, check_size, loose


def natural(path: Path) -> str:
    """Sorts part-2 before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def visible(paths: list[Path], base: Path) -> tuple[Path, ...]:
    """The files in order. Writers mark their own with a leading `.`, `_` or `~$`."""
    return tuple(
        path
        for path in sorted(paths, key=natural)
        if path.is_file()
        and not any(part.startswith((".", "_", "~$")) for part in path.relative_to(base).parts)
    )


def read_files(
    name: str, base: Path, files: tuple[Path, ...], read: Callable[[Path], Table], words: set[str]
) -> tuple[Table, tuple[Path, ...]]:
    """One table of the files that are alike, and those files. `words` may name its columns."""
    tables, errors, cells = {}, {}, 0
    for path in files:
        try:
            tables[path] = table = read(path)
        except InputError as error:
            errors[path] = error
            continue
        check_size(name, cells := cells + len(table) * len(table.names))
    tables = _alike(tables, words)
    for path, failure in errors.items():  # a README may be unreadable, but not a part of the log
        if not tables or any(path.suffix == other.suffix for other in tables):
            raise failure
    if len({path.with_suffix("") for path in tables}) < len(tables):
        raise InputError(f"{name} holds a table in two formats. Choose one with a glob: '*.csv'.")
    table = _join(name, base, tables)
    if others := [str(path.relative_to(base)) for path in files if path not in tables]:
        table.note(f"Left out, as not tables of the log's columns: {', '.join(others)[:300]}.")
    return table, tuple(tables)


def _alike(tables: dict[Path, Table], words: set[str]) -> dict[Path, Table]:
    """The tables with over half the columns of the main kind, or all those that the user named."""
    headers = {path: frozenset(map(loose, table.names)) for path, table in tables.items()}
    rows: Counter[frozenset[str]] = Counter()
    for path, header in headers.items():
        rows[header] += len(tables[path])
    main = max(rows, key=lambda header: (len(header & words), rows[header]), default=frozenset())
    named = main & words
    return {
        path: tables[path]
        for path, header in headers.items()
        if 2 * len(header & main) > len(main) or (len(named) > 2 and named <= header)
    }


def _join(name: str, base: Path, tables: dict[Path, Table]) -> Table:
    unique = len({path.name for path in tables}) == len(tables)
    labels = [path.name if unique else path.relative_to(base).as_posix() for path in tables]
    spelling: dict[str, str] = {}
    pieces = []
    for label, (path, table) in zip(labels, tables.items(), strict=True):
        folders = (part.partition("=") for part in path.relative_to(base).parts[:-1])
        extra = {key: unquote(value) for key, equals, value in folders if equals} | {"file": label}
        cells = table.cells.select([i for i, n in enumerate(table.cells.column_names) if n])
        if len(set(map(loose, table.names))) == len(table.names):
            cells = cells.rename_columns([spelling.setdefault(loose(n), n) for n in table.names])
        for key, value in extra.items():
            if not table.find(key):
                text = value.replace("__HIVE_DEFAULT_PARTITION__", "")
                codes = np.zeros(len(table), np.int8)
                cells = cells.append_column(key, pa.DictionaryArray.from_arrays(codes, [text]))
        pieces.append(cells)
    parts = list(tables.values())
    offsets = np.cumsum([0, *(part.rows.max(initial=0) + 1 for part in parts[:-1])])
    return replace(
        parts[0],
        name=name,
        cells=_stack(name, pieces).replace_schema_metadata(parts[0].cells.schema.metadata),
        rows=np.concatenate([part.rows + at for part, at in zip(parts, offsets, strict=True)]),
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        sizes=dict(zip(labels, map(len, parts), strict=True)),
        files=tuple(zip(offsets.tolist(), labels, strict=True)),
    )


def _stack(name: str, pieces: list[pa.Table]) -> pa.Table:
    """Numbers take the widest of their types; if text meets numbers, all is read as text."""
    try:
        try:
            return pa.concat_tables(pieces, promote_options="permissive")
        except pa.ArrowTypeError:
            text = [p.cast(pa.schema((n, pa.string()) for n in p.column_names)) for p in pieces]
            return pa.concat_tables(text, promote_options="default")
    except pa.ArrowException as error:
        raise InputError(f"The files of {name} do not form one table: {error}") from None
