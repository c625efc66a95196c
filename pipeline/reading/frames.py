"""Reads a data frame or a small file into memory, by the same rules as `ingest`."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from jobrec.pipeline.names import Layout, Table
from jobrec.pipeline.reading.batch import Source
from jobrec.pipeline.reading.convert import Converter
from jobrec.pipeline.reading.names import our_names
from jobrec.pipeline.reading.sources import file_source
from jobrec.pipeline.reading.typed import text_batch
from jobrec.pipeline.settings.inputs import DataSettings


def read_frame(frame: pd.DataFrame, table: Table, layout: Layout, settings: DataSettings) -> pa.Table:
    """The frame may use the export's names or ours, and may lack any optional column."""
    label = f"The {table} frame"
    header = [str(name) for name in frame.columns]
    names = our_names(header, table, settings, label)
    batch = text_batch(pa.record_batch([_to_arrow(series) for _, series in frame.items()], names=header), label)
    return pa.concat_tables(Converter(Source(names, lambda: iter([batch])), table, layout, settings).tables())


def read_file(path: Path, table: Table, layout: Layout, settings: DataSettings, complete: bool = True) -> pa.Table:
    source = file_source(path, table, layout, settings, complete)
    return pa.concat_tables(Converter(source, table, layout, settings).tables())


def _to_arrow(series: pd.Series) -> pa.Array:
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Python objects of several types, or integers past 64 bits.
        column = pa.array(series.map(_text, na_action="ignore"), pa.string(), from_pandas=True)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
