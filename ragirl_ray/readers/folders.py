"""Several files as one table. Each is read once, or is named as left out."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ragirl_ray.errors import InputError
from ragirl_ray.readers.copies import find_copies, row_hashes
from ragirl_ray.readers.formats import has_header, is_table, stem_of
from ragirl_ray.readers.listing import Listing, natural
from ragirl_ray.readers.outputs import is_output
from ragirl_ray.readers.table import Part, Table, check_size, loose
from ragirl_ray.readers.values import is_number

MOST_NAMED = 20  # files in a note; run.json has them all
UNLIKE = "not tables of the log's columns"


def read_files(
    listing: Listing, read: Callable[[Path], Table], words: set[str], distinct: bool = False
) -> tuple[Table, tuple[Path, ...]]:
    """One table of the files that are alike, and those files.

    `words` may name its columns. Files that are known to be `distinct` are not compared.
    """
    left_out = listing.left_out | _links(listing)
    files = [path for path in listing.files if path not in left_out]
    tables, errors = _tables(listing, files, read, words)
    tables = _alike(tables, errors, words)
    left_out |= {p: "unreadable" if p in errors else UNLIKE for p in files if p not in tables}
    if not tables:
        others = "".join(f" {note}" for note in _left_out_notes(listing, left_out))
        raise InputError(f"There is no file or folder of tables at {listing.name}.{others}")
    own = [path for path, table in tables.items() if is_output(table, words)]
    left_out |= dict.fromkeys(own if len(own) < len(tables) else (), "ragirl's own output")
    tables = {path: table for path, table in tables.items() if path not in left_out}
    _check_formats(listing, tables)
    table, notes = _join(listing, tables), list[str]()
    if len(tables) > 1 and not distinct:
        told_apart = "file" in words and not any(part.find("file") for part in tables.values())
        copies, notes = find_copies(listing, _hashes(table, tables), told_apart)
        if copies:
            left_out |= copies
            table = _join(listing, tables := {p: t for p, t in tables.items() if p not in copies})
    if not distinct:
        table.note(f"Rows by file: {_some([f'{n} {rows:,}' for n, rows in table.sizes.items()])}.")
    table.notes.extend([*_left_out_notes(listing, left_out), *notes])
    table.sizes.update({listing.shown(path): 0 for path in sorted(left_out, key=natural)})
    return table, tuple(tables)


def _links(listing: Listing) -> dict[Path, str]:
    """The links to files that are listed under their own names too."""
    base = listing.base.resolve()
    own = {base / listing.shown(path): path for path in listing.files}
    targets = {path: own.get(Path(os.path.realpath(path)), path) for path in listing.files}
    return {p: f"a link to {listing.shown(real)}" for p, real in targets.items() if real != p}


def _tables(
    listing: Listing, files: list[Path], read: Callable[[Path], Table], words: set[str]
) -> tuple[dict[Path, Table], dict[Path, InputError]]:
    """A file of an unknown kind is tried only if it starts as the log should."""
    tables, errors, cells = {}, {}, 0
    for path in files:
        if not (is_table(path) or has_header(path, words) or len(files) == 1):
            continue
        try:
            tables[path] = table = read(path)
        except InputError as error:
            errors[path] = error
            continue
        check_size(listing.name, cells := cells + len(table) * len(table.names))
    return tables, errors


def _alike(
    tables: dict[Path, Table], errors: dict[Path, InputError], words: set[str]
) -> dict[Path, Table]:
    """The tables that belong to the log, by their headers.

    The main header has most of the columns that the user named, and then most rows. A table
    belongs if it shares over half of that header, or has all of three or more named columns.
    """
    headers = {path: frozenset(map(loose, table.names)) for path, table in tables.items()}
    rows: Counter[frozenset[str]] = Counter()
    for path, header in headers.items():
        rows[header] += 0 if is_output(tables[path], words) else len(tables[path])
    main = max(rows, key=lambda header: (len(header & words), rows[header]), default=frozenset())
    named = main & words
    alike = {
        path: tables[path]
        for path, header in headers.items()
        if 2 * len(header & main) > len(main) or (len(named) > 2 and named <= header)
    }
    suffixes = {path.suffix.lower() for path in alike}
    for path, error in errors.items():  # a README may be unreadable, but not a part of the log
        if not alike or path.suffix.lower() in suffixes:
            raise error
        if is_table(path) and named and has_header(path, set(named), every=True):
            raise error
    return alike


def _check_formats(listing: Listing, tables: dict[Path, Table]) -> None:
    firsts: dict[Path, Path] = {}
    for path in filter(is_table, tables):
        first = firsts.setdefault(path.with_name(stem_of(path) or path.name), path)
        if len(first.suffixes) == len(path.suffixes) and first != path:  # not one of them packed
            raise InputError(
                f"{listing.shown(first)} and {listing.shown(path)} are a table in two formats. "
                f"Choose one with a glob, such as '*{path.suffix}'."
            )


def _hashes(joined: Table, tables: dict[Path, Table]) -> dict[Path, np.ndarray]:
    """Each file's rows, by the columns that all have, and by the folders named key=value."""
    owners = Counter(name for table in tables.values() for name in set(map(loose, table.names)))
    names = joined.cells.column_names
    shared = [i for i, name in enumerate(names) if owners[loose(name)] == len(tables)]
    shared += [i for i, name in enumerate(names) if not owners[loose(name)] and name != "file"]
    ends = np.cumsum(list(map(len, tables.values())))
    hashes = row_hashes(joined.cells.select(shared)) if shared else np.arange(len(joined))
    return dict(zip(tables, np.split(hashes, ends[:-1]), strict=True))


