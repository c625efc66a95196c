"""Stops a run that would drop too many events, and names the likely cause."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import listed, quoted, utc
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema.cells import mask, whole
from jobrec.pipeline.settings.schema import CheckSettings

# The latest events are also checked alone: an outdated table drops all of those, but a small share of the whole log.
MIN_RECENT_EVENTS, MAX_RECENT_DROPPED = 20, 0.5
# Ways in which one id comes to be written differently in two files, each with a function that removes the difference.
NORMALISERS: dict[str, Callable[[pa.Array], pa.Array]] = {
    "letter case": pc.utf8_lower,
    "a decimal point, as after being read as floats": lambda ids: pc.replace_substring_regex(ids, r"[.,]0+$", ""),
    "leading zeros, which spreadsheets drop": lambda ids: pc.utf8_ltrim(ids, "0"),
    "a prefix or punctuation": lambda ids: pc.replace_substring_regex(ids, r"^\D+(\d+)$|[^\pL\pN]", r"\1"),
}
# What is left of a long number that a spreadsheet rounded and then wrote out in full.
_PADDED = r"^[1-9]\d{5}0{6,}$|^[1-9]\d{14}0+$"


@dataclass(frozen=True)
class Lookup:
    """A column of ids, looked up in the users or the items."""

    ids: pa.ChunkedArray
    known: pa.Array
    rows: Array  # For each id, its row of the table, or -1.

    @classmethod
    def of(cls, ids: pa.ChunkedArray, known: IdMap) -> "Lookup":
        return cls(ids, known.ids, known.rows(ids))

    def spelling_difference(self, lost: Array, holders: str = "the events") -> str | None:
        """How most of the lost ids differ from known ones, if in one of the usual ways."""
        sample = np.flatnonzero(lost)
        ids = whole(self.ids.take(sample[:: len(sample) // 10_000 + 1]))
        for difference, normalise in NORMALISERS.items():
            places = pc.index_in(normalise(ids), normalise(self.known))
            if 2 * places.null_count < len(ids):
                first = pc.index(places.is_valid(), True).as_py()
                theirs = self.known[places[first].as_py()].as_py()
                return f"{difference}: {holders} have {quoted(ids[first].as_py())} for {quoted(theirs)}"
        return None


def check_losses(
    users: Lookup, items: Lookup, time: Array, counted: Array, end: int | None, horizon: int, settings: CheckSettings
) -> None:
    """`counted` marks the events that the run is meant to use, and `end` is the log's, if it has one."""
    no_user, no_item = counted & (users.rows < 0), counted & (users.rows >= 0) & (items.rows < 0)
    stray = counted & ~no_user & ~no_item & (True if end is None else time >= end)
    if settings.allow_absent_postings and end is not None and no_item.any() and not items.spelling_difference(no_item):
        counted, no_item = counted & ~no_item, np.zeros_like(no_item)
    scopes = [("events", counted, settings.max_dropped if end else 0)]
    if end is not None and (recent := counted & ~stray & (time >= end - horizon)).sum() >= MIN_RECENT_EVENTS:
        scopes.append((f"events since {utc(end - horizon)}", recent, max(settings.max_dropped, MAX_RECENT_DROPPED)))
    for words, scope, bound in scopes:
        by_user, by_item, by_date = (int((scope & fault).sum()) for fault in (no_user, no_item, stray))
        dropped = by_user + by_item + by_date
        if dropped <= bound * scope.sum():
            continue
        if by_user >= max(by_item, by_date):
            cause = _id_cause(users, scope & no_user, of_users=True)
        elif by_item >= by_date:
            cause = _id_cause(items, scope & no_item, of_users=False)
        else:
            cause = _stray_cause(time[scope & stray], end)
        limit = f" The bound is the setting checks.max_dropped ({settings.max_dropped:g})." if end else ""
        raise InputError(
            f"{dropped:,} of {scope.sum():,} {words} ({dropped / scope.sum():.0%}) would be dropped, "
            f"so nothing is published. {cause}{limit}"
        )


def check_merged_ids(ids: pa.ChunkedArray, source: str) -> None:
    """Refuse a file in which long ids have lost their last digits, so that different rows now share one."""
    padded = ids.filter(mask(pc.match_substring_regex(whole(ids), _PADDED)))
    if 2 * len(padded) > len(ids) and (distinct := len(padded.unique())) < len(padded):
        raise InputError(
            f"{source}: {len(padded):,} rows share {distinct:,} ids such as {quoted(padded[0].as_py())}, which look "
            "rounded by a spreadsheet. Export again, with ids as text."
        )


def _stray_cause(times: Array, end: int | None) -> str:
    where = "in the future" if end is None else f"in the future or far after the others, which end at {utc(end)}"
    return f"They are dated {where}: from {utc(times.min())} on. Check data.date_order, and the clocks that dated them."


def _id_cause(lookup: Lookup, lost: Array, of_users: bool) -> str:
    column, table = ("user_id", "users") if of_users else ("item_id", "items")
    ids = lookup.ids.filter(lost)
    if 2 * ids.null_count > len(ids):
        return f"They have no {column}. Leave such rows out of the export."
    if difference := lookup.spelling_difference(lost):
        return f"Their {column} seems to differ from that of the {table} in {difference}."
    absent = f"Their {column}, such as {listed(ids.drop_null().unique()[:3].to_pylist())}, is not among the {table}."
    if of_users:
        return f"{absent} Export every user who has events, with `active` false for those who have left."
    return (
        f"{absent} If the export holds only open jobs, add the closed ones with `closes_at` or `active`, so that their "
        "events train too, or set checks.allow_absent_postings = true to do without those events."
    )
