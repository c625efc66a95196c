"""The users or jobs of one call: what the model knows of them, updated by what the call says."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from jobrec.models.serving.arguments import Rows, Subjects, read_events, read_subjects
from jobrec.models.serving.catalogue import Catalogue
from jobrec.models.serving.later_events import with_events
from jobrec.pipeline.data.entities import Entities, Items, Users
from jobrec.pipeline.data.fold import within
from jobrec.pipeline.data.history import History
from jobrec.pipeline.data.vocabulary import Vocabulary
from jobrec.pipeline.names import DAY, SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.availability import Availability
from jobrec.pipeline.rules.rulebook import RuleAttributes
from jobrec.pipeline.schema.columns import OPTIONAL


@dataclass(frozen=True)
class QueryBatch:
    ids: pa.Array
    entities: Entities
    attributes: RuleAttributes
    eligible: Array  # The others are blocked, inactive or not open, and get no list.
    unknown_jobs: Sequence[str] = ()  # Of events that were given and could not be used.

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Array) -> QueryBatch:
        return QueryBatch(
            self.ids.take(rows), self.entities.take(rows), self.attributes.take(rows), self.eligible[rows]
        )


def user_queries(catalogue: Catalogue, subjects: Subjects, events: Rows | None = None) -> QueryBatch:
    given_events = None if events is None else read_events(catalogue, events)
    table, rows = read_subjects(catalogue, subjects, "users", None if given_events is None else given_events["user_id"])
    ids, attributes = table["id"].combine_chunks(), _attributes(catalogue, table, rows, "users")
    users = _entities(catalogue.fold.users, catalogue.vocabulary, table, rows, "users")
    unknown_jobs: list[str] = []
    users = replace(users, impressions=_emptied(users.impressions, users.is_new))
    if given_events is not None:
        users, unknown_jobs = with_events(users, ids, catalogue.fold.jobs.ids, given_events)
    active = column_or(table, "active", catalogue.stated("users", "active", rows)) != 0
    return QueryBatch(ids, users, attributes, active & ~attributes.blocked, unknown_jobs)


def job_queries(catalogue: Catalogue, subjects: Subjects) -> QueryBatch:
    return job_batch(catalogue, *read_subjects(catalogue, subjects, "items"))


def job_batch(catalogue: Catalogue, table: pa.Table, rows: Array) -> QueryBatch:
    """From a typed table of postings, and their rows."""
    jobs = _entities(catalogue.fold.jobs, catalogue.vocabulary, table, rows, "items")
    attributes, cutoff, now = _attributes(catalogue, table, rows, "items"), catalogue.fold.cutoff, catalogue.now()
    opens, closes, active = (
        column_or(table, name, catalogue.stated("items", name, rows)) for name in OPTIONAL["items"]
    )
    availability = Availability(opens, closes, active != 0, attributes.blocked, catalogue.rules.max_age_days)
    if catalogue.clock == "history":  # Its clock never advances, so a new job counts as up whatever its date.
        is_scheduled = catalogue.stated("items", "created_at", rows) > cutoff
        up_by, span = np.where(is_scheduled, now, np.inf), catalogue.fold.horizon
    else:
        up_by, span = np.where(jobs.is_new, max(now, time.time()), now), DAY
    # The models have only seen jobs dated at most that span after the cutoff, so later dates are moved back into it.
    known_date = np.where(jobs.is_new, cutoff, jobs.posted)
    posted = within(column_or(table, "created_at", known_date), cutoff, span)
    jobs = replace(jobs, posted=np.where(np.isnan(posted), known_date, posted))
    return QueryBatch(table["id"].combine_chunks(), jobs, attributes, availability.is_open(now, up_by))


def _entities[SideType: (Users, Items)](
    everyone: SideType, vocabulary: Vocabulary, table: pa.Table, rows: Array, side: SideName
) -> SideType:
    """A known row keeps its events, and its values in the columns that the table lacks."""
    is_new = rows >= len(everyone)
    known = everyone.take(np.where(is_new, 0, rows))  # A new row borrows row 0, whose values are all replaced below.
    if table.column_names == ["id"] and not is_new.any():
        return known
    features = vocabulary.updated(table, side, everyone.side, rows)
    return replace(known, rows=rows, events=_emptied(known.events, is_new), given=features)


def _attributes(catalogue: Catalogue, table: pa.Table, rows: Array, side: SideName) -> RuleAttributes:
    book, is_known = catalogue.rules.book, rows < len(catalogue.entities(side))
    old = catalogue.attributes(side).take(np.where(is_known, rows, 0))
    if table.column_names == ["id"] and is_known.all():
        return old
    return updated_attributes(catalogue, side, table, old, is_known, book.attributes(side, table))


def updated_attributes(
    catalogue: Catalogue, side: SideName, table: pa.Table, old: RuleAttributes, is_known: Array, given: RuleAttributes
) -> RuleAttributes:
    """`given` is from the table alone. A known row keeps what it had from the columns that the table lacks."""
    book = catalogue.rules.book
    absent = np.array([own not in table.column_names for match in book.matches for own in match.sources(side)], bool)
    given = replace(given, points=np.where(is_known[:, None] & absent, old.points, given.points))
    if side == "items":
        given = replace(given, groups=book.variety.updated(old.groups, is_known, given.groups, table.column_names))
    # The model does not keep which column blocked a row, so only a row with all such columns can lift its block.
    can_unblock = book.blocked[side].keys() <= {*table.column_names}
    return given if can_unblock else replace(given, blocked=given.blocked | (old.blocked & is_known))


def _emptied(events: History, rows: Array) -> History:
    return replace(events, end=np.where(rows, events.start, events.end))


def column_or(table: pa.Table, column: str, otherwise: Array) -> Array:
    """A column as floats, with NaN for a blank cell, or `otherwise` if the table lacks it."""
    return np.asarray(table[column].cast(pa.float64()).to_numpy()) if column in table.column_names else otherwise
