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
from jobrec.pipeline.sources.json_lines import JsonLines
from jobrec.pipeline.sources.nested import one_row_per_posting
from jobrec.pipeline.sources.text import detect_encoding, is_json, is_parquet, is_workbook
from jobrec.pipeline.sources.typed import parquet_batches
from jobrec.pipeline.sources.workbook import open_sheet


def file_source(path: Path, table: Table, layout: Layout, settings: DataSettings, complete: bool = True) -> Source:
    """Unless `complete`, the file may lack optional columns that the settings name."""
    header, batches = open_file(path, table, layout, settings)
    return named_source(header.names, batches, table, settings, header.place(path), complete)


def named_source(
    header: list[str],
    batches: Callable[[], Iterator[Batch]],
    table: Table,
    settings: DataSettings,
    place: str,
    complete: bool = True,
) -> Source:
    if complete:
        check_mapped(header, table, settings, place)
    names = our_names(header, table, settings, place)
    if table in ("interactions", "impressions") and "item_id" in names:
        batches = one_row_per_posting(header, names.index("item_id"), batches)
    return Source(names, batches, header)


def open_file(
    path: Path, table: Table | None, layout: Layout, settings: DataSettings
) -> tuple[Header, Callable[[], Iterator[Batch]]]:
    if is_parquet(path):
        return read_header(path, table, settings), partial(parquet_batches, path)
    if is_workbook(path):
        sheet = open_sheet(path, table, settings)
        return sheet.header, sheet.batches
    if is_json(path):
        names = JsonLines(path).names()
        return Header(names), partial(JsonLines(path).batches, names)
    encoding = settings.encoding or detect_encoding(path)
    header = read_header(path, table, settings.model_copy(update={"encoding": encoding}))
    return header, DelimitedFile(path, encoding, header, layout != "plain", settings.backslash_escapes).batches
