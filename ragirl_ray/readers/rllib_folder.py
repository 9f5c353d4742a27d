"""RLlib's offline Parquet: a row for each step, or msgpack episodes. Nothing in it is unpickled.

An env runner writes a folder run-RUNNER-COUNT at a time, whose files hold its rows in order.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from numbers import Real
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.special import softmax

from ragirl_ray.errors import InputError
from ragirl_ray.readers.arrays import from_arrow
from ragirl_ray.readers.columns import Columns
from ragirl_ray.readers.table import Table, check_size

STEPS = {"eps_id", "obs", "actions", "rewards", "new_obs", "terminateds"}
PICKLED = (
    "RLlib stored {} as pickles, and ragirl opens none. Record with "
    "config.offline_data(output_compress_columns=[]), and observations that are numbers."
)
LOST = (
    "Steps are missing from RLlib's episode {}. It drops rows when one sample fills several "
    "files: record with output_max_rows_per_file above a sample's size, and give all the folders."
)


def recorded(files: Sequence[Path]) -> tuple[Path, ...]:
    """The Parquet files among these, if RLlib wrote the first of them."""
    tables = tuple(path for path in files if path.suffix == ".parquet" and path.is_file())
    try:
        names = pq.read_schema(tables[0]).names if tables else []
        if names == ["item"]:
            first = _read(tables[0])["item"][0].as_buffer().to_pybytes()
            return tables if b"is_terminated" in first else ()
    except (OSError, pa.ArrowException, AttributeError, LookupError):  # the usual reader says why
        return ()
    return tables if set(names) >= STEPS else ()


def read_rllib(name: str, files: Sequence[Path]) -> tuple[Table, Columns]:
    """The steps, episode after episode, and the columns to use where the user names none."""
    try:
        writes, cells = [], 0
        for paths in _writes(files):
            writes.append(_joined([_steps(_read(path)) for path in paths]))
            check_size(name, cells := cells + len(writes[-1]) * writes[-1].num_columns)
        steps = _in_episodes(_joined(writes))
    except InputError:
        raise
    except (OSError, ValueError, TypeError, LookupError, pa.ArrowException) as error:
        raise InputError(f"Cannot read RLlib's episodes in {name}: {error}") from None
    table = from_arrow(name, steps)
    if "weights_seq_no" in table.names and (count := len(steps["weights_seq_no"].unique())) > 1:
        table.note(f"RLlib recorded {count} versions of the policy, told by weights_seq_no.")
    actions = [table.cells[each].type for each in table.expand(["actions"])]
    return table, Columns(
        episode=("eps_id",),
        step="step",
        observe=("obs",),
        action=("actions",),
        feature=("rewards",),
        cut_off="cut_off",
        action_type="continuous" if any(map(pa.types.is_floating, actions)) else "discrete",
    )


def _read(path: Path) -> pa.Table:
    """Without Ray's own types, which it registers on import, and some of which would unpickle."""
    with pq.ParquetFile(path) as file:
        check_size(path.name, file.metadata.num_rows * file.metadata.num_columns)
        table = file.read()
    return pa.table(list(map(_stored, table.columns)), table.column_names)


def _stored(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not isinstance(column.type, pa.BaseExtensionType):
        return column
    return pa.chunked_array([part.storage for part in column.chunks], column.type.storage_type)


def _writes(files: Sequence[Path]) -> Iterator[list[Path]]:
    """Each folder's files. With no output_max_rows_per_file, the next folder repeats them all."""
    folders = [list(paths) for _, paths in groupby(files, lambda path: path.parent)]
    for paths, later in pairwise([*folders, []]):
        first, again = (_read(each[0]).slice(0, 1) if each else None for each in (paths, later))
        if not (again and again.equals(first) and re.match(r"run-\d+-", paths[0].parent.name)):
            yield paths


def _joined(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")


def _steps(table: pa.Table) -> pa.Table:
    if table.column_names == ["item"]:
        episodes = (
            msgpack.unpackb(each, object_hook=_numbers, strict_map_key=False)
            for each in table["item"].to_pylist()
        )
        return pa.Table.from_struct_array(pa.array([s for each in episodes for s in _rows(each)]))
    for name in ("obs", "actions"):
        kind = table[name].type
        if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            raise InputError(PICKLED.format(f"the column {name}"))
    return table


def _numbers(packed: dict) -> Any:
    """An array or a number in msgpack-numpy's form, as lists. Any other array is a pickle."""
    if b"nd" not in packed:
        return packed
    if packed.get(b"kind") or np.dtype(packed[b"type"]).kind not in "biuf":
        return None
    return (
        np.frombuffer(packed[b"data"], packed[b"type"]).reshape(packed.get(b"shape", ())).tolist()
    )


def _rows(episode: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A piece of an episode, as RLlib would have written it by the step; with its infos."""

    def own(buffer: dict[str, Any]) -> list[Any]:
        return buffer["data"][buffer["lookback"] :]

    seen, actions, infos = (own(episode[name]) for name in ("observations", "actions", "infos"))
    if None in seen:
        raise InputError(PICKLED.format("the observations"))
    outputs = {n: own(each) for n, each in (episode["extra_model_outputs"] or {}).items() if each}
    for i, reward in enumerate(own(episode["rewards"])):
        last = i == len(actions) - 1
        yield {
            "eps_id": episode["id_"],
            "step": episode["t_started"] + i,
            "obs": seen[i],
            "actions": actions[i],
            "rewards": reward,
            "new_obs": seen[i + 1],
            "terminateds": last and bool(episode["is_terminated"]),
            "truncateds": last and bool(episode["is_truncated"]),
            **{
                f"infos_{k}": float(x)
                for k, x in (infos[i + 1] or {}).items()
                if isinstance(x, Real)
            },
            **{name: values[i] for name, values in outputs.items()},
        }


def _in_episodes(steps: pa.Table) -> pa.Table:
    """Gathers each episode's pieces, and checks that every step starts where the last ended."""
    numbers = np.asarray(steps["eps_id"].combine_chunks().dictionary_encode().indices)
    steps, numbers = steps.take(np.argsort(numbers, kind="stable")), np.sort(numbers)
    ended, lengths = np.asarray(steps["terminateds"]), np.bincount(numbers)
    step = np.arange(len(numbers)) - (lengths.cumsum() - lengths)[numbers]
    before, after = (from_arrow("", steps.select([n])).cells.columns for n in ("obs", "new_obs"))
    broken = np.r_[False, ended[:-1]]
    for now, then in zip(before, after, strict=True):
        broken[1:] |= np.asarray(now)[1:] != np.asarray(then)[:-1]
    broken &= step > 0
    if "step" in steps.column_names:
        broken |= np.asarray(steps["step"]) != step
    if broken.any():
        raise InputError(LOST.format(steps["eps_id"][int(broken.argmax())]))
    columns = dict(zip(steps.column_names, steps.columns, strict=True))
    columns |= {n: c.fill_null(0.0) for n, c in columns.items() if n.startswith("infos_")}
    columns |= {"step": step, "cut_off": ~ended[lengths.cumsum() - 1][numbers]}
    if "action_dist_inputs" in columns and pa.types.is_integer(steps["actions"].type):
        logits = np.asarray(pc.list_flatten(steps["action_dist_inputs"]), float)
        chances = softmax(logits.reshape(len(steps), -1), 1)
        columns["chances"] = pa.FixedSizeListArray.from_arrays(chances.ravel(), chances.shape[1])
    return pa.table(columns)
