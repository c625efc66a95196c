"""Scores as a product of two matrices: top-k lists without ever holding targets x pool, and scores of pairs."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from jobrec.models.engine import dense, sparse
from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.numeric.arrays import F32, I32, I64, Array, F32x2, Sparse
from jobrec.pipeline.numeric.jit import scratch
from jobrec.pipeline.numeric.sparse import norms, parts
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.store import storable

# Targets per call of a kernel. A dense block reads the whole pool once, while its own rows stay in the core's cache.
SPARSE_BLOCK, DENSE_BLOCK = 2048, 504
# What sorting costs for each pair that is out of order, in entries read.
SORTING = 100


@storable
@dataclass(frozen=True)
class DotScorer:
    """score(t, p) = dot(targets[t], pool[p]) x scale[p] / (slope[t] x norm[p] + intercept[t]).

    The divisor expresses both a shrunk cosine and the Dice coefficient. Dense products have none, and because their
    scores are log-odds, they add the scale's log.
    """

    queries: Any
    pool: Any
    slope: F32
    intercept: F32
    norm: F32
    scale: F32
    index: Any = None  # See `indexed`.

    @classmethod
    def dot(cls, queries: Any, pool: Any) -> DotScorer:
        if sp.issparse(queries):
            for matrix in (queries, pool):
                matrix.sort_indices()
        else:
            queries, pool = (np.ascontiguousarray(matrix, np.float32) for matrix in (queries, pool))
        per_target, per_pool = np.ones(queries.shape[0], np.float32), np.ones(pool.shape[0], np.float32)
        return cls(queries, pool, per_target, 0 * per_target, per_pool, per_pool)

    @classmethod
    def cosine(cls, queries: Sparse, pool: Sparse, shrink: float = 0.0) -> DotScorer:
        plain = cls.dot(queries, pool)
        return cls(queries, pool, norms(queries), plain.intercept + np.float32(shrink), norms(pool), plain.scale)

    def weighted(self, prior: Array) -> DotScorer:
        """Multiply each pool entry's scale by its prior."""
        index = self.index if sp.issparse(self.pool) else None
        return replace(self, scale=(self.scale * prior).astype(np.float32), index=index)

    def factors(self) -> tuple[F32x2, F32x2]:
        """A dense product's two sides with the scale as one more factor, so that a score is a plain dot product."""
        ones = np.ones(len(self.queries), np.float32)
        return np.column_stack([self.queries, ones]), np.column_stack([self.pool, np.log(self.scale)])

    def indexed(self) -> DotScorer:
        """With all that a search needs of the pool alone, so that searches for a few targets do not repeat it."""
        if self.index is not None:
            return self
        if sp.issparse(self.pool):
            return replace(self, index=parts(self.pool.T.tocsr()))
        bias = np.log(self.scale)
        one_order = self.pool.shape[1] == 1 and not bias.any()
        order = np.argsort(-self.pool[:, 0], kind="stable").astype(np.int32) if one_order else None
        return replace(self, index=(order, bias, *dense.index(self.pool, bias)))

    def with_queries_of(self, other: DotScorer) -> DotScorer:
        return replace(self, queries=other.queries, slope=other.slope, intercept=other.intercept)

    def top(self, length: int, pair_filter: PairFilter, threads: int = 1) -> TopK:
        """The best eligible pool entries for each target. The lists do not depend on `threads`."""
        index, queries = self.indexed().index, self.queries.shape[0]
        if sp.issparse(self.queries):
            block, search = SPARSE_BLOCK, partial(self._sparse_search, parts(self.queries), index)
        elif index[0] is not None and (self.queries > 0).all():
            # One order serves every target.
            lists = TopK.empty(queries, length)
            best = lists.filled(index[0], pair_filter).best
            lists.scores[best >= 0] = self.pool[best[best >= 0], 0]
            return TopK(best, self.queries * lists.scores)
        else:
            block, search = DENSE_BLOCK, partial(self._dense_search, index[1:])
        lists = TopK.unset(queries, length)

        def run(first: int) -> None:
            rows = slice(first, first + block)
            search(rows, *pair_filter.parts(rows), lists.best[rows], lists.scores[rows])

        with ThreadPoolExecutor(threads) as executor:
            list((executor.map if threads > 1 and queries > block else map)(run, range(0, queries, block)))
        return lists

    def pairs(self, queries: I32, pool: I32) -> F32:
        if not sp.issparse(self.queries):
            return dense.pairs(self.queries, self.pool, queries, pool) + np.log(self.scale[pool])
        # One side is spread out once per row, after a sort unless it is in order. The other is read once per pair.
        sides = [_stretches(self.queries, queries), _stretches(self.pool, pool)]
        long, short = sorted(sides, key=lambda s: (s[0] - s[1]).sum() + SORTING * (s[0][1:] < s[0][:-1]).sum())
        dots = sparse.pairs(np.argsort(long[0], kind="stable"), *long, *short, scratch(self.pool.shape[1]))
        divisor = self.slope[queries] * self.norm[pool] + self.intercept[queries]
        return np.asarray(np.divide(dots * self.scale[pool], divisor, out=np.zeros_like(dots), where=divisor > 0))

    def _sparse_search(self, own: Any, postings: Any, rows: slice, *barred_and_lists: Any) -> None:
        starts, terms, weights = own
        queries = starts[rows.start : rows.stop + 1], terms, weights, self.slope[rows], self.intercept[rows]
        pool: Any = *postings, self.norm, self.scale, scratch(len(self.norm))
        sparse.top(*queries, *pool, *barred_and_lists)

    def _dense_search(self, index: Any, rows: slice, *barred_and_lists: Any) -> None:
        dense.top(self.queries[rows], self.pool, *index, *barred_and_lists)


def _stretches(matrix: Sparse, rows: I32) -> tuple[I64, I64, I32, F32]:
    """Where each of these rows starts and ends, and the matrix's entries."""
    starts, ends = (matrix.indptr[at].astype(np.int64) for at in (rows, rows + 1))
    return starts, ends, matrix.indices.astype(np.int32, copy=False), matrix.data.astype(np.float32, copy=False)
