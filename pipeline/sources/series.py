"""The order of a series of files: by the date in their names, and then by number."""

import re
from collections.abc import Iterable
from datetime import date
from pathlib import Path

from jobrec.pipeline.errors import InputError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = (
    r"(?<![a-z])(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?)"
)
_MONTH = f"(?P<month>{_MONTH_NAME})"
_YEAR, _GAP = r"(?P<year>(19|20)\d\d)", r"[-_., ]*"
# `one` and `two` are a day and a month, in either order.
_DATES = [
    re.compile(rf"(?<!\d){pattern}", re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)(?=\d{{4}}|\D|$)",
        rf"{_YEAR}[-_./](?P<month>\d\d?)[-_./](?P<day>\d\d?)(?!\d)",
        rf"(?P<one>\d\d?)[-_.](?P<two>\d\d?)[-_.]{_YEAR}(?!\d)",
        rf"(?P<one>[0-3]\d)(?P<two>[0-3]\d){_YEAR}(?!\d)",
        r"(?P<one>\d\d)[-_.](?P<two>\d\d)[-_.](?P<short_year>\d\d)(?!\d)",
        rf"{_YEAR}{_GAP}{_MONTH}({_GAP}(?P<day>\d\d?)(?!\d))?",
        rf"(?P<day>\d\d?){_GAP}{_MONTH}{_GAP}{_YEAR}",
        rf"{_MONTH}{_GAP}((?P<day>\d\d?){_GAP})?{_YEAR}",
        rf"(?P<month>0?[1-9]|1[0-2])[-_.]{_YEAR}(?!\d)",
    )
]
# What follows a table's name in a series: a date, a time, a number, a part, or a browser's "(1)".
SUFFIX = re.compile(
    rf"[-_. ]*((part|v|week)[-_]?|{_MONTH_NAME}[-_. ]*)?\(?\d([-_.:+ ()\dTZ]|part|utc|{_MONTH_NAME})*$",
    re.IGNORECASE,
)


def in_order(paths: Iterable[Path], folder: Path, date_order: str | None, matters: bool) -> list[Path]:
    """Oldest first. If the order `matters` and dates such as 03-04-2026 make it ambiguous, that is an error."""
    names = {path: str(path.relative_to(folder) if path.is_relative_to(folder) else path) for path in paths}
    orders = {}
    for order in ("day_first", "month_first", "year_first"):
        try:
            keys = {path: (_date(name, order), _natural(name)) for path, name in names.items()}
        except ValueError:  # There is no such day, read this way round.
            continue
        orders[order] = sorted(keys, key=keys.__getitem__)
    if date_order in orders:
        return orders[date_order]
    first, *others = orders.values() or [sorted(names, key=lambda path: _natural(names[path]))]
    if matters and others and others[0] != first:
        raise InputError(
            f"{first[-1]}: the dates in this series' names could be day first or month first, so the newest file is "
            'unknown. Set data.date_order to "day_first" or "month_first".'
        )
    return first


def batch_of(name: str) -> str:
    """A key shared by files that may be parts of one export: the date in the name, or else the folder's number."""
    found = _find_date(name) or re.search(r"\d+(?=[^/]*/)", name)
    return found[0] if found else ""


def names_give_order(one: str, other: str) -> bool:
    """Whether two names show which file is newer: they differ in their dates, or else only in a number.

    Dates without a year, such as 12-31 and 01-04, do not show it.
    """
    dates = [found and found[0] for found in map(_find_date, (one, other))]
    if any(dates) and dates[0] != dates[1]:
        return all(dates)
    words = {"".join(text for text, _ in _natural(name)[:-1]) for name in (one, other)}
    lacks_year = not any(dates) and re.search(r"(?<!\d)[0-3]\d[-_.][0-3]\d(?!\d)", other)
    return len(words) == 1 and not lacks_year


def _find_date(name: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.search(name) for pattern in _DATES)), None)


def _date(name: str, order: str) -> date:
    if not (found := _find_date(name)):
        return date.min
    parts = found.groupdict()
    if "short_year" in parts:
        if order == "year_first":
            parts |= {"one": parts["short_year"], "short_year": parts["one"]}
        parts["year"] = f"20{parts['short_year']}"
        if int(parts["year"]) > date.today().year + 1:
            raise ValueError(name)
    elif "one" in parts and order == "year_first":
        raise ValueError(name)
    if "one" in parts:
        day, month = (parts["two"], parts["one"]) if order == "month_first" else (parts["one"], parts["two"])
    else:
        day, month = parts.get("day") or "1", parts["month"]
    return date(int(parts["year"]), int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1, int(day))


def _natural(name: str) -> list[tuple[str, int]]:
    """A natural sort key: 9 before 10, punctuation ignored, and a file before its "(1)" copy."""
    stem = re.sub(r"(\.[a-z]+)+$", "", name.casefold())
    return [
        *((re.sub(r"[\W_]", "", text), int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", stem)),
        (name, 0),
    ]
