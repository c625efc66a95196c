"""`where`: which postings meet a filter."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from jobrec.models.live.column import Column, Dictionary, Notation, Scale
from jobrec.models.live.columns import DATES, PostingColumns
from jobrec.models.live.places import Places
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import BadValue, listed, quoted, suggestion
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import Array, Mask
from jobrec.pipeline.schema import fields, status
from jobrec.pipeline.schema.kinds import POINT
from jobrec.pipeline.schema.times import DateOrder, parse_times
from jobrec.pipeline.schema.values import folded

type Where = Mapping[str, Any]
type Value = str | bool | int | float

MOST_VALUES = 10_000
_RANGE, _DISTANCE = ("min", "max"), ("near", "km")
_FLAGS = {True: (*status.YES, "1", "1.0"), False: (*status.NO, "0", "0.0")}
_EXACT_BELOW = 2**53  # A float cannot tell larger whole numbers apart, so they match as text.
_UNCLEAR = f"{fields.UNCLEAR_DECIMAL}, and run again"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d[\d:.+Z-]*)?")


class _BadCondition(Exception):
    """`matching` adds the column's name."""


def matching(columns: PostingColumns, where: Where | None, size: int, dates: Mapping[str, Array]) -> Mask:
    """Which postings meet every condition. A blank cell meets none.

    Args:
        columns: The postings' columns.
        where: For each column: a value, a list of values, {"min": a, "max": b} or {"near": (lat, lon), "km": 50}.
        size: The number of postings.
        dates: `created_at` and `closes_at` by row, in Unix seconds, and NaN where unknown.

    Returns:
        A flag for each row.

    Raises:
        InputError: A column is unknown or not stored, or a condition is malformed.
    """
    if where is not None and not isinstance(where, Mapping):
        raise InputError(f'`where` must map columns to conditions, as in {{"city": "Denver"}}, not be {_type(where)}.')
    found = np.ones(size, bool)
    for name, condition in (where or {}).items():
        if not isinstance(name, str):
            raise InputError(f"`where` must name each column with text, not with {_type(name)}.")
        try:
            found &= _meeting(columns, columns.find(name), condition, size, dates)
        except _BadCondition as error:
            raise InputError(f"Cannot filter on {quoted(name)}: {error}.") from None
    return found


def _meeting(columns: PostingColumns, name: str, condition: object, size: int, dates: Mapping[str, Array]) -> Mask:
    if isinstance(condition, Mapping) and _is_distance(condition):
        return _places(columns, name).within(*_centre(condition["near"]), _km(condition["km"]), size)
    if name in DATES:
        found, known = np.zeros(size, bool), dates[name][:size]
        found[: len(known)] = _on_dates(known, condition, columns.reading.date_order)
        return found
    if name == "id":
        if isinstance(condition, Mapping):
            raise _BadCondition("ids have no order, so give an id or a list of ids")
        found, rows = np.zeros(size, bool), columns.rows_of([_text(value).strip() for value in _values(condition)])
        found[rows[rows < size]] = True
        return found
    column = _column(columns, name)
    if column.notation.kind == "date":
        wanted = _on_dates(_dates_of(column), condition, column.notation.date_order)
    elif isinstance(condition, Mapping):
        wanted = _in_range(column, condition)
    else:
        wanted = _equal(column, _values(condition))
    return column.rows_with(wanted, size)


def _column(columns: PostingColumns, name: str) -> Column:
    if name in columns.stored:
        return columns.stored[name]
    if name in columns.places:
        raise _BadCondition('it holds places, so give {"near": (latitude, longitude), "km": 50}')
    if columns.unstored[name] == fields.EMPTY:
        return Column.of(name, Notation("category", date_order=columns.reading.date_order), pa.array([], pa.string()))
    raise _BadCondition(f"the model does not keep this column, since {columns.unstored[name]}")


def _is_distance(condition: Mapping[Any, object]) -> bool:
    """Whether a table is a distance or a range. Refuses any other."""
    forms = "a range has `min`, `max` or both, and a distance has `near` and `km`"
    for key in condition:
        if key not in (*_RANGE, *_DISTANCE):
            name = quoted(key) if isinstance(key, str) else _type(key)
            hint = suggestion(key.lower(), (*_RANGE, *_DISTANCE)) if isinstance(key, str) else ""
            raise _BadCondition(f"{name} is not a part of a condition.{hint} {forms.capitalize()}")
    if condition.keys() == set(_DISTANCE):
        return True
    if condition.keys() - set(_RANGE) or all(bound is None for bound in condition.values()):
        raise _BadCondition(forms)
    return False


