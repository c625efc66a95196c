"""Parses dates and times, as people and databases write them, to Unix seconds. A time with no zone is UTC.

Arrow parses a column that is all in one common format. Other columns are matched against our own patterns, because
the general parsers (dateutil, pandas with format="mixed") are about 40 times slower and guess: they read 26-01-31 as
2031, and swap day and month from one row to the next.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jobrec.pipeline.names import DAY
from jobrec.pipeline.schema.cells import map_distinct, mask, null_where, refuse, without_placeholders

DateOrder = Literal["day_first", "month_first"]
Integers = NDArray[np.int64]

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_CLOCK = (
    r"(?:(?:,? +|t)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?[ \x{202f}]*(?P<half>[ap]m)?"
    # JavaScript names the zone after its offset, in the reader's language.
    r" *(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>[0-5]\d))?(?: \(.*\))?)?"
    r"| ?(?P<day_sign>[+-])(?P<day_zone_hour>\d\d):?(?P<day_zone_minute>[0-5]\d)|z)?"  # A zone with no time of day.
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_EITHER_ORDER = (
    r"(?P<one>\d\d?)[/.] ?(?P<two>\d\d?)[/.] ?(?P<year>\d{4}|\d\d)" + _CLOCK,
    # No short years here: 26-01-15 may as well start with its year.
    r"(?P<one>\d\d?)-(?P<two>\d\d?)-(?P<year>\d{4})" + _CLOCK,
)
_FIXED_WIDTH = r"(\d\d[/.]\d\d[/.]|\d\d-\d\d-)[12]\d{3}( \d\d:\d\d(:[0-5]\d)?)?"
_WRITTEN = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _CLOCK,
    *_EITHER_ORDER,
    _WEEKDAY + r"(?P<day>\d\d?)\.?[ -](?P<month>[a-z]{3,9})\.?[ -](?P<year>\d{4}|\d\d)" + _CLOCK,
    _WEEKDAY + r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})" + _CLOCK,
)
_COMPACT = (
    r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)(?:t?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?z?)?"
)
# Shorter numbers would all fall before 1973, and are more likely a spreadsheet's day counts.
_UNIX = r"(?P<unix>0|[1-9]\d{8,17}|[1-8]\d{18})(?:[.,]\d+)?"
_NEVER = (
    r"(?i)^(\+?inf(inity)?|never|open|open[ -]ended|asap|ongoing|rolling|(open )?until filled|\+?\d{5,6}-\d\d-\d\d.*)$"
)
_NO_DATE = r"(?i)^(0|-1|-inf(inity)?|0000-00-00.*)$"
# An earlier posting date is a placeholder for "none": 0001-01-01, 1753-01-01, 1899-12-30, or 1970-01-01 in any zone.
_EARLIEST = 2 * DAY
LAST_DAY = "9999-12-31"


def plain_dates(column: pa.Array) -> pa.Array:
    """A posting's dates, with null for each way to write "missing" and `LAST_DAY` for each way to write "never"."""
    column = without_placeholders(null_where(pc.match_substring_regex(column, _NO_DATE), column))
    return pc.if_else(pc.match_substring_regex(column, _NEVER), LAST_DAY, column)


def without_zero_dates(seconds: pa.Array) -> pa.Array:
    return null_where(pc.less(seconds, _EARLIEST), seconds)


def parse_times(
    column: pa.Array,
    name: str,
    order: Callable[[], DateOrder | None],
    end_of_day: bool,
    lenient: bool = False,
    unreadable: Literal["error", "blank"] | None = None,
) -> pa.Array:
    """Nullable int64 seconds. `order` is called only for dates such as 03/04/2026.

    With `end_of_day`, a date without a time means that day's last second. With `lenient`, text that cannot be read is
    null, and no error. For a posting's dates, `unreadable` is the setting data.unreadable_dates.
    """
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.int64())
    if (seconds := _parse_uniform(column, order, end_of_day)) is not None:
        return seconds
    seconds = np.zeros(len(column), np.int64)
    read = np.zeros(len(column), np.bool_)
    unclear = np.zeros(len(column), np.bool_)
    text = pc.ascii_lower(column)
    rows = np.flatnonzero(mask(column.is_valid()))
    for pattern in (*_WRITTEN, _COMPACT, _UNIX):
        if not len(rows):
            break
        found = pc.extract_regex(text.take(rows), f"^{pattern}$")
        matched = mask(found.is_valid())
        if not matched.any():
            continue
        here, rows = rows[matched], rows[~matched]
        parts = _parts(found.filter(matched))
        if "one" in parts:
            if (chosen := order()) is None:
                unclear[here] = parts["one"] != parts["two"]
            first, second = ("month", "day") if chosen == "month_first" else ("day", "month")
            parts |= {first: parts["one"], second: parts["two"]}
        if "unix" in parts:
            seconds[here], read[here] = _from_unix(parts["unix"]), True
        else:
            seconds[here], read[here] = _join(parts, end_of_day)
    if not lenient:
        cause = 'could be day first or month first. Set data.date_order to "day_first" or "month_first"'
        refuse(pa.array(unclear), column, name, cause)
        if unreadable != "blank":
            cause = "is not a date. Write it as 2026-01-31 14:30:00 or as Unix seconds"
            advice = ', or set data.unreadable_dates = "blank"' if unreadable else ""
            refuse(pa.array(~read & mask(column.is_valid())), column, name, cause + advice)
    return pa.array(seconds, mask=~read | unclear)


