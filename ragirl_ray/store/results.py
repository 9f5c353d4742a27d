"""The results of either command: a table for people, and JSON that loses nothing."""

import csv
import io
import re
from collections.abc import Iterable

from pydantic import ValidationError

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Result, to_table
from ragirl_ray.store.folder import Folder, Location

RESULTS, ESTIMATES = "results.jsonl", "estimates.csv"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_results(location: Location, results: Iterable[Result]) -> None:
    folder, results = Folder(location), list(results)
    folder.write(RESULTS, "".join(f"{r.model_dump_json()}\n" for r in results).encode())
    table = to_table(results)
    folder.write(ESTIMATES, as_csv(table.column_names, map(dict.values, table.to_pylist())))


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


def as_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in (header, *rows))
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value):
        # A leading apostrophe stops a spreadsheet from running the text as a formula.
        return value if _NUMBER.fullmatch(value) else f"'{value}"
    return value
