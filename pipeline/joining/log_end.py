"""Where a log ends. The events after a pause are either the board coming back to life, or rows with a wrong date."""

from dataclasses import dataclass

import numpy as np

from jobrec.pipeline.names import DAY, RECENT_DAYS
from jobrec.pipeline.numeric.arrays import Array

# A pause lasts at least MIN_PAUSE, and PAUSE_FACTOR times as long as nine in ten of the log's gaps.
MIN_PAUSE, PAUSE_FACTOR = 2 * DAY, 5
# Fewer events before a pause say too little of what is usual.
MIN_EVENTS = 20
# Users whose word needs some other evidence beside it, and users who need none.
SEVERAL_USERS, MANY_USERS = 3, 10
# On a large board, "many" is this share of a usual week's users.
MANY_SHARE = 0.05
# So large a share of the events is real whatever the postings' dates say.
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
    # A few clicks today show that a live board is back, but do not bring history to life.
    is_current = time[-1] >= today - MIN_PAUSE and paused >= today - RECENT_DAYS * DAY
    if users >= SEVERAL_USERS and (on_new_postings or is_current):
        return True
    # From the middle of the log, since the rows just before the pause may be strays too.
    middle = np.searchsorted(events.time, events.time[start // 2] + np.array([-3.5, 3.5]) * DAY)
    many = max(MANY_USERS, MANY_SHARE * events.users_in(*middle))
    return bool(users >= min(many, events.users_in(0, start) / 2))
