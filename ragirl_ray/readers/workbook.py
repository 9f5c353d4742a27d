"""A spreadsheet's sheet as a table of text, in which numeric cells stay the numbers they are."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook, MergedCellsNotSupported

from ragirl_ray.errors import InputError
from ragirl_ray.readers.delimited import HEADER_LINES, find_header, read_delimited
from ragirl_ray.readers.table import Table, check_size

ROW = re.compile(rb'<(\w+:)?row\b(?:[^>]*?\br="(\d+)")?')
HEAD_BYTES = 1 << 23  # of a sheet's XML, in which its header is looked for


def read_workbook(name: str, data: bytes, words: set[str]) -> Table:
    """The sheet whose header has most of the words."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    title = _best_sheet(name, data, words) if book.sheet_names[1:] else book.sheet_names[0]
    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
    check_size(name, sheet.total_height * sheet.total_width)
    rows = sheet.to_python(skip_empty_area=False)
    _unmerge(rows, merged, header=find_header(_text(rows[:HEADER_LINES]), words)[2])
    table = read_delimited(name, _text(rows), words)
    if table.separator == ",":  # any other splits the cells of one column
        for label, cells in zip(table.cells.column_names, zip(*rows, strict=True), strict=False):
            table.numeric[label] = np.array([False, *(type(cell) is float for cell in cells)])
    if book.sheet_names[1:]:
        table.note(f"The table is the sheet {title!r}.")
    return table


def _text(rows: Iterable[list[Any]]) -> str:
    """As CSV. A spreadsheet keeps every number as a float, and shows 1.0 as 1."""
    shown = ([repr(x).removesuffix(".0") if type(x) is float else x for x in row] for row in rows)
    csv.writer(text := io.StringIO()).writerows(shown)
    return text.getvalue()


def _unmerge(rows: list[list[Any]], merged: list[tuple[Any, Any]], header: int) -> None:
    """Give each merged cell its range's value. Titles and names are not repeated sideways."""
    for (top, left), (bottom, right) in merged:
        for row in rows[top : bottom + 1]:
            for column in range(left, min((right if top > header else left) + 1, len(row))):
                row[column] = rows[top][left]


def _best_sheet(name: str, data: bytes, words: set[str]) -> str:
    book, merits = CalamineWorkbook.from_filelike(io.BytesIO(_heads(data))), {}
    for title in book.sheet_names:
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False, nrows=HEADER_LINES)
        merits[title] = find_header(_text(rows), words)[0][:2]
    best = [title for title, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise InputError(
            f"The sheets {best[0]!r} and {best[1]!r} of {name} could each be the table. "
            "Save the one that is meant as a file, or each as a file in one folder."
        )
    return best[0]


def _heads(data: bytes) -> bytes:
    """An .xlsx file with only the first rows of each sheet.

    calamine allocates the whole rectangle around a sheet's cells, so one stray cell far from the
    rest can take gigabytes.
    """
    if not data.startswith(b"PK"):
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as whole, io.BytesIO() as heads:
        with zipfile.ZipFile(heads, "w") as short:
            for member in whole.namelist():
                if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
                    short.writestr(member, _first_rows(whole.open(member).read(HEAD_BYTES)))
                else:
                    short.writestr(member, whole.read(member))
        return heads.getvalue()


def _first_rows(xml: bytes) -> bytes:
    rows = list(ROW.finditer(xml))
    late = [row for count, row in enumerate(rows, 1) if int(row[2] or count) > HEADER_LINES]
    if len(xml) == HEAD_BYTES:
        late += rows[-1:]
    return xml[: late[0].start()] + b"</%bsheetData>" % (late[0][1] or b"") if late else xml
