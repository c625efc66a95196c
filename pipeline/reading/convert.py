"""Gives batches of text the columns and types of their table."""

from collections import Counter
from collections.abc import Iterator
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import Event, Layout, Progress, Table, no_progress
from jobrec.pipeline.reading import cells, xing
from jobrec.pipeline.reading.batch import Batch, Source
from jobrec.pipeline.reading.events import IGNORED, event_codes, event_key
from jobrec.pipeline.reading.guesses import are_event_names, guess_event
from jobrec.pipeline.reading.messages import BadValue, listed, shown
from jobrec.pipeline.reading.names import REQUIRED, TARGETS, WEEKLY, id_column
from jobrec.pipeline.reading.times import DateOrder, decide_order, parse_times, week_ends
from jobrec.pipeline.settings.inputs import DataSettings

Columns = dict[str, pa.Array]

_FLAGS = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "0.0", "false", "f", "no", "n"), False
)
_FOOTERS = ("total", "totals", "grand total", "```")
_MOST_EVENT_NAMES = 100


class Converter:
    """Reads one source. `skipped` counts the rows that it leaves out, by reason."""

    def __init__(self, source: Source, table: Table, layout: Layout, settings: DataSettings) -> None:
        self.source = source
        self.table = table
        self.is_xing = layout != "plain"
        self.settings = settings
        self.skipped: Counter[str] = Counter()
        self.date_orders: dict[str, DateOrder | None] = {}

    def tables(self, progress: Progress = no_progress) -> Iterator[pa.Table]:
        """A typed table for each batch, and an empty one for a source with no rows."""
        empty = True
        for batch in self.source.batches():
            yield self._convert(batch)
            progress(batch.share)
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
            if self.table in ("users", "items"):
                typed = self._profiles(columns)
            elif self.table in TARGETS:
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

    def _profiles(self, columns: Columns) -> Columns:
        typed = {"id": columns["id"]}
        if self.table == "items":
            absent = pa.nulls(len(columns["id"]), pa.string())
            for name in ("created_at", "closes_at"):
                dates = cells.null_if_in(cells.without_placeholders(columns.get(name, absent)), ("0",))
                typed[name] = self._times(dates, name)
            typed["active"] = _flags(cells.without_placeholders(columns.get("active", absent)))
        return typed | {name: self._feature(text, name) for name, text in columns.items() if name not in typed}

    def _feature(self, text: pa.Array, name: str) -> pa.Array:
        if self.is_xing and name in xing.CODES_WITH_UNKNOWN:
            return cells.null_if_in(text, (xing.UNKNOWN,))
        if self.is_xing and name in xing.LISTS:
            known = cells.split(text, ",", name, lambda terms: cells.null_if_in(self._tidy(terms), (xing.UNKNOWN,)))
            return cells.trimmed(pc.binary_join(known, ","))
        return cells.composed(text)

    def _times(self, text: pa.Array, name: str) -> pa.Array:
        def order() -> DateOrder | None:
            if name not in self.date_orders:
                self.date_orders[name] = decide_order(self._whole_column(name)) or self.settings.date_order
            return self.date_orders[name]

        return parse_times(text, name, order, end_of_day=name == "closes_at")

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
        """Read as clicks, applications and deletes would bring back the very jobs that they rule out."""
        for name in sorted(columns.keys() - {*REQUIRED["interactions"], "rating"}):
            values = columns[name].drop_null().unique()
            if are_event_names(values) and {"apply", "delete"} & set(map(guess_event, values.to_pylist())):
                raise BadValue(
                    pc.index(columns[name].is_valid(), True).as_py(),
                    f"column {shown(name)} seems to hold event names ({listed(sorted(values.to_pylist()))}), "
                    "which would all count as clicks. Name it in the setting "
                    "data.columns.interactions.interaction_type, or run `jobrec init`.",
                )

    def _kinds(self, names: pa.Array, keep: pa.Array) -> pa.Array:
        codes = event_codes(self.settings)
        kinds = cells.map_distinct(names.fill_null(""), lambda name: codes.get(event_key(name)), pa.int8())
        unknown = pc.and_(kinds.is_null(), keep)
        if unknown.true_count:
            row = pc.index(unknown, True).as_py()
            name = names[row].as_py()
            problem = "the event name is empty" if name is None else f"unknown event {shown(name)}"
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


def _same_kind(kind: Event, count: int) -> pa.Array:
    return pa.array(np.full(count, kind, np.int8))


def _small_integers(text: pa.Array) -> NDArray[np.int64]:
    """Zero for anything that is not a number of up to four digits."""
    numbers = cells.map_distinct(
        text, lambda value: int(value) if value.isdecimal() and len(value) < 5 else 0, pa.int64()
    )
    return np.asarray(numbers.fill_null(0))


def _flags(text: pa.Array) -> pa.Array:
    flags = cells.map_distinct(text, lambda value: _FLAGS.get(value.lower()), pa.bool_())
    cells.refuse(pc.and_(flags.is_null(), text.is_valid()), text, "active", "is not 1, 0, true, false, yes or no")
    return flags


def _ratings(text: pa.Array) -> pa.Array:
    text = cells.without_placeholders(text)
    numbers = pc.replace_substring(text, ",", ".")
    readable = pc.match_substring_regex(numbers, r"^[+-]?(\d{1,20}\.?\d*|\.\d+)([eE][+-]?0*\d)?$")
    cells.refuse(pc.invert(readable), text, "rating", "is not a number")
    return numbers.cast(pa.float32())
