"""What fetching and publishing need of a database, and the opening of one by its URL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.secrets import SCHEME, Address, needing_extra, sqlite_file

# Only a table with this comment is ever emptied.
MARK = "Written by jobrec, which replaces all its rows with each release."
# A row count and the sum of the rows' hashes, by day. They do not depend on the order of the rows.
DaySums = dict[int, tuple[int, int]]
HASHES = 1 << 64


@dataclass(frozen=True)
class ListTable:
    """The new content of a published table."""

    key: str  # With `rank`, the primary key.
    entry: str
    rows: Iterable[pa.RecordBatch] | None  # None if this kind of list is not made.

    @property
    def schema(self) -> pa.Schema:
        ids = [(self.key, pa.string()), (self.entry, pa.string())]
        stamps = [("release", pa.string()), ("as_of", pa.timestamp("us", "UTC"))]
        return pa.schema([*ids, ("rank", pa.int32()), ("score", pa.float32()), ("reason", pa.string()), *stamps])

    def definition(self, time_type: str) -> str:
        return (
            f"{self.key} text not null, {self.entry} text not null, rank integer not null, score real, reason text, "
            f"release text not null, as_of {time_type} not null"
        )


class Query(ABC):
    schema: pa.Schema

    @abstractmethod
    def rows(self) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        """Each batch, with a 64-bit hash of each of its rows."""


class Database(ABC):
    @abstractmethod
    def begin_reading(self) -> None:
        """All later queries see one snapshot, and can change nothing."""

    @abstractmethod
    def query(self, text: str) -> Query: ...

    @abstractmethod
    def table_names(self) -> dict[str, str]:
        """Each readable table and view: its bare name, by the way that a query names it."""

    @abstractmethod
    def quoted(self, column: str) -> str: ...

    @abstractmethod
    def replace(self, tables: Mapping[str, ListTable]) -> None:
        """Replaces the rows of all these tables in one transaction, and creates those that are missing."""

    @abstractmethod
    def close(self) -> None:
        """An unfinished transaction is rolled back."""


def foreign_table(name: str) -> InputError:
    return InputError(
        f"publish.sql: {name} exists and lacks the comment that jobrec gives its own tables, so no table was changed. "
        "Rename or drop it."
    )


def subquery(text: str) -> str:
    """The line break ends a comment on the query's last line."""
    return f"({text.strip().rstrip(';')}\n)"


@contextmanager
def connected(address: Address, folder: Path, create: bool = False) -> Iterator[Database]:
    scheme = found[1].lower().partition("+")[0] if (found := SCHEME.match(address.url())) else ""
    database: Database
    if path := sqlite_file(address, folder):
        from jobrec.pipeline.remote.sqlite import Sqlite

        if not (create or path.is_file()):
            raise InputError(f"{address.place}: {path}: no such file.")
        with address.guarded("open"):
            database = Sqlite(path)
    elif scheme in ("postgresql", "postgres"):
        with needing_extra("sql", address.place):
            from jobrec.pipeline.remote.postgres import Postgres
        with address.guarded("connect to"):
            database = Postgres(f"postgresql://{address.url().partition('://')[2]}")
    else:
        raise InputError(f"{address.place}: the URL must start with postgresql:// or sqlite:///.")
    with closing(database):
        yield database
