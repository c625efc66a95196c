"""Finds where the event log really ends. Events after a long pause are either real activity or wrongly dated rows."""

from dataclasses import dataclass

import numpy as np

from jobrec.pipeline.names import DAY, RECENT_DAYS
from jobrec.pipeline.numeric.arrays import Array

# A pause lasts at least MIN_PAUSE, and PAUSE_FACTOR times the 90th percentile of the gaps between events.
MIN_PAUSE, PAUSE_FACTOR = 2 * DAY, 5
# With fewer events than this before a pause, the usual gap is unknown, so the later events are kept.
MIN_EVENTS = 20
# Events after a pause count as real if they come from MANY_USERS, or from SEVERAL_USERS with other evidence.
SEVERAL_USERS, MANY_USERS = 3, 10
# On a large board, "many" is this share of a usual week's users.
MANY_SHARE = 0.05
# If this share of all events follows the pause, they count as real whatever the postings' dates are.
LARGE_SHARE = 0.2
# Local times that were read as UTC run up to this far ahead of the clock.
ZONE_SLACK = DAY


@dataclass(frozen=True)
class Evidence:
    """Events in time order, each with its user and the stated dates of its posting (NaN where missing)."""

    time: Array
    user: Array
    posted: Array
    closes: Array

    def users_in(self, start: int, end: int) -> int:
        return len(np.unique(self.user[start:end]))


def end_of_log(events: Evidence, today: int, slack: int = ZONE_SLACK) -> int | None:
    """One second past the last real event. None if every event is dated after `today`."""
    past, end = np.searchsorted(events.time, [today, today + slack], side="right").tolist()
    if events.users_in(past, end) < SEVERAL_USERS:
        end = past
    gaps = np.diff(events.time[:end])
    if gaps.any():
        pause = max(MIN_PAUSE, PAUSE_FACTOR * np.quantile(gaps[gaps > 0], 0.9, method="lower"))
        for start in reversed(np.flatnonzero(gaps > pause) + 1):
            if start < MIN_EVENTS or _is_real(events, start, end, today):
                break
            end = start
    return int(events.time[end - 1]) + 1 if end else None


def _is_real(events: Evidence, start: int, end: int, today: int) -> bool:
    """Whether the events from a pause up to `end` belong to the log."""
    time, users, paused = events.time[start:end], events.users_in(start, end), events.time[start - 1]
    if users > 1 and end - start >= LARGE_SHARE * end:
        return True
    if np.mean(events.closes[start:end] < time - DAY) > 0.5:  # Nobody can act on closed postings.
        return False
    posted = events.posted[start:end]
    on_new_postings = np.mean((posted > paused) & (posted <= time + DAY)) > 0.5
    # A few clicks today count only if the pause began recently. They must not make an old log look current.
    is_current = time[-1] >= today - MIN_PAUSE and paused >= today - RECENT_DAYS * DAY
    if users >= SEVERAL_USERS and (on_new_postings or is_current):
        return True
    # The usual week is taken from the middle of the log, since the rows just before the pause may be misdated too.
    middle = np.searchsorted(events.time, events.time[start // 2] + np.array([-3.5, 3.5]) * DAY)
    many = max(MANY_USERS, MANY_SHARE * events.users_in(*middle))
    return bool(users >= min(many, events.users_in(0, start) / 2))
