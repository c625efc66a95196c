"""One release's live model, and how writes reach it: checked from a request, or replayed from the journal."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby

import pandas as pd

from jobrec.models.serving.arguments import read_rows
from jobrec.models.serving.model import Model
from jobrec.pipeline.data.ids import UNKNOWN
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.sieve import Sieve
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import SIDES, SideName
from jobrec.pipeline.schema.columns import match_columns
from jobrec.pipeline.sources.forgotten import Forgotten
from jobrec.tasks.service.batches import Batch, change_batches, journalled_events
from jobrec.tasks.service.body import RowError
from jobrec.tasks.service.journal import Change, Writes
from jobrec.tasks.service.releases import Release
from jobrec.tasks.service.retention import rows_in

_PLACE = re.compile(r"The \w+ frame(?:, row (\d+))?: ")
_REPLAY_EVENTS = 100_000  # At a time, to bound the memory of their text.


class Replica:
    """A release with the journal applied to it. `skipped` counts the journal's writes that it could not read."""

    def __init__(self, release: Release, model: Model) -> None:
        self.release, self.catalogue, self.live = release, model.catalogue, model.live()
        self.skipped, self._forgotten = 0, Forgotten()
        self._added: dict[SideName, set[str]] = {side: set() for side in SIDES}

    def now(self) -> int:
        return int(self.live.now.timestamp())

    def forget(self, forgotten: Forgotten, again: bool = False) -> None:
        """For as long as its release or the journal may still have had them."""
        if again or forgotten.digest != self._forgotten.digest:
            self.live.forget_users(Sieve(forgotten).found(self.live.user_ids()))
            self._forgotten = forgotten

    def prepare_changes(self, changes: Sequence[Change], side: SideName, at: int) -> Callable[[], None]:
        """As `prepare`, for a request's users or postings."""
        new_ids = self._new_ids(changes, side)
        apply_rows = self.prepare(list(change_batches(changes, side, self.catalogue.reading[side], new_ids)), at)

        def apply() -> None:
            apply_rows()
            self._added[side] |= new_ids

        return apply

    def prepare(self, batches: Sequence[Batch], at: int) -> Callable[[], None]:
        """Checks all of a request's batches, and returns what applies them. `RowError` names a row of the body."""
        checked = [self._checked(batch, at) for batch in batches]

        def apply() -> None:
            for each in checked:
                each()

        return apply

    def replay(self, writes: Writes) -> None:
        """Erasures go first: each has deleted its user's earlier writes. Events commute with all the rest."""
        if len(writes.events) or writes.changes or writes.erasures:
            self._introduce(writes)
        for at, users in groupby(writes.erasures, key=lambda user: writes.erasures[user].at):
            self.live.forget_users(list(users), at=utc(at))
        for side in SIDES:
            changes = [change for change in writes.changes if change.side == side]
            new_ids = self._new_ids(changes, side)
            for batch in change_batches(changes, side, self.catalogue.reading[side], new_ids):
                self._replay(batch, changes, new_ids)
            self._added[side] |= new_ids
        for start in range(0, len(writes.events), _REPLAY_EVENTS):
            events = writes.events.iloc[start : start + _REPLAY_EVENTS]
            self._replay(journalled_events(events, self.catalogue.reading["interactions"]), [], set())

    def _introduce(self, writes: Writes) -> None:
        """Restores two things that merged writes would change.

        The model numbers ids as it first meets them, and the numbers break ties. And a historical model's clock may
        have been moved by events that an erasure has deleted since.
        """
        met = []
        for side, column in zip(SIDES, ("user_id", "item_id"), strict=True):
            changed = {change.seq: change.id for change in writes.changes if change.side == side}
            if side == "users":
                changed |= {each.first_seq: user for user, each in writes.erasures.items() if each.first_seq}
            ids = pd.concat([writes.events.set_index("seq")[column], pd.Series(changed, dtype=str)])
            met.append(ids.sort_index().drop_duplicates().tolist())
        erased_at = max((each.at for each in writes.erasures.values()), default=None)
        self.live.introduce(met[0], met[1], None if erased_at is None else utc(erased_at))

    def _new_ids(self, changes: Sequence[Change], side: SideName) -> set[str]:
        ids = [change.id for change in changes if change.row is not None]
        rows = rows_in(self.catalogue, side, ids)
        return {name for name, row in zip(ids, rows, strict=True) if row == UNKNOWN} - self._added[side]

    def _prepare(self, batch: Batch, at: int | None) -> Callable[[], None]:
        data = batch.frame["id"].tolist() if batch.kind == "close" else batch.frame
        return self.live.prepare(batch.kind, data, None if at is None else utc(at))

    def _checked(self, batch: Batch, at: int) -> Callable[[], None]:
        try:
            return self._prepare(batch, at)
        except InputError as error:
            place = _PLACE.match(str(error))
            if not (place and place[1]) and len(batch.frame) > 1:  # No row is named, so bisect for it.
                for half in batch.halves():
                    self._checked(Batch(half.kind, half.frame.dropna(axis="columns", how="all")), at)
            row = int(place[1]) - 1 if place and place[1] else 0
            raise RowError(int(batch.frame.index[row]), str(error)[place.end() if place else 0 :]) from None

    def _replay(self, batch: Batch, changes: Sequence[Change], new_ids: set[str]) -> None:
        """A release with other settings may refuse a row that an earlier one took. Only that row is skipped."""
        own = [changes[position] for position in batch.frame.index] if changes else []
        try:
            dated = self._dated(batch, own, new_ids) if batch.kind == "postings" else batch
            apply = self._prepare(dated, max((change.at for change in own), default=None))
        except InputError:
            if len(batch.frame) > 1:
                for half in batch.halves():
                    self._replay(half, changes, new_ids)
            elif batch.kind != "close":  # A posting that the release lacks is as good as closed.
                self.skipped += 1
        else:
            apply()
            self._added["users" if batch.kind == "users" else "items"].update(
                change.id for change in own if change.id in new_ids
            )

    def _dated(self, batch: Batch, changes: list[Change], new_ids: set[str]) -> Batch:
        """A call has one `at`, so each new posting with no date gets its own written in."""
        undated = {each.id for each in changes if each.id in new_ids and each.id not in self._added["items"]}
        if not undated:
            return batch
        table, _ = read_rows(self.catalogue, batch.frame, "items")
        if "created_at" in table.column_names:
            undated -= set(table["id"].filter(table["created_at"].is_valid()).to_pylist())
        keys = list(batch.frame.columns)
        position = match_columns(keys, "items", self.catalogue.reading["items"]).get("created_at")
        key = "created_at" if position is None else keys[position]
        dates = pd.Series(
            [utc(each.at) if each.id in undated else None for each in changes], batch.frame.index, "string"
        )
        return Batch(batch.kind, batch.frame.assign(**{key: dates.fillna(batch.frame.get(key, dates))}))
