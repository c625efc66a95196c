"""Reads a data frame or a small file into memory, by the same rules as `ingest`."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.ingest.convert import Converter
from jobrec.pipeline.names import Layout, Table
from jobrec.pipeline.schema.columns import our_names
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.batch import Source
from jobrec.pipeline.sources.reader import file_source
from jobrec.pipeline.sources.typed import column_names, number_text, text_batch, time_text


def frame_source(frame: pd.DataFrame, table: Table, settings: DataSettings) -> Source:
    """The frame may use the export's names or ours, and may lack any optional column."""
    label = f"The {table} frame"
    rows = pa.record_batch([_to_arrow(series) for _, series in frame.items()], names=list(map(str, frame.columns)))
    batch = text_batch(rows, label)
    return Source(our_names(column_names(rows.schema), table, settings, label), lambda: iter([batch]))


def read_file(path: Path, table: Table, layout: Layout, settings: DataSettings) -> pa.Table:
    return Converter(file_source(path, table, layout, settings), table, layout, settings).read()


def _to_arrow(series: pd.Series) -> pa.Array:
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Python objects of several types, or integers past 64 bits.
        text = pa.array(series.map(_text, na_action="ignore"), pa.string(), from_pandas=True)
        is_float = pa.array([isinstance(value, float) for value in series], pa.bool_())
        column = pc.if_else(is_float, number_text(text), text)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    # Row by row, so that no row's meaning depends on the others in a call.
    return time_text(column, each_alone=True) if pa.types.is_timestamp(column.type) else column


def _text(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "\n".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
