"""Reads and checks the ids, frames and files that a call to a saved model is given."""

import re
from collections.abc import Callable, Iterable, Sequence, Set
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.models.serving.catalogue import Catalogue
from jobrec.pipeline.errors import InputError, UnknownIdError
from jobrec.pipeline.ingest.convert import Converter
from jobrec.pipeline.ingest.frames import frame_source
from jobrec.pipeline.messages import listed, quoted, suggestion
from jobrec.pipeline.names import SideName, Table
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema.columns import OPTIONAL
from jobrec.pipeline.sources.reader import file_source

type Rows = pd.DataFrame | PathLike[str]
type Id = str | int
type Subjects = Rows | str | int | Iterable[str | int]
type Moment = datetime | str | None
NOUNS: dict[SideName, str] = {"users": "user", "items": "posting"}


def read_moment(catalogue: Catalogue, at: Moment) -> int:
    return catalogue.now() if at is None else read_time(at)


def read_time(at: datetime | str) -> int:
    try:
        moment = pd.Timestamp(at) if isinstance(at, datetime) else pd.to_datetime(at, utc=True, format="ISO8601")
        return int(moment.timestamp())
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{quoted(str(at))} is not a time such as 2026-03-04 or 2026-03-04T09:30Z.") from None


def read_id(given: object) -> str:
    """As the exports' ids are read: 7, 7.0 and " 7" are all "7"."""
    if isinstance(given, float) and given.is_integer() and abs(given) < 2**53:
        given = int(given)
    if not isinstance(given, str | int | np.integer) or not (name := str(given).strip()):
        raise InputError(f"An id must be text or a whole number, not {quoted(repr(given))}.")
    if re.search(r"[\ud800-\udfff]", name):
        raise InputError(f"The id {name!a} is not valid text.")
    return name


def read_ids(given: object) -> list[str]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str | pd.DataFrame)
    return list(dict.fromkeys(map(read_id, cast(Iterable[object], given) if is_many else [given])))


def read_page(count: int, offset: int, most: int) -> slice:
    are_whole = isinstance(count, int | np.integer) and isinstance(offset, int | np.integer)
    if not are_whole or count < 1 or offset < 0 or offset + count > most:
        raise InputError(
            f"count must be 1 or more, offset 0 or more, and their sum at most {most:,}; not {count} and {offset}."
        )
    return slice(int(offset), int(offset + count))


def read_events(catalogue: Catalogue, events: Rows, complete_ids: bool = False) -> pa.Table:
    """With `complete_ids`, an event that lacks a user or a posting is refused."""
    return _converter(catalogue, events, "interactions", complete_ids).read()


def read_rows(catalogue: Catalogue, rows: Rows, side: SideName) -> tuple[pa.Table, Set[str]]:
    """A typed table of users or postings, and the given columns that went into `active` or a date."""
    converter = _converter(catalogue, rows, side, complete_ids=True)
    table = converter.read()
    _check_columns(catalogue, table, side)
    return table, converter.merged.keys()


def read_subjects(
    catalogue: Catalogue, subjects: Subjects, side: SideName, with_events: pa.ChunkedArray | None = None
) -> tuple[pa.Table, Array]:
    """A table of the users or jobs, and their rows.

    An id given alone must be known, or among those `with_events` in this call. Otherwise it is probably mistyped.
    """
    ids = catalogue.entities(side).ids
    if isinstance(subjects, pd.DataFrame | PathLike):
        table, merged = read_rows(catalogue, subjects, side)
        _check_ids(table["id"].to_pylist(), side)
        rows = ids.rows_or_new(table["id"])
        if (rows < len(ids)).any():
            check_coordinates(catalogue, table, side)
        return with_known_status(
            catalogue, table, side, merged, lambda column: catalogue.stated(side, column, rows)
        ), rows
    names = [subjects] if isinstance(subjects, str) or not isinstance(subjects, Iterable) else subjects
    table = pa.table({"id": pa.array(dict.fromkeys(str(name) for name in names), pa.string())})
    rows = ids.rows_or_new(table["id"])
    unknown = table["id"].filter(rows >= len(ids))
    if with_events is not None:
        unknown = unknown.filter(pc.invert(pc.is_in(unknown, with_events)))
    if len(unknown):
        raise UnknownIdError(
            f"The model knows no {NOUNS[side]} {listed(unknown.to_pylist(), 5)}. "
            f"Give a new {NOUNS[side]} as a row of a frame or file, with the columns of the export."
        )
    return table, rows


