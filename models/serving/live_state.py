"""What a live model has been told. Each change is checked whole, and only then applied."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.models.explain.words import job_titles
from jobrec.models.live.board import Board, Side
from jobrec.models.live.growing import grown
from jobrec.models.live.timelines import unpack
from jobrec.models.live.wording import Wording
from jobrec.models.serving.arguments import Rows, check_coordinates, read_events, read_rows, with_known_status
from jobrec.models.serving.live_clock import CLOCK_SKEW, LiveClock
from jobrec.models.serving.queries import column_or, updated_attributes
from jobrec.models.serving.saved import SavedModel
from jobrec.pipeline.data.ids import UNKNOWN
from jobrec.pipeline.data.tokens import field_places
from jobrec.pipeline.errors import UnknownIdError
from jobrec.pipeline.ingest.tables import latest_versions
from jobrec.pipeline.messages import listed
from jobrec.pipeline.names import SIDES, SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.rules.matching import text_of
from jobrec.pipeline.rules.rulebook import RuleAttributes
from jobrec.pipeline.schema.cells import mask

Change = Callable[[], None]


class LiveState:
    """Methods that return a `Change` alter nothing themselves, and need no lock. Applying one does."""

    def __init__(self, saved: SavedModel) -> None:
        self.catalogue = catalogue = saved.catalogue
        self.dense = saved.dense
        jobs, users = catalogue.availability, catalogue.active_users
        # A job or a user that could have been in the run's pool and was not is outside its target file.
        self._outside = {
            "items": jobs.is_open(catalogue.as_of, ignoring=["not up yet"]),
            "users": users & ~catalogue.rules.users.blocked,
        }
        self._outside["items"][saved.lists["jobs"].pool.rows] = False
        self._outside["users"][saved.lists["push"].pool.rows] = False
        self.is_candidate = ~self._outside["users"]
        jobs = replace(jobs, active=jobs.active & ~self._outside["items"])
        self.board = Board(catalogue.fold, catalogue.vocabulary, catalogue.rules, jobs, users)
        self.board.take_model(catalogue.fold, saved.dense)
        self.columns, self.wording = saved.columns.copy(), Wording(self.board, saved.words)
        self.edited = np.full(len(users), np.nan)  # When each user's profile was last given or erased.
        self.given_postings: dict[int, dict[str, pa.Scalar]] = {}
        self.sizes = Counter({"users": 0, "postings": 0, "events": 0})
        self._erased: dict[str, int] = {}
        self.clock = LiveClock(catalogue)

    def has_postings(self, rows: Array) -> Array:
        """A job that is known only from its events has a row, but no posting."""
        saved = len(self.catalogue.fold.jobs)
        return np.array([0 <= row < saved or row in self.given_postings for row in rows.tolist()], bool)

    def posting_rows(self, ids: list[str]) -> Array:
        rows = self.board.jobs.ids.rows(pa.array(ids, pa.string())).astype(np.int64)
        if unknown := [name for name, known in zip(ids, self.has_postings(rows), strict=True) if not known]:
            raise UnknownIdError(f"The model knows no posting {listed(unknown, 5)}. Add it first.")
        return rows

    def events(self, given: Rows) -> Change:
        table = read_events(self.catalogue, given, complete_ids=True)
        return partial(self._add_events, table)

    def rows(self, side: SideName, given: Rows, moment: int | None) -> Change:
        table, merged = read_rows(self.catalogue, given, side)
        table, fields = _last_of_each_id(table), self.catalogue.vocabulary.fields[side]
        check_coordinates(self.catalogue, table, side)
        tokens, attributes = self.board.lexicon.tokenize(side, table), self.catalogue.rules.book.attributes(side, table)
        located = [number for number, field in enumerate(fields) if field.kind == "coordinates"][:1]
        places = field_places(table, fields) if tokens.found.keys() & located else None

        def apply() -> None:
            when, own = self.clock.now() if moment is None else moment, self._side(side)
            rows = self._register(side, table["id"])
            is_known = self.has_postings(rows) if side == "items" else np.ones(len(rows), bool)
            stated = partial(self._stated, side, rows, is_known)
            status = with_known_status(self.catalogue, table, side, merged, stated)
            active, is_target = _filled(status, "active", stated("active")) != 0, self._is_target(side, rows)
            if side == "items":
                self.board.unindex(rows[is_known])
            self.board.lexicon.apply(side, rows, tokens, self.board.users.tokens, self.board.jobs.tokens)
            self.board.reserve()
            self._set_attributes(side, rows, is_known, table, attributes)
            if places is not None:
                own.places[rows] = places
            if side == "items":
                opens = np.where(
                    is_known,
                    self._opening_times(status, stated("created_at"), when),
                    _filled(status, "created_at", np.full(len(rows), when)),
                )
                closes = column_or(status, "closes_at", stated("closes_at"))
                self.board.set_availability(rows, opens, closes, active & is_target)
                self.board.index(rows)
                self._remember_postings(rows, table)
                self.clock.see_postings(opens[~is_known])
            else:
                own.active[rows], self.is_candidate[rows], self.edited[rows] = active, is_target, when
            self._set_vectors(side, rows, table["id"])
            self.sizes["users" if side == "users" else "postings"] += len(rows)

        return apply

    def closings(self, ids: list[str]) -> Change:
        rows = self.posting_rows(ids)
        return lambda: self.board.set_availability(
            rows, self.board.opens[rows], self.board.closes[rows], np.zeros(len(rows), bool)
        )

    def erasures(self, ids: list[str], moment: int | None) -> Change:
        names = pa.array(ids, pa.string())

        def apply() -> None:
            when, users = self.clock.now() if moment is None else moment, self.board.users
            self._erased |= {name: max(when, self._erased.get(name, when)) for name in ids}
            rows = users.ids.rows(names)
            blank, rows = self.blank_attributes(names.filter(rows != UNKNOWN)), rows[rows != UNKNOWN]
            for row, name in zip(rows.tolist(), users.ids.names(rows), strict=True):
                times = unpack(users.events.row(row, when + CLOCK_SKEW))[0]
                self._erased[name] = int(times.max(initial=self._erased[name]))
                self.board.erase_events(row)
            users.tokens.replace(rows, rows[:0], rows[:0])
            self.board.lexicon.embeddings.erase_users(rows)
            # A block outlasts an erasure, as does an inactive account.
            users.set_attributes(rows, replace(blank, blocked=users.attributes.blocked[rows]))
            users.places[rows], users.vectors[rows] = np.nan, self.board.visitor
            self.is_candidate[rows], self.edited[rows] = False, when

        return apply

    def introduce(self, user_ids: Sequence[str], item_ids: Sequence[str], moment: int | None) -> None:
        for side, ids in zip(SIDES, (user_ids, item_ids), strict=True):
            self._register(side, pa.array(ids, pa.string()))
        if moment is not None:
            self.clock.reach(moment)

    def blank_attributes(self, ids: pa.Array) -> RuleAttributes:
        """Of users with no profile."""
        return self.catalogue.rules.book.attributes("users", pa.table({"id": ids}))

    def _is_target(self, side: SideName, rows: Array) -> Array:
        outside = self._outside[side]
        return np.asarray((rows >= len(outside)) | ~outside.take(rows, mode="clip"))

    def _opening_times(self, table: pa.Table, otherwise: Array, when: int) -> Array:
        """A run may find that a posting dated after its log's end is already up. Sent again, such a one stays up."""
        opens, fold = _filled(table, "created_at", otherwise), self.catalogue.fold
        was_early = (otherwise == fold.cutoff) | ((otherwise < fold.cutoff) & (opens <= fold.cutoff + fold.horizon))
        return np.where(was_early & (opens > when), otherwise, opens)

    def _side(self, side: SideName) -> Side:
        return self.board.users if side == "users" else self.board.jobs

    def _register(self, side: SideName, ids: pa.ChunkedArray) -> Array:
        """The rows of these ids. A new user starts with no profile, and a new job with no posting."""
        own = self._side(side)
        first_new, rows = len(own), own.ids.add(ids).astype(np.int64)
        if len(own) > first_new:
            self.board.reserve()
            if side == "users":
                new = np.arange(first_new, len(own))
                own.set_attributes(new, self.blank_attributes(pa.array(own.ids.names(new), pa.string())))
                own.active[new], own.vectors[new] = True, self.board.visitor
                self.is_candidate, self.edited = (
                    grown(self.is_candidate, len(own)),
                    grown(self.edited, len(own), np.nan),
                )
        return rows

    def _stated(self, side: SideName, rows: Array, is_known: Array, column: str) -> Array:
        values = {"created_at": self.board.opens, "closes_at": self.board.closes, "active": self._side(side).active}
        return np.where(is_known, values[column][rows], np.nan)

    def _set_attributes(
        self, side: SideName, rows: Array, is_known: Array, table: pa.Table, given: RuleAttributes
    ) -> None:
        """A blank lifts no block, since a frame of partial edits is full of blanks."""
        old = self._side(side).attributes.take(rows)
        new = updated_attributes(self.catalogue, side, table, old, is_known, given)
        blocked = new.blocked
        for column in self.catalogue.rules.book.blocked[side]:
            blocked = blocked | (old.blocked & is_known & mask(text_of(table, column).is_null()))
        self._side(side).set_attributes(rows, replace(new, blocked=blocked))

    def _set_vectors(self, side: SideName, rows: Array, ids: pa.ChunkedArray) -> None:
        if self.dense is None or not len(rows):
            return
        everyone, own = self.catalogue.entities(side), self._side(side)
        owners, tokens = own.tokens.entries(rows)
        is_trained = tokens < (width := len(everyone.side.token_ids))
        # What was learned of an erased user's id must not come back with a new profile.
        is_erased = np.array([side == "users" and name in self._erased for name in ids.to_pylist()])
        is_new = (rows >= len(everyone)) | is_erased
        entities = everyone.take(np.where(is_new, 0, rows))
        matrix = from_pairs(owners[is_trained], tokens[is_trained], (len(rows), width))
        events = replace(entities.events, end=np.where(is_new, entities.events.start, entities.events.end))
        given = replace(entities.features, tokens=matrix, places=own.places[rows])
        own.vectors[rows] = self.dense.rows(
            replace(entities, rows=np.where(is_new, len(everyone), rows), events=events, given=given)
        )

    def _remember_postings(self, rows: Array, table: pa.Table) -> None:
        self.columns.update(rows, table)
        for row, cells in zip(rows.tolist(), zip(*table.columns, strict=True), strict=True):
            self.given_postings.setdefault(row, {}).update(zip(table.column_names, cells, strict=True))
        if (column := self.catalogue.vocabulary.title) in table.column_names:
            titles = job_titles(table["id"].combine_chunks(), table[column].combine_chunks())
            self.wording.titles.update(zip(rows.tolist(), titles.to_pylist(), strict=True))

    def _add_events(self, table: pa.Table) -> None:
        if self._erased:
            erased_at = pa.array([self._erased.get(name) for name in table["user_id"].to_pylist()], pa.int64())
            table = table.filter(pc.greater(table["time"], erased_at).fill_null(True))
        users, jobs, times = (
            self._register("users", table["user_id"]),
            self._register("items", table["item_id"]),
            table["time"].to_numpy(),
        )
        self.sizes["events"] += self.board.add_events(users, jobs, table["kind"].to_numpy(), times)
        self.clock.see_events(times, users)


def _filled(table: pa.Table, column: str, otherwise: Array) -> Array:
    """A column as floats, with `otherwise` for its blanks."""
    values = column_or(table, column, otherwise)
    return np.where(np.isnan(values), otherwise, values)


def _last_of_each_id(table: pa.Table) -> pa.Table:
    """As in an export. But a blank status undoes no earlier row's, since that would reopen a job."""
    is_last = latest_versions(table["id"])
    if "active" in table.column_names and not is_last.all():
        active = table["active"].cast(pa.float64()).to_pandas().groupby(table["id"].to_numpy()).ffill()
        table = table.set_column(table.column_names.index("active"), "active", pa.array(active).cast(pa.bool_()))
    return table.filter(is_last)
