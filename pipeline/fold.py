"""The world as of one cutoff: all that a model may see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jobrec.pipeline.arrays import Array, Sparse, column_counts, from_parts
from jobrec.pipeline.encode import Features
from jobrec.pipeline.history import History, weights_of
from jobrec.pipeline.log import IMPRESSION_DAYS, Log
from jobrec.pipeline.names import DAY, Direction, Event, EventName, SideName
from jobrec.pipeline.store import storable
from jobrec.pipeline.timeline import Timeline

# The age given to a posting with no date and no event: neither the newest nor the oldest.
UNDATED_DAYS = 14
# The row of a user or job that arrived after training.
NEW = -1


@storable
@dataclass(frozen=True)
class Cohort:
    """Some users or some jobs, with what is known of each at a cutoff."""

    rows: Array
    events: History
    side: Features  # Of the whole side; `features` has these rows alone.
    impressions: History | None = None  # Users only.
    posted: Array | None = None  # Jobs only: Unix seconds, NaN if unknown.
    given: Features | None = None  # In place of the side's, where some rows are NEW.

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Array) -> Cohort:
        return replace(
            self,
            rows=self.rows[chosen],
            events=self.events.take(chosen),
            impressions=None if self.impressions is None else self.impressions.take(chosen),
            posted=None if self.posted is None else self.posted[chosen],
            given=None if self.given is None else self.given.take(chosen),
        )

    @cached_property
    def features(self) -> Features:
        return self.given or self.side.take(self.rows)

    def rows_in(self, matrix: Sparse) -> Sparse:
        """From a matrix with a row for each of the side. A NEW one's is empty."""
        known = self.rows != NEW
        part = matrix[self.rows[known]]
        return from_parts(part.indptr[np.append(0, np.cumsum(known))], part.indices, part.data, matrix.shape[1])

    def age_days(self, moment: int | None = None) -> Array:
        """Negative for a posting that has yet to appear."""
        assert self.posted is not None
        return np.asarray(np.nan_to_num(((moment or self.events.now) - self.posted) / DAY, nan=UNDATED_DAYS))

    def log(self, name: str) -> History:
        if name == "events":
            return self.events
        assert self.impressions is not None
        return self.impressions


@storable
@dataclass(frozen=True)
class Fold:
    cutoff: int
    horizon: int
    users: Cohort
    jobs: Cohort
    ratings: Array  # For each entry of the users' events.

    @classmethod
    def of(cls, timeline: Timeline, name: str, log: Log, features: dict[SideName, Features]) -> Fold:
        cutoff, horizon = timeline.cutoffs[name], timeline.horizon
        by_user, by_job = log.by_user.before(cutoff), log.by_job.before(cutoff)
        shown = log.impressions.before(cutoff).since(cutoff - IMPRESSION_DAYS * DAY)
        users = Cohort(np.arange(by_job.width, dtype=np.int32), by_user, features["users"], impressions=shown)
        posted = posting_dates(log.created, by_job)
        if (
            name == "final" and timeline.clock != "history"
        ):  # By the time that it is listed, a later posting is just new.
            posted = within(posted, cutoff, DAY)
        jobs = Cohort(np.arange(by_user.width, dtype=np.int32), by_job, features["items"], posted=posted)
        return cls(cutoff, horizon, users, jobs, log.ratings)

    def sides(self, direction: Direction) -> tuple[Cohort, Cohort]:
        """The side that gets lists, and the side that is ranked."""
        return (self.users, self.jobs) if direction == "jobs" else (self.jobs, self.users)

    @cached_property
    def known_jobs(self) -> Array:
        """Postings from before the cutoff: the only ones that vocabularies and IDF are counted on."""
        assert self.jobs.posted is not None
        return np.flatnonzero(self.jobs.posted < self.cutoff)

    @cached_property
    def known_users(self) -> Array:
        return np.flatnonzero(self.users.events.sizes > 0)

    @cached_property
    def job_token_counts(self) -> Array:
        return column_counts(self.jobs.side.tokens[self.known_jobs])

    @cached_property
    def job_idf(self) -> Array:
        """For each column of the jobs' tokens; zero for a token that no known posting has."""
        counts = self.job_token_counts
        return ((counts > 0) * np.log((len(self.known_jobs) + 1) / np.maximum(counts, 1))).astype(np.float32)


def posting_dates(stated: Array, events: History) -> Array:
    """A stated date stands, unless it is missing or in the future while the posting already has events."""
    first_event = np.round(events.now - events.days_since(first=True) * DAY)
    return np.where((stated < events.now) | np.isnan(first_event), stated, first_event)


def within(posted: Array, cutoff: int, span: int) -> Array:
    """Later dates moved back by whole spans, to just after the cutoff. Whole days keep the hour of posting."""
    return np.where(posted > cutoff, cutoff + (posted - cutoff) % span, posted)


def excluded_pairs(events: History, impressions: History, exclude: Sequence[EventName]) -> Sparse:
    """Users x jobs: the pairs that the users' own past rules out."""
    weights = weights_of(Event[name] for name in exclude)
    return events.matrix(weights) + impressions.matrix(weights) if "impression" in exclude else events.matrix(weights)
