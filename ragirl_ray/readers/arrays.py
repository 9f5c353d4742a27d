"""DataFrames, Arrow tables and NumPy arrays as one flat table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ragirl_ray.errors import InputError
from ragirl_ray.readers.columns import Columns
from ragirl_ray.readers.table import Table, check_size, loose


def from_arrow(name: str, cells: pa.Table) -> Table:
    """Lists of one length become `name_0`, `name_1`, ..., and structs `name_field`."""
    if not len(cells):
        raise InputError(f"There are no rows of data in {name}.")
    check_size(name, len(cells) * cells.num_columns)
    flat, vectors = [], {}
    for label, column in zip(cells.column_names, cells.columns, strict=True):
        parts = list(_flatten(label, column))
        flat += parts
        if [part for part, _ in parts] != [label]:
            vectors[label] = [part for part, _ in parts]
    names = [part for part, _ in flat]
    table = pa.table([values for _, values in flat], names, metadata=cells.schema.metadata)
    return Table(name, table, np.arange(len(cells)), vectors=vectors)


def _flatten(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    kind = column.type
    if pa.types.is_dictionary(kind):
        yield name, pa.chunked_array([chunk.dictionary_decode() for chunk in column.chunks])
    elif pa.types.is_struct(kind):
        for member, values in zip(kind, column.flatten(), strict=True):
            yield from _flatten(f"{name}_{member.name}", values)
    elif (
        isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        and len(sizes := pc.list_value_length(column).unique().drop_null()) == 1
    ):
        for i in range(sizes[0].as_py()):
            yield from _flatten(f"{name}_{i}", pc.list_element(column, i))
    else:
        yield name, column


def from_frame(frame: Any, name: str = "the DataFrame") -> Table:
    """A pandas DataFrame, with the named levels of its index as columns."""
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    columns = [_arrow(values) for _, values in frame.items()]
    table = from_arrow(name, pa.table(columns, list(map(str, frame.columns))))
    for (label, values), column in zip(frame.items(), columns, strict=True):
        if values.dtype == object and column.type == pa.string():
            table.numeric[str(label)] = np.array([isinstance(cell, float) for cell in values])
    return table


def _arrow(values: Any) -> pa.Array:
    """Mixed objects, periods and intervals become text, and are read as a file's text is."""
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(values, from_pandas=True)
        if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return array
    return pa.array([None if value is None else str(value) for value in values])


def from_mapping(
    name: str, source: Mapping[str, Any], columns: Columns, unopened: Sequence[str] = ()
) -> Table:
    """Arrays of [row, ...], or of [episode, step, ...] where no array names the episodes."""
    arrays = {str(key): _array(str(key), values) for key, values in source.items()}
    named = {key.lower() for key in arrays} & {"episode"} or set(columns.episode) - {"episode"}
    blocks = {values.shape[:2] for values in arrays.values() if values.ndim > 1}
    # An action or reward per row, beside a matrix of observations, is a table that lacks --episode.
    per_row = {*map(loose, columns.action), "action", "actions", "rewards"}
    long = any(values.ndim == 1 for key, values in arrays.items() if loose(key) in per_row)
    ends = any(re.search("start|done|terminal", key) for key in (*arrays, *unopened))
    long |= {steps for _, steps in blocks} == {1} and (ends or bool(columns.episode_length))
    long |= bool(columns.episode_start)
    if not named and not long and len(blocks) == 1:
        arrays = _unroll(arrays)
    if len({len(values) for values in arrays.values()}) > 1:
        shapes = ", ".join(f"{key} {values.shape}" for key, values in arrays.items())
        raise InputError(f"The arrays differ in their numbers of rows or steps: {shapes}.")
    rows = len(next(iter(arrays.values()), unopened))
    cells = {key: _column(values) for key, values in arrays.items()}
    return from_arrow(name, pa.table(cells | dict.fromkeys(unopened, pa.nulls(rows))))


def _array(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asanyarray(values)
    except ValueError:
        raise InputError(f"{name!r} is ragged. Give one row per decision, or pad it.") from None
    if not array.ndim or not array.size:
        raise InputError(f"{name!r} must be an array with rows; its shape is {array.shape}.")
    return array


def _column(values: np.ndarray) -> pa.Array:
    flat = _arrow(values.reshape(-1))
    return pa.FixedSizeListArray.from_arrays(flat, values[0].size) if values.ndim > 1 else flat


def _unroll(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One row per step. An array of [episode] is repeated, and `lengths` leaves out padding."""
    count, steps = next(values.shape[:2] for values in arrays.values() if values.ndim > 1)
    if any(len(values) != count for values in arrays.values()):
        return arrays
    lengths = arrays.get("lengths", np.full(count, steps))
    if lengths.shape != (count,) or not np.isin(lengths, np.arange(1, steps + 1)).all():
        raise InputError(f"'lengths' must hold a whole number from 1 to {steps} for each episode.")
    episode, step = np.nonzero(np.arange(steps) < lengths[:, None])
    rows = {key: a[episode, step] if a.ndim > 1 else a[episode] for key, a in arrays.items()}
    return {"episode": episode, "step": step} | rows
