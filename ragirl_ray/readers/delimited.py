"""Text files to tables of text: the separator, the header's place and the rows' numbers."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4 import UnicodeDammit

from ragirl_ray.errors import InputError
from ragirl_ray.readers.table import Table, loose

MOST_BYTES = 2_000_000_000
HEADER_LINES = 100
SEPARATORS = ",;\t|"
ENCODINGS = ["utf-8", "windows-1252"]  # for files without a byte-order mark
LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|$)")


def read_delimited(path: Path, expected: Iterable[str]) -> Table:
    """The table under the line that holds most of the expected names."""
    data = _utf8(path)
    lines = [line[0] for _, line in zip(range(HEADER_LINES), LINE.finditer(data), strict=False)]
    separator, top = _find_header(lines, {loose(name) for name in expected})
    head = [_split(line, separator) for line in lines]
    names = head[top]
    notes = _check_titles(path.name, head[:top], names)

    widths = [len(cells) for cells in head[top + 1 :] if any(cells)]
    if not widths and sum(map(len, lines)) == len(data):
        raise InputError(f"{path.name} has no rows of data.")
    # Some programs end the header with a separator, and others every row but the header.
    usual = max(widths, key=widths.count, default=len(names))
    width = max(usual, max((i + 1 for i, name in enumerate(names) if name), default=1))
    body = pa.py_buffer(data).slice(sum(map(len, lines[: top + 1])))
    columns, rows = _parse(path.name, body, separator, width, first_row=top + 2)
    if any(pc.any(pc.not_equal(extra, "")).as_py() for extra in columns[len(names) :]):
        raise InputError(
            f"The rows of {path.name} have {width} cells, but its header names {len(names)}. "
            "Name every column, and quote cells that hold the separator."
        )
    cells = pa.table(columns[: len(names)], names=names[:width])
    return Table(path.name, cells, rows, separator, notes=notes)


def _utf8(path: Path) -> bytes:
    too_large = InputError(f"{path.name} holds more than 2 GB of text. Save it as Parquet.")
    try:
        if path.stat().st_size > MOST_BYTES:
            raise too_large
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None
    if len(data) > MOST_BYTES:
        raise too_large
    text = UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup
    if text is None or "\0" in text[:200].partition("\n")[0]:
        raise InputError(
            f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8."
        )
    return text.encode()


def _split(line: bytes, separator: str) -> list[str]:
    text = line[:100_000].decode(errors="ignore").strip("\r\n")
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_header(lines: list[bytes], expected: set[str]) -> tuple[str, int]:
    def merit(candidate: tuple[str, int]) -> tuple[int, int, int]:
        separator, number = candidate
        names = {loose(cell) for cell in _split(lines[number], separator) if cell}
        return len(names & expected), sum(map(_is_word, names)), -number

    return max(((s, number) for s in SEPARATORS for number in range(len(lines))), key=merit)


def _is_word(cell: str) -> bool:
    return any(character.isalpha() for character in cell)


def _check_titles(file: str, titles: list[list[str]], names: list[str]) -> list[str]:
    """Lines above the header are left out, so none of them may be data."""
    filled = [number for number, cells in enumerate(titles, 1) if any(cells)]
    for number in filled:
        cells = [cell for cell in titles[number - 1] if cell]
        if len(cells) >= max(sum(map(bool, names)), 3) and not all(map(_is_word, cells)):
            raise InputError(
                f"Row {number} of {file} looks like data, but no header with the columns' names "
                "stands above it."
            )
    return (
        [f"The header is row {len(titles) + 1}; the text above it is not read."] if filled else []
    )


def _parse(
    file: str, body: pa.Buffer, separator: str, width: int, first_row: int
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """Trimmed columns without their blank rows, and each remaining row's number in the file."""
    blank: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    names = [str(i) for i in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"Cannot read {file}; is a quotation mark open? {error}") from None
        row = ragged[0]
        raise InputError(
            f"Row {first_row + row.number - 1} of {file} has {row.actual_columns} cells, "
            f"not {width}: {row.text[:60]!r}."
        ) from None
    rows = first_row + np.delete(np.arange(len(table) + len(blank)), blank)
    columns = table.columns
    del table  # so that only one column at a time is held twice
    for i in range(width):
        columns[i] = pc.utf8_trim_whitespace(columns[i])
    _check_quotes(file, columns[-1], rows, separator, width)
    filled = np.logical_or.reduce([pc.not_equal(column, "").to_numpy() for column in columns])
    if not filled.any():
        raise InputError(f"{file} has no rows of data.")
    return (columns, rows) if filled.all() else ([c.filter(filled) for c in columns], rows[filled])


def _check_quotes(
    file: str, last: pa.ChunkedArray, rows: np.ndarray, separator: str, width: int
) -> None:
    """A quote left open in a row's last cell swallows the rows below without a ragged row."""
    whole_row = rf"[\r\n]([^\r\n{separator}]*[{separator}]){{{max(width - 1, 1)}}}"
    if (found := pc.index(pc.match_substring_regex(last, whole_row), True).as_py()) >= 0:
        raise InputError(f"Row {rows[found]} of {file} opens a quotation mark that hides rows.")
