"""Delimited text to a table of text: the separator, the header's place and the rows' numbers."""

import csv
import io
import re
from itertools import islice
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ragirl_ray.errors import InputError
from ragirl_ray.readers.table import Table, loose
from ragirl_ray.spreadsheet import unguarded

HEADER_LINES = 100
# No possessive quantifiers: before Python 3.11.5, as on Debian 12, they can match wrongly.
QUOTED = r'(?<![^,;\t| \r\n])"(?:[^"]|""){0,2000}"(?![^,;\t| \r\n])'  # a whole cell
LINE = re.compile(rf'(?:[^"\r\n]+|{QUOTED}|")*(?:\r\n?|\n|$)')  # a row, line breaks and all
COUNTER = re.compile(r"trial|index|row|step|subj|person|partic|time|date|day|id$|^(t|n|nr|no)$")


def read_delimited(name: str, text: str, words: set[str]) -> Table:
    """The table under the line that holds most of the words."""
    _, separator, top = find_header(text, words)
    if separator == " ":  # aligned columns
        text = re.sub(r'(?m)("[^"]*")|^ +| +(?=[ \r\n]|$)', r"\1", text)
    lines = _head(text)
    head = [_split(line, separator) for line in lines]
    names, notes = head[top], _check_titles(name, head[:top], head[top])
    widths = [len(cells) for cells in head[top + 1 :] if any(cells)]
    if not widths and sum(map(len, lines)) == len(text):
        raise InputError(f"{name} has no rows of data.")
    # Some programs end the header with a separator, and others every row but the header.
    usual = max(widths, key=widths.count, default=len(names))
    width = max(usual, max((i + 1 for i, label in enumerate(names) if label), default=1))
    body = pa.py_buffer(text.encode()).slice(len("".join(lines[: top + 1]).encode()))
    columns, rows = _parse(name, body, separator, width, first_row=top + 2)
    like_r = separator in "\t " or all(line[:1] == '"' for line in lines[top + 1 : top + 3])
    if width == len(names) + 1 and _has_row_names(name, columns, names, words, like_r):
        names = ["", *names]
        notes.append("The header is a name short, so the first cells are row names, as R writes.")
    if any(map(_any, columns[len(names) :])):
        raise InputError(
            f"The rows of {name} have {width} cells, but its header names {len(names)}. "
            "Name every column, and quote cells that hold the separator."
        )
    cells = pa.table(columns[: len(names)], names=names[:width])
    blank, header = np.ones((2, len(rows)), bool)  # files joined end to end repeat their header
    for label, column in zip(cells.column_names, cells.columns, strict=True):
        blank &= pc.equal(column, "").to_numpy()
        header &= pc.equal(column, label).to_numpy()
    if (unwanted := blank | header).all():
        raise InputError(f"{name} has no rows of data.")
    cells = cells.filter(~unwanted) if unwanted.any() else cells
    return Table(name, cells, rows[~unwanted], separator, notes=notes)


def find_header(text: str, words: set[str]) -> tuple[tuple[int, ...], str, int]:
    """The merit, separator and number of the line that is most like a header."""

    def merit(separator: str, number: int) -> tuple[int, ...]:
        names = {loose(cell) for cell in _split(lines[number], separator) if cell}
        found = len(names & words)
        # A title has spaces too, so they separate only where nothing else does.
        plain = separator != " " and len(names) > 1 and found >= min(len(words), 2)
        return plain, found, len(names) > 1 and sum(map(_is_word, names)), -number

    lines = _head(text)
    return max(
        ((merit(s, n), s, n) for s in ",;\t| " for n in range(len(lines))), key=itemgetter(0)
    )


def _head(text: str) -> list[str]:
    return [line[0] for line in islice(LINE.finditer(text), HEADER_LINES)]


def _split(line: str, separator: str) -> list[str]:
    lines = io.StringIO(line[:100_000].strip("\r\n"), newline="")
    cells = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [unguarded(cell.strip()) for cell in next(cells, [])]


def _is_word(cell: str) -> bool:
    return any(character.isalpha() for character in cell)


def _any(column: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.not_equal(column, "")).as_py())


def _check_titles(file: str, titles: list[list[str]], names: list[str]) -> list[str]:
    """Lines above the header are left out, so none of them may be data."""
    for number, cells in enumerate(titles, 1):
        cells = [cell for cell in cells if cell]
        if len(cells) >= max(sum(map(bool, names)), 3) and not all(map(_is_word, cells)):
            raise InputError(
                f"Row {number} of {file} looks like data, but no header with the columns' names "
                "stands above it."
            )
    note = f"The header is row {len(titles) + 1}; the text above it is not read."
    return [note] if any(map(any, titles)) else []


def _has_row_names(
    file: str, columns: list[pa.ChunkedArray], names: list[str], words: set[str], like_r: bool
) -> bool:
    """Whether the cell that the header does not name is each row's first, and not its last."""
    first = columns[0].filter(pc.not_equal(columns[0], ""))
    if len(first.unique()) < len(first):
        return False
    if _any(columns[-1]):
        return like_r
    if loose(names[-1]) in words or not pc.all(pc.ascii_is_decimal(first)).as_py():
        return False
    if like_r == bool(COUNTER.search(loose(names[0]))):
        raise InputError(
            f"The rows of {file} have one cell more than its header. If their first cells are row "
            "names, start the header with a separator. If not, end it with one."
        )
    return like_r


def _parse(
    file: str, body: pa.Buffer, separator: str, width: int, first_row: int
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """Trimmed columns, and each row's number in the file."""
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
        columns = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"Cannot read {file}; is a quotation mark open? {error}") from None
        row = ragged[0]
        raise InputError(
            f"Row {first_row + row.number - 1} of {file} has {row.actual_columns} cells, "
            f"not {width}: {row.text[:60]!r}."
        ) from None
    rows = first_row + np.delete(np.arange(len(columns[0]) + len(blank)), blank)
    for i in range(width):  # so that only one column at a time is held twice
        columns[i] = _unguarded(pc.utf8_trim_whitespace(columns[i]))
    columns[0] = pc.utf8_ltrim(columns[0], "\ufeff")
    # A quote left open in a row's last cell swallows the rows below without a ragged row.
    whole_row = rf"[\r\n]([^\r\n{separator}]*[{separator}]){{{min(max(width - 1, 1), 999)}}}"
    if (found := pc.index(pc.match_substring_regex(columns[-1], whole_row), True).as_py()) >= 0:
        raise InputError(f"Row {rows[found]} of {file} opens a quotation mark that hides rows.")
    return columns, rows


def _unguarded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pa.chunked_array([list(map(unguarded, column.to_pylist()))], pa.string())
