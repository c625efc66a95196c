"""Streams the queries of [data.sql] into Parquet files, from one snapshot."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, cast, runtime_checkable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.pipeline.ingest.sieve import Sieve
from jobrec.pipeline.names import DETAILS, Table
from jobrec.pipeline.numeric.arrays import I64
from jobrec.pipeline.remote.database import HASHES, DaySums, Query, connected
from jobrec.pipeline.remote.mirror import Renewal
from jobrec.pipeline.remote.people import user_column, without_people
from jobrec.pipeline.schema.columns import check_mapped, match_columns, our_names
from jobrec.pipeline.secrets import Address
from jobrec.pipeline.settings.remote import SourceSettings
from jobrec.pipeline.sources.forgotten import Forgotten

_LOGS = ("interactions", "impressions", "sent")


@runtime_checkable
class DatedQuery(Protocol):
    """A query whose server can sum the rows' hashes by day."""

    def has_days(self, position: int) -> bool: ...
    def days(self, position: int, times: pa.Array) -> I64: ...
    def day_sums(self, position: int) -> DaySums: ...
    def rows(self, since: tuple[int, int] | None = None) -> Iterator[tuple[pa.RecordBatch, pa.Array]]: ...


def fetch_tables(
    address: Address, folder: Path, settings: SourceSettings, forgotten: Forgotten, renewal: Renewal, recent: bool
) -> dict[str, int]:
    """Returns the rows read for each table. With `recent`, a log is read only from its first day that has changed."""
    with connected(address, folder) as database:
        with address.guarded("read"):
            database.begin_reading()
        fetches = {}
        for name, text in settings.sql.queries.items():  # All are checked before the long reads.
            with address.guarded("run this query on", _setting(name)):
                fetches[name] = _Fetch(database.query(text), name, settings, forgotten, renewal)
        for name, fetch in fetches.items():
            with address.guarded("fetch all its rows from", _setting(name)):
                fetch.run(recent)
    return {name: fetch.rows_read for name, fetch in fetches.items()}


def _setting(name: str) -> str:
    return f"data.sql.{name.replace('/', '.')}"


class _Fetch:
    def __init__(
        self, query: Query, name: str, settings: SourceSettings, forgotten: Forgotten, renewal: Renewal
    ) -> None:
        names, table = query.schema.names, cast(Table, name.partition("/")[0])
        if table not in DETAILS.values():  # Their settings may name a column that only one of them has.
            check_mapped(names, table, settings, _setting(name))
        our_names(names, table, settings, _setting(name))
        self.query, self.renewal, self.path = query, renewal, renewal.mirror.table(name)
        self.sieve, self.user = Sieve(forgotten), user_column(names, table, settings)
        self.time = match_columns(names, table, settings).get("created_at", -1) if table in _LOGS else -1
        is_dated = self.time >= 0 and isinstance(query, DatedQuery) and query.has_days(self.time)
        self.dated = cast(DatedQuery, query) if is_dated else None
        # With equal sums, what else makes two copies equal.
        form = [[(field.name, str(field.type)) for field in query.schema], self.user, self.time, forgotten.digest]
        self.form = hashlib.sha256(repr(form).encode()).hexdigest()
        self.sums: DaySums = {}
        self.rows_read = 0

    def run(self, recent: bool) -> None:
        earlier = self.renewal.earlier(self.path)
        known = (
            {day: (rows, total) for day, rows, total in earlier["sums"]} if earlier.get("form") == self.form else None
        )
        parts = self._read(self.query.rows)
        if recent and self.dated and known is not None:
            dated, current = self.dated, self.dated.day_sums(self.time)
            if current == known:
                return self.renewal.keep(self.path)
            if (first := min(day for day in current | known if current.get(day) != known.get(day))) >= 0:
                self.sums = {day: own for day, own in known.items() if day < first}
                parts = self._after_kept(first, self._read(lambda: dated.rows((self.time, first))))
        write_parquet(parts, self.query.schema, self.renewal.upcoming(self.path))
        if self.sums == known:  # The same rows, perhaps in another order. The old file keeps the tasks' keys.
            return self.renewal.keep(self.path)
        return self.renewal.add(self.path, form=self.form, sums=[[day, *own] for day, own in self.sums.items()])

    def _after_kept(self, first: int, later: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        assert self.dated
        with pq.ParquetFile(self.path) as file:
            for group in range(file.num_row_groups):
                for batch in file.read_row_group(group).cast(self.query.schema).to_batches():
                    yield batch.filter(self.dated.days(self.time, batch.column(self.time)) < first)
        yield from later

    def _read(self, rows: Callable[[], Iterator[tuple[pa.RecordBatch, pa.Array]]]) -> Iterator[pa.RecordBatch]:
        for batch, hashes in rows():
            days = self.dated.days(self.time, batch.column(self.time)) if self.dated else np.zeros(len(batch), np.int64)
            self._count(days, hashes)
            yield without_people(batch, self.user, self.sieve)

    def _count(self, days: I64, hashes: pa.Array) -> None:
        self.rows_read += len(days)
        encoded = pa.array(days).dictionary_encode()
        groups, totals = encoded.indices.to_numpy(), np.zeros(len(encoded.dictionary), np.uint64)
        np.add.at(totals, groups, hashes.to_numpy().view(np.uint64))
        for day, rows, total in zip(encoded.dictionary.to_pylist(), np.bincount(groups), totals, strict=True):
            before = self.sums.get(day, (0, 0))
            self.sums[day] = before[0] + int(rows), (before[1] + int(total)) % HASHES


def write_parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> None:
    """Each batch is written while the next is read."""
    with (
        pq.ParquetWriter(path, schema, compression="lz4", use_dictionary=False, write_statistics=False) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        writing: Future[None] = thread.submit(lambda: None)
        for batch in filter(len, batches):
            writing.result()
            writing = thread.submit(writer.write_batch, batch)
        writing.result()
