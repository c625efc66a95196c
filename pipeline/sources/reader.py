"""Opens an export of any format as batches of text under our column names."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from jobrec.pipeline.names import Layout, Table
from jobrec.pipeline.schema.columns import check_mapped, our_names
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.batch import Batch, Source
from jobrec.pipeline.sources.delimited import DelimitedFile
from jobrec.pipeline.sources.header import Header, read_header
from jobrec.pipeline.sources.text import detect_encoding, is_parquet
from jobrec.pipeline.sources.typed import parquet_batches


def file_source(path: Path, table: Table, layout: Layout, settings: DataSettings, complete: bool = True) -> Source:
    """Unless `complete`, the file may lack optional columns that the settings name."""
    header, batches = open_file(path, table, layout, settings)
    if complete:
        check_mapped(header.names, table, settings, header.place(path))
    return Source(our_names(header.names, table, settings, header.place(path)), batches)


def open_file(
    path: Path, table: Table | None, layout: Layout, settings: DataSettings
) -> tuple[Header, Callable[[], Iterator[Batch]]]:
    if is_parquet(path):
        return read_header(path, table, settings), partial(parquet_batches, path)
    encoding = settings.encoding or detect_encoding(path)
    header = read_header(path, table, settings.model_copy(update={"encoding": encoding}))
    return header, DelimitedFile(path, encoding, header, last_field_optional=layout != "plain").batches
