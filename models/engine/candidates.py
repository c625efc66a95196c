"""The distinct pairs in several models' lists, with each model's rank for each pair."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.evaluation.metrics import POSITIVE_BITS
from jobrec.pipeline.numeric.arrays import F32, I32, Array, F32x2, I32x2, Sparse
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.sparse import lookup


@dataclass(frozen=True)
class CandidateSet:
    """Pairs in order of query, then of their best rank in any list."""

    queries: int
    rows: I32
    columns: I32
    ranks: I32x2  # Pairs x models, from 1; 0 where a model does not list the pair.

    @classmethod
    def of(cls, members: Sequence[TopK], limit: int | None = None) -> CandidateSet:
        """With a limit, a query keeps only its first so many pairs, with their ranks at any depth."""
        best = np.stack([lists.best for lists in members], axis=2)
        flat = best.reshape(len(best), best.shape[1] * len(members))
        return cls(len(best), *_union(flat, len(members), limit or flat.shape[1]))

    def take(self, pairs: Array) -> CandidateSet:
        return CandidateSet(self.queries, self.rows[pairs], self.columns[pairs], self.ranks[pairs])

    def hits(self, truth: Sparse) -> Array:
        return np.asarray(lookup(truth, self.rows, self.columns).astype(int) & POSITIVE_BITS > 0)

    def gains(self, gains: Sparse) -> Array:
        return lookup(gains, self.rows, self.columns)

    def best(self, scores: Array, length: int) -> TopK:
        return TopK.of_pairs(self.rows, self.columns, scores, self.queries, length)


def tally(ranks: Array, votes: Array) -> Array:
    """`votes` is ranks x members. Rank 0, for a pair that a member does not list, has no vote."""
    votes[0] = 0
    return _sum_votes(np.ascontiguousarray(ranks, np.int32), np.ascontiguousarray(votes, np.float32))


@kernel
def _sum_votes(ranks: I32x2, votes: F32x2) -> F32:
    totals = np.empty(len(ranks), np.float32)
    for pair in range(len(ranks)):
        total = np.float32(0)
        for member in range(ranks.shape[1]):
            total += votes[np.uint32(ranks[pair, member]), member]
        totals[pair] = total
    return totals


@kernel
def _union(best: I32x2, models: int, limit: int) -> tuple[I32, I32, I32x2]:
    most = min(int((best >= 0).sum()), len(best) * limit)
    rows, columns, ranks = np.empty(most, np.int32), np.empty(most, np.int32), np.zeros((most, models), np.int32)
    pair_of, size = np.full(best.max() + 1 if best.size else 0, -1, np.int64), 0
    for row in range(len(best)):
        first = size
        for at, column in enumerate(best[row]):
            if column < 0:
                continue
            if pair_of[column] < first and size - first < limit:
                pair_of[column], rows[size], columns[size] = size, row, column
                size += 1
            if pair_of[column] >= first:
                ranks[pair_of[column], at % models] = at // models + 1
    return rows[:size], columns[:size], ranks[:size]
