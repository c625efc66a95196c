"""What the ranker's features need to know of the whole catalogue. Made once, so that no pair costs a pass over it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import F32, I32, I64, Array
from jobrec.pipeline.numeric.sparse import parts
from jobrec.pipeline.store import storable


@storable
@dataclass(frozen=True)
class GlobalStats:
    horizon: int
    fields: list[str]
    days_since_joining: Array  # By user.
    # By job.
    age: Array
    crowd: Array
    places: Array
    token_starts: I64
    tokens: I32
    # By job, with one more entry, which the row of a NEW job finds.
    shown: Array
    known: Array
    excess: Array  # The log of the people that it drew, less the mean.
    # By token.
    field_of: I32
    idf: F32
    usual: F32
    postings: Array
    appeal: Array
    demand: Array
    located: bool
    shared_fields: list[str]  # Those of postings whose terms also occur in profiles.

    @classmethod
    def of(cls, fold: Fold) -> GlobalStats:
        jobs, side = fold.jobs, fold.jobs.side
        people = np.diff(jobs.events.matrix().indptr)
        drawn, known, excess = np.log1p(people[fold.known_jobs]), np.zeros(len(jobs) + 1, bool), np.zeros(len(jobs) + 1)
        known[fold.known_jobs], excess[fold.known_jobs] = True, drawn - drawn.sum() / max(len(drawn), 1)
        demand = jobs.events.totals(half_life_days=2 * fold.horizon / DAY) @ side.tokens
        shared = np.unique(side.field_of[np.isin(side.term_of, fold.users.side.term_of)])
        token_starts, tokens, _ = parts(side.tokens)
        return cls(
            horizon=fold.horizon,
            fields=side.fields,
            days_since_joining=fold.users.events.days_since(first=True),
            age=jobs.age_days(),
            crowd=np.log(np.maximum(jobs.events.sizes, 1)),
            places=np.nan_to_num(unit_vectors(side.places)),
            token_starts=token_starts,
            tokens=tokens,
            shown=_times_shown(fold),
            known=known,
            excess=excess,
            field_of=side.field_of,
            idf=fold.job_idf,
            usual=((people @ side.tokens + 1) / (people.sum() + 1)).astype(np.float32),
            postings=fold.job_token_counts,
            appeal=excess[:-1] @ side.tokens,
            demand=np.log(demand / max(demand.max(initial=0), 1e-9) + 1e-6),
            located=not np.isnan(side.places).all(),
            shared_fields=[side.fields[number] for number in shared],
        )


def unit_vectors(places: Array) -> Array:
    latitude, longitude = np.radians(places.astype(np.float64)).T
    return np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )


def _times_shown(fold: Fold) -> Array:
    shown, counts = fold.users.history("impressions").since(fold.cutoff - fold.horizon), np.zeros(len(fold.jobs) + 1)
    for block in np.array_split(fold.users.rows, len(fold.users) // 100_000 + 1):
        counts += np.bincount(shown.other[shown.take(block).entries()[1]], minlength=len(counts))
    return counts
