"""Similar jobs: the mean of two cosines, over what postings say and over the people who chose them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from jobrec.models.engine.scorer import DotScorer
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import column_counts, scaled, unit_rows

# A token or user that more open jobs share is slow to search and says little, so it counts only in the norms.
MAX_POSTINGS = 20_000


@dataclass(frozen=True)
class Similarity:
    """Its vectors' columns are the jobs' tokens, then the users."""

    idf: Array
    rarity: Array
    pool: DotScorer

    @classmethod
    def of(cls, fold: Fold, pool: Entities) -> Similarity:
        rarity = 1 / np.log2(2 + fold.users.events.sizes)
        rows = _rows(pool, fold.job_idf, rarity)
        rows = scaled(rows, columns=(column_counts(rows) <= MAX_POSTINGS) / 2)
        return cls(fold.job_idf, rarity, DotScorer.dot(rows[:0], rows).indexed())

    def scorer(self, jobs: Entities) -> DotScorer:
        return self.pool.with_queries_of(DotScorer.dot(_rows(jobs, self.idf, self.rarity), self.pool.queries))


def _rows(jobs: Entities, idf: Array, rarity: Array) -> Sparse:
    halves = scaled(jobs.features.tokens, columns=idf), scaled(jobs.events.matrix().sign(), columns=rarity)
    return sp.hstack([unit_rows(half) for half in halves], format="csr")
