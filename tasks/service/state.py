"""The service's state: the live model that answers, the journal behind it, and the switch to a new release."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa

from jobrec.models.serving.arguments import NOUNS, read_events
from jobrec.models.serving.live import LiveModel
from jobrec.models.serving.model import Model
from jobrec.pipeline.data.ids import UNKNOWN
from jobrec.pipeline.errors import InputError, ModelError
from jobrec.pipeline.ingest.sieve import Sieve
from jobrec.pipeline.messages import quoted, utc
from jobrec.pipeline.names import SideName
from jobrec.pipeline.sources.forgotten import Forgotten
from jobrec.tasks.service.batches import event_batches, journalled_events
from jobrec.tasks.service.body import RowError, ids_of, read_rows
from jobrec.tasks.service.forgotten import ForgottenFile
from jobrec.tasks.service.journal import EVENT_COLUMNS, Change, Journal
from jobrec.tasks.service.privacy import without_private
from jobrec.tasks.service.releases import Release, current_release, kept_releases
from jobrec.tasks.service.replica import Replica
from jobrec.tasks.service.retention import Limits, prune, rows_in

log = logging.getLogger("jobrec.serve")
_HOUR = 3600


class JournalFullError(Exception):
    """A write was refused so that no earlier one is lost."""


class Service:
    """Every write is prepared, journalled and applied under one lock. Readers take `live`, and need no lock.

    Args:
        out: A run's output folder.
        limits: How much the journal may hold.

    Raises:
        InputError: The folder has no usable release, or its journal is damaged or held by another service.
    """

    replica: Replica

    def __init__(self, out: Path, limits: Limits | None = None) -> None:
        self.out, self.limits = out, limits or Limits()
        self.refused: tuple[Release, str] | None = None  # The current release and its fault, if it is not served.
        self.switches = self.refusals = self.expired = 0
        self._writer = threading.Lock()
        if not (releases := kept_releases(out)):
            raise InputError(f"{out} has no release. Give the --out folder of a finished `jobrec run`.")
        self._forgotten, self._cleared = ForgottenFile(out), Forgotten().digest
        self.journal = Journal(out)
        try:
            with self.journal.refusing_damage():
                self._start(releases)
        except BaseException:
            self.journal.close()
            raise

    @property
    def live(self) -> LiveModel:
        """Without anyone who has been forgotten, even if `jobrec forget` has only just begun."""
        replica = self.replica
        replica.forget(self._forgotten.latest())
        return replica.live

    def close(self) -> None:
        with self._writer:
            self.journal.close()

    def add_events(self, body: bytes) -> int:
        """Stores and applies a JSON array of events, all or none, and returns how many it has."""
        with self._writing() as sieve:
            replica, at = self.replica, self.replica.now()
            settings = replica.catalogue.reading["interactions"]
            if not (rows := read_rows(body, "interactions", settings)):
                return 0
            batches = event_batches(rows, settings, at)
            apply = replica.prepare(batches, at)
            if self.journal.events > 1.5 * self.limits.events:
                raise JournalFullError("Events arrive faster than old ones can be dropped. Send them again shortly.")
            tables = (read_events(replica.catalogue, batch.frame).select(EVENT_COLUMNS) for batch in batches)
            events = pd.concat(table.to_pandas(use_threads=False) for table in tables)
            if (theirs := sieve.mask(pa.array(events["user_id"], pa.string()))).any():
                events = events[~theirs]
                apply = replica.prepare([journalled_events(events, settings)] if len(events) else [], at)
            self.journal.add_events(events, int(time.time()))
            apply()
        return len(rows)

    def add_rows(self, body: bytes, side: SideName) -> int:
        """Stores and applies a JSON array of users or postings, all or none, and returns how many it has."""
        with self._writing() as sieve:
            replica, at, received = self.replica, self.replica.now(), int(time.time())
            if side == "users":
                at -= at % _HOUR  # A call has one `at`, so this lets an hour's profiles be replayed together.
            settings = replica.catalogue.reading[side]
            rows = without_private(read_rows(body, side, settings), side, replica.catalogue)
            ids, first = ids_of(rows, side, settings), dict[str, int]()
            for position, name in enumerate(ids):
                if first.setdefault(name, position) != position:
                    raise RowError(position, f"the {NOUNS[side]} {quoted(name)} is also in row {first[name] + 1}.")
            known = (rows_in(replica.catalogue, side, ids) != UNKNOWN).tolist()
            changes = [Change(0, received, at, side, *each) for each in zip(ids, known, rows, strict=True)]
            apply = replica.prepare_changes(changes, side, at)
            if side == "users" and any(map(sieve.is_forgotten, ids)):
                changes = [each for each in changes if not sieve.is_forgotten(each.id)]
                apply = replica.prepare_changes(changes, side, at)
            if self.journal.changes + len(changes) > self.limits.changes:
                raise JournalFullError(
                    f"The journal can hold {self.limits.changes:,} rows of users and postings. "
                    "To make room, publish a release whose exports have them."
                )
            self.journal.add_changes(changes)
            apply()
        return len(rows)

    def close_posting(self, item_id: str) -> None:
        with self._writer:
            replica, at = self.replica, self.replica.now()
            apply = replica.live.prepare("close", [item_id], utc(at))
            known = bool(rows_in(replica.catalogue, "items", [item_id])[0] != UNKNOWN)
            self.journal.add_changes([Change(0, int(time.time()), at, "items", item_id, known, None)])
            apply()

    def forget_user(self, user_id: str) -> None:
        with self._writing() as sieve:
            if sieve.is_forgotten(user_id):  # An erasure would store the id again.
                return
            at = self.replica.now()
            apply = self.replica.live.prepare("forget", [user_id], utc(at))
            self.journal.add_erasure(user_id, at)
            apply()
            self.journal.wipe()

    def refresh(self) -> None:
        """Switches to a newly published release, or trims the journal if it is past its limits. One thread calls it."""
        with self._writer:
            self._heed()
        current, served = current_release(self.out), self.replica
        if current == served.release:
            self.refused = None
        elif self.refused is None or current != self.refused[0]:
            if (fault := self._try(current)) is None:
                self.refused = None
                self.switches += 1
                log.info("Switched to the release %s.", current.name)
                return
            self._refuse(current, fault)
        with self._writer:
            is_over = self.limits.are_passed(self.journal.events, self.journal.oldest_event(), time.time())
        # A row that is sent again replaces itself in the journal, but may leave its old text in the model's memory.
        sizes = served.live.sizes
        if is_over or sizes["users"] + sizes["postings"] > 2 * self.limits.changes:
            self._serve(served.release, served.live.model)

    @contextmanager
    def _writing(self) -> Iterator[Sieve]:
        """Gives those whose writes must be dropped. Someone who is forgotten during the write is erased after it."""
        with self._writer:
            yield Sieve(before := self._heed())
            if (after := self._heed()).digest != before.digest:
                self.replica.forget(after, again=True)  # A reader may have done so before the write was applied.

    def _heed(self) -> Forgotten:
        """Takes the newly forgotten users out of the lists and the journal. The caller holds the lock."""
        self.replica.forget(forgotten := self._forgotten.latest())
        self._clear_journal(forgotten)
        return forgotten

    def _clear_journal(self, forgotten: Forgotten) -> None:
        if forgotten.digest != self._cleared:
            self.journal.forget(Sieve(forgotten))
            self._cleared = forgotten.digest

    def _start(self, releases: list[Release]) -> None:
        if (fault := self._try(releases[0], is_start=True)) is not None:
            if not any(self._try(earlier, is_start=True) is None for earlier in releases[1:]):
                raise ModelError(fault)
            self._refuse(releases[0], fault)

    def _try(self, release: Release, is_start: bool = False) -> str | None:
        """Serves the release, or returns what is wrong with it."""
        try:
            model = Model(release.folder / "model", lazy=True)
            if not is_start:  # At a start, lists of jobs should not wait for the indexes that only candidates need.
                model.endpoint("push")
            self._serve(release, model)
        except sqlite3.Error:
            raise  # The journal's fault, not the release's.
        except Exception as error:  # Whatever it is, too little memory included, the old release must stay.
            return str(error) if isinstance(error, InputError) else f"{release.folder}: {error!r}"
        return None

    def _refuse(self, release: Release, fault: str) -> None:
        self.refused = release, fault
        self.refusals += 1
        log.error("Refused the release %s: %s", release.name, fault)

    def _serve(self, release: Release, model: Model) -> None:
        """Catches a new replica up while the old one answers. Writers wait only for what came in meanwhile."""
        with self._writer:
            self._clear_journal(forgotten := self._forgotten.latest())
            writes = self.journal.read(release.written)
        pruned, replica = prune(writes, model.catalogue, self.limits, time.time()), Replica(release, model)
        replica.replay(pruned.kept)
        replica.forget(forgotten)
        replica.live.jobs_for(next(iter(replica.live.recent_users(1)), "visitor"))  # A test, which also warms it up.
        with self._writer:
            replica.replay(self.journal.read(release.written, writes.end))
            oldest = min(each.written for each in (release, *kept_releases(self.out)) if each.files)
            self.journal.settle(pruned.seen, pruned.expired, release.written, oldest)
            self.replica = replica
        self.expired += len(pruned.expired)
        if pruned.expired:
            log.warning(
                "Dropped the %d oldest events, which no release has seen, from the journal.", len(pruned.expired)
            )
        if replica.skipped:
            log.warning("The release %s cannot read %d of the journal's rows.", release.name, replica.skipped)
