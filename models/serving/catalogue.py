"""The users and postings that a model knows, and how those that arrive later join them."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.models.serving.later_events import with_events
from jobrec.pipeline.data.entities import NEW, Entities
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold, within
from jobrec.pipeline.data.history import History
from jobrec.pipeline.data.vocabulary import Vocabulary
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.finder import Finder
from jobrec.pipeline.ingest.convert import Converter
from jobrec.pipeline.ingest.frames import frame_source
from jobrec.pipeline.messages import listed, quoted, suggestion
from jobrec.pipeline.names import DAY, Clock, EventName, Layout, SideName, Table
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.sparse import from_parts
from jobrec.pipeline.rules.rulebook import RuleAttributes, Rules
from jobrec.pipeline.schema.columns import OPTIONAL
from jobrec.pipeline.schema.fields import Field
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.reader import file_source
from jobrec.pipeline.store import storable

Rows: TypeAlias = pd.DataFrame | PathLike[str]
Subjects: TypeAlias = Rows | str | int | Iterable[str | int]
NOUNS: dict[SideName, str] = {"users": "user", "items": "posting"}


@dataclass(frozen=True)
class QueryBatch:
    """The users or postings of one call."""

    ids: pa.Array
    entities: Entities
    attributes: RuleAttributes
    eligible: Array  # The others are blocked, inactive or not open, and get no list.

    def take(self, rows: Array) -> QueryBatch:
        return QueryBatch(
            self.ids.take(rows), self.entities.take(rows), self.attributes.take(rows), self.eligible[rows]
        )


@storable
@dataclass(frozen=True)
class Availability:
    """What decides who is live, beside the postings' closing dates and flags."""

    clock: Clock
    as_of: int  # Under the real clock, the earliest that it can show.
    opens: Array  # For each posting, when it goes up.
    active_users: Array
    merged: dict[SideName, dict[str, str]]  # The exports' columns that went into `created_at`, `closes_at` or `active`.


