"""The rows of users and postings that a run works with. Their order gives the row numbers used everywhere."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobrec.pipeline.numeric.arrays import I32, Array
from jobrec.pipeline.schema import marks


def part_files(folders: Sequence[Path], series: str) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.glob(f"{series}-*.parquet"))]


def read_rows(folders: Sequence[Path], columns: list[str] | None = None) -> pa.Table:
    """One ingested table. Daily files need not have the same columns."""
    return marks.stacked([pq.ParquetFile(path).read(columns) for path in part_files(folders, "rows")])


def latest_versions(ids: pa.ChunkedArray) -> Array:
    """Which rows stand: those with an id, and of several with one id, the last."""
    return np.asarray(~ids.to_pandas().duplicated(keep="last").to_numpy() & ids.is_valid().to_numpy())


def in_sample(ids: pa.ChunkedArray, share: float) -> Array:
    """A choice by id alone, so that a user who is in one sample is in every later and every larger one."""
    if share >= 1:
        return np.ones(len(ids), bool)
    return np.asarray(pd.util.hash_array(ids.fill_null("").to_numpy()) < np.uint64(share * 2**64))


def row_numbers(ids: pa.ChunkedArray, known: pa.ChunkedArray) -> I32:
    """The position of each id among the known ones, or -1."""
    return np.asarray(pc.index_in(ids.cast(known.type), value_set=known).fill_null(-1).to_numpy(), np.int32)


def user_rows(users: pa.Table, targets: pa.Table | None, share: float) -> pa.Table:
    """A target user with no profile is owed a list too, and gets an empty row at the end."""
    if targets is not None:
        missing = targets.filter(row_numbers(targets["id"], users["id"]) < 0)
        users = pa.concat_tables([users, missing.select(["id"])], promote_options="default")
    return users.filter(latest_versions(users["id"]) & in_sample(users["id"], share))


def item_rows(items: pa.Table) -> pa.Table:
    return items.filter(latest_versions(items["id"]))


def flags(table: pa.Table, column: str) -> Array:
    """Where a column such as `premium` says yes; nowhere, if the table lacks it."""
    if column not in table.column_names:
        return np.zeros(len(table), bool)
    return row_numbers(pc.utf8_lower(table[column]), pa.chunked_array([["1", "true", "yes"]])) >= 0


def seconds(column: pa.ChunkedArray) -> Array:
    """A column of dates, with NaN where one is missing."""
    return np.asarray(column.to_numpy(), np.float64)
