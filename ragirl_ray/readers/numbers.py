"""Numbers as people write them, with one decimal mark for a column of a file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ragirl_ray.errors import InputError
from ragirl_ray.readers.table import Decimal, Table

MARKS: dict[Decimal, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
MISSING = r"^(|na|n/a|nan|<na>|nat|null|(?-i:None)|#n/a|#[a-z/0]+[!?])$"
MISSING_NUMBER = r"^(\.+|-+|\?|none|missing)$"  # these may be labels in a column of text


def is_text(values: pa.Array) -> bool:
    return values.type in (pa.string(), pa.large_string(), pa.string_view())


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(text, pattern, ignore_case=True)
    return np.asarray(found.fill_null(False))


def text_of(table: Table, name: str, missing: str = MISSING) -> pa.Array:
    """A column as trimmed text in one Unicode form, with nulls where values are missing."""
    try:
        text = table.column(name).cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        kind = table.cells[name].type
        raise InputError(f"{name!r} holds {kind}, which is neither numbers nor text.") from None
    if not pc.all(pc.string_is_ascii(text)).as_py():
        from ftfy import fix_encoding  # for files that were joined from two encodings

        coded = text.dictionary_encode()
        mended = pa.array(map(fix_encoding, coded.dictionary.to_pylist()), pa.string())
        text = pc.utf8_normalize(mended, "NFKC").take(coded.indices)
    text = pc.utf8_trim(text, " \t\r\n\0")
    return pc.if_else(matches(text, missing), None, text)


def parse_numbers(table: Table, name: str) -> tuple[pa.Array, np.ndarray]:
    """A text column's numbers, and a mask of the cells that hold something else."""
    if (numbers := _as_programs_write(table, name)) is not None:
        return numbers, np.zeros(len(numbers), bool)
    text = text_of(table, name)
    if not matches(text, r"\d").any():
        return pa.nulls(len(text), pa.float64()), np.asarray(text.is_valid())
    text = _tidy(text)
    commas = _decimal_commas(table, name, text)
    plain, valid = pa.nulls(len(text), pa.string()), np.zeros(len(text), bool)
    for mark, rows in zip(MARKS, (~commas, commas), strict=True):
        if rows.any():
            point, thousands = MARKS[mark]
            valid |= (rows := rows & matches(text, _pattern(mark)))
            written = pc.replace_substring(pc.replace_substring(text, thousands, ""), point, ".")
            plain = pc.if_else(rows, written, plain)
    if any(table.parts[file].separator != ";" for file in np.unique(table.owners[commas & valid])):
        table.note(f"The commas in {name!r} are read as decimal marks.")
    text, other = plain, np.asarray(text.is_valid()) & ~valid
    whole = matches(text, r"^-?\d{1,18}$").sum() == valid.sum()
    return text.cast(pa.int64() if whole else pa.float64()), other


def _pattern(mark: Decimal) -> str:
    point, thousands = MARKS[mark]
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    return rf"^[-+]?({whole}([{point}]\d*)?|[{point}]\d+)(e[-+]?\d+)?$"


def _as_programs_write(table: Table, name: str) -> pa.Array | None:
    """A direct cast, for plain finite numbers: integers, or decimals with a clear point."""
    column = table.cells[name]
    if not is_text(column):
        return None
    if matches(column[:1000].cast(pa.string()), r"^-?\d+$").all():
        kind = pa.int64()
    elif table.decimal != "comma" and _heads_show_points(table, name):
        kind = pa.float64()
    else:
        return None
    try:
        numbers = column.cast(kind).combine_chunks()
    except pa.ArrowInvalid:
        return None
    return numbers if pc.all(pc.is_finite(numbers)).as_py() else None


def _heads_show_points(table: Table, name: str) -> bool:
    starts = np.array([part.start for part in table.parts])
    heads = np.flatnonzero(table.rows - starts[table.owners] < max(1000 // len(starts), 50))
    shown = _shown(table.cells[name].take(heads).cast(pa.string()))[0]
    return len(np.unique(table.owners[heads][shown])) == len(starts)


def _tidy(text: pa.Array) -> pa.Array:
    """Without currency signs or spaces between thousands, and with an ordinary minus sign."""
    if not matches(text, r"[^-\w.,]|-$").any():
        return text
    if matches(text.drop_null(), r"^\(\d+,\d+\)$").all():
        return text  # coordinates, not an accountant's negative numbers
    if matches(text.drop_null(), r"%\)?$|^[^1-9]*$").all():  # among plain numbers, 5 may be 5%
        text = pc.replace_substring_regex(text, r"^\((.*?) ?%\)$", r"-\1%")
        text = pc.replace_substring_regex(text, " ?%$", "e-2")
    for pattern, replacement in (
        (r'^"(.*)"$', r"\1"),
        (r"[−–]", "-"),
        (r" ?[$€£¥] ?", ""),
        (r"[ '’](\d{3})\b", r"\1"),
        (r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _shown(text: pa.Array) -> np.ndarray:
    """[mark, row]: whether the cell is a number with that decimal mark alone."""
    point, comma = (matches(text, _pattern(mark)) for mark in MARKS)
    return np.array([point & ~comma, comma & ~point])


def _by_file(table: Table, cells: np.ndarray) -> np.ndarray:
    """[file]: how many of these rows it has."""
    return np.bincount(table.owners[cells], minlength=len(table.parts))


def _evidence(table: Table, name: str, text: pa.Array) -> np.ndarray:
    """[mark, file]: how many cells of text are numbers under that decimal mark alone."""
    return np.array([_by_file(table, rows & ~table.is_numeric(name)) for rows in _shown(text)])


def _decimal_commas(table: Table, name: str, text: pa.Array) -> np.ndarray:
    """[row]: whether its decimal mark is a comma. Each file is judged by itself."""
    typed, separators = ~table.is_numeric(name), np.array([p.separator for p in table.parts])
    if table.decimal and len(set(separators)) == 1:
        return typed & (table.decimal == "comma")
    points, commas = _evidence(table, name, text)
    unclear = matches(text, _pattern("point")) & matches(text, "[.,]") & table.kept & typed
    is_comma, is_open = commas > points, (points + commas == 0) & (_by_file(table, unclear) > 0)
    if is_open.any():
        columns = zip(table.cells.column_names, table.cells.columns, strict=True)
        others = (_evidence(table, n, _tidy(c.cast(pa.string()))) for n, c in columns if is_text(c))
        point, comma = sum(others, np.zeros((2, len(separators)))) > 0
        shows_comma = comma & ~point & (separators != ",")
        # With no sign either way, 1.234 is a decimal, but not where decimal commas are usual.
        usual = (separators == ";") | np.isin(separators, separators[is_comma | shows_comma])
        unsigned = ~point & ~comma & ~usual & (_by_file(table, matches(text, ",")) == 0)
        if table.decimal:  # with mixed separators, --decimal decides only the unclear files
            unsigned &= separators == ","
        is_comma |= is_open & shows_comma
        is_open &= ~(shows_comma | (point & ~comma) | unsigned)
    if is_open.any() and not table.decimal:
        first = int((unclear & is_open[table.owners]).argmax())
        raise InputError(
            f"{name!r} is ambiguous in {table.place(first)}: the mark in "
            f"{text[first].as_py()!r} may start decimals or group thousands. "
            "For a log, give --decimal point or --decimal comma; else save it without grouping."
        )
    return typed & np.where(is_open, table.decimal == "comma", is_comma)[table.owners]
