"""The dataset as of one cutoff: all that a model may see."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from jobrec.pipeline.data.dataset import IMPRESSION_DAYS, Dataset
from jobrec.pipeline.data.entities import Entities, Items, Users
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.history import POSITIVE_EVENTS, History
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.names import DAY, Direction
from jobrec.pipeline.numeric.arrays import F32, Array
from jobrec.pipeline.numeric.sparse import column_counts


@dataclass(frozen=True)
class Fold:
    cutoff: int
    horizon: int
    users: Users
    jobs: Items
    ratings: Array  # For each entry of the users' events.
    event_weights: F32 = field(default_factory=POSITIVE_EVENTS.copy)  # By type. Only a fit reads them.

    @classmethod
    def of(cls, dataset: Dataset, timeline: Timeline, name: str) -> Fold:
        cutoff = timeline.cutoffs[name]
        by_user, by_job = dataset.by_user.before(cutoff), dataset.by_job.before(cutoff)
        impressions = dataset.impressions.before(cutoff).since(cutoff - IMPRESSION_DAYS * DAY)
        posted = posting_dates(dataset.created if name == "final" else dataset.created_as_known(by_job), by_job)
        if name == "final" and timeline.clock != "history":
            # A scheduled posting is listed only once it is up, so the models should see it as new and not as future.
            posted = within(posted, cutoff, DAY)
        users = Users(**whole_side(dataset.ids["users"], dataset.features["users"], by_user), impressions=impressions)
        jobs = Items(**whole_side(dataset.ids["items"], dataset.features["items"], by_job), posted=posted)
        return cls(cutoff, timeline.horizon, users, jobs, dataset.ratings, dataset.event_weights)

    def sides(self, direction: Direction) -> tuple[Entities, Entities]:
        """The side that gets lists, and the side that is ranked."""
        return (self.users, self.jobs) if direction == "jobs" else (self.jobs, self.users)

    @cached_property
    def known_jobs(self) -> Array:
        """Postings from before the cutoff: the only ones that vocabularies and IDF are counted on."""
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


def whole_side(ids: IdMap, features: Features, events: History) -> dict[str, Any]:
    """The arguments of `Users` or `Items` that has every row."""
    return {"ids": ids, "side": features, "rows": np.arange(len(ids), dtype=np.int32), "events": events}


def posting_dates(stated: Array, events: History) -> Array:
    """The stated date, or the first event's time where the date is missing or lies in the future."""
    first_event = np.round(events.now - events.days_since(first=True) * DAY)
    return np.where((stated < events.now) | np.isnan(first_event), stated, first_event)


def within(posted: Array, cutoff: int, span: int) -> Array:
    """Later dates moved back by whole spans, to just after the cutoff. Whole days keep the hour of posting."""
    return np.where(posted > cutoff, cutoff + (posted - cutoff) % span, posted)
