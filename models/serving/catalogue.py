"""The users and postings that a model knows, and how those that arrive later join them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.arrays import Array, from_parts
from jobrec.pipeline.encode import Features, Vocabulary
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.finder import Finder
from jobrec.pipeline.fold import NEW, Cohort, Fold
from jobrec.pipeline.history import History
from jobrec.pipeline.names import Event, EventName, Layout, SideName, Table
from jobrec.pipeline.reading.fields import Field
from jobrec.pipeline.reading.frames import read_file, read_frame
from jobrec.pipeline.reading.messages import listed, shown, suggestion
from jobrec.pipeline.reading.names import OPTIONAL
from jobrec.pipeline.rulebook import Rules, Standing
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.store import storable

Rows: TypeAlias = pd.DataFrame | PathLike[str]
Subjects: TypeAlias = Rows | str | int | Iterable[str | int]
NOUNS: dict[SideName, str] = {"users": "user", "items": "posting"}


@dataclass(frozen=True)
class Asked:
    """The users or postings of one call."""

    ids: pa.Array
    cohort: Cohort
    standing: Standing
    eligible: Array  # The others are blocked, closed or too old, and get no list.

    def take(self, rows: Array) -> Asked:
        return Asked(self.ids.take(rows), self.cohort.take(rows), self.standing.take(rows), self.eligible[rows])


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

    @cached_property
    def _finders(self) -> dict[SideName, Finder]:
        return {side: Finder(ids) for side, ids in self.ids.items()}

    def users(self, subjects: Subjects, events: Rows | None = None) -> Asked:
        happened = None if events is None else self._read(events, "interactions")
        table, rows = self._table(subjects, "users", None if happened is None else happened["user_id"])
        cohort, standing = self._cohort(table, rows, "users")
        ids = table["id"].combine_chunks()
        if happened is not None:
            cohort = self._with_events(cohort, ids, happened)
        return Asked(ids, cohort, standing, ~standing.blocked)

    def postings(self, subjects: Subjects) -> Asked:
        table, rows = self._table(subjects, "items")
        cohort, standing = self._cohort(table, rows, "items")
        now, known = self.fold.cutoff, self.fold.jobs.posted
        assert known is not None
        posted = _stated(table, "created_at", np.where(rows == NEW, now, known[rows]))
        closes = _stated(table, "closes_at", np.where(rows == NEW, np.nan, self.closes[rows]))
        active = _stated(table, "active", (rows == NEW) | self.active[rows]) > 0
        # The model has learned from postings up to a horizon ahead of its clock. Whole weeks keep hour and weekday.
        seen_as = np.where((rows == NEW) & (posted > now), now + (posted - now) % self.fold.horizon, posted)
        eligible = self.rules.book.live(standing, posted, closes, now) & active
        return Asked(table["id"].combine_chunks(), replace(cohort, posted=seen_as), standing, eligible)

    def _read(self, rows: Rows, table: Table) -> pa.Table:
        settings = DataSettings.model_validate(self.reading[table])
        if isinstance(rows, pd.DataFrame):
            return read_frame(rows, table, self.layout, settings)
        return read_file(Path(rows), table, self.layout, settings, complete=table == "interactions")

    def _table(self, subjects: Subjects, side: SideName, vouched: pa.Array | None = None) -> tuple[pa.Table, Array]:
        """With each one's row. A bare id must be known, or among `vouched`: a mistyped one is not a new one."""
        noun, described = NOUNS[side], isinstance(subjects, pd.DataFrame | PathLike)
        if isinstance(subjects, pd.DataFrame | PathLike):
            table = self._read(subjects, side)
            self._check_columns(table, side)
        else:
            names = [subjects] if isinstance(subjects, str) or not isinstance(subjects, Iterable) else subjects
            table = pa.table({"id": pa.array(dict.fromkeys(str(name) for name in names), pa.string())})
        ids = table["id"].to_pylist()
        if None in ids:
            raise InputError(f"A {noun} has no id. Give each one, even if it is made up.")
        if len(set(ids)) < len(ids):
            raise InputError(f"The {noun} {shown(ids[pd.Index(ids).duplicated().argmax()])} is given twice.")
        rows = self._finders[side].places(table["id"])
        if not described and (rows == NEW).any():
            unknown = table["id"].filter(rows == NEW)
            if len(unknown := unknown if vouched is None else unknown.filter(pc.invert(pc.is_in(unknown, vouched)))):
                raise InputError(
                    f"The model knows no {noun} {listed(unknown.to_pylist(), 5)}. "
                    f"Give a new {noun} as a row of a frame or file, with the columns of the export."
                )
        return table, rows

    def _check_columns(self, table: pa.Table, side: SideName) -> None:
        """A column that training never saw has no weight. One that looks like a missing column is a mistake."""
        wanted = {name for field in self.vocabulary.fields[side] for name in field.columns}
        wanted |= {name for match in self.rules.book.matches for name in match.columns[side]}
        wanted |= {*self.rules.book.blocked[side], *OPTIONAL.get(side, ())}
        for name in table.column_names:
            unseen = name not in wanted and f"{side}.{name}" not in self.vocabulary.notes and name != "id"
            if unseen and (hint := suggestion(name, wanted.difference(table.column_names))):
                raise InputError(f"The model's {NOUNS[side]}s have no column {shown(name)}.{hint}")

    def _cohort(self, table: pa.Table, rows: Array, side: SideName) -> tuple[Cohort, Standing]:
        """A known id keeps its events, its blocks, and its values in the columns that the table lacks."""
        is_user = side == "users"
        everyone, standings = (self.fold.users, self.rules.users) if is_user else (self.fold.jobs, self.rules.jobs)
        cohort, trained, new = replace(everyone.take(rows), rows=rows), standings.take(rows), rows == NEW
        if table.column_names == ["id"] and not new.any():
            return cohort, trained
        features, standing = self.vocabulary.encode(table, side, everyone.side), self.rules.book.standing(side, table)
        if not new.all():
            features = _updated(cohort, features, self.vocabulary.fields[side], table.column_names)
        points = np.where(np.isfinite(standing.points) | new[:, None], standing.points, trained.points)
        shown = None if cohort.impressions is None else _emptied(cohort.impressions, new)
        cohort = replace(cohort, events=_emptied(cohort.events, new), impressions=shown, given=features)
        return cohort, replace(standing, points=points, blocked=standing.blocked | (trained.blocked & ~new))

    def _with_events(self, users: Cohort, ids: pa.Array, events: pa.Table) -> Cohort:
        """The model's clock stands at its last event, so later ones count as just before it, in their order."""
        events = events.filter(pc.is_in(events["user_id"], ids))
        user, job = Finder(ids).places(events["user_id"]), self._finders["items"].places(events["item_id"])
        if (job == NEW).any():
            unknown = listed(events["item_id"].filter(job == NEW).fill_null("").unique().to_pylist(), 5)
            warnings.warn(f"Events on postings that the model does not know are left out: {unknown}.", stacklevel=4)
        kind, time = events["kind"].to_numpy(), events["time"].to_numpy()
        later = np.unique(time[time >= self.fold.cutoff])
        time = np.where(time >= self.fold.cutoff, self.fold.cutoff - len(later) + np.searchsorted(later, time), time)

        def extended(log: History, own: Array) -> History:
            own = own & (job != NEW)
            return log.extended(user[own], job[own], kind[own], time[own])

        shown = kind == Event.impression
        return replace(
            users, events=extended(users.events, ~shown), impressions=extended(users.log("impressions"), shown)
        )


def _updated(cohort: Cohort, given: Features, fields: list[Field], columns: list[str]) -> Features:
    absent, known = np.array([field.columns[0] not in columns for field in fields], bool), (cohort.rows != NEW)[:, None]
    kinds, kept = np.array([field.kind for field in fields], str), cohort.rows_in(cohort.side.tokens)
    kept.data *= absent[cohort.side.field_of[kept.indices]]
    return replace(
        given,
        tokens=given.tokens + from_parts(kept.indptr, kept.indices, kept.data, given.tokens.shape[1]),
        numbers=np.where(known & absent[kinds == "number"], cohort.features.numbers, given.numbers),
        places=np.where(known & absent[kinds == "coordinates"][:1].any(), cohort.features.places, given.places),
    )


def _emptied(events: History, rows: Array) -> History:
    return replace(events, end=np.where(rows, events.start, events.end))


def _stated(table: pa.Table, column: str, otherwise: Array) -> Array:
    if column not in table.column_names:
        return otherwise
    values = table[column].cast(pa.float64()).to_numpy()
    return np.where(np.isnan(values), otherwise, values)
