"""The results of either command: a table for people, and JSON that loses nothing."""

import csv
import io
from collections.abc import Iterable

import pyarrow as pa
from pydantic import ValidationError

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Result, people_table, to_table
from ragirl_ray.spreadsheet import guarded
from ragirl_ray.store.earlier import ESTIMATES, PEOPLE, RESULTS, publish, shelve_results
from ragirl_ray.store.folder import Folder, Location


def write_results(location: Location, results: Iterable[Result]) -> None:
    """Stored results that these would change or drop move to `earlier/`, whatever the cause."""
    folder, results = Folder(location), list(results)
    lines = [f"{result.model_dump_json()}\n".encode() for result in results]
    if not set((folder.read(RESULTS) or b"").splitlines(keepends=True)) <= set(lines):
        shelve_results(folder)
    files = {RESULTS: b"".join(lines), ESTIMATES: table_csv(to_table(results))}
    if len(people := people_table(results)):
        files[PEOPLE] = table_csv(people)
    publish(folder, files)


def read_results(location: Location) -> list[Result]:
    folder = Folder(location)
    if (data := folder.read(RESULTS)) is None:
        raise InputError(f"{folder.shown()} holds no results. Finish the run first.")
    try:
        return [Result.model_validate_json(line) for line in data.splitlines()]
    except ValidationError:
        raise InputError(
            f"{folder.shown(RESULTS)} is damaged. Run the command that made it again."
        ) from None


def table_csv(table: pa.Table) -> bytes:
    return as_csv(table.column_names, map(dict.values, table.to_pylist()))


def as_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in (header, *rows))
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return guarded(value) if isinstance(value, str) else value
