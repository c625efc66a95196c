"""Reads ingested tables and their columns back."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobrec.pipeline.names import Table
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema import marks

# The folders that the Ingest tasks wrote, by table and oldest first.
Ingested = Mapping[Table, Sequence[Path]]


def part_files(folders: Sequence[Path], series: str) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.glob(f"{series}-*.parquet"))]


def read_rows(folders: Sequence[Path], columns: list[str] | None = None) -> pa.Table:
    """One ingested table. Daily files need not have the same columns. Long texts are abridged."""
    tables: list[pa.Table] = []
    for file in map(pq.ParquetFile, part_files(folders, "rows")):
        if any(columns is None or name in columns for name in marks.long_columns(file.schema_arrow)):
            tables += map(marks.abridged, _row_groups(file, columns))
        else:
            tables.append(file.read(columns))
    return marks.stacked(tables)


def stream_column(folders: Sequence[Path], name: str) -> Iterator[pa.Table]:
    """One column of text in full, some rows at a time."""
    for file in map(pq.ParquetFile, part_files(folders, "rows")):
        if name in file.schema_arrow.names:
            yield from _row_groups(file, [name])
        else:
            yield pa.table({name: pa.nulls(file.metadata.num_rows, pa.string())})


def _row_groups(file: pq.ParquetFile, columns: list[str] | None) -> Iterator[pa.Table]:
    return (file.read_row_group(number, columns, use_threads=False) for number in range(file.num_row_groups))


def latest_versions(ids: pa.ChunkedArray) -> Array:
    """Which rows to keep: those with an id, and of several with one id, the last."""
    return np.asarray(~ids.to_pandas().duplicated(keep="last").to_numpy() & ids.is_valid().to_numpy())


def in_sample(ids: pa.ChunkedArray, share: float) -> Array:
    """Decided by a hash of the id, so a user who is in one sample is in every later and every larger one."""
    if share >= 1:
        return np.ones(len(ids), bool)
    return np.asarray(pd.util.hash_array(ids.fill_null("").to_numpy()) < np.uint64(share * 2**64))


def flags(table: pa.Table, column: str) -> Array:
    """Where a column such as `premium` says yes; nowhere, if the table lacks it."""
    if column not in table.column_names:
        return np.zeros(len(table), bool)
    return np.asarray(pc.is_in(pc.utf8_lower(table[column]), pa.array(["1", "true", "yes"])).to_numpy())


def seconds(column: pa.ChunkedArray) -> Array:
    """A column of dates, with NaN where one is missing."""
    return np.asarray(column.to_numpy(), np.float64)
