"""Whatever the user calls a log, opened as tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ragirl_ray.errors import InputError
from ragirl_ray.paths import expanded
from ragirl_ray.readers.arrays import from_arrow, from_frame, from_mapping
from ragirl_ray.readers.arrays_file import read_npz
from ragirl_ray.readers.columns import Columns
from ragirl_ray.readers.folders import read_files
from ragirl_ray.readers.formats import read_file
from ragirl_ray.readers.listing import Listing
from ragirl_ray.readers.minari_folder import data_folder, read_minari
from ragirl_ray.readers.rllib_folder import read_rllib, recorded
from ragirl_ray.readers.sweep_episodes import expert_folders
from ragirl_ray.readers.table import Table, loose

DEFAULTS = {  # arrays that are named after their parts need no options
    "episode": ("episode",),
    "step": ("step",),
    "observe": ("observations", "obs"),
    "action": ("actions",),
    "feature": ("features", "rewards"),
    "cut_off": ("cut_off",),
}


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
        yield from _open_path(expanded(source), columns)
    elif (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(p, str | Path) for p in source)
    ):
        yield _files(Listing.listed(source), columns)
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
            "A log is a path, a list of paths, a DataFrame, an Arrow table, a mapping of names "
            f"to arrays or Episodes, not {type(source).__name__}."
        )


def _open_path(path: Path, columns: Columns) -> Iterator[Source]:
    if not path.exists():
        yield _files(Listing.under(path), columns)
    elif folder := data_folder(path):
        table, defaults = read_minari(folder)
        yield Source(table, Listing.under(folder).files, defaults, observed_first=True)
    elif path.is_dir() and (experts := expert_folders(path)):
        for expert in experts:
            shards = replace(Listing.under(expert / "**/*.parquet"), name=expert.name)
            source = _files(shards, columns, distinct=True)
            yield replace(source, expert=unquote(expert.name.removeprefix("expert=")))
    elif path.is_dir():
        yield _files(Listing.under(path), columns)
    elif recorded([path]):
        yield _files(Listing.listed([path]), columns)
    else:
        table = _read(path, columns)
        yield _arrays(table, (path,)) if path.suffix.lower() == ".npz" else Source(table, (path,))


def _files(listing: Listing, columns: Columns, distinct: bool = False) -> Source:
    if files := recorded(listing.files):
        table, defaults = read_rllib(listing.name, files)
        return Source(table, files, defaults, observed_first=True)
    return Source(*read_files(listing, lambda path: _read(path, columns), columns.words, distinct))


def _read(path: Path, columns: Columns) -> Table:
    if path.suffix.lower() != ".npz":
        return read_file(path, columns.words, columns.encoding)
    arrays = read_npz(path)
    wanted = columns.words | {loose(n) for names in DEFAULTS.values() for n in names} | {"lengths"}
    wanted |= {word.rstrip("0123456789") for word in wanted}  # x_0 is a column of x
    used = {name: arrays[name] for name in arrays if loose(name) in wanted}
    unused = [name for name in arrays if name not in used]
    return from_mapping(path.name, used, columns, unused)


def _arrays(table: Table, files: tuple[Path, ...] = ()) -> Source:
    found: dict[str, Any] = {
        part: next((name for name in names if name in (*table.names, *table.vectors)), None)
        for part, names in DEFAULTS.items()
    }
    return Source(table, files, Columns(**found))
