"""Gathers writes into few calls of the live model, since a call costs some milliseconds however few rows it has."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import quoted, utc
from jobrec.pipeline.names import SideName
from jobrec.pipeline.schema.columns import match_columns, our_names
from jobrec.pipeline.schema.events import event_codes
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.tasks.service.body import Row, RowError, by_keys
from jobrec.tasks.service.journal import Change

Kind = Literal["users", "postings", "events", "close"]
_LIKE_A_TIME = re.compile(r"time|(?<!candi)date|^ts$|[_ ]at$|(?-i:At)$", re.IGNORECASE)
_LAST_SECOND = 253_402_300_799  # Of the year 9999. A later one cannot be written as ISO text.


@dataclass(frozen=True)
class Batch:
    """The rows of one call."""

    kind: Kind
    frame: pd.DataFrame  # Its index has each row's position among the writes that were given.

    def halves(self) -> tuple["Batch", "Batch"]:
        middle = len(self.frame) // 2
        return Batch(self.kind, self.frame.iloc[:middle]), Batch(self.kind, self.frame.iloc[middle:])


def event_batches(rows: Sequence[Row], settings: DataSettings, at: int) -> list[Batch]:
    """A request's events. One with no time gets `at`."""
    batches, now = [], utc(at)
    for positions in by_keys(rows):
        keys = list(rows[positions[0]])
        found = match_columns(keys, "interactions", settings)
        if "created_at" not in found:
            unread = (key for index, key in enumerate(keys) if index not in found.values())
            if key := next(filter(_LIKE_A_TIME.search, unread), None):
                raise RowError(positions[0], f"{quoted(key)} is not read. Give the event's time as created_at.")
        time = keys[found["created_at"]] if "created_at" in found else "created_at"
        timed = [rows[position] | {time: rows[position].get(time) or now} for position in positions]
        batches.append(Batch("events", _frame(timed, positions)))
    return batches


def journalled_events(events: pd.DataFrame, settings: DataSettings) -> Batch:
    """The journal's events as an export with these settings would have them."""
    names = {code: name for name, code in event_codes(settings).items()}
    columns = {
        "user_id": events["user_id"],
        "item_id": events["item_id"],
        "interaction_type": events["kind"].map(names),
        "created_at": np.datetime_as_string(events["time"].to_numpy().clip(max=_LAST_SECOND).astype("datetime64[s]")),
    }
    return Batch("events", pd.DataFrame(columns))


def change_batches(
    changes: Sequence[Change], side: SideName, settings: DataSettings, new_ids: Container[str]
) -> Iterator[Batch]:
    """Batches that have the same effect as these changes one by one.

    Changes to different ids commute, so round k takes each id's k-th change. Within a round, rows of known ids go
    together only if they have the same keys: a blank in place of a missing key would clear the value.
    """
    earlier: Counter[str] = Counter()
    groups: dict[_Group, list[int]] = {}
    for position, change in enumerate(changes):
        is_new = change.row is not None and change.id in new_ids and not earlier[change.id]
        keys = None if is_new else frozenset(change.row or ())
        groups.setdefault(_Group(earlier[change.id], change.at if side == "users" else 0, keys), []).append(position)
        earlier[change.id] += 1
    rows, names_of = [change.row or {"id": change.id} for change in changes], _namer(side, settings)
    for group in sorted(groups, key=lambda group: group.round):
        kind: Kind = "close" if group.keys == frozenset() else "users" if side == "users" else "postings"
        for positions in [groups[group]] if group.keys is not None else _runs(groups[group], rows, names_of):
            yield Batch(kind, _frame([rows[position] for position in positions], positions))


class _Group(NamedTuple):
    round: int
    at: int  # For users, since it says when each was last active. A posting's date can be written into its row.
    keys: frozenset[str] | None  # None for new ids, and empty for closings.


Namer = Callable[[tuple[str, ...]], dict[str, str] | None]


def _runs(positions: list[int], rows: Sequence[Row], names_of: Namer) -> list[list[int]]:
    """New ids have no value to clear, so they share a batch unless they spell a column in different ways."""
    runs: list[list[int]] = []
    shared: dict[str, str] | None = None
    for position in positions:
        own = names_of(tuple(rows[position]))
        if shared and own and (both := names_of(tuple(shared | own))) and both.items() >= shared.items() | own.items():
            runs[-1].append(position)
            shared = both
        else:
            runs.append([position])
            shared = own
    return runs


def _namer(side: SideName, settings: DataSettings) -> Namer:
    @cache
    def names_of(keys: tuple[str, ...]) -> dict[str, str] | None:
        """Our name for each key, or None if the keys cannot be one header."""
        try:
            return dict(zip(keys, our_names(keys, side, settings, ""), strict=True))
        except InputError:
            return None

    return names_of


def _frame(rows: list[Row], positions: list[int]) -> pd.DataFrame:
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = {key: pd.array([row.get(key) for row in rows], "string") for key in keys}
    return pd.DataFrame(columns, index=np.array(positions))
