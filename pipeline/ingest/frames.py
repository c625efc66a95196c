"""Reads data frames, and small files, by the same rules as `ingest`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.convert import Converter
from jobrec.pipeline.ingest.sieve import without_forgotten
from jobrec.pipeline.messages import listed, quoted
from jobrec.pipeline.names import Layout, Table
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.batch import Batch, Source
from jobrec.pipeline.sources.files import STEMS, ExportFile, PackedFrame
from jobrec.pipeline.sources.reader import file_source, named_source
from jobrec.pipeline.sources.typed import batch_rows, column_names, number_text, text_batch, text_batches, time_text


def frame_source(frame: pd.DataFrame, table: Table, settings: DataSettings) -> Source:
    """New rows for a saved model. They may use the export's column names or ours, and may lack any optional column."""
    # Times are read row by row, so that a row's meaning does not depend on the other rows of the call.
    rows, label = _record_batch(frame, table, each_alone=True), _label(table)
    batch = text_batch(rows, label)
    return named_source(column_names(rows.schema), lambda: iter([batch]), table, settings, label, complete=False)


def pack_frames(frames: Mapping[str, object]) -> dict[Table, PackedFrame]:
    """Check the frames that `run` was given, and copy each into a form that can be hashed and sent to a task."""
    for name, frame in frames.items():
        if name not in STEMS:
            raise InputError(f"Unknown table {quoted(str(name))}. The tables are {listed(STEMS)}.")
        if not isinstance(frame, pd.DataFrame):
            kind = f"{type(frame).__module__}.{type(frame).__name__}".removeprefix("builtins.")
            raise InputError(f"The {name} table must be a pandas DataFrame, not {kind}.")
    if "interactions" not in frames:
        raise InputError(f"{_label('interactions')} is missing.")
    return {table: _pack(frames[table], table) for table in STEMS if table in frames}


def packed_source(frame: PackedFrame, table: Table, settings: DataSettings) -> Source:
    """A whole table for a run. Like an export file, it must have every column that the settings name."""
    label = _label(table)
    return named_source(frame.header, partial(_unpack, frame, label), table, settings, label)


def export_source(export: ExportFile, layout: Layout, settings: DataSettings) -> Source:
    """A file or a frame of a run, without the rows of forgotten users."""
    table, frame = export.table, export.frame
    source = packed_source(frame, table, settings) if frame else file_source(export.path, table, layout, settings)
    return without_forgotten(source, table, export.forgotten)


def read_file(path: Path, table: Table, layout: Layout, settings: DataSettings) -> pa.Table:
    return Converter(file_source(path, table, layout, settings), table, layout, settings).read()


def _label(table: Table) -> str:
    return f"The {table} frame"


def _pack(frame: pd.DataFrame, table: Table) -> PackedFrame:
    """Stored as text, so that equal values give equal bytes whatever their dtype."""
    rows, buffer = _record_batch(frame, table, each_alone=False), pa.BufferOutputStream()
    header = column_names(rows.schema)
    schema = pa.schema([(str(position), pa.string()) for position in range(len(header))])
    with pq.ParquetWriter(buffer, schema, compression="lz4", use_dictionary=False, write_statistics=False) as writer:
        size = batch_rows(len(rows), rows.nbytes)
        for start in range(0, len(rows), size):
            cells = text_batch(rows.slice(start, size), _label(table), start).cells
            writer.write_table(pa.table(cells, schema=schema))
    return PackedFrame(header, buffer.getvalue().to_pybytes())


def _unpack(frame: PackedFrame, label: str) -> Iterator[Batch]:
    return text_batches(pq.ParquetFile(pa.BufferReader(frame.parquet)), label)


def _record_batch(frame: pd.DataFrame, table: Table, each_alone: bool) -> pa.RecordBatch:
    """A named index counts as a column, unless a column has that name. See `time_text` for `each_alone`."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    try:
        frame = frame.reset_index(levels) if levels else frame
        columns = [_to_arrow(series) for _, series in frame.items()]
    except ValueError as error:  # Such as two index levels with one name, or text that is not valid Unicode.
        raise InputError(f"{_label(table)} cannot be read: {error}") from None
    columns = [time_text(each, each_alone) if pa.types.is_timestamp(each.type) else each for each in columns]
    return pa.record_batch(columns, names=list(map(str, frame.columns)))


def _to_arrow(series: pd.Series) -> pa.Array:
    if not _arrow_would_misread(series):
        # Arrow refuses Python objects of several types, integers past 64 bits and sparse columns.
        with suppress(pa.ArrowException, OverflowError, TypeError):
            column = pa.array(series, from_pandas=True)
            if not isinstance(column, pa.ChunkedArray):
                return column
            return (column.cast(pa.large_string()) if column.type == pa.string() else column).combine_chunks()
    values = series.astype(object)
    text = pa.array([_text(value) for value in values], pa.string(), mask=values.isna().to_numpy())
    is_float = pa.array([isinstance(value, float) for value in values], pa.bool_())
    return pc.if_else(is_float, number_text(text), text)


def _arrow_would_misread(series: pd.Series) -> bool:
    """Arrow stores periods and intervals as bare numbers, and forces the values beside a date into its type."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.categories.to_series()
    if pd.api.types.is_object_dtype(series.dtype):
        types = set(map(type, series.dropna()))
        return len(types) > 1 and any(issubclass(each, date) for each in types)
    return isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype)


def _text(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, set | frozenset):
        return "\n".join(sorted(map(str, value)))
    return "\n".join(map(str, value)) if isinstance(value, list | tuple | np.ndarray) else str(value)
