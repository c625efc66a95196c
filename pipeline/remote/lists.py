"""Loads a release's lists into the tables of [publish] sql."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobrec.pipeline.outputs.writers import FILE_STEMS, ID_COLUMNS
from jobrec.pipeline.remote.database import ListTable, connected
from jobrec.pipeline.secrets import Address

_BATCH_ROWS = 1 << 16


def load_lists(
    address: Address, folder: Path, release: Path, begin: Callable[[bool], None] = lambda has_lists: None
) -> None:
    """A kind of list that the release does not have leaves its table empty.

    `begin` is called once connected, with whether the tables are already there.
    """
    summary, tables = json.loads((release / "summary.json").read_bytes()), {}
    for direction, stem in FILE_STEMS.items():
        table = ListTable(*ID_COLUMNS[direction], None)
        if (path := release / f"{stem}.parquet").exists():
            rows = _rows(path, table.schema, release.name, datetime.fromisoformat(summary["as_of"]))
            table = ListTable(table.key, table.entry, rows)
        tables[f"jobrec_{stem}"] = table
    with connected(address, folder, create=True) as database, address.guarded("replace the lists in"):
        begin(not tables.keys().isdisjoint(database.table_names()))
        database.replace(tables)


def _rows(path: Path, schema: pa.Schema, release: str, as_of: datetime) -> Iterator[pa.RecordBatch]:
    stamps = pa.scalar(release), pa.scalar(as_of, schema.field("as_of").type)
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
            *columns, reasons = (batch[field.name].cast(field.type) for field in list(schema)[: -len(stamps)])
            if b"\0" in (reasons.buffers()[2] or pa.py_buffer(b"")).to_pybytes():  # No text in PostgreSQL has one.
                reasons = pc.replace_substring(reasons, "\0", "")
            yield pa.record_batch([*columns, reasons, *(pa.repeat(own, len(batch)) for own in stamps)], schema=schema)