def _equal(column: Column, wanted: list[Value]) -> Mask:
    """Which codes have one of the values."""
    found, is_list = np.zeros(column.code_count, bool), column.notation.kind == "list"
    numbers = _numbers(wanted, column.notation)
    is_exact = np.abs(numbers) < _EXACT_BELOW
    is_unclear = not column.notation.decimal and column.holds("number")
    keys = [folded(_text(value)) or "" for value in wanted]
    for value, number, codes in zip(wanted, numbers, column.codes_of(keys), strict=True):
        found[codes] = True
        if not len(codes) and is_unclear and not math.isnan(number):
            raise _BadCondition(_UNCLEAR)
        if not len(codes) and column.notation.kind == "number" and math.isnan(number) and _flag(value) is None:
            raise _BadCondition(f"it holds numbers, and {quoted(_text(value))} is not one")
    for codes in _flagged(column, wanted):
        found[codes] = True
    if is_list and is_exact.any():
        for codes in column.codes_of([_text(number) for number in numbers[is_exact].tolist()]):
            found[codes] = True
    elif not is_unclear and is_exact.any():
        found |= np.isin(column.on("number"), numbers[is_exact])
    return found


def _flagged(column: Column, wanted: list[Value]) -> list[Array]:
    """The codes that say yes or no in other words. "no" is a flag only among flags, since it is also Norway."""
    flags = [(value, flag) for value in wanted if (flag := _flag(value)) is not None]
    if not flags:
        return []
    by_flag = {flag: [codes for codes in column.codes_of(words) if len(codes)] for flag, words in _FLAGS.items()}
    spellings = sum(map(len, by_flag.values()))
    if not spellings and column.code_count > 1 and any(isinstance(value, bool) for value in wanted):
        raise _BadCondition("it holds no yes or no, so True and False cannot match")
    only_flags = column.has_at_most(spellings)
    meant = {flag for value, flag in flags if only_flags or _text(value).strip().lower() in ("true", "false")}
    return [codes for flag in meant for codes in by_flag[flag]]


def _flag(value: Value) -> bool | None:
    key = folded(_text(value))
    return next((flag for flag, words in _FLAGS.items() if key in words), None)


def _in_range(column: Column, condition: Mapping[str, object]) -> Mask:
    """Which codes are in the range."""
    bounds = {key: _value(bound) for key, bound in condition.items() if bound is not None}
    numbers = dict(zip(bounds, _numbers(list(bounds.values()), column.notation), strict=True))
    unread = [quoted(_text(bounds[key])) for key, number in numbers.items() if math.isnan(number)]
    scale = _scale(column, "date" if unread else "number")
    if scale == "date":
        return _on_dates(column.on("date"), condition, column.notation.date_order)
    if unread:
        raise _BadCondition(f"it holds numbers, and {unread[0]} is not one")
    if not column.notation.decimal:
        raise _BadCondition(_UNCLEAR)
    return _between(column.on("number"), numbers.get("min", -math.inf), numbers.get("max", math.inf))


def _scale(column: Column, preferred: Scale) -> Scale:
    """A category may hold numbers or dates, and some cells, such as 20260304, are both."""
    if column.notation.kind == "number":
        return "number"
    scales: tuple[Scale, ...] = () if column.notation.kind == "list" else (preferred, "number", "date")
    for scale in scales:
        if column.holds(scale):
            return scale
    raise _BadCondition("a range needs a column of single numbers or dates")


def _between(known: Array, low: float, high: float) -> Mask:
    if low > high:
        raise _BadCondition("`min` is above `max`")
    if high == math.inf:
        return known >= low
    return known <= high if low == -math.inf else (known >= low) & (known <= high)


def _dates_of(column: Column) -> Array:
    if not column.holds("date") and not column.notation.date_order:
        raise _BadCondition("its dates could be day first or month first; set data.date_order, and run again")
    return column.on("date")


def _on_dates(known: Array, condition: object, order: DateOrder | None) -> Mask:
    if isinstance(condition, Mapping):
        low, high = (condition.get(key) for key in _RANGE)
        first = -math.inf if low is None else _spans([_value(low)], order)[0, 0]
        return _between(known, first, math.inf if high is None else _spans([_value(high)], order)[0, 1])
    spans = _spans(_values(condition), order)
    if len(spans) == 1:
        return _between(known, *spans[0])
    firsts, lasts = spans[np.argsort(spans[:, 0])].T
    # A time is in a span if any of those that began by then has not ended.
    return np.asarray(known <= np.append(np.nan, np.maximum.accumulate(lasts))[firsts.searchsorted(known, "right")])