def decide_order(columns: Iterable[pa.Array]) -> DateOrder | None:
    """The order shown by the first date that can be read in only one way."""
    for column in columns:
        for pattern in _EITHER_ORDER:
            parts = _parts(pc.extract_regex(pc.ascii_lower(column), f"^{pattern}$").drop_null())
            deciding = np.flatnonzero((parts["one"] > 12) != (parts["two"] > 12))
            if len(deciding):
                return "day_first" if parts["one"][deciding[0]] > 12 else "month_first"
    return None


def look_like_dates(column: pa.Array) -> pa.Array:
    pattern = re.sub(r"\?P<\w+>", "?:", "|".join(_WRITTEN))
    return pc.match_substring_regex(column, f"^(?:{pattern})$", ignore_case=True)


def week_ends(years: Integers, weeks: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """The last second of each ISO week, and whether the year has such a week."""

    def first_monday(year: Integers) -> Integers:
        fourth = (year - 1970).astype("datetime64[Y]").astype("datetime64[D]").astype(np.int64) + 3
        return fourth - (fourth + 3) % 7

    next_monday = first_monday(years) + 7 * weeks
    return next_monday * DAY - 1, (years >= 1970) & (weeks >= 1) & (next_monday <= first_monday(years + 1))


def _parse_uniform(column: pa.Array, order: Callable[[], DateOrder | None], end_of_day: bool) -> pa.Array | None:
    """The fast paths: a column that is all Unix seconds, milliseconds, ISO in one style, or like 31/01/2026 14:30."""
    first = column[pc.index(column.is_valid(), True).as_py()].as_py()
    with suppress(pa.ArrowInvalid):
        if first.isdigit():
            numbers = column.cast(pa.int64())
            low, high = pc.min_max(numbers).as_py().values()
            if 10**8 <= low <= high < 10**10:
                return numbers
            if 10**12 <= low <= high < 10**13:
                return pc.divide(numbers, 1000)
        elif first[4:5] == "-" and not end_of_day:
            zoned = first.endswith("Z") or any(sign in first[10:] for sign in "+-")
            moments = column.cast(pa.timestamp("us", "UTC" if zoned else None))
            return pc.divide(pc.floor_temporal(moments.cast(pa.timestamp("us")), unit="second").cast(pa.int64()), 10**6)
        elif re.fullmatch(_FIXED_WIDTH, first) and not end_of_day and (chosen := order()):
            return _strptime(column, first, chosen)
    return None


def _strptime(column: pa.Array, first: str, order: DateOrder) -> pa.Array | None:
    """Parse by the format of the first value, or return None if any value does not fit it.

    The two checks are needed because Arrow reads the year 26 as 0026, and 30 February as 2 March.
    """
    if pc.match_substring_regex(column, f"^{_FIXED_WIDTH}$").false_count:
        return None
    one, two, day_at = ("%d", "%m", 0) if order == "day_first" else ("%m", "%d", 3)
    clock = ("", " %H:%M", " %H:%M:%S")[first.count(":")]
    moments = pc.strptime(column, f"{one}{first[2]}{two}{first[5]}%Y{clock}", "s")
    days = pc.utf8_slice_codeunits(column, day_at, day_at + 2).cast(pa.int64())
    return None if pc.equal(pc.day(moments), days).false_count else moments.cast(pa.int64())


def _parts(found: pa.StructArray) -> dict[str, Integers]:
    """Each group of a match as numbers, with -1 for one that is absent."""
    parts = {}
    for group, text in zip(found.type, found.flatten(), strict=True):
        if group.name == "unix":
            numbers = text.cast(pa.int64())
        else:
            numbers = map_distinct(text, _year if group.name == "year" else _part, pa.int64())
        parts[group.name] = numbers.to_numpy()
    return parts


def _year(text: str) -> int:
    return int(text) if len(text) == 4 else 1969 + (int(text) - 69) % 100


def _part(text: str) -> int:
    if text.isdigit():
        return int(text)
    if len(text) >= 3:
        return next((number for number, month in enumerate(_MONTHS, 1) if month.startswith(text)), -1)
    return {"am": 0, "pm": 1, "+": 0, "-": 1}.get(text, -1)


def _from_unix(numbers: Integers) -> Integers:
    """Seconds, milliseconds, microseconds or nanoseconds: the first unit that puts the time before the year 11500."""
    return numbers // 1000 ** np.searchsorted([3 * 10**11, 3 * 10**14, 3 * 10**17], numbers)


def _join(parts: dict[str, Integers], end_of_day: bool) -> tuple[Integers, NDArray[np.bool_]]:
    """The seconds for calendar parts, and whether the parts are a valid date and time."""
    year, month, day = parts["year"], parts["month"], parts["day"]
    absent = np.full(len(year), -1)
    hour, minute, second, zone_hour, zone_minute, west = (
        np.maximum(parts.get(name, absent), parts.get(f"day_{name}", absent)).clip(0)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute", "sign")
    )
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    start, end = (month.astype("datetime64[D]").astype(np.int64) for month in (months, months + np.timedelta64(1, "M")))
    half = parts.get("half", absent)
    real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    real &= (hour <= np.where(half < 0, 23, 12)) & (minute < 60) & (second <= 60) & (zone_hour < 24)
    hour = np.where(half < 0, hour, hour % 12 + 12 * half)
    zone = np.where(west, -1, 1) * (zone_hour * 3600 + zone_minute * 60)
    clock = np.where(end_of_day & (parts["hour"] < 0), DAY - 1, hour * 3600 + minute * 60 + second)
    return (start + day - 1) * DAY + clock - zone, real
