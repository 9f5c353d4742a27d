"""Whatever the user calls a log, opened as tables."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from ragirl_ray.errors import InputError
from ragirl_ray.readers.arrays import from_arrow, from_frame, from_mapping
from ragirl_ray.readers.arrays_file import read_npz
from ragirl_ray.readers.columns import Columns
from ragirl_ray.readers.delimited import read_delimited
from ragirl_ray.readers.minari_folder import data_folder, read_minari
from ragirl_ray.readers.sweep_episodes import expert_folders
from ragirl_ray.readers.table import Table, check_size

PARQUET = (".parquet", ".pq", ".parq")
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".pkl", ".pickle", ".npy", ".zip")


@dataclass(frozen=True)
class Source:
    table: Table
    files: tuple[Path, ...] = ()
    defaults: Columns = Columns()
    expert: str | None = None
    observed_first: bool = False  # the format puts the default observations before the action


def open_source(source: Any, columns: Columns) -> Iterator[Source]:
    """One table, or one for each expert of a sweep."""
    if isinstance(source, str | Path):
        yield from _open_path(Path(source).expanduser(), columns)
    elif isinstance(source, Mapping):
        yield _arrays(from_mapping("the arrays", source, columns))
    elif hasattr(source, "reset_index") and hasattr(source, "columns"):
        yield Source(from_frame(source))
    elif hasattr(source, "__arrow_c_stream__"):
        yield Source(from_arrow("the table", pa.table(source)))
    elif isinstance(source, np.ndarray) and source.dtype.names:
        yield from open_source({name: source[name] for name in source.dtype.names}, columns)
    else:
        raise InputError(
            "A log is a path, a DataFrame, an Arrow table, a mapping of names to arrays or "
            f"Episodes, not {type(source).__name__}."
        )


def hash_files(files: list[Path]) -> str:
    """One file's SHA-256, or that of several files' digests in order."""
    digests = []
    for path in files:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests[0] if len(files) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def _open_path(path: Path, columns: Columns) -> Iterator[Source]:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if folder := data_folder(path):
        table, defaults = read_minari(folder)
        yield Source(table, _files(folder), defaults, observed_first=True)
    elif path.is_dir() and (experts := expert_folders(path)):
        for expert in experts:
            table, files = _parquet(expert)
            yield Source(table, files, expert=unquote(expert.name.removeprefix("expert=")))
    elif path.is_dir() or suffix in PARQUET:
        yield Source(*_parquet(path))
    elif suffix == ".npz":
        yield _arrays(from_mapping(path.name, read_npz(path), columns), (path,))
    elif suffix in OTHER_FORMATS:
        raise InputError(f"{suffix} files are not read. Save {path.name} as CSV or Parquet.")
    elif not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the log to one first.")
    else:
        words = [word for spec in columns.mentioned for word in (spec, *re.findall(r"\w+", spec))]
        yield Source(read_delimited(path, words), (path,))


def _files(folder: Path) -> tuple[Path, ...]:
    """Writers mark unfinished files and their own notes with a leading dot or underscore."""
    return tuple(
        path
        for path in sorted(folder.rglob("*"), key=_natural)
        if path.is_file() and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    )


def _natural(path: Path) -> str:
    """Sorts part-2 before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _parquet(path: Path) -> tuple[Table, tuple[Path, ...]]:
    files = (
        tuple(f for f in _files(path) if f.suffix.lower() in PARQUET) if path.is_dir() else (path,)
    )
    if not files:
        raise InputError(f"{path} holds no Parquet files, sweep episodes or Minari dataset.")
    paths = [str(file.absolute()) for file in files]
    base = str((path if path.is_dir() else path.parent).absolute())
    try:
        options = {"partitioning": "hive", "partition_base_dir": base}
        dataset = ds.dataset(paths, **options)
        # A dataset would otherwise force every file into the first one's types.
        schemas = [dataset.schema, *(part.physical_schema for part in dataset.get_fragments())]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        check_size(path.name, dataset.count_rows() * len(schema))
        cells = ds.dataset(paths, schema, **options).to_table()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None
    return from_arrow(path.name, cells), files


def _arrays(table: Table, files: tuple[Path, ...] = ()) -> Source:
    """Arrays that are named after their parts need no options."""

    def first(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in names if name in (*table.names, *table.vectors))[:1]

    defaults = Columns(
        episode=first(["episode"]),
        observe=first(["observations"]),
        action=first(["actions"]),
        feature=first(["features", "rewards"]),
        step=next(iter(first(["step"])), None),
        cut_off=next(iter(first(["cut_off"])), None),
    )
    return Source(table, files, defaults)
