"""The time of a live model's lists, for a call that names none."""

import time

import numpy as np

from jobrec.models.serving.catalogue import Catalogue
from jobrec.pipeline.names import DAY, RECENT_DAYS
from jobrec.pipeline.numeric.arrays import Array

# A user's own events count at once even if the site's clock runs this many seconds ahead.
CLOCK_SKEW = 3600
# A historical clock jumps over a gap of more than a horizon only for events of this many users.
WITNESSES = 3


class LiveClock:
    """The real clock, unless all that the model knows is history. Then the latest time that it was told of."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._horizon = catalogue, catalogue.fold.horizon
        self._latest = max(catalogue.as_of, catalogue.fold.cutoff)
        self._ahead = np.zeros((0, 2), np.int64)  # The times and users of the events beyond such a gap.

    @property
    def is_history(self) -> bool:
        return self._catalogue.clock != "real" and self._latest < time.time() - RECENT_DAYS * DAY

    def now(self) -> int:
        return self._latest if self.is_history else max(int(time.time()), self._catalogue.as_of)

    def own_events_until(self, moment: int) -> int:
        """A user's list counts their own events up to this time, even those that have not moved the clock."""
        return max(moment, int(time.time())) + CLOCK_SKEW

    def reach(self, moment: int) -> None:
        self._latest = max(self._latest, moment)

    def see_postings(self, dates: Array) -> None:
        """A posting far ahead is scheduled, unless it is dated by the real clock."""
        dates = dates[dates <= time.time() + DAY]
        self.reach(int(dates[(dates <= self._latest + self._horizon) | _are_recent(dates)].max(initial=0)))

    def see_events(self, times: Array, users: Array) -> None:
        """The order of the calls does not matter. One wrong date, which could close every job, moves nothing."""
        is_past = times <= time.time() + DAY
        self.reach(int(times[is_past & _are_recent(times)].max(initial=0)))
        if not self.is_history:
            return
        events = np.vstack([self._ahead, np.column_stack([times, users])[is_past]])
        events = events[events[:, 0] > self._latest]
        events = events[np.argsort(events[:, 0], kind="stable")]
        for spell in np.split(events, 1 + np.flatnonzero(np.diff(events[:, 0]) > self._horizon)) if len(events) else ():
            if spell[0, 0] <= self._latest + self._horizon or len(np.unique(spell[:, 1])) >= WITNESSES:
                self.reach(int(spell[-1, 0]))
        self._ahead = events[events[:, 0] > self._latest]


def _are_recent(times: Array) -> Array:
    return np.asarray(times >= time.time() - RECENT_DAYS * DAY)