@storable
@dataclass(frozen=True)
class Catalogue:
    layout: Layout
    reading: dict[Table, dict[str, Any]]  # The `data` settings for each.
    exclude: list[EventName]
    fold: Fold
    ids: dict[SideName, pa.Array]
    vocabulary: Vocabulary
    rules: Rules
    closes: Array
    active: Array
    availability: Availability | None = None  # Format 1 gets one as it is opened.

    @cached_property
    def _finders(self) -> dict[SideName, Finder]:
        return {side: Finder(ids) for side, ids in self.ids.items()}

    @property
    def _available(self) -> Availability:
        assert self.availability is not None
        return self.availability

    def now(self) -> int:
        """The time for which lists are made, unless a call names another."""
        as_of = self._available.as_of
        return max(int(time.time()), as_of) if self._available.clock == "real" else as_of

    def is_open(self, rows: Array, attributes: RuleAttributes, moment: int) -> Array:
        """For some known postings. One that was up when the log ended stays so at an earlier moment."""
        opens = self._available.opens[rows]
        live = self.rules.book.live(attributes, opens, self.closes[rows], moment)
        return np.asarray(live & ~(opens > max(moment, self.fold.cutoff)))

    def users(self, subjects: Subjects, events: Rows | None = None) -> QueryBatch:
        happened = None if events is None else self._converter(events, "interactions").read()
        table, rows = self._table(subjects, "users", None if happened is None else happened["user_id"])
        entities, attributes = self._cohort(table, rows, "users")
        ids = table["id"].combine_chunks()
        if happened is not None:
            entities = with_events(entities, *self._own_events(ids, happened))
        active = _stated(table, "active", self._known("users", "active", rows)) != 0
        return QueryBatch(ids, entities, attributes, ~attributes.blocked & active)

    def postings(self, subjects: Subjects) -> QueryBatch:
        table, rows = self._table(subjects, "items")
        entities, attributes = self._cohort(table, rows, "items")
        cutoff, now, new, clock = self.fold.cutoff, self.now(), rows == NEW, self._available.clock
        opens, closes, active = (_stated(table, name, self._known("items", name, rows)) for name in OPTIONAL["items"])
        # A posting that arrives later is up if the real clock says so. A model of history has no later time to go by.
        up_by = np.where(new, np.inf if clock == "history" else max(now, time.time()), now)
        is_up = ~(opens > up_by) | (~new & (self._available.opens[rows] <= cutoff) & (clock == "history"))
        eligible = self.rules.book.live(attributes, opens, closes, now) & is_up & (active != 0)
        assert entities.posted is not None
        trained = np.where(new, cutoff, entities.posted)
        # The model has learned from postings at most a horizon ahead of its log.
        stated = within(_stated(table, "created_at", trained), cutoff, self.fold.horizon if clock == "history" else DAY)
        seen_as = np.where(np.isnan(stated), trained, stated)
        return QueryBatch(table["id"].combine_chunks(), replace(entities, posted=seen_as), attributes, eligible)

    def _converter(self, rows: Rows, table: Table) -> Converter:
        settings = DataSettings.model_validate(self.reading[table])
        if isinstance(rows, pd.DataFrame):
            source = frame_source(rows, table, settings)
        else:
            source = file_source(Path(rows), table, self.layout, settings, complete=table == "interactions")
        lenient: list[str] = []
        if table == "users" or table == "items":
            lenient = [*self.rules.book.blocked[table], *(field.name for field in self.vocabulary.fields[table])]
        return Converter(source, table, self.layout, settings, lenient)

    def _table(self, subjects: Subjects, side: SideName, vouched: pa.Array | None = None) -> tuple[pa.Table, Array]:
        """With each one's row. A bare id must be known, or among `vouched`: a mistyped one is not a new one."""
        noun, described = NOUNS[side], isinstance(subjects, pd.DataFrame | PathLike)
        if isinstance(subjects, pd.DataFrame | PathLike):
            converter = self._converter(subjects, side)
            table = converter.read()
            self._check_columns(table, side)
        else:
            names = [subjects] if isinstance(subjects, str) or not isinstance(subjects, Iterable) else subjects
            table = pa.table({"id": pa.array(dict.fromkeys(str(name) for name in names), pa.string())})
        ids = table["id"].to_pylist()
        if None in ids:
            raise InputError(f"A {noun} has no id. Give each one, even if it is made up.")
        if len(set(ids)) < len(ids):
            raise InputError(f"The {noun} {quoted(ids[pd.Index(ids).duplicated().argmax()])} is given twice.")
        rows = self._finders[side].places(table["id"])
        if described:
            self._check_pairs(table, rows, side)
            table = self._with_known(table, rows, side, converter.merged.keys())
        elif (rows == NEW).any():
            unknown = table["id"].filter(rows == NEW)
            if len(unknown := unknown if vouched is None else unknown.filter(pc.invert(pc.is_in(unknown, vouched)))):
                raise InputError(
                    f"The model knows no {noun} {listed(unknown.to_pylist(), 5)}. "
                    f"Give a new {noun} as a row of a frame or file, with the columns of the export."
                )
        return table, rows

    def _known(self, side: SideName, column: str, rows: Array) -> Array:
        """The trained `created_at`, `closes_at` or `active` of these rows, as floats, with NaN for a new one."""
        of_items = {"created_at": self._available.opens, "closes_at": self.closes, "active": self.active}
        return np.where(
            rows == NEW, np.nan, (of_items[column] if side == "items" else self._available.active_users)[rows]
        )

    def _with_known(self, table: pa.Table, rows: Array, side: SideName, given: Set[str]) -> pa.Table:
        """Where only some of the columns behind `active` or a date are given, the others still have their say."""
        merged = self._available.merged[side]
        # Our own name stands for all of them, unless it is one of them.
        partial = {ours for name, ours in merged.items() if name not in given} - (given - merged.keys())
        for column in partial.intersection(table.column_names):
            strictest = np.fmax if column == "created_at" else np.fmin
            values = strictest(table[column].cast(pa.float64()).to_numpy(), self._known(side, column, rows))
            table = table.set_column(table.column_names.index(column), column, pa.array(values))
        return table

    def _check_pairs(self, table: pa.Table, rows: Array, side: SideName) -> None:
        """Half of a known row's coordinates cannot be joined with the other half, which is not kept as it was given."""
        pairs = [
            *(field.columns for field in self.vocabulary.fields[side]),
            *(match.columns[side] for match in self.rules.book.matches),
        ]
        for columns in pairs:
            if 0 < sum(name in table.column_names for name in columns) < len(columns) and (rows != NEW).any():
                raise InputError(f"To move a known {NOUNS[side]}, give both {' and '.join(map(quoted, columns))}.")

    def _check_columns(self, table: pa.Table, side: SideName) -> None:
        """A column that training never saw has no weight. One that looks like a missing column is a mistake."""
        wanted = {name for field in self.vocabulary.fields[side] for name in field.columns}
        wanted |= {name for match in self.rules.book.matches for name in match.columns[side]}
        wanted |= {*self.rules.book.blocked[side], *OPTIONAL.get(side, ())}
        for name in table.column_names:
            unseen = name not in wanted and f"{side}.{name}" not in self.vocabulary.notes and name != "id"
            if unseen and (hint := suggestion(name, wanted.difference(table.column_names))):
                raise InputError(f"The model's {NOUNS[side]}s have no column {quoted(name)}.{hint}")

    def _cohort(self, table: pa.Table, rows: Array, side: SideName) -> tuple[Entities, RuleAttributes]:
        """A known id keeps its events, and its values in the columns that the table lacks."""
        is_user = side == "users"
        everyone, standings = (self.fold.users, self.rules.users) if is_user else (self.fold.jobs, self.rules.jobs)
        entities, trained, new = replace(everyone.take(rows), rows=rows), standings.take(rows), rows == NEW
        if table.column_names == ["id"] and not new.any():
            return entities, trained
        features, attributes = (
            self.vocabulary.encode(table, side, everyone.side),
            self.rules.book.attributes(side, table),
        )
        if not new.all():
            features = _updated(entities, features, self.vocabulary.fields[side], table.column_names)
        book, points = self.rules.book, attributes.points.copy()
        for match, axes in book.axes():
            if match.columns[side][0] not in table.column_names:
                points[~new, axes] = trained.points[~new, axes]
        # Which column blocked a known row is not kept, so only a row with all of them can lift its block.
        blocked = attributes.blocked | (
            trained.blocked & ~new & (not book.blocked[side].keys() <= {*table.column_names})
        )
        shown = None if entities.impressions is None else _emptied(entities.impressions, new)
        entities = replace(entities, events=_emptied(entities.events, new), impressions=shown, given=features)
        return entities, replace(attributes, points=points, blocked=blocked)

    def _own_events(self, ids: pa.Array, events: pa.Table) -> tuple[Array, Array, Array, Array]:
        """The events of these users on known postings: the user's place, the job's row, the type and the time."""
        events = events.filter(pc.is_in(events["user_id"], ids))
        user, job = Finder(ids).places(events["user_id"]), self._finders["items"].places(events["item_id"])
        if (job == NEW).any():
            unknown = listed(events["item_id"].filter(job == NEW).fill_null("").unique().to_pylist(), 5)
            warnings.warn(f"Events on postings that the model does not know are left out: {unknown}.", stacklevel=4)
        known = job != NEW
        return user[known], job[known], events["kind"].to_numpy()[known], events["time"].to_numpy()[known]


def _updated(entities: Entities, given: Features, fields: list[Field], columns: list[str]) -> Features:
    absent, known = (
        np.array([field.columns[0] not in columns for field in fields], bool),
        (entities.rows != NEW)[:, None],
    )
    kinds, kept = np.array([field.kind for field in fields], str), entities.rows_in(entities.side.tokens)
    kept.data *= absent[entities.side.field_of[kept.indices]]
    return replace(
        given,
        tokens=given.tokens + from_parts(kept.indptr, kept.indices, kept.data, given.tokens.shape[1]),
        numbers=np.where(known & absent[kinds == "number"], entities.features.numbers, given.numbers),
        places=np.where(known & absent[kinds == "coordinates"][:1].any(), entities.features.places, given.places),
    )


def _emptied(events: History, rows: Array) -> History:
    return replace(events, end=np.where(rows, events.start, events.end))


def _stated(table: pa.Table, column: str, otherwise: Array) -> Array:
    """A column as floats, with NaN for a blank cell, or `otherwise` if the table lacks it."""
    return np.asarray(table[column].cast(pa.float64()).to_numpy()) if column in table.column_names else otherwise
