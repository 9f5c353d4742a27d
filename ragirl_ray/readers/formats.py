"""One file as a table. Libraries read the format, the compression and the text."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
from bs4 import UnicodeDammit

from ragirl_ray.errors import InputError
from ragirl_ray.readers.arrays import from_arrow, from_frame
from ragirl_ray.readers.delimited import find_header, read_delimited
from ragirl_ray.readers.table import Table, check_size, loose
from ragirl_ray.readers.workbook import read_workbook

MOST_BYTES = 2_000_000_000
HEAD_BYTES = 1 << 16
PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
PARQUET = (".parquet", ".pq", ".parq")
ARROW = (".feather", ".arrow", ".arrows", ".ipc")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".json", ".jsonl", ".ndjson")
TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
TABLES = (".dta", ".npz", ".zip", *TEXT, *PARQUET, *ARROW, *WORKBOOKS, *JSON)
UNREAD = (".pkl", ".pickle", ".npy", ".pt", ".mat", ".rds", ".rda", ".rdata", ".sav", ".h5")


def read_file(path: Path, words: set[str], encoding: str | None = None) -> Table:
    """`words` may name its columns, and so show where the header is."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the table to one first.")
    try:
        return _read(path, words, encoding)
    except (InputError, MemoryError):
        raise
    except UnicodeError as error:
        raise InputError(f"{path.name} is not in the --encoding given: {error}.") from None
    except Exception as error:  # each library has its own kinds, for a file that is damaged
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def is_table(path: Path) -> bool:
    """Whether its name says that it is one."""
    return _unpacked_name(path).suffix.lower() in TABLES


def stem_of(path: Path) -> str:
    """Its name without the format and the packing: sub01 of sub01.csv.gz."""
    while path.suffix.lower() in (*TABLES, *PACKED):
        path = path.with_suffix("")
    return path.name


def has_header(path: Path, words: set[str], every: bool = False) -> bool:
    """Whether it starts as a table of text with some of the words as names, or with every one."""
    with suppress(OSError, EOFError, lzma.LZMAError):
        if path.is_file():  # a pipe would block
            with PACKED.get(path.suffix.lower(), open)(path, "rb") as file:
                text = file.read(HEAD_BYTES).replace(b"\0", b"").decode(errors="ignore")
            if _unpacked_name(path).suffix.lower() in JSON:  # records repeat their keys
                keys = Counter(map(loose, re.findall(r'"([^"]+)"\s*:', text)))
                return all(keys[word] > 1 for word in words)
            plain, found, *_ = find_header(text.removeprefix("\ufeff"), words)[0]
            return found == len(words) if every else bool(plain) or found > 1
    return False


def _unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in PACKED else path


def _read(path: Path, words: set[str], encoding: str | None) -> Table:
    name = path.name
    if path.suffix.lower() in PARQUET:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_size(name, file.metadata.num_rows * file.metadata.num_columns)
            return from_arrow(name, file.read())
    suffix, data = _unpacked(path)
    if suffix in UNREAD:
        raise InputError(f"{suffix} files are not read. Save {name} as CSV or Parquet.")
    if suffix in ARROW and data.startswith((b"ARROW1", b"FEA1")):
        return from_arrow(name, pyarrow.feather.read_table(pa.BufferReader(data)))
    if suffix in ARROW:
        return from_arrow(name, pa.ipc.open_stream(data).read_all())
    if suffix in WORKBOOKS:
        return read_workbook(name, data, words)
    if suffix == ".dta":
        return _stata(name, data)
    text, notes = _decoded(name, data, encoding)
    del data
    table = _records(name, text, suffix) if suffix in JSON else read_delimited(name, text, words)
    table.notes.extend(notes)
    return table


def _unpacked(path: Path) -> tuple[str, bytes]:
    """The format's suffix and its bytes, read in pieces so that the limit reserves no memory."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        archive = zipfile.ZipFile(path)
        names = [n for n in archive.namelist() if n[-1] != "/" and Path(n).name[0] != "."]
        if len(names) != 1:
            raise InputError(f"{path.name} holds {len(names)} files. Unpack it into a folder.")
        inner, stream = names[0], archive.open(names[0])
    else:
        inner = _unpacked_name(path).name
        stream = PACKED.get(suffix, open)(path, "rb")
    with stream, io.BytesIO() as data:
        while piece := stream.read(1 << 24):
            data.write(piece)
            if max(data.tell(), path.stat().st_size) > MOST_BYTES:
                raise InputError(f"{path.name} holds more than 2 GB. Save it as Parquet.")
        return Path(inner).suffix.lower(), data.getvalue()


def _decoded(name: str, data: bytes, encoding: str | None) -> tuple[str, list[str]]:
    if encoding:
        return data.decode(encoding).removeprefix("\ufeff"), []
    read = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text, used = read.unicode_markup, read.original_encoding or "utf-8"
    if text is None or "\0" in text[:200].partition("\n")[0]:
        raise InputError(f"{name} is not text, or is text that needs --encoding.")
    note = f"The text is read as {used}. If its labels look garbled, give --encoding."
    return text, [] if used.startswith("utf") else [note]


def _records(name: str, text: str, suffix: str) -> Table:
    """A JSON list of records, a mapping of columns, or one record on each line."""
    import pandas as pd

    try:
        found = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        found = [json.loads(line) for line in re.split("[\r\n]", text) if line.strip()]
    if isinstance(found, dict):
        columns = suffix == ".json" and any(isinstance(x, list | dict) for x in found.values())
        found = found if columns else [found]
    return from_frame(pd.DataFrame(found, dtype=object), name)


def _stata(name: str, data: bytes) -> Table:
    """With value labels as the values. pandas would refuse two codes that share a label."""
    import pandas as pd

    reader: Any = pd.read_stata(io.BytesIO(data), iterator=True)
    with reader:
        frame = reader.read(convert_categoricals=False, preserve_dtypes=False)
        known = reader.value_labels()
        for column, labelled in zip(frame.columns, reader._lbllist, strict=True):
            if labels := known.get(labelled):
                codes = frame[column].astype(object)
                frame[column] = codes.map(labels).astype(object).fillna(codes)
    return from_frame(frame, name)
