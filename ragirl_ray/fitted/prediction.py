"""The chance of each option in each row of a log."""

from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError, unknown
from ragirl_ray.fitted.predictor import Predictor
from ragirl_ray.fitted.saved import Saved, caveats
from ragirl_ray.inference.options import numbers
from ragirl_ray.readers.expressions import Scope
from ragirl_ray.readers.logs import Columns, read_table
from ragirl_ray.readers.table import Table


def predict(
    saved: Saved,
    log: Any,
    as_text: bool = False,
    /,
    *,
    task: Any = None,
    risk: Any = None,
    set: dict[str, float] | None = None,
    person: str | None = None,
    **given: Any,
) -> tuple[pa.Table, list[str]]:
    """The log with p_LABEL, and under a task value_LABEL; and notes. `given` says how to read it.

    With `as_text`, even the plain numbers of a text file stay text, for another to be written.
    """
    parts = [part.name for part in fields(Columns)]
    for name in given.keys() - parts:
        raise unknown("option", name, [*parts, "person", "task", "risk", "set"])
    kept = {n: x for n, x in saved.model.options.items() if n not in ("encoding", "decimal")}
    kept["feature"] = [*kept.get("feature", ()), *kept.get("candidate", ())]
    options = kept | {name: value for name, value in given.items() if value is not None}
    columns = Columns(**{name: options[name] for name in parts if name in options})
    predictor = Predictor(
        saved, saved.task(task), list(saved.fits(risk)), numbers("set", set or {})
    )
    log = log.to_arrow() if isinstance(log, Episodes) else log
    wanted = (*predictor.covariates, *(predictor.task.expressions if predictor.task else ()))
    table = read_table(log, replace(columns, where=None, carry=wanted))
    if person or not _is_there(table, columns.cluster):
        episode = (person if each == columns.cluster else each for each in columns.episode)
        columns = replace(columns, cluster=person, episode=tuple(filter(None, episode)))
    of_rows = _of_kept if given.get("where") else _of_all
    chances = of_rows(predictor, log, table, columns)
    cells = table.cells
    if table.separator and not as_text:
        cells = pa.table(list(map(_plain_numbers, cells.columns)), cells.column_names)
    if predictor.task and all(fit.scope == "decision" for *_, fit in predictor.fits):
        worths = of_rows(replace(predictor, worths=True), log, table, columns)
        cells = _beside(cells, "value", predictor.labels, worths)
    return _beside(cells, "p", predictor.labels, chances), _notes(predictor, chances)


def _plain_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers, if printing them gives the text again: not so for 007, 1.10, +1 or 1E3."""
    with suppress(pa.ArrowException):
        filled = pc.if_else(pc.equal(text, ""), None, text)
        whole = pc.all(pc.match_substring_regex(filled, r"^-?\d+$")).as_py()
        numbers = filled.cast(pa.int64() if whole else pa.float64())
        printed = numbers.cast(pa.string())
        pointed = pc.replace_substring_regex(printed, r"^(-?\d+)$", r"\1.0")
        if filled in (printed, pointed) and pc.all(pc.is_finite(numbers)).as_py():
            return numbers
    return text


def _of_kept(predictor: Predictor, log: Any, table: Table, columns: Columns) -> np.ndarray:
    """[row, label], with NaN in the rows that --where drops."""
    if not columns.where:
        return predictor.chances(log, table, columns)
    kept = Scope(table).holds(columns.where, "--where", missing_ok=True)
    if not kept.any():
        raise InputError(f"--where {columns.where!r} keeps no row of {table.name}.")
    found = np.full((len(table), len(predictor.labels)), np.nan)
    found[kept] = predictor.chances(log, table.take(np.flatnonzero(kept)), columns)
    return found


def _of_all(predictor: Predictor, log: Any, table: Table, columns: Columns) -> np.ndarray:
    """Also predicts the rows that the fit's --where drops, if they can be read as decisions."""
    whole = replace(columns, where=None)
    if not _is_there(table, columns.where, named=False):
        return predictor.chances(log, table, whole)
    kept = Scope(table).holds(str(columns.where), "--where", missing_ok=True)
    if kept.all() or not kept.any():
        return predictor.chances(log, table, whole)
    found = _of_kept(predictor, log, table, columns)
    with suppress(InputError):
        found[~kept] = predictor.chances(log, table, whole)[~kept]
    return found


def _is_there(table: Table, spec: str | None, named: bool = True) -> bool:
    """Whether a log has what one of the fit's options reads."""
    try:
        return bool(spec and (table.find(spec) or Scope(table).term(spec, named, missing_ok=True)))
    except InputError:
        return False


def _notes(predictor: Predictor, chances: np.ndarray) -> list[str]:
    notes = [note for _, result, fit in predictor.fits for note in caveats(result, fit)]
    if strangers := sorted(predictor.strangers):
        who = ", ".join(strangers)[:200] or "everybody, since the log does not say who chose"
        notes.append(f"The population's average is predicted for: {who}.")
    if blank := int(np.isnan(chances).any(1).sum()):
        notes.append(
            f"{blank:,} of {len(chances):,} rows have no prediction: --where drops them, or the "
            "fit never saw their state or group."
        )
    return notes


def _beside(log: pa.Table, kind: str, labels: tuple[str, ...], chances: np.ndarray) -> pa.Table:
    """A column that the log has already, such as an earlier prediction, stays as log_NAME."""
    for label, column in zip(labels, chances.T, strict=True):
        name = kept = f"{kind}_{label}"
        while kept in log.column_names:
            kept = f"log_{kept}"
        log = log.rename_columns([kept if each == name else each for each in log.column_names])
        log = log.append_column(name, pa.array(column, from_pandas=True))
    return log