def _left_out_notes(listing: Listing, left_out: dict[Path, str]) -> list[str]:
    """A sentence for each kind of reason."""
    kinds = defaultdict(list)
    for path in sorted(left_out, key=natural):
        if (why := left_out[path]).startswith(("a copy", "a link")):
            kinds["repeats"].append(f"{listing.shown(path)} ({why})")
        else:
            kinds[why].append(listing.shown(path))
    return [f"Left out, as {why}: {_some(names)}." for why, names in kinds.items()]


def _some(names: list[str]) -> str:
    more = f"; and {len(names) - MOST_NAMED:,} more, in run.json" if names[MOST_NAMED:] else ""
    return "; ".join(names[:MOST_NAMED]) + more


def _join(listing: Listing, tables: dict[Path, Table]) -> Table:
    unique = len({path.name for path in tables}) == len(tables)
    labels = [path.name if unique else listing.shown(path) for path in tables]
    parts = list(tables.values())
    *starts, end = np.cumsum([0, *(part.rows.max(initial=0) + 1 for part in parts)]).tolist()
    spelling: dict[str, str] = {}
    pieces, numeric = [], defaultdict[str, np.ndarray](lambda: np.zeros(end, bool))
    for label, start, (path, table) in zip(labels, starts, tables.items(), strict=True):
        cells = table.cells.select([i for i, n in enumerate(table.cells.column_names) if n])
        if len(set(map(loose, table.names))) == len(table.names):
            cells = cells.rename_columns([spelling.setdefault(loose(n), n) for n in table.names])
        for own, name, column in zip(table.names, cells.column_names, cells.columns, strict=True):
            if is_number(column) or own in table.numeric:
                numeric[name][start + table.rows] = is_number(column) or table.is_numeric(own)
        folders = (part.partition("=") for part in path.relative_to(listing.base).parts[:-1])
        extra = {key: unquote(value) for key, equals, value in folders if equals} | {"file": label}
        for key, value in extra.items():
            if not table.find(key):
                text = value.replace("__HIVE_DEFAULT_PARTITION__", "")
                codes = np.zeros(len(table), np.int32)
                cells = cells.append_column(key, pa.DictionaryArray.from_arrays(codes, [text]))
        pieces.append(cells)
    cells = _stack(listing.name, pieces).replace_schema_metadata(parts[0].cells.schema.metadata)
    return replace(
        parts[0],
        name=listing.name,
        cells=cells,
        rows=np.concatenate([part.rows + at for part, at in zip(parts, starts, strict=True)]),
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        numeric={name: mask for name, mask in numeric.items() if not _are_numbers(cells, name)},
        sizes={listing.shown(path): len(table) for path, table in tables.items()},
        files=tuple(map(Part, starts, labels, (part.separator for part in parts))),
    )


def _are_numbers(cells: pa.Table, name: str) -> bool:
    return is_number(cells[cells.column_names.index(name)])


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
