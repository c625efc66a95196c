"""SQLite through Python's own driver. ADBC's stops at the first value whose type differs from its column's first."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.remote.database import MARK, Database, ListTable, Query, foreign_table, subquery
from jobrec.pipeline.sources.typed import BATCH_ROWS, batch_rows, text_batch

_WAIT_SECONDS = 60


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self.connection = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)

    def begin_reading(self) -> None:
        self.connection.setconfig(sqlite3.SQLITE_DBCONFIG_DQS_DML, False)  # Or a missing "column" would be a string.
        self.connection.execute("pragma query_only = on")
        self.connection.execute("begin")

    def query(self, text: str) -> Query:
        return _Query(self.connection, text)

    def table_names(self) -> dict[str, str]:
        found = self.connection.execute(
            "select name from sqlite_master where type in ('table', 'view') and name not glob 'sqlite_*' order by 1"
        )
        return {self.quoted(name): name for (name,) in found.fetchall()}

    def quoted(self, column: str) -> str:
        """Only if it needs quotes, as a keyword does."""
        quoted = '"' + column.replace('"', '""') + '"'
        with suppress(sqlite3.OperationalError):
            if column.isidentifier() and self.connection.execute(f"select {column} from (select 7 as {quoted})"):
                return column
        return quoted

    def replace(self, tables: Mapping[str, ListTable]) -> None:
        execute = self.connection.execute
        if execute("pragma journal_mode").fetchone()[0] != "wal":
            execute("pragma cache_spill = off")  # A spill would lock readers out from then until the commit.
        execute("pragma secure_delete = on")  # A forgotten user's rows must not stay in free pages.
        execute("begin immediate")
        for name, table in tables.items():
            found = execute("select sql from sqlite_master where name = ? collate nocase", (name,)).fetchone()
            if not found:
                execute(
                    f"create table {name} (/* {MARK} */ {table.definition('text')}, primary key ({table.key}, rank))"
                )
            elif MARK in found[0]:
                execute(f"delete from {name}")
            elif table.rows is not None:
                raise foreign_table(name)
            names = table.schema.names
            for batch in table.rows or ():
                *columns, as_of = batch.columns
                columns.append(pc.strftime(as_of.cast(pa.timestamp("s")), "%Y-%m-%dT%H:%M:%SZ"))
                self.connection.executemany(
                    f"insert into {name} ({', '.join(names)}) values ({', '.join('?' * len(names))})",
                    zip(*(column.to_pylist() for column in columns), strict=True),
                )
        execute("commit")

    def close(self) -> None:
        self.connection.close()


class _Query(Query):
    """A column can hold values of any type, so all become text, each by the rule for its own type."""

    def __init__(self, connection: sqlite3.Connection, text: str) -> None:
        self._connection, self._statement = connection, f"select * from {subquery(text)}"
        names = [column[0] for column in connection.execute(f"{self._statement} limit 0").description]
        self.schema = pa.schema((name, pa.string()) for name in names)

    def rows(self) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        cursor, size = self._connection.execute(self._statement), 100
        while rows := cursor.fetchmany(size):
            batch = pa.record_batch([_text(values) for values in zip(*rows, strict=True)], schema=self.schema)
            hashes = b"".join([blake2b(repr(row).encode(), digest_size=8).digest() for row in rows])
            yield batch, pa.array(np.frombuffer(hashes, np.int64))
            size = min(batch_rows(len(batch), 4 * batch.nbytes), BATCH_ROWS // 4)


def _text(values: Sequence[Any]) -> pa.Array:
    if len(set(map(type, values)) - {type(None)}) < 2:
        return text_batch(pa.record_batch({"cell": pa.array(values)}), "data.sql").cells[0]
    by_type = defaultdict(list)
    for row, value in enumerate(values):
        by_type[type(value)].append(row)
    texts = pa.concat_arrays([_text([values[row] for row in rows]) for rows in by_type.values()])
    return texts.take(np.argsort(np.concatenate(list(by_type.values()))))
