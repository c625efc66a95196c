"""Parquet files and data frames. Their values become text, so that one set of rules reads every source."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.reading.batch import Batch
from jobrec.pipeline.reading.limits import MAX_FIELD_LENGTH
from jobrec.pipeline.reading.messages import shown

_BATCH_ROWS = 1 << 17


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path}: cannot be read as Parquet: {error}") from None


def parquet_batches(path: Path) -> Iterator[Batch]:
    with open_parquet(path) as file:
        done = 0
        for rows in file.iter_batches(_BATCH_ROWS, use_threads=False):
            yield text_batch(rows, str(path), done, (done + len(rows)) / max(file.metadata.num_rows, 1))
            done += len(rows)


def text_batch(rows: pa.RecordBatch, source: str, before: int = 0, share: float = 1.0) -> Batch:
    place = partial(_place, source, before)
    cells = []
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        try:
            text = _as_text(column)
        except pa.ArrowException:
            raise InputError(f"{source}: column {shown(name)} holds {column.type}, which cannot be read.") from None
        if (row := pc.index(pc.greater(pc.utf8_length(text), MAX_FIELD_LENGTH), True).as_py()) >= 0:
            raise InputError(f"{place(row)}: a field is longer than the limit of {MAX_FIELD_LENGTH:,} characters.")
        cells.append(text)
    return Batch(cells, place, share)


def _place(source: str, before: int, row: int) -> str:
    return f"{source}, row {before + row + 1}"


def _as_text(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _as_text(column.dictionary_decode())
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        lists = column.cast(pa.list_(kind.value_type))
        entries = pa.ListArray.from_arrays(lists.offsets, _as_text(lists.values).fill_null(""))
        return pc.binary_join(entries, "\n")
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp("s"), safe=False)
        # pandas has no type for dates: they are timestamps that all fall on midnight.
        if column.equals(pc.floor_temporal(column, unit="day")):
            column = column.cast(pa.date32())
    elif pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):  # Whole numbers beside a blank arrive as floats, and id 7 is not "7.0".
            column = column.cast(pa.int64())
    return column.cast(pa.string())
