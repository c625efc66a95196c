"""Streams one export into typed Parquet parts."""

import json
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobrec.pipeline.ingest.convert import Converter
from jobrec.pipeline.ingest.derived import derived_source
from jobrec.pipeline.ingest.details import with_details
from jobrec.pipeline.ingest.frames import export_source
from jobrec.pipeline.ingest.profiles import stripped
from jobrec.pipeline.names import SIDES, Event, Layout, Progress, no_progress
from jobrec.pipeline.schema import marks
from jobrec.pipeline.schema.columns import squeezed
from jobrec.pipeline.schema.fields import find_long_columns
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.sources.files import ExportFile

PART_ROWS = 4_000_000
_GROUP_BYTES = 16 << 20
_LEARNED = "learned.json"


def ingest(
    export: ExportFile, layout: Layout, settings: Settings, folder: Path, progress: Progress = no_progress
) -> dict[str, int]:
    """Write the file's rows to `folder`, in order. Returns the counts of rows written, and skipped by reason."""
    table, converter = export.table, converter_of(export, layout, settings)
    if table == "users" or table == "items":
        profiles = converter.read(progress)
        long = find_long_columns(profiles, table, layout, settings.features)
        long = {name: width for name, width in long.items() if squeezed(name) not in converter.verbatim}
        profiles = stripped(marks.with_long_columns(profiles, long), table, layout, settings, export.in_series)
        tables: Iterable[pa.Table] = [marks.with_source(marks.with_long_columns(profiles, long), export.name)]
    elif table == "sent":
        tables = (typed.select(["user_id", "item_id", "time"]) for typed in converter.tables(progress))
    else:
        tables = converter.tables(progress)
    written = _write(tables, table in ("interactions", "impressions"), folder)
    learned = {"date_orders": sorted(filter(None, converter.date_orders.values())), "merged": converter.merged}
    if any(learned.values()):
        (folder / _LEARNED).write_text(json.dumps(learned))
    return {"rows": written, **converter.skipped}


def converter_of(export: ExportFile, layout: Layout, settings: Settings) -> Converter:
    table, data = export.table, settings.data
    source = derived_source(export, layout, data) if export.events else export_source(export, layout, data)
    if export.details:
        source = with_details(source, export, layout, data)
    blocked = getattr(settings.rules.block, table) if table in SIDES else ()
    return Converter(source, table, layout, data, lenient=blocked, verbatim=blocked)


def _write(tables: Iterable[pa.Table], are_events: bool, folder: Path) -> int:
    written = 0
    with (
        closing(_Parts(folder, "rows")) as rows,
        closing(_Parts(folder, "events")) as events,
        closing(_Parts(folder, "impressions")) as impressions,
    ):
        for typed in tables:
            written += len(typed)
            if not are_events:
                rows.add(typed)
                continue
            shown = pc.equal(typed["kind"], pa.scalar(Event.impression, pa.int8())).combine_chunks()
            if shown.true_count:
                pairs = typed.select(["user_id", "item_id", "time"])
                impressions.add(pairs.filter(shown) if shown.false_count else pairs)
            if shown.false_count:
                events.add(typed.filter(pc.invert(shown)) if shown.true_count else typed)
    return written


def date_order(folders: Sequence[Path]) -> str | None:
    """The day and month order of these ingested files, if they agree. Serving needs it to read a lone 03/04/2026."""
    orders = {order for learned in _learned(folders) for order in learned["date_orders"]}
    return orders.pop() if len(orders) == 1 else None


def merged_columns(folders: Sequence[Path]) -> dict[str, str]:
    """The columns of these ingested files that went into `created_at`, `closes_at` or `active`, and into which."""
    return {name: ours for learned in _learned(folders) for name, ours in learned["merged"].items()}


def _learned(folders: Sequence[Path]) -> list[dict[str, Any]]:
    return [json.loads(file.read_text()) for folder in folders if (file := folder / _LEARNED).exists()]


class _Parts:
    """A numbered series of files. Small tables are buffered, since small row groups are slow to read."""

    def __init__(self, folder: Path, name: str) -> None:
        self.paths = (folder / f"{name}-{number:05}.parquet" for number in count())
        self.writer: pq.ParquetWriter | None = None
        self.waiting: list[pa.Table] = []
        self.rows = 0

    def add(self, table: pa.Table) -> None:
        self.waiting.append(table)
        self.rows += len(table)
        if self.rows >= PART_ROWS:
            self.close()
        elif sum(table.get_total_buffer_size() for table in self.waiting) >= _GROUP_BYTES:
            self._write()

    def close(self) -> None:
        """End the current part."""
        if self.waiting:
            self._write()
        if self.writer is not None:
            self.writer.close()
        self.writer, self.rows = None, 0

    def _write(self) -> None:
        group = pa.concat_tables(self.waiting)
        self.waiting = []
        if self.writer is None:
            self.writer = pq.ParquetWriter(
                next(self.paths), group.schema, compression="zstd", use_dictionary=False, write_statistics=["time"]
            )
        # Long texts are read back a row group at a time.
        is_long = marks.long_columns(group.schema)
        self.writer.write_table(group, max(len(group) * _GROUP_BYTES // max(group.nbytes, 1), 1) if is_long else None)
