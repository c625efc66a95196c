"""Everything that happened, by row number. Models never see it whole: they get a `Fold`."""

from dataclasses import dataclass

from jobrec.pipeline.data.history import History
from jobrec.pipeline.names import Layout
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.store import storable

# A fold sees this many days of impressions before its cutoff.
IMPRESSION_DAYS = 21


@storable
@dataclass(frozen=True)
class Dataset:
    layout: Layout
    by_user: History
    by_job: History  # Without a user's further repeats of one event.
    ratings: Array  # For each entry of `by_user`; NaN where none was given.
    impressions: History  # By user, one entry per job and day.
    created: Array  # Stated posting dates in Unix seconds; NaN where missing.
    closes: Array
    active: Array | None  # True of `final` alone, like `active_users` and the two target lists.
    active_users: Array | None
    premium: Array
    paid: Array
    target_users: Array | None
    target_items: Array | None
