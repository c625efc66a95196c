"""Erases forgotten users from the service's journal, whether or not a service has it open."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from jobrec.pipeline.ingest.sieve import Sieve

JOURNAL = "journal/journal.sqlite"
# How long one process waits for another's rewriting of the file.
PATIENCE_SECONDS = 60
# Each table, the column that names a user, and the rows in which it does.
_PLACES = (("events", "user_id", "true"), ("changes", "id", "side = 'users'"), ("erasures", "user_id", "true"))


def erase_from_file(path: Path, sieve: Sieve) -> list[str]:
    """Returns the ids that it had. It is always rewritten, since a killed attempt may have only deleted the rows."""
    try:
        path.stat()
    except FileNotFoundError:
        return []
    with closing(sqlite3.connect(path, timeout=PATIENCE_SECONDS)) as database:
        database.executescript("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA synchronous = FULL")
        if not database.execute("PRAGMA user_version").fetchone()[0]:  # A service is only just creating it.
            return []
        found = delete_rows(database, sieve)
        database.execute("VACUUM")
        empty_log(database, PATIENCE_SECONDS)
    return found


def delete_rows(database: sqlite3.Connection, sieve: Sieve) -> list[str]:
    """Returns the ids that had any. Copies stay in the files until a VACUUM and `empty_log`."""
    named = " UNION ".join(f"SELECT {column} FROM {table} WHERE {rows}" for table, column, rows in _PLACES)
    if found := sieve.found(pa.array([name for (name,) in database.execute(named)], pa.string())):
        with database:
            for table, column, rows in _PLACES:
                theirs = f"{rows} AND {column} IN (SELECT value FROM json_each(?))"
                database.execute(f"DELETE FROM {table} WHERE {theirs}", (json.dumps(found),))
    return found


def empty_log(database: sqlite3.Connection, seconds: float) -> None:
    """Truncates the write-ahead log. SQLite waits for readers and writers, but not for another checkpoint."""
    deadline = time.monotonic() + seconds
    while database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise sqlite3.OperationalError("another program is reading it")
        time.sleep(0.05)
