"""Statistics of all users and jobs that the ranker's features draw on. They are computed once for a fold."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jobrec.pipeline.data.features import unit_vectors
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import F32, I32, Array
from jobrec.pipeline.numeric.blocks import blocks
from jobrec.pipeline.numeric.sparse import CsrArrays


@dataclass(frozen=True)
class GlobalStats:
    horizon: int
    fields: list[str]  # Of the jobs.
    shared_fields: list[str]  # Those whose terms also occur in profiles.
    has_places: bool
    days_since_joining: Array  # By user.
    # By job.
    age: Array
    log_popularity: Array
    places: Array
    tokens: CsrArrays
    # By job, with one more entry for a new one (see `Entities.padded_rows`).
    impressions: Array
    is_known: Array
    centred_log_users: Array  # The log of its number of users, less the mean over jobs.
    # By token.
    field_of: I32
    idf: F32
    event_share: F32  # The share of all pairs with an event whose job has the token.
    job_counts: Array
    target_sums: Array  # Of `centred_log_users` over its jobs, for target encoding.
    log_demand: Array  # Recent events on its jobs, relative to the busiest token.

    @classmethod
    def of(cls, fold: Fold) -> GlobalStats:
        jobs, side = fold.jobs, fold.jobs.side
        users = np.diff(jobs.events.matrix().indptr)
        log_users = np.log1p(users[fold.known_jobs])
        is_known, centred = np.zeros(len(jobs) + 1, bool), np.zeros(len(jobs) + 1)
        is_known[fold.known_jobs] = True
        centred[fold.known_jobs] = log_users - log_users.sum() / max(len(log_users), 1)
        demand = jobs.events.totals(half_life_days=2 * fold.horizon / DAY) @ side.tokens
        return cls(
            horizon=fold.horizon,
            fields=side.fields,
            shared_fields=shared_fields(fold),
            has_places=has_places(fold),
            days_since_joining=fold.users.events.days_since(first=True),
            age=jobs.age_days(),
            log_popularity=np.log(np.maximum(jobs.events.sizes, 1)),
            places=np.nan_to_num(unit_vectors(side.places)),
            tokens=side.token_arrays,
            impressions=_impression_counts(fold),
            is_known=is_known,
            centred_log_users=centred,
            field_of=side.field_of,
            idf=fold.job_idf,
            event_share=((users @ side.tokens + 1) / (users.sum() + 1)).astype(np.float32),
            job_counts=fold.job_token_counts,
            target_sums=centred[:-1] @ side.tokens,
            log_demand=np.log(demand / max(demand.max(initial=0), 1e-9) + 1e-6),
        )


def shared_fields(fold: Fold) -> list[str]:
    side = fold.jobs.side
    return [side.fields[number] for number in np.unique(side.field_of[np.isin(side.term_of, fold.users.side.term_of)])]


def has_places(fold: Fold) -> bool:
    return not np.isnan(fold.jobs.side.places).all()


def _impression_counts(fold: Fold) -> Array:
    """Each job's impressions in the last horizon."""
    recent, counts = fold.users.impressions.since(fold.cutoff - fold.horizon), np.zeros(len(fold.jobs) + 1)
    for rows in blocks(len(fold.users), 100_000):
        counts += np.bincount(recent.other[recent.take(rows).entries()[1]], minlength=len(counts))
    return counts