def _spans(wanted: list[Value], order: DateOrder | None) -> Array:
    """The first and the last second of each date. They are the same if it has a time of day."""
    texts = [_text(value).strip() for value in wanted]
    with suppress(ValueError):  # ISO dates are the usual case, and this is far quicker than the exports' parser.
        return np.array([_iso_span(text) for text in texts])
    try:
        ends = [parse_times(pa.array(texts), "the value", lambda: order, end_of_day) for end_of_day in (False, True)]
    except BadValue as error:
        raise _BadCondition(str(error).removesuffix(".")) from None
    return np.column_stack(ends).astype(np.float64)


def _iso_span(text: str) -> tuple[float, float]:
    if not (match := _ISO.fullmatch(text)):
        raise ValueError(text)
    moment = datetime.fromisoformat(text)
    first = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() // 1
    return first, first if match["time"] else first + DAY - 1


def _numbers(wanted: list[Value], notation: Notation) -> Array:
    """NaN for a value that is not a number. Text is read as the column's cells are."""
    plain = r"-?[0-9]{1,99}(\.[0-9]+)?" if notation.decimal == "." else r"-?[0-9]{1,99}"
    numbers, written = np.full(len(wanted), np.nan), {}
    for position, value in enumerate(wanted):
        if isinstance(value, str) and not re.fullmatch(plain, value):
            if re.search(r"\d", value) and not re.search(r"[^\W\d_eE]|\d-\d", value):  # The parser is slow to start.
                written[position] = value.strip()
        elif not isinstance(value, bool):
            numbers[position] = float(value)
    if written:
        numbers[list(written)] = Dictionary("", notation, pa.array(written.values(), pa.string())).numbers
    return numbers


def _places(columns: PostingColumns, name: str) -> Places:
    for places in columns.places.values():
        if name in (places.field.name, *places.field.columns):
            return places
    if name in columns.unstored:
        raise _BadCondition(f"the model does not keep this column, since {columns.unstored[name]}")
    hint = f"use {listed(columns.places)}" if columns.places else "the postings have none"
    raise _BadCondition(f"a distance needs coordinates; {hint}")


def _centre(near: object) -> tuple[float, float]:
    if isinstance(near, str):
        match = re.match(POINT, near.strip())
        near = [part.replace(",", ".") for part in match.groups()] if match else None
    parts = list(near) if isinstance(near, list | tuple) or (isinstance(near, np.ndarray) and near.ndim) else []
    if len(parts) != 2:
        raise _BadCondition("`near` must be a latitude and a longitude, as in (39.74, -104.99)")
    latitude, longitude = map(_float, parts)
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise _BadCondition("`near` needs a latitude from -90 to 90, then a longitude from -180 to 180")
    return latitude, longitude


def _km(given: object) -> float:
    if not 0 <= (km := _float(given)) < math.inf:
        raise _BadCondition("`km` must be a number, 0 or more")
    return km


def _float(given: object) -> float:
    try:
        return float(_text(_value(given)))
    except ValueError:
        return math.nan


def _values(condition: object) -> list[Value]:
    """One value, or any collection of values."""
    is_scalar = isinstance(condition, str | bytes | bytearray) or getattr(condition, "ndim", 1) == 0
    if is_scalar or not isinstance(condition, Iterable):
        return [_value(condition)]
    wanted = list(islice(condition, MOST_VALUES + 1))
    if not 0 < len(wanted) <= MOST_VALUES:
        raise _BadCondition(f"a list must have from 1 to {MOST_VALUES:,} values")
    return [_value(value) for value in wanted]


def _value(given: object) -> Value:
    """A plain value. A date becomes ISO text."""
    if isinstance(given, date | np.datetime64):
        if (text := given.isoformat() if isinstance(given, date) else str(given)) == "NaT":
            raise _BadCondition("the date is missing (NaT)")
        return text
    if isinstance(given, str):
        if not folded(given):
            raise _BadCondition("a value is blank, and a blank matches nothing")
        if re.search("[\ud800-\udfff]", given):
            raise _BadCondition("a value is not valid Unicode")
        return str(given)
    if isinstance(given, bool | np.bool_):
        return bool(given)
    if isinstance(given, Real | Decimal):
        with suppress(OverflowError, ValueError, TypeError):
            if math.isfinite(given):
                return int(given) if isinstance(given, int | np.integer) else float(given)
        raise _BadCondition("a number is NaN, infinite or too large")
    raise _BadCondition(f"a value must be text, a number, a date, True or False, not {_type(given)}")


def _text(value: Value) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _type(value: object) -> str:
    return "None" if value is None else f"a value of the type {type(value).__name__}"
