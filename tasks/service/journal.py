"""The journal: the acknowledged writes that some kept release lacks, in SQLite."""

import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from filelock import FileLock, Timeout

from jobrec.pipeline.errors import InputError, refusing_os_errors
from jobrec.pipeline.ingest.sieve import Sieve
from jobrec.pipeline.names import SideName
from jobrec.tasks.runtime.disk import sync
from jobrec.tasks.runtime.journal_erasure import JOURNAL, PATIENCE_SECONDS, delete_rows, empty_log
from jobrec.tasks.service.body import Row

EVENT_COLUMNS = ["user_id", "item_id", "kind", "time"]
_FORMAT = 1
_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "secure_delete = ON", "temp_store = MEMORY")
_TABLES = ("events", "changes", "erasures")
# The tables share one sequence, so `seq` gives the order of any two writes.
_SCHEMA = f"""
BEGIN;
CREATE TABLE events (seq INTEGER PRIMARY KEY, received INTEGER, user_id TEXT, item_id TEXT, kind INTEGER, time INTEGER);
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY, received INTEGER, at INTEGER, side TEXT, id TEXT, known INTEGER, row TEXT
);
CREATE INDEX changes_by_id ON changes (side, id);
CREATE TABLE erasures (seq INTEGER PRIMARY KEY, user_id TEXT UNIQUE, at INTEGER, first_seq INTEGER);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
# The writes that the served release has seen, kept for a rollback. `written` dates the first release that had each.
_SEEN = "CREATE TABLE IF NOT EXISTS seen (seq INTEGER PRIMARY KEY, written INTEGER)"
_UNSEEN = "seq NOT IN (SELECT seq FROM seen)"
_CHECKPOINT_SECONDS = 5


class Change(NamedTuple):
    """A row of a user or posting, or the closing of a posting. Times are Unix seconds."""

    seq: int
    received: int  # By the machine's clock.
    at: int  # By the model's clock, which on a historical log is another.
    side: SideName
    id: str
    known: bool  # Whether the release of that time had this id.
    row: Row | None  # None for a closing.


class Erasure(NamedTuple):
    at: int
    first_seq: int | None  # Of the user's first write, if they had one: their place in the order of arrival.


@dataclass(frozen=True)
class Writes:
    """A part of the journal, oldest first."""

    events: pd.DataFrame  # seq, received and the `EVENT_COLUMNS`.
    changes: list[Change]
    erasures: dict[str, Erasure]  # By user.
    end: int  # Later writes have a higher `seq`.


class Journal:
    """One process holds it, and its owner lets one thread in at a time. A write is on disk when its call returns."""

    def __init__(self, out: Path) -> None:
        self.path = out / JOURNAL
        self._has_deleted = True  # Since the last `wipe`, as far as we know.
        with ExitStack() as held, refusing_os_errors(self.path.parent):
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            try:
                held.enter_context(FileLock(self.path.with_name("lock"), timeout=0, thread_local=False))
            except Timeout:
                raise InputError(f"Another `jobrec serve` is running on {out}. Stop it first.") from None
            self.path.touch(mode=0o600)  # SQLite gives its other files the same mode.
            self._db = sqlite3.connect(self.path, timeout=PATIENCE_SECONDS, check_same_thread=False)
            held.enter_context(closing(self._db))
            with self.refusing_damage():
                self._set_up()
            sync(self.path.parent)
            sync(out)
            self._held = held.pop_all()

    def close(self) -> None:
        self._held.close()

    @contextmanager
    def refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(
                f"{self.path} cannot be used: {error}. If it is damaged, restore it, or move its folder away to start "
                "without the writes and erasures in it."
            ) from None

    def add_events(self, events: pd.DataFrame, received: int) -> None:
        """Leaves out an erased user's events from before the erasure, as the model does."""
        rows = zip(*(events[name].tolist() for name in EVENT_COLUMNS), strict=True)
        with self._db:
            added = self._db.executemany(
                "INSERT INTO events SELECT ?1, ?2, ?3, ?4, ?5, ?6 "
                "WHERE NOT EXISTS (SELECT 1 FROM erasures WHERE user_id = ?3 AND at >= ?6)",
                ((next(self._seqs), received, *row) for row in rows),
            )
        self.events += added.rowcount

    def add_changes(self, changes: Iterable[Change]) -> None:
        grown = 0
        with self._db:
            for change in changes:
                grown += 1 - self._drop_superseded(change)
                row = json.dumps(change.row, ensure_ascii=False)
                values = next(self._seqs), *change[1:-1], row
                self._db.execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)", values)
        self.changes += grown

    def add_erasure(self, user_id: str, at: int) -> None:
        """Also deletes the user's rows and events. They are gone from the files after `wipe`."""
        places = "events WHERE user_id = ?", "changes WHERE side = 'users' AND id = ?"
        with self._db:
            firsts = [self._db.execute(f"SELECT min(seq) FROM {place}", (user_id,)).fetchone()[0] for place in places]
            events, changes = (self._db.execute(f"DELETE FROM {place}", (user_id,)).rowcount for place in places)
            found = self._db.execute("SELECT at, first_seq FROM erasures WHERE user_id = ?", (user_id,)).fetchone()
            earlier = Erasure(*found or (at, None))
            first = min(filter(None, (earlier.first_seq, *firsts)), default=None)
            values = next(self._seqs), user_id, max(at, earlier.at), first
            self._db.execute("REPLACE INTO erasures VALUES (?, ?, ?, ?)", values)
        if events or changes:
            self._has_deleted = True
            self._recount()

    def forget(self, sieve: Sieve) -> None:
        """Leaves nothing of these users, not even an erasure. `jobrec forget` may have deleted their rows already."""
        if delete_rows(self._db, sieve):
            self._has_deleted = True
            self.wipe()
        self._recount()

    def settle(self, seen: Sequence[int], expired: Sequence[int], written: int, oldest: int) -> None:
        """For the release that is served from now on, which was `written` at that time. Writes are given by `seq`.

        What it has `seen` stays until no kept release is older, the `oldest` being from that time.
        """
        with self._db:
            self._db.execute("DELETE FROM seen WHERE written > ?", (written,))
            for seqs, since in ((seen, written), (expired, oldest)):
                self._db.execute("REPLACE INTO seen SELECT value, ? FROM json_each(?)", (since, json.dumps(seqs)))
            done = "seq IN (SELECT seq FROM seen WHERE written <= ?)"
            for table in ("events", "changes", "seen"):
                deleted = self._db.execute(f"DELETE FROM {table} WHERE {done}", (oldest,))
                self._has_deleted |= bool(deleted.rowcount)
        self._recount()

    def wipe(self) -> None:
        """Removes the last copies of deleted rows: in the write-ahead log, and where SQLite moved rows from."""
        if self._has_deleted:  # `secure_delete` clears only the place where a row was last.
            self._db.execute("VACUUM")
            self._has_deleted = False
        self._db.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_SECONDS * 1000}")  # Other writes are waiting.
        try:
            empty_log(self._db, _CHECKPOINT_SECONDS)
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {PATIENCE_SECONDS * 1000}")

    def read(self, written: int, after: int = 0) -> Writes:
        """Without what a release had seen that was `written` at this time or before."""
        wanted = "seq > ? AND seq NOT IN (SELECT seq FROM seen WHERE written <= ?)"
        events, changes, erasures = (
            self._db.execute(f"SELECT * FROM {table} WHERE {wanted} ORDER BY seq", (after, written)).fetchall()
            for table in _TABLES
        )
        types = {"seq": "int64", "received": "int64", "user_id": str, "item_id": str, "kind": "int8", "time": "int64"}
        return Writes(
            pd.DataFrame(events, columns=list(types)).astype(types),
            [Change._make((*fields, json.loads(row))) for *fields, row in changes],
            {user_id: Erasure(*rest) for _, user_id, *rest in erasures},
            next(self._seqs),
        )

    def oldest_event(self) -> int | None:
        """When it was received."""
        found = self._db.execute(f"SELECT received FROM events WHERE {_UNSEEN} ORDER BY seq LIMIT 1").fetchone()
        return int(found[0]) if found else None

    def _set_up(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > _FORMAT:
            raise InputError(f"{self.path} was written by a newer jobrec. Upgrade jobrec.")
        for pragma in _PRAGMAS:
            self._db.execute(f"PRAGMA {pragma}")
        if not version:
            self._db.executescript(_SCHEMA)
        self._db.execute(_SEEN)
        last = max(self._db.execute(f"SELECT max(seq) FROM {own}").fetchone()[0] or 0 for own in (*_TABLES, "seen"))
        self._seqs = itertools.count(last + 1)
        self._recount()

    def _recount(self) -> None:
        """The writes that the served release lacks."""
        self.events, self.changes = (
            int(self._db.execute(f"SELECT count(*) FROM {table} WHERE {_UNSEEN}").fetchone()[0])
            for table in ("events", "changes")
        )

    def _drop_superseded(self, change: Change) -> bool:
        """Deletes the id's last change if this one sets the same columns, so that resending takes no more room.

        The id's first change stays, since it dates a new posting.
        """
        latest = self._db.execute(
            f"SELECT seq, row FROM changes WHERE side = ? AND id = ? AND {_UNSEEN} ORDER BY seq DESC LIMIT 2",
            (change.side, change.id),
        ).fetchall()
        if len(latest) < 2 or set(json.loads(latest[0][1]) or ()) != set(change.row or ()):
            return False
        self._db.execute("DELETE FROM changes WHERE seq = ?", (latest[0][0],))
        return True
