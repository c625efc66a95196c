"""Reads a request's JSON rows as text cells, so that what a row means does not depend on the rows beside it."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import quoted
from jobrec.pipeline.names import SideName, Table
from jobrec.pipeline.schema.cells import trimmed
from jobrec.pipeline.schema.columns import REQUIRED, match_columns
from jobrec.pipeline.schema.limits import MAX_COLUMNS
from jobrec.pipeline.settings.inputs import DataSettings

Row = dict[str, str | None]
# Rows with the same keys are read together, and each such group costs some milliseconds.
MAX_KEY_SETS = 500
_TOO_WIDE = f"it has over {MAX_COLUMNS:,} columns."
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


class RowError(InputError):
    """A row of the body cannot be used. `position` counts from 0, and the message from 1."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(f"Row {position + 1}: {cause}")
        self.position = position


class _Number(str):
    """A JSON number, with the digits that it was written with."""


def read_rows(body: bytes, table: Table, settings: DataSettings) -> list[Row]:
    """The rows of a JSON array, each with its ids. A nested object gives columns such as `location.city`."""
    try:
        given = json.loads(body, parse_int=_Number, parse_float=_Number)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"The body is not valid JSON: {cause}.") from None
    if not isinstance(given, list):
        raise InputError("The body must be a JSON array of rows, even for one row: [{...}].")
    rows: list[Row] = []
    id_keys: dict[tuple[str, ...], list[str]] = {}
    for position, each in enumerate(given):
        try:
            if not isinstance(each, dict):
                raise ValueError("it must be an object, with a key for each column.")
            if len(each) > MAX_COLUMNS:
                raise ValueError(_TOO_WIDE)
            if (keys := tuple(each)) not in id_keys:
                id_keys[keys] = _id_keys(keys, table, settings)
            rows.append(_row(each, id_keys[keys]))
        except (ValueError, RecursionError) as error:
            raise RowError(position, str(error) if isinstance(error, ValueError) else "nested too deeply.") from None
    if len(by_keys(rows)) > MAX_KEY_SETS:
        raise InputError(f"The rows have over {MAX_KEY_SETS} different sets of keys. Send fewer rows at a time.")
    return rows


def by_keys(rows: Sequence[Row]) -> list[list[int]]:
    """The positions of the rows, grouped by their set of keys."""
    groups: dict[frozenset[str], list[int]] = {}
    for position, row in enumerate(rows):
        groups.setdefault(frozenset(row), []).append(position)
    return list(groups.values())


def ids_of(rows: Sequence[Row], side: SideName, settings: DataSettings) -> list[str]:
    """Each user's or posting's id, as the model will know it."""
    column = REQUIRED[side][0]
    given: list[str | None] = [None] * len(rows)
    for positions in by_keys(rows):
        keys = list(rows[positions[0]])
        key = keys[match_columns(keys, side, settings)[column]]
        for position in positions:
            given[position] = rows[position][key]
    ids = trimmed(pa.array(given, pa.string())).to_pylist()
    if None in ids:
        raise RowError(ids.index(None), f"its {column} is blank.")
    return list(ids)


def _id_keys(keys: Sequence[str], table: Table, settings: DataSettings) -> list[str]:
    found = match_columns(keys, table, settings)
    wanted = [name for name in REQUIRED[table] if name.endswith("_id")]
    if missing := [name for name in wanted if name not in found]:
        raise ValueError(f"it has no {missing[0]}.")
    return [keys[found[name]] for name in wanted]


def _row(given: dict[str, Any], id_keys: list[str]) -> Row:
    row: Row = {}
    for key, value in given.items():
        if key not in id_keys:
            for name, text in _cells(key, value):
                if name in row:
                    raise ValueError(f"the column {quoted(name)} is given twice.")
                row[name] = text
        elif isinstance(value, str):
            row[key] = _whole(value) if isinstance(value, _Number) else value
        else:
            raise ValueError(f"its {quoted(key)} must be text or a number.")
    if len(row) > MAX_COLUMNS:
        raise ValueError(_TOO_WIDE)
    try:
        "".join([*row, *filter(None, row.values())]).encode()
    except UnicodeEncodeError:
        raise ValueError("it holds text that is not valid Unicode.") from None
    return row


def _cells(name: str, value: Any) -> Iterator[tuple[str, str | None]]:
    """The same columns and text as a Parquet export with structs and lists gives."""
    if isinstance(value, _Number):
        # 12.3450, because the point in 12.345 could be taken for a thousands separator.
        yield name, f"{value}0" if _LIKE_THOUSANDS.fullmatch(text := _whole(value)) else text
    elif value is None or isinstance(value, str):
        yield name, value
    elif isinstance(value, bool):
        yield name, str(value).lower()
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _cells(f"{name}.{key}", inner)
    elif isinstance(value, list):
        lines: dict[str, list[str]] = {} if value else {name: []}
        for column, line in (cell for entry in value for cell in _cells(name, entry)):
            lines.setdefault(column, []).append(line or "")
        yield from ((column, "\n".join(own)) for column, own in lines.items())
    else:
        raise ValueError(f"{quoted(name)} is {json.dumps(value)}, which JSON does not allow. For a blank, send null.")


def _whole(number: str) -> str:
    """7.0 as 7, since some programs write every number with a point."""
    digits, point, fraction = number.partition(".")
    return digits if point and not fraction.strip("0") else str(number)
