"""Whether a job is open. Evaluation, the batch lists, the saved model and the report all ask `Availability`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.fold import posting_dates
from jobrec.pipeline.data.history import History
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.rules.rulebook import Rules

# A posting that this many users acted on is up, even if it is dated up to a horizon later. Fewer may be its own staff.
PUBLIC_USERS = 3
# Postings run ahead of a historical log if at least this many follow its end, at this share of the usual rate.
MIN_AHEAD, MIN_RATE = 5, 0.4
# An `active` flag describes only the time of the export. At an earlier cutoff, a posting counts as inactive if it has
# been idle for longer than this share of the flagged ones are now.
ACTIVE_QUANTILE = 0.97

Obstacle = Literal["closed", "inactive or withdrawn", "not up yet", "too old", "blocked"]


@storable
@dataclass(frozen=True)
class Availability:
    """For some jobs. Times are Unix seconds, and an unknown time (NaN) rules nothing out."""

    opens: Array
    closes: Array
    active: Array
    blocked: Array
    max_age_days: float | None

    def take(self, rows: Array) -> Availability:
        return Availability(
            self.opens[rows], self.closes[rows], self.active[rows], self.blocked[rows], self.max_age_days
        )

    def obstacles(self, moment: int, up_by: Array | float | None = None) -> dict[Obstacle, Array]:
        """For each reason not to list a job at `moment`, the jobs that it applies to.

        `up_by` is the time by which a job must have gone up, if that is not `moment`.
        """
        return {
            "closed": self.closes < moment,
            "inactive or withdrawn": ~self.active,
            "not up yet": self.opens > (moment if up_by is None else up_by),
            "too old": self.opens < moment - self._max_age,
            "blocked": self.blocked,
        }

    def is_open(self, moment: int, up_by: Array | float | None = None, ignoring: Collection[Obstacle] = ()) -> Array:
        obstacles = [jobs for name, jobs in self.obstacles(moment, up_by).items() if name not in ignoring]
        return np.asarray(~reduce(np.logical_or, obstacles))

    def spans(self) -> tuple[Array, Array]:
        """The first and the last moment at which `is_open` holds, for kernels that check one job at a time."""
        last = np.nan_to_num(np.fmin(self.closes, self.opens + self._max_age), nan=np.inf, posinf=np.inf)
        first = np.where(np.isnan(self.opens), -np.inf, self.opens)
        return first, np.where(self.active & ~self.blocked, last, -np.inf)

    def next_change(self, moment: int) -> int | None:
        """The first second after `moment` at which one of these jobs goes up, closes or becomes too old."""
        changes = np.concatenate([self.opens, np.floor(np.fmin(self.closes, self.opens + self._max_age)) + 1])
        later = changes[np.isfinite(changes) & (changes > moment)]
        return int(later.min()) if len(later) else None

    @property
    def _max_age(self) -> float:
        return np.inf if self.max_age_days is None else self.max_age_days * DAY


def availability_in(fold: str, dataset: Dataset, timeline: Timeline, rules: Rules) -> Availability:
    """Of all jobs. An earlier fold's is estimated from what was known at its cutoff."""
    active = np.ones(len(dataset.closes), bool)
    if fold == "final":
        opens, active = _opening_times(dataset, timeline), active if dataset.active is None else dataset.active
    else:
        cutoff = timeline.cutoffs[fold]
        past = dataset.by_job.before(cutoff)
        posted = posting_dates(dataset.created_as_known(past), past)
        opens = np.where(posted < cutoff + look_ahead(dataset, timeline), np.minimum(posted, cutoff), np.inf)
        if dataset.active is not None:
            idle_now = _idle_days(dataset, dataset.by_job)[dataset.active]
            if not np.isnan(idle_now).all():
                active = _idle_days(dataset, past) <= np.nanquantile(idle_now, ACTIVE_QUANTILE)
    return Availability(opens, dataset.closes, active, rules.jobs.blocked, rules.max_age_days)


def _opening_times(dataset: Dataset, timeline: Timeline) -> Array:
    """When each posting goes up; NaN if unknown. One that is dated later but known to be up gets the log's end."""
    scheduled = dataset.created > timeline.log_end
    soon = np.flatnonzero(scheduled & (dataset.created <= timeline.log_end + timeline.horizon))
    scheduled[soon] = np.diff(dataset.by_job.take(soon).matrix().indptr) < PUBLIC_USERS
    opens = np.where(scheduled, dataset.created, posting_dates(dataset.created, dataset.by_job))
    is_up = opens < timeline.log_end + look_ahead(dataset, timeline)
    if timeline.clock == "history":  # A target file, or XING's flag, describes the week after the log.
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


def _idle_days(dataset: Dataset, events: History) -> Array:
    return np.asarray(np.fmin(events.days_since(), (events.now - dataset.created) / DAY))
