"""The `Dataset`: all users, jobs and events, by row number. Models never see it whole; they get a `Fold` of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.history import History
from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.data.vocabulary import Vocabulary
from jobrec.pipeline.names import Layout, SideName
from jobrec.pipeline.numeric.arrays import F32, Array
from jobrec.pipeline.numeric.store import storable

# A fold sees this many days of impressions before its cutoff.
IMPRESSION_DAYS = 21


@storable
@dataclass(frozen=True)
class Joined:
    """The part of a dataset that the join makes. It is cached apart from the features, which need no events."""

    layout: Layout
    by_user: History
    by_job: History  # A user's repeats of one event are limited here (`join.MAX_REPEATS`).
    ratings: Array  # For each entry of `by_user`; NaN where none was given.
    impressions: History  # By user, one entry per job and day.
    created: Array  # Stated posting dates in Unix seconds; NaN where missing.
    closes: Array
    premium: Array  # By user, for the 2017 score.
    paid: Array  # By job, likewise.
    # The rest describe the time of the export, so they say nothing of earlier folds. None if not given.
    active: Array | None
    active_users: Array | None
    target_users: Array | None
    target_items: Array | None
    jobs_from_events: bool = field(default=False, kw_only=True)  # There was no table of postings.

    def created_as_known(self, past: History) -> Array:
        """If postings come from the events, an old one with no event so far is known only because it will get one."""
        if not self.jobs_from_events:
            return self.created
        return np.where((past.sizes == 0) & (self.created < past.now), np.nan, self.created)


@dataclass(frozen=True)
class Dataset(Joined):
    ids: dict[SideName, IdMap]
    features: dict[SideName, Features]
    vocabulary: Vocabulary
    event_weights: F32  # By event type.

    @classmethod
    def of(
        cls,
        id_maps: IdMaps,
        joined: Joined,
        features: dict[SideName, Features],
        vocabulary: Vocabulary,
        event_weights: Sequence[float],
    ) -> Dataset:
        """From the results of the tasks MapIds, JoinFeatures and EncodeFeatures."""
        weights = np.array(event_weights, np.float32)
        return cls(**vars(joined), ids=id_maps.ids, features=features, vocabulary=vocabulary, event_weights=weights)
