"""What ragirl itself wrote, which a folder of logs may hold beside the logs."""

from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ragirl_ray.readers.table import Table, loose, select

SIMULATED = "simulated_by"


def marked_as_simulated(log: pa.Table) -> pa.Table:
    return log.append_column(SIMULATED, pa.repeat("ragirl", len(log)))


def holds_run(folder: Path) -> bool:
    return (record := folder / "run.json").is_file() and b'"ragirl-ray"' in record.read_bytes()


def is_output(table: Table, words: set[str]) -> bool:
    """Whether `simulate` wrote it; or `predict`, whose last columns are chances that sum to 1."""
    if SIMULATED in table.names:
        return True
    names = list(takewhile(lambda name: name.startswith("p_"), table.cells.column_names[::-1]))
    if len(names) < 2 or words & set(map(loose, names)):
        return False
    last = table.cells.columns[: -len(names) - 1 : -1]
    chances = [select("try_cast(p AS DOUBLE)", p=column) for column in last]
    totals = np.cumsum(np.array(chances, float), axis=0)[1:]
    predicted = np.asarray(pc.is_valid(chances[0]))
    return bool(predicted.any() and np.isclose(totals[:, predicted], 1).all(1).any())
