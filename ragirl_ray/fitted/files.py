"""The one file that `predict` or `simulate` writes."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ragirl_ray.errors import InputError
from ragirl_ray.readers.listing import files_of
from ragirl_ray.store.folder import Folder
from ragirl_ray.store.record import is_run
from ragirl_ray.store.results import as_csv

FORMATS = (".csv", ".parquet")


def check_file(out: str, logs: Iterable[str]) -> None:
    """Refuse a file that may not be replaced even with --overwrite."""
    if not out.lower().endswith(FORMATS):
        raise InputError(f"Give --out a file name that ends in {' or '.join(FORMATS)}.")
    folder, name = _place(out)
    if not folder.exists(name):
        return
    for log in logs if folder.local else ():
        if any(map(Path(folder.path(name)).samefile, files_of(log))):
            raise InputError(f"{out} is the log itself, or a part of it. Give --out another name.")
    if run := next(filter(is_run, folder.upwards()), None):
        raise InputError(
            f"{folder.shown(name)} is in the folder of a ragirl run, {run.shown()}, where no file "
            "is replaced. Give --out another name."
        )


def write_file(out: str, table: pa.Table, overwrite: bool) -> str:
    """Returns its address, for people to read."""
    if out.lower().endswith(".parquet"):
        pq.write_table(table, sink := pa.BufferOutputStream())
        data = sink.getvalue().to_pybytes()
    else:
        parts = ([c.to_pylist() for c in part.columns] for part in table.to_batches(50_000))
        data = as_csv(table.column_names, (row for p in parts for row in zip(*p, strict=True)))
    folder, name = _place(out)
    try:
        if not overwrite and folder.read(name) not in (None, b"", data):
            raise InputError(f"{folder.shown(name)} exists. Give --out a new name, or --overwrite.")
        folder.write(name, data)
    except OSError as error:
        raise InputError(f"Cannot write {folder.shown(name)}: {error}") from None
    return folder.shown(name)


def _place(out: str) -> tuple[Folder, str]:
    """The file's folder and name, once links are followed."""
    above, _, name = Folder(out).location.rpartition("/")
    return Folder(f"{above}/"), name
