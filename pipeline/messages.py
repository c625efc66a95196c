"""Pieces of the messages about bad input."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches


class BadValue(Exception):
    """A cell cannot be read. `row` counts within the batch; the caller turns it into a file and line."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def quoted(value: str) -> str:
    """Quote a user's text, cut short and with control characters escaped."""
    return repr(value if len(value) <= 40 else value[:37] + "...")


def listed(values: Iterable[str], most: int = 30) -> str:
    texts = [quoted(value) for value in values]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A "Did you mean" sentence to append to a message. Empty if no known name is close."""
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {quoted(close[0])}?" if close else ""


def utc(seconds: float) -> str:
    """Unix seconds as text, such as 2026-03-04T09:30:00Z."""
    return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=int(seconds)):%Y-%m-%dT%H:%M:%SZ}"
