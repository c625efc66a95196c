"""PostgreSQL through ADBC, which turns binary COPY into Arrow batches and back with no Python object for a row."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from adbc_driver_postgresql import dbapi

from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import I64
from jobrec.pipeline.remote.database import HASHES, MARK, Database, DaySums, ListTable, Query, foreign_table, subquery
from jobrec.pipeline.sources.typed import number_text

# The URL's own parameters come later, and so win. Without timeouts, a server that vanishes is waited for for hours.
_PATIENCE = "connect_timeout=20&keepalives_idle=30&keepalives_interval=10&keepalives_count=6"
_DEFAULTS = f"application_name=jobrec&client_encoding=UTF8&{_PATIENCE}"
_BATCH_BYTES = 8 << 20
_TIMES = ("timestamp", "timestamptz", "date")
_NATIVE = ("bool", "int2", "int4", "int8", "float4", "float8", "text", "varchar", "bytea", "uuid", *_TIMES)
# The other types are read as PostgreSQL writes them as text. The driver would give their binary form.
_CASTS = {"numeric": "::text", "money": "::numeric::text", "_numeric": "::float8[]"}
# Of a column and a seed. They take a third of the time of hashing the row as a record or as text.
_TEXT_HASH = 'hashtextextended({}::text collate "C", {})'
_HASHES = dict.fromkeys(("int2", "int4", "int8"), "hashint8extended({}, {})") | {
    "float4": "hashfloat4extended({}, {})",
    "float8": "hashfloat8extended({}, {})",
    "uuid": "uuid_hash_extended({}, {})",
    "timestamp": "timestamp_hash_extended({}, {})",
    "timestamptz": "timestamp_hash_extended({} at time zone 'UTC', {})",
}
# A blank time, or one before 1970 or from the last day on, counts under one day of its own.
_NO_DAY, _LAST_DAY = -1, 100_000


class Postgres(Database):
    def __init__(self, url: str) -> None:
        start, _, parameters = url.partition("?")
        self.connection = dbapi.connect(f"{start}?{_DEFAULTS}&{parameters}".rstrip("&"), autocommit=True)
        self.cursors = ExitStack()  # One that is left in mid-read must be closed before its connection.

    def execute(self, statement: str) -> None:
        with self.connection.cursor() as cursor:
            cursor.adbc_statement.set_sql_query(statement)
            cursor.adbc_statement.execute_update()

    def select(self, statement: str) -> pa.Table:
        with self.connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetch_arrow_table()

    def _first(self, statement: str) -> dict[str, Any]:
        return dict(self.select(statement).to_pylist()[0])

    def begin_reading(self) -> None:
        self.execute("begin isolation level repeatable read read only")
        self.execute("set local synchronize_seqscans = off")  # Or a large table's rows start at a random place.

    def query(self, text: str) -> "PostgresQuery":
        return PostgresQuery(self, text)

    def table_names(self) -> dict[str, str]:
        found = self.select(
            "select c.oid::regclass::text as name, relname::text as bare "
            "from pg_class c join pg_namespace n on n.oid = relnamespace "
            "where relkind in ('r', 'p', 'v', 'm') and relispopulated and not relispartition "
            "and nspname !~ '^(pg_|information_schema$)' and has_schema_privilege(n.oid, 'usage') "
            "and has_table_privilege(c.oid, 'select') order by not pg_table_is_visible(c.oid), 1"
        )
        return {row["name"]: row["bare"] for row in found.to_pylist()}

    def quoted(self, column: str) -> str:
        with self.connection.cursor() as cursor:
            cursor.execute("select quote_ident($1)", (column,))
            return str(cursor.fetchall()[0][0])

    def replace(self, tables: Mapping[str, ListTable]) -> None:
        """DELETE takes no lock that a reader waits for, and keeps the table with all that depends on it.

        TRUNCATE would block readers until the commit, and then show an empty table to those with an older snapshot.
        """
        self.execute("begin isolation level read committed read write")
        self.execute("set local lock_timeout = '10min'")
        self.select("select pg_advisory_xact_lock(hashtext('jobrec publishes'))::text")  # One publisher at a time.
        for name, table in tables.items():
            found = self._first(
                f"select to_regclass('{name}') is not null as exists, "
                f"obj_description(to_regclass('{name}'), 'pg_class') as comment, "
                "coalesce((select nspname from pg_class c join pg_namespace n on n.oid = relnamespace "
                f"where c.oid = to_regclass('{name}')), current_schema())::text as schema"
            )
            if not found["exists"]:
                self.execute(f"create table {name} ({table.definition('timestamptz')})")
                self.execute(f"comment on table {name} is '{MARK}'")
            elif MARK in (found["comment"] or ""):
                self.execute(f"delete from {name}")
            elif table.rows is None:
                continue
            else:
                raise foreign_table(name)
            with self.connection.cursor() as cursor:
                rows = pa.RecordBatchReader.from_batches(table.schema, table.rows or ())
                cursor.adbc_ingest(name, rows, mode="append", db_schema_name=found["schema"])
            if not found["exists"]:  # An index is built faster than it is filled.
                self.execute(f"alter table {name} add primary key ({table.key}, rank)")
            self.execute(f"analyze {name} ({table.key}, {table.entry}, rank)")
        self.execute("commit")

    def close(self) -> None:
        with suppress(dbapi.Error):
            self.cursors.close()
            self.connection.close()


class PostgresQuery(Query):
    """The server hashes each row, so that it can later say which days differ without sending their rows."""

    def __init__(self, database: Postgres, text: str) -> None:
        self._database = database
        described = database.select(f"select * from {subquery(text)} q limit 0").schema
        self._types = [field.metadata[b"POSTGRESQL:type"].decode() for field in described]
        names = [f"c{position}" for position in range(len(described))]
        self._source = f"{subquery(text)} q ({', '.join(names)})"
        self._columns = ", ".join(map(_cast, names, self._types, described.types))
        cells = (
            f"coalesce({_HASHES.get(kind, _TEXT_HASH).format(name, seed)}, {seed})"
            for seed, (name, kind) in enumerate(zip(names, self._types, strict=True), 1)
        )
        # The cells' hashes are mixed again, or a sum over the rows could miss two of them swapping a value.
        self._hash = f"hashint8extended({' # '.join(cells)}, 0)"
        types = database.select(f"select {self._columns} from {self._source} limit 0").schema.types
        self.schema = pa.schema(zip(described.names, types, strict=True))

    def rows(self, since: tuple[int, int] | None = None) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        """`since` is the position of a time column, and the first day to read."""
        where = f"where {self._since(*since)}" if since else ""
        with self._database.cursors.enter_context(self._database.connection.cursor()) as cursor:
            cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)})
            cursor.execute(f"select {self._columns}, {self._hash} from {self._source} {where}")
            for batch in cursor.fetch_record_batch():
                *columns, hashes = batch.columns
                columns = [
                    _decimal(own) if kind in ("numeric", "money") else own
                    for own, kind in zip(columns, self._types, strict=True)
                ]
                yield pa.record_batch(columns, schema=self.schema), hashes

    def has_days(self, position: int) -> bool:
        return self._types[position] in (*_TIMES, "int4", "int8")

    def days(self, position: int, times: pa.Array) -> I64:
        """Days since 1970, for the values of that column. A whole number counts seconds, or else milliseconds."""
        kind = self._types[position]
        numbers = times.cast(pa.int32()).cast(pa.int64()) if kind == "date" else times.cast(pa.int64())
        values = numbers.fill_null(0).to_numpy()
        if kind in _TIMES:
            days = values if kind == "date" else values // (DAY * 10**6)
        else:
            days = np.where(values < 10**11, values, values // 1000) // DAY
        is_known = times.is_valid().to_numpy(zero_copy_only=False) & (days >= 0) & (days < _LAST_DAY)
        return np.where(is_known, days, _NO_DAY)

    def day_sums(self, position: int) -> DaySums:
        column = f"c{position}"
        day = {
            "date": column,
            "timestamp": f"{column}::date",
            "timestamptz": f"({column} at time zone 'UTC')::date",
        }.get(self._types[position], f"div({_seconds(column)}, {DAY})::int8")
        found = self._database.select(
            f"select {day} as day, count(*) as rows, sum({self._hash})::text as total from {self._source} group by 1"
        )
        days = found["day"].cast(pa.int32()) if self._types[position] in _TIMES else found["day"]
        sums: DaySums = {}
        for own, rows, total in zip(days.to_pylist(), *found.select([1, 2]).to_pydict().values(), strict=True):
            own = own if own is not None and 0 <= own < _LAST_DAY else _NO_DAY
            before = sums.get(own, (0, 0))
            sums[own] = before[0] + rows, (before[1] + int(total)) % HASHES
        return sums

    def _since(self, position: int, day: int) -> str:
        """A condition on the bare column, so that an index on it can be used."""
        column, kind, days = f"c{position}", self._types[position], (day, _LAST_DAY)
        if kind in _TIMES:
            start, end = (f"{kind} '{np.datetime64(own, 'D')} 00:00+00'" for own in days)
            return f"{column} >= {start} and {column} < {end}"
        return f"{column} >= {day * DAY} and {_seconds(column)} between {day * DAY} and {_LAST_DAY * DAY - 1}"


def _seconds(column: str) -> str:
    return f"(case when {column} < {10**11} then {column} else {column} / 1000 end)"


def _cast(name: str, kind: str, arrow: pa.DataType) -> str:
    if kind.removeprefix("_") in _NATIVE:
        return name
    return name + _CASTS.get(kind, "::text[]" if pa.types.is_list(arrow) else "::text")


def _decimal(text: pa.Array) -> pa.Array:
    """As a Parquet decimal is read: 7.00 is the id 7, and 12.345 is not twelve thousand."""
    text = pc.if_else(pc.equal(text, "NaN"), None, text)
    return number_text(pc.replace_substring_regex(text, r"(\.\d*[1-9])0+$|\.0+$", r"\1"))
