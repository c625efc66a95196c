"""Converts batches of text to the columns and types of their table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import BadValue, listed, quoted
from jobrec.pipeline.names import Event, Layout, Progress, SideName, Table, no_progress
from jobrec.pipeline.numeric.blocks import ahead
from jobrec.pipeline.schema import cells, marks, status, xing
from jobrec.pipeline.schema.columns import REQUIRED, TARGETS, WEEKLY, id_column, squeezed
from jobrec.pipeline.schema.events import IGNORED, event_codes, event_key
from jobrec.pipeline.schema.fields import READ_AS
from jobrec.pipeline.schema.guesses import are_event_names, guess_event
from jobrec.pipeline.schema.kinds import is_date
from jobrec.pipeline.schema.markup import without_markup
from jobrec.pipeline.schema.times import (
    LAST_DAY,
    DateOrder,
    decide_order,
    parse_times,
    plain_dates,
    week_ends,
    without_zero_dates,
)
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.batch import Batch, Source

Columns = dict[str, pa.Array]

# A long number as a spreadsheet shows and saves it.
_ROUNDED_ID = r"^-?\d([.,]\d+)?[eE]\+\d+$"
_FOOTERS = ("total", "totals", "grand total", "```")
_MOST_EVENT_NAMES = 100


class Converter:
    """Reads one source. `skipped` counts the rows that it leaves out, by reason.

    `lenient` names the status columns that may hold unknown values, because a rule or the model handles them.
    With `complete_ids`, a row that lacks an id is refused here, where its place is known.
    `known_dates` has the columns that a run read as `created_at` or `closes_at`, so that a few rows need no guess.
    `verbatim` names the columns that keep their HTML, since a block list holds their values as they were exported.
    """

    def __init__(
        self,
        source: Source,
        table: Table,
        layout: Layout,
        settings: DataSettings,
        lenient: Iterable[str] = (),
        complete_ids: bool = False,
        known_dates: Mapping[str, str] | None = None,
        verbatim: Iterable[str] = (),
    ) -> None:
        self.lenient, self.verbatim = set(map(squeezed, lenient)), set(map(squeezed, verbatim))
        self.complete_ids, self.known_dates = complete_ids, known_dates or {}
        self.source = source
        self.table = table
        self.is_xing = layout != "plain"
        self.settings = settings
        self.skipped: Counter[str] = Counter()
        self.merged: dict[str, str] = {}  # The columns that went into `created_at`, `closes_at` or `active`.
        self.date_orders: dict[str, DateOrder | None] = {}

    def read(self, progress: Progress = no_progress) -> pa.Table:
        return marks.stacked(list(self.tables(progress)))

    def tables(self, progress: Progress = no_progress) -> Iterator[pa.Table]:
        """A typed table for each batch, and an empty one for a source with no rows."""
        empty = True
        # Reading, converting and the caller's writing each get a thread, since Arrow releases the GIL.
        for table, share in ahead((self._convert(batch), batch.share) for batch in ahead(self.source.batches())):
            yield table
            progress(share)
            empty = False
        if empty:
            yield self._convert(Batch([pa.array([], pa.string())] * len(self.source.names), str))

    def _convert(self, batch: Batch) -> pa.Table:
        columns = {name: self._tidy(text) for name, text in zip(self.source.names, batch.cells, strict=True) if name}
        keep = reduce(pc.or_, (column.is_valid() for column in columns.values()))
        try:
            if id_column(self.table):
                footers = pc.is_in(pc.ascii_lower(columns["id"]), pa.array(_FOOTERS))
                keep = self._skip(footers, "a totals row or other footer", keep)
            for name in ("id",) if id_column(self.table) else ("user_id", "item_id"):
                if name in columns:
                    _refuse_rounded(columns[name], id_column(self.table) or name)
                    if self.complete_ids and (lacking := pc.and_(columns[name].is_null(), keep)).true_count:
                        column = id_column(self.table) or name
                        raise BadValue(pc.index(lacking, True).as_py(), f"it has no id in the column {column}.")
            if self.table == "users" or self.table == "items":
                profiles = self._profiles(columns, self.table)
                return profiles.filter(keep) if keep.false_count else profiles
            if self.table in TARGETS:
                typed = {"id": columns["id"]}
            elif self.table == "blocked":
                typed = {name: columns[name] for name in REQUIRED["blocked"]}
            elif not columns.keys() >= set(REQUIRED[self.table]):
                return self._weekly_impressions(columns, keep)
            else:
                typed, keep = self._events(columns, keep)
        except BadValue as error:
            raise InputError(f"{batch.place(error.row)}: {error}") from None
        return pa.table(typed).filter(keep) if keep.false_count else pa.table(typed)

    def _tidy(self, text: pa.Array) -> pa.Array:
        text = cells.trimmed(text)
        return cells.null_if_in(text, xing.MISSING) if self.is_xing else text

    def _whole_column(self, name: str) -> Iterator[pa.Array]:
        return (self._tidy(batch.cells[self.source.names.index(name)]) for batch in self.source.batches())

    def _skip(self, rows: pa.Array, reason: str, keep: pa.Array) -> pa.Array:
        if count := pc.and_(rows, keep).true_count:
            self.skipped[reason] += count
        return pc.and_not(keep, rows)

    def _profiles(self, columns: Columns, side: SideName) -> pa.Table:
        """A users or items batch, with its dates and `active` flag typed and its other columns as text."""
        typed, used = {"id": columns["id"]}, {}
        for name, text in columns.items():
            if name != "id" and (found := self._liveness(name, text, side)):
                ours, values = found
                merge = {"created_at": pc.max_element_wise, "closes_at": pc.min_element_wise, "active": _both}[ours]
                typed[ours] = merge(typed[ours], values) if ours in typed else values
                used[name] = f"{READ_AS} {ours}"
                self.merged[name] = ours
        used = {name: reason for name, reason in used.items() if name not in typed}
        others = {name: self._feature(text, name) for name, text in columns.items() if name not in typed}
        return marks.with_left_out(pa.table(typed | others), used)

    def _liveness(self, name: str, text: pa.Array, side: SideName) -> tuple[str, pa.Array] | None:
        """Reads a column that affects whether a row may be listed as `created_at`, `closes_at` or `active`.

        Returns that name and the typed values, or None for any other column.
        """
        stated = {squeezed(column): live for column, live in self.settings.live.get(side, {}).items()}
        if isinstance(live := stated.get(squeezed(name)), list):
            return "active", status.live_by_values(text, live)
        if side == "items" and name in ("created_at", "closes_at"):
            return name, self._dates(text, name, name)
        if live == "any":
            return ("active", pa.nulls(len(text), pa.bool_())) if name == "active" else None
        if ours := self._date_meaning(name, text, side):
            dates = self._dates(text, name, ours)
            if side == "items":
                return ours, dates
            return "active", pc.or_kleene(dates.is_null(), pc.equal(plain_dates(text), LAST_DAY))
        flags = status.live_by_name(text, name, side, lenient=squeezed(name) in self.lenient)
        return None if flags is None else ("active", flags)

    def _date_meaning(self, name: str, text: pa.Array, side: SideName) -> str | None:
        """`created_at` or `closes_at`, for a column that holds such dates under another name."""
        if name in self.known_dates:
            return self.known_dates[name]
        is_deadline = side == "items" and status.is_deadline(name) and "closes_at" not in self.source.names
        closes = is_deadline or status.is_ending_date(name, side)
        if self.is_xing or not (closes or (side == "items" and status.is_opening_date(name))):
            return None
        # A column such as `published` may hold dates or flags, and a flag of 0 looks like a missing date.
        filled = plain_dates(text).drop_null()
        holds_dates = is_date("date", filled) if len(filled) else status.flag_meaning(name, side) is None
        return ("closes_at" if closes else "created_at") if holds_dates else None

    def _dates(self, text: pa.Array, name: str, ours: str) -> pa.Array:
        return without_zero_dates(self._times(plain_dates(text), name, end_of_day=ours == "closes_at"))

    def _feature(self, text: pa.Array, name: str) -> pa.Array:
        if self.is_xing and name in xing.CODES_WITH_UNKNOWN:
            return cells.null_if_in(text, (xing.UNKNOWN,))
        if self.is_xing and name in xing.LISTS:
            known = cells.split(text, ",", name, lambda terms: cells.null_if_in(self._tidy(terms), (xing.UNKNOWN,)))
            return cells.trimmed(pc.binary_join(known, ","))
        return cells.composed(text if squeezed(name) in self.verbatim else without_markup(text))

    def _times(self, text: pa.Array, name: str, end_of_day: bool = False) -> pa.Array:
        def order() -> DateOrder | None:
            if name not in self.date_orders:
                self.date_orders[name] = decide_order(self._whole_column(name)) or self.settings.date_order
            return self.date_orders[name]

        unreadable = self.settings.unreadable_dates if self.table == "items" else None
        return parse_times(text, name, order, end_of_day, unreadable=unreadable)

    def _events(self, columns: Columns, keep: pa.Array) -> tuple[Columns, pa.Array]:
        count = len(keep)
        if self.table == "interactions" and "interaction_type" in columns:
            kinds = self._kinds(columns["interaction_type"], keep)
            ignored = pc.equal(kinds, pa.scalar(IGNORED, pa.int8())).fill_null(False)
            keep = self._skip(ignored, "events that data.events says to ignore", keep)
        elif self.table == "interactions":
            self._refuse_overlooked_kinds(columns)
            kinds = _same_kind(Event.click, count)
        else:
            kinds = _same_kind(Event.impression, count)
        dropped = pc.invert(keep)
        times = self._times(cells.null_where(dropped, columns["created_at"]), "created_at")
        cells.refuse(pc.and_(times.is_null(), keep), columns["created_at"], "created_at", "")
        ratings = pa.nulls(count, pa.float32())
        if self.table == "interactions" and "rating" in columns:
            ratings = _ratings(cells.null_where(dropped, columns["rating"]))
        ids = {name: columns[name] for name in ("user_id", "item_id")}
        return ids | {"kind": kinds, "time": times, "rating": ratings}, keep

    def _refuse_overlooked_kinds(self, columns: Columns) -> None:
        """Refuse an unmapped event column. Applications and deletes would count as clicks, and their jobs be listed."""
        for name in sorted(columns.keys() - {*REQUIRED["interactions"], "rating"}):
            values = columns[name].drop_null().unique()
            if are_event_names(values) and {"apply", "delete"} & set(map(guess_event, values.to_pylist())):
                raise BadValue(
                    pc.index(columns[name].is_valid(), True).as_py(),
                    f"column {quoted(name)} seems to hold event names ({listed(sorted(values.to_pylist()))}), "
                    "which would all count as clicks. Name it in the setting "
                    "data.columns.interactions.interaction_type. For files, `jobrec init` can suggest it.",
                )

    def _kinds(self, names: pa.Array, keep: pa.Array) -> pa.Array:
        codes = event_codes(self.settings)
        kinds = cells.map_distinct(names.fill_null(""), lambda name: codes.get(event_key(name)), pa.int8())
        unknown = pc.and_(kinds.is_null(), keep)
        if unknown.true_count:
            row = pc.index(unknown, True).as_py()
            name = names[row].as_py()
            problem = "the event name is empty" if name is None else f"unknown event {quoted(name)}"
            raise BadValue(
                row,
                f"{problem}. Names found: {listed(self.event_names(), _MOST_EVENT_NAMES) or 'none'}. "
                f"In the setting data.events, map each of yours to {', '.join(Event.__members__)} or ignore.",
            )
        return kinds

    def event_names(self) -> list[str]:
        """The distinct event names in the whole source, or only the first few if there are too many to be names."""
        if "interaction_type" not in self.source.names:
            return []
        found: set[str] = set()
        for names in self._whole_column("interaction_type"):
            found.update(names.drop_null().unique().to_pylist())
            if len(found) > _MOST_EVENT_NAMES:
                break
        return sorted(found)[:_MOST_EVENT_NAMES]

    def _weekly_impressions(self, columns: Columns, keep: pa.Array) -> pa.Table:
        users, years, weeks, items = (columns[name] for name in WEEKLY)
        ends, real = week_ends(_small_integers(years), _small_integers(weeks))
        dates = pc.binary_join_element_wise(years, weeks, " ")
        cells.refuse(pc.and_not(keep, pa.array(real)), dates, "year and week", "is not an ISO week")
        lists = cells.split(items, ",", "items", self._tidy)
        self._skip(pc.equal(pc.list_value_length(lists), 0), "weeks of impressions that list no posting", keep)
        rows = pc.list_parent_indices(lists)
        return pa.table(
            {
                "user_id": users.take(rows),
                "item_id": lists.flatten(),
                "kind": _same_kind(Event.impression, len(rows)),
                "time": pa.array(ends).take(rows),
                "rating": pa.nulls(len(rows), pa.float32()),
            }
        )


def _both(one: pa.Array, other: pa.Array) -> pa.Array:
    """Logical AND that ignores a null. The result is null only where both flags are."""
    return pc.and_(pc.coalesce(one, other), pc.coalesce(other, one))


def _same_kind(kind: Event, count: int) -> pa.Array:
    return pa.array(np.full(count, kind, np.int8))


def _small_integers(text: pa.Array) -> NDArray[np.int64]:
    """Zero for anything that is not a number of up to four digits."""
    numbers = cells.map_distinct(
        text, lambda value: int(value) if value.isdecimal() and len(value) < 5 else 0, pa.int64()
    )
    return np.asarray(numbers.fill_null(0))


def _refuse_rounded(ids: pa.Array, name: str) -> None:
    text = ids.buffers()[2]
    if text is not None and b"+" in text.to_pybytes():  # A cheap prefilter for the slow regex.
        cause = "was rounded by a spreadsheet or read as a float, which merges ids. Export again, with ids as text"
        cells.refuse(pc.match_substring_regex(ids, _ROUNDED_ID), ids, name, cause)


def _ratings(text: pa.Array) -> pa.Array:
    text = cells.without_placeholders(text)
    numbers = pc.replace_substring(text, ",", ".")
    readable = pc.match_substring_regex(numbers, r"^[+-]?(\d{1,20}\.?\d*|\.\d+)([eE][+-]?0*\d)?$")
    cells.refuse(pc.invert(readable), text, "rating", "is not a number")
    return numbers.cast(pa.float32())
