"""When each posting is up: at the time of the exported lists, and at the cutoff of an earlier fold."""

import numpy as np

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.fold import posting_dates
from jobrec.pipeline.data.history import History
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import Array

# A posting that this many users have met is up, even if dated up to a horizon later. Fewer may be its employer's staff.
PUBLIC_USERS = 3
# Postings run ahead of a historical log if at least this many follow its end, at this share of the usual rate.
MIN_AHEAD, MIN_RATE = 5, 0.4
# Earlier folds close a posting that has been idle for longer than this share of `final`'s active ones.
ACTIVE_QUANTILE = 0.97


def opening_times(dataset: Dataset, timeline: Timeline) -> Array:
    """When each posting goes up; NaN if unknown. One that is dated later but known to be up gets the log's end."""
    scheduled = dataset.created > timeline.log_end
    soon = np.flatnonzero(scheduled & (dataset.created <= timeline.log_end + timeline.horizon))
    scheduled[soon] = np.diff(dataset.by_job.take(soon).matrix().indptr) < PUBLIC_USERS
    opens = np.where(scheduled, dataset.created, posting_dates(dataset.created, dataset.by_job))
    is_up = opens < timeline.log_end + look_ahead(dataset, timeline)
    if timeline.clock == "history":  # The target file, or a challenge's flag, speaks of the week after the log.
        is_up |= dataset.layout != "plain" and dataset.active is not None
        is_up[[] if dataset.target_items is None else dataset.target_items] = True
    return np.where(is_up, np.minimum(opens, timeline.log_end), opens)


def look_ahead(dataset: Dataset, timeline: Timeline) -> float:
    """Seconds by which a historical export's postings run ahead of its events, up to a horizon.

    They must go on appearing at about the usual rate, which a few scheduled postings, or a batch of them, do not.
    """
    if timeline.clock != "history":
        return 0.0
    lead = np.sort(dataset.created[np.abs(dataset.created - timeline.log_end) <= timeline.horizon] - timeline.log_end)
    ahead, rate = lead[lead >= 0], (lead < 0).sum() / timeline.horizon
    so_far = np.arange(1, len(ahead) + 1)
    in_first_half = np.searchsorted(ahead, ahead / 2, side="right")
    steady = (so_far >= MIN_AHEAD) & (so_far >= MIN_RATE * rate * ahead) & (in_first_half >= MIN_RATE * so_far / 2)
    return float(ahead[steady].max() + 1) if steady.any() else 0.0


def up_at(dataset: Dataset, timeline: Timeline, cutoff: int) -> Array:
    """Which postings an earlier fold takes to be up and active, from what it can know."""
    past = dataset.by_job.before(cutoff)
    is_up = posting_dates(dataset.created, past) < cutoff + look_ahead(dataset, timeline)
    if dataset.active is not None:
        idle_now = _idle_days(dataset, dataset.by_job)[dataset.active]
        if not np.isnan(idle_now).all():
            is_up &= _idle_days(dataset, past) <= np.nanquantile(idle_now, ACTIVE_QUANTILE)
    return np.asarray(is_up)


def _idle_days(dataset: Dataset, events: History) -> Array:
    return np.asarray(np.fmin(events.days_since(), (events.now - dataset.created) / DAY))
