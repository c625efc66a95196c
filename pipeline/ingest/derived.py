"""Users or postings that have no file of their own, and come from the rows of the interactions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.convert import Columns, Converter
from jobrec.pipeline.ingest.frames import export_source
from jobrec.pipeline.messages import quoted, suggestion
from jobrec.pipeline.names import Layout, SideName
from jobrec.pipeline.schema import cells, status
from jobrec.pipeline.schema.columns import OPTIONAL, REQUIRED, our_names, squeezed
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.batch import Batch, Source
from jobrec.pipeline.sources.files import ExportFile
from jobrec.pipeline.sources.reader import named_source
from jobrec.pipeline.sources.typed import batch_rows

_MIN_WAITING = 100_000


def derived_source(export: ExportFile, layout: Layout, settings: DataSettings) -> Source:
    """A row for each id, in the order of the ids, which says nothing of when they appeared.

    Its features are those of its earliest event: a later row, with a count of views say, would show an earlier fold
    the future. What says whether it may be listed comes from its latest event.
    """
    side = cast(SideName, export.table)
    key, columns = REQUIRED[side][0], settings.from_events.get(side, [])
    label = f"The setting data.from_events.{side}"
    names = our_names([key, *columns], side, settings, label)
    ends = _ends(_rows(export, side, layout, settings), key, len(columns))
    first, last = (ends.take(_one_per_id(ends, key, order)) for order in ("ascending", "descending"))
    texts = [(last if _is_status(name, side, settings) else first)[str(n)] for n, name in enumerate(names[1:])]
    table = pa.table([first[key], *texts], names=list(map(str, range(len(names)))))
    source = export.events[0].name if len(export.events) == 1 else "The interactions"
    return named_source([key, *columns], partial(table_batches, table, f"{source}, {key}"), side, settings, label)


def table_batches(table: pa.Table, place: str) -> Iterator[Batch]:
    """Of text columns. A row's place is given by its id, which comes first."""
    size = batch_rows(len(table), table.nbytes)
    for start in range(0, len(table), size):
        texts = [cells.whole(pa.concat_arrays(own.chunks)) for own in table.slice(start, size).columns]
        yield Batch(texts, partial(_place, place, texts[0]), min((start + size) / len(table), 1))


def _place(place: str, ids: pa.Array, row: int) -> str:
    return f"{place} {quoted(str(ids[row]))}"


class _Carrier(Converter):
    """Reads events, and passes on the columns whose names are numbers."""

    def _events(self, columns: Columns, keep: pa.Array) -> tuple[Columns, pa.Array]:
        carried = {name: text.cast(pa.large_string()) for name, text in columns.items() if name.isdigit()}
        typed, keep = super()._events({name: columns[name] for name in columns.keys() - carried}, keep)
        return typed | carried, keep


def _rows(export: ExportFile, side: SideName, layout: Layout, settings: DataSettings) -> Iterator[pa.Table]:
    """The id, the time and the side's columns of each event. Older files may lack a column."""
    key, columns = REQUIRED[side][0], settings.from_events.get(side, [])
    numbers, seen = {squeezed(name): str(n) for n, name in enumerate(columns)}, set[str]()
    of_events = (*REQUIRED["interactions"], *OPTIONAL["interactions"])
    for file in export.events:
        source = export_source(file, layout, settings)
        seen.update(source.header)
        pairs = zip(source.names, source.header, strict=True)
        names = [ours if ours in of_events else numbers.get(squeezed(theirs), "") for ours, theirs in pairs]
        for table in _Carrier(replace(source, names=names), "interactions", layout, settings).tables():
            blank = pa.nulls(len(table), pa.large_string())
            own = {number: table[number] if number in names else blank for number in numbers.values()}
            yield pa.table({key: table[key], "time": table["time"], **own}).filter(table[key].is_valid())
    for name in columns:
        if squeezed(name) not in map(squeezed, seen):
            raise InputError(
                f"The setting data.from_events.{side} lists {quoted(name)}, but the interactions have no such column."
                + suggestion(name, seen)
            )


def _ends(tables: Iterator[pa.Table], key: str, width: int) -> pa.Table:
    """At least each id's earliest and latest rows. Others are dropped along the way, so memory follows the ids."""
    waiting: list[pa.Table] = []
    kept = rows = 0
    for table in tables:
        waiting.append(_extremes(table, key, width))
        rows += len(waiting[-1])
        if rows > 2 * kept + _MIN_WAITING:
            waiting = [_extremes(pa.concat_tables(waiting), key, width)]
            kept = rows = len(waiting[0])
    return pa.concat_tables(waiting)


def _extremes(table: pa.Table, key: str, width: int) -> pa.Table:
    if not width:
        return table.group_by(key, use_threads=False).aggregate([("time", "min")]).rename_columns([key, "time"])
    return table.take(np.union1d(*(_one_per_id(table, key, order) for order in ("ascending", "descending"))))


def _one_per_id(table: pa.Table, key: str, order: str) -> pa.Array:
    """Rows of one second are told apart by their values, so that the order of the rows changes nothing."""
    others = [(name, "ascending") for name in table.column_names[2:]]
    rows = pc.sort_indices(table, [(key, "ascending"), ("time", order), *others])
    ids = table[key].take(rows)
    is_first = np.ones(len(ids), bool)
    is_first[1:] = pc.not_equal(ids[1:], ids[:-1]).to_numpy()
    return rows.filter(is_first)


def _is_status(name: str, side: SideName, settings: DataSettings) -> bool:
    stated = {squeezed(column): live for column, live in settings.live.get(side, {}).items()}
    if (live := stated.get(squeezed(name))) is not None:
        return live != "any"
    return name == "closes_at" or status.may_end(name, side)
