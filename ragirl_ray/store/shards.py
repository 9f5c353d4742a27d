"""One Parquet file of episodes. docs/formats.md describes its columns."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ragirl_ray.episodes import Episodes


def write_shard(table: pa.Table, sink: Any) -> None:
    """LZ4 over plain values: siblings repeat each other in long runs, which it finds quickly."""
    pq.write_table(
        table,
        sink,
        compression="lz4",
        use_dictionary=False,
        write_statistics=["episode"],
        write_batch_size=2**16,
        max_rows_per_page=2**18,
    )


def read_shard(source: Any) -> Episodes:
    return Episodes.from_arrow(pq.ParquetFile(source).read(use_threads=False))