def _converter(catalogue: Catalogue, rows: Rows, table: Table, complete_ids: bool) -> Converter:
    settings = catalogue.reading[table]
    if isinstance(rows, pd.DataFrame):
        source = frame_source(rows, table, settings)
    elif isinstance(rows, PathLike):
        source = file_source(Path(rows), table, catalogue.layout, settings, complete=table == "interactions")
    else:
        raise InputError(f"Give the {table} as a data frame or a file's Path, not as {type(rows).__name__}.")
    lenient: list[str] = []
    blocked: list[str] = []
    if table == "users" or table == "items":
        blocked = list(catalogue.rules.book.blocked[table])
        lenient = [*blocked, *(field.name for field in catalogue.vocabulary.fields[table])]
    dates = {name: ours for name, ours in catalogue.merged["items"].items() if table == "items" and ours != "active"}
    return Converter(source, table, catalogue.layout, settings, lenient, complete_ids, dates, blocked)


def _check_ids(ids: list[str], side: SideName) -> None:
    if len(set(ids)) < len(ids):
        raise InputError(f"The {NOUNS[side]} {quoted(str(ids[pd.Index(ids).duplicated().argmax()]))} is given twice.")


def _column_groups(catalogue: Catalogue, side: SideName) -> list[Sequence[str]]:
    """The columns of each feature and each pair rule: one, or a latitude and a longitude."""
    of_rules = (match.columns[side] for match in catalogue.rules.book.matches)
    return [*(field.columns for field in catalogue.vocabulary.fields[side]), *of_rules]


def _check_columns(catalogue: Catalogue, table: pa.Table, side: SideName) -> None:
    """A column that training never saw is ignored, unless it looks like a misspelling of a missing one."""
    wanted = {name for columns in _column_groups(catalogue, side) for name in columns}
    wanted |= {own.name for own in catalogue.vocabulary.embedded[side]}
    wanted |= {*catalogue.rules.book.blocked[side], *OPTIONAL.get(side, ())}
    for name in table.column_names:
        unseen = name not in wanted and f"{side}.{name}" not in catalogue.vocabulary.notes and name != "id"
        if unseen and (hint := suggestion(name, wanted.difference(table.column_names))):
            raise InputError(f"The model's {NOUNS[side]}s have no column {quoted(name)}.{hint}")


def check_coordinates(catalogue: Catalogue, table: pa.Table, side: SideName) -> None:
    """A latitude alone cannot update a known row, since the model does not keep its longitude as it was given."""
    for columns in _column_groups(catalogue, side):
        if 0 < sum(name in table.column_names for name in columns) < len(columns):
            raise InputError(
                f"To change a known {NOUNS[side]}'s location, give both {' and '.join(map(quoted, columns))}."
            )


def with_known_status(
    catalogue: Catalogue, table: pa.Table, side: SideName, given: Set[str], stated: Callable[[str], Array]
) -> pa.Table:
    """Several columns may have gone into `active` or a date. If only some are given, the stricter value holds."""
    merged = catalogue.merged[side]
    # A column given under jobrec's own name replaces them all, unless the exports had that name too.
    incomplete = {ours for name, ours in merged.items() if name not in given} - (given - merged.keys())
    for column in incomplete.intersection(table.column_names):
        stricter = np.fmax if column == "created_at" else np.fmin
        values = stricter(table[column].cast(pa.float64()).to_numpy(), stated(column))
        table = table.set_column(table.column_names.index(column), column, pa.array(values))
    return table
