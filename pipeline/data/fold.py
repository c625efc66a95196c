"""The world as of one cutoff: all that a model may see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jobrec.pipeline.data.dataset import IMPRESSION_DAYS, Dataset
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.history import History, weights_of
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.names import DAY, Direction, Event, EventName, SideName
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import column_counts
from jobrec.pipeline.store import storable


@storable
@dataclass(frozen=True)
class Fold:
    cutoff: int
    horizon: int
    users: Entities
    jobs: Entities
    ratings: Array  # For each entry of the users' events.

    @classmethod
    def of(cls, timeline: Timeline, name: str, dataset: Dataset, features: dict[SideName, Features]) -> Fold:
        cutoff, horizon = timeline.cutoffs[name], timeline.horizon
        by_user, by_job = dataset.by_user.before(cutoff), dataset.by_job.before(cutoff)
        shown = dataset.impressions.before(cutoff).since(cutoff - IMPRESSION_DAYS * DAY)
        users = Entities(np.arange(by_job.width, dtype=np.int32), by_user, features["users"], impressions=shown)
        posted = posting_dates(dataset.created, by_job)
        if (
            name == "final" and timeline.clock != "history"
        ):  # By the time that it is listed, a later posting is just new.
            posted = within(posted, cutoff, DAY)
        jobs = Entities(np.arange(by_user.width, dtype=np.int32), by_job, features["items"], posted=posted)
        return cls(cutoff, horizon, users, jobs, dataset.ratings)

    def sides(self, direction: Direction) -> tuple[Entities, Entities]:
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
