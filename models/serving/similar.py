"""Similar jobs: the mean of two cosines, over what postings say and over the people who chose them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.vectors import EMBEDDING_SHARE
from jobrec.pipeline.data.weights import are_searchable, token_counts, token_weights
from jobrec.pipeline.numeric.arrays import F32, I32, Array, Sparse
from jobrec.pipeline.numeric.sparse import column_counts, scaled, unit_rows
from jobrec.pipeline.rules.pair_filter import PairFilter

# A token or user that more open jobs share is slow to search and says little, so it counts only in the norms.
MAX_POSTINGS = 20_000
# A sum of scores is searched among this many of each part's best.
CANDIDATES = 300


@dataclass(frozen=True)
class SumScorer(DotScorer):
    """The sum of its parts' positive scores. `queries` and `pool` have only the columns that a reason can name."""

    parts: tuple[DotScorer, ...]

    def weighted(self, weights: Array) -> Self:
        return replace(self, parts=tuple(part.weighted(weights) for part in self.parts))

    def indexed(self) -> Self:
        return replace(self, parts=tuple(part.indexed() for part in self.parts))

    def take(self, rows: Array | slice) -> Self:
        return replace(self, queries=self.queries[rows], parts=tuple(part.take(rows) for part in self.parts))

    def pairs(self, queries: I32, pool: I32) -> F32:
        return np.asarray(sum(part.pairs(queries, pool).clip(0) for part in self.parts), np.float32)

    def top(self, length: int, pair_filter: PairFilter, threads: int = 1) -> TopK:
        if len(self.parts) == 1:
            return self.parts[0].top(length, pair_filter, threads)
        found = CandidateSet.of([part.top(max(length, CANDIDATES), pair_filter, threads) for part in self.parts])
        scores = self.pairs(found.rows, found.columns)
        return found.best(np.where(scores > 0, scores, -np.inf), length)


@dataclass(frozen=True)
class Similarity:
    """The columns of its sparse vectors are the jobs' tokens, then the users, and last the fragments of words."""

    weights: Array
    rarity: Array
    named: Sparse  # The pool's vectors without the fragments.
    sparse: DotScorer
    dense: DotScorer | None  # Of the embeddings, if there are any.

    @classmethod
    def of(cls, fold: Fold, pool: Entities) -> Similarity:
        rarity, weights = 1 / np.log2(2 + fold.users.events.sizes), token_weights(fold, token_counts(fold))
        rows, named = _rows(pool, weights, rarity), len(fold.jobs.side.term_of) + len(rarity)
        rows = scaled(rows, columns=are_searchable(column_counts(rows), named, MAX_POSTINGS) / 2)
        return cls(weights, rarity, _first_columns(rows, named), DotScorer.dot(rows[:0], rows).indexed(), _dense(pool))

    def scorer(self, jobs: Entities) -> DotScorer:
        rows = _rows(jobs, self.weights, self.rarity)
        searched, parts = rows, []
        if self.dense is not None:
            vectors = jobs.features.embeddings(np.arange(len(jobs)))
            parts.append(self.dense.with_queries_of(DotScorer.dot(vectors * EMBEDDING_SHARE / 2, self.dense.queries)))
            shares = np.full(rows.shape[1], 1 - EMBEDDING_SHARE)
            shares[self.named.shape[1] - len(self.rarity) : self.named.shape[1]] = 1
            searched = scaled(rows, columns=shares)
        parts.append(self.sparse.with_queries_of(DotScorer.dot(searched, self.sparse.queries)))
        return SumScorer(_first_columns(rows, self.named.shape[1]), self.named, tuple(parts))


def _dense(pool: Entities) -> DotScorer | None:
    if not pool.side.vectors:
        return None
    vectors = pool.side.embeddings(pool.rows)
    return DotScorer.dot(vectors[:0], vectors).indexed()


def _rows(jobs: Entities, weights: Array, rarity: Array) -> Sparse:
    content, words = unit_rows(scaled(jobs.features.all_tokens, columns=weights)), len(jobs.features.term_of)
    people = unit_rows(scaled(jobs.events.matrix().sign(), columns=rarity))
    return sp.hstack([_first_columns(content, words), people, content[:, words:]], format="csr").sorted_indices()


def _first_columns(matrix: Sparse, count: int) -> Sparse:
    return matrix if matrix.shape[1] == count else matrix[:, :count]
