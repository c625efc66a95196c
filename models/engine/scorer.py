"""Scores as a product of two matrices: top-k lists without a queries x pool matrix, and the scores of given pairs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp

from jobrec.models.engine import dense, sparse
from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.numeric.arrays import F32, I32, Array, F32x2, Sparse
from jobrec.pipeline.numeric.blocks import map_blocks
from jobrec.pipeline.numeric.jit import scratch
from jobrec.pipeline.numeric.sparse import CsrArrays, column_counts, csr_arrays, norms, scaled
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.rules.pair_filter import PairFilter

# Queries per call of a kernel. A dense block reads the whole pool once, while its own rows stay in the core's cache.
SPARSE_BLOCK, DENSE_BLOCK = 2048, 504
# What sorting costs for each pair that is out of order, in entries read.
SORTING = 100


@dataclass(frozen=True)
class DotScorer(ABC):
    """A vector for each query and each entry of the pool. A pair is scored by their dot product."""

    queries: Any
    pool: Any

    def __post_init__(self) -> None:
        if self.queries.shape[1] != self.pool.shape[1]:  # Kernels check no bounds.
            raise ValueError(f"queries have {self.queries.shape[1]} columns, and the pool {self.pool.shape[1]}")

    @staticmethod
    def dot(queries: Any, pool: Any) -> DotScorer:
        """The plain dot product, of two CSR matrices or two arrays."""
        return SparseScorer.of(queries, pool) if sp.issparse(queries) else DenseScorer.of(queries, pool)

    @abstractmethod
    def weighted(self, weights: Array) -> Self:
        """With the scores of each pool entry multiplied by its weight."""

    @abstractmethod
    def indexed(self) -> Self:
        """With an index of the pool, so that each search for a few queries need not build one."""

    @abstractmethod
    def pairs(self, queries: I32, pool: I32) -> F32:
        """The score of each pair of a query and a pool position."""

    @abstractmethod
    def top(self, length: int, pair_filter: PairFilter, threads: int = 1) -> TopK:
        """The best allowed pool entries for each query. The lists do not depend on `threads`."""

    def take(self, rows: Array | slice) -> Self:
        """For some of the queries."""
        return replace(self, queries=self.queries[rows])

    def with_queries_of(self, other: Self) -> Self:
        return replace(self, queries=other.queries)

    def trimmed(self) -> Self:
        """With the same scores for these queries, and perhaps smaller. It is of no use for other queries."""
        return self

    def _in_blocks(
        self, search: Callable[[slice, TopK], None], block: int, length: int, pair_filter: PairFilter, threads: int
    ) -> TopK:
        if pair_filter.pairs.shape != (self.queries.shape[0], self.pool.shape[0]):
            raise ValueError(f"the filter is for {pair_filter.pairs.shape} pairs, and the vectors are not")
        lists = TopK.unset(self.queries.shape[0], length)
        map_blocks(lambda rows: search(rows, lists.take(rows)), len(lists), block, threads)
        return lists


@storable
@dataclass(frozen=True)
class SparseScorer(DotScorer):
    """score(q, p) = dot x scale[p] / (slope[q] x norm[p] + intercept[q]). Only scores above zero are listed.

    The divisor can express both a shrunk cosine and the Dice coefficient.
    """

    slope: F32
    intercept: F32
    norm: F32
    scale: F32
    index: CsrArrays | None = None

    @classmethod
    def of(cls, queries: Sparse, pool: Sparse) -> SparseScorer:
        queries.sort_indices()
        pool.sort_indices()
        per_query, per_entry = np.ones(queries.shape[0], np.float32), np.ones(pool.shape[0], np.float32)
        return cls(queries, pool, slope=per_query, intercept=0 * per_query, norm=per_entry, scale=per_entry)

    @classmethod
    def cosine(cls, queries: Sparse, pool: Sparse, shrink: float = 0.0) -> SparseScorer:
        plain = cls.of(queries, pool)
        return replace(plain, slope=norms(queries), intercept=plain.intercept + np.float32(shrink), norm=norms(pool))

    def weighted(self, weights: Array) -> Self:
        return replace(self, scale=(self.scale * weights).astype(np.float32))

    def indexed(self) -> Self:
        return self if self.index else replace(self, index=csr_arrays(self.pool.T.tocsr()))

    def take(self, rows: Array | slice) -> Self:
        return replace(self, queries=self.queries[rows], slope=self.slope[rows], intercept=self.intercept[rows])

    def with_queries_of(self, other: Self) -> Self:
        return replace(self, queries=other.queries, slope=other.slope, intercept=other.intercept)

    def trimmed(self) -> Self:
        in_queries, in_pool = (column_counts(side) > 0 for side in (self.queries, self.pool))
        return replace(self, queries=scaled(self.queries, columns=in_pool), pool=scaled(self.pool, columns=in_queries))

    def pairs(self, queries: I32, pool: I32) -> F32:
        queries, pool = (np.ascontiguousarray(rows, np.int32) for rows in (queries, pool))
        # The kernel is quickest when its left side has the longer rows and is already in order.
        sides = _row_slices(self.queries, queries), _row_slices(self.pool, pool)
        left, right = sorted(sides, key=_cost_as_left)
        dots = sparse.pairs(np.argsort(left.starts, kind="stable"), left, right, scratch(self.pool.shape[1]))
        return sparse.scaled(dots, sparse.Scaling(self.slope, self.intercept, self.norm, self.scale), queries, pool)

    def top(self, length: int, pair_filter: PairFilter, threads: int = 1) -> TopK:
        queries, index = csr_arrays(self.queries), cast(CsrArrays, self.indexed().index)

        def search(rows: slice, lists: TopK) -> None:
            block = queries._replace(starts=queries.starts[rows.start : rows.stop + 1])
            scaling = sparse.Scaling(self.slope[rows], self.intercept[rows], self.norm, self.scale)
            sparse.top(
                block, index, scaling, pair_filter.arrays(rows), scratch(len(self.norm)), lists.best, lists.scores
            )

        return self._in_blocks(search, SPARSE_BLOCK, length, pair_filter, threads)


@storable
@dataclass(frozen=True)
class DenseScorer(DotScorer):
    """score(q, p) = dot + bias[p]."""

    bias: F32
    index: dense.DenseIndex | None = None
    order: I32 | None = None  # With one factor and no bias, every positive query ranks the pool in this order.

    @classmethod
    def of(cls, queries: Array, pool: Array) -> DenseScorer:
        queries, pool = (np.ascontiguousarray(matrix, np.float32) for matrix in (queries, pool))
        return cls(queries, pool, np.zeros(len(pool), np.float32))

    def weighted(self, weights: Array) -> Self:
        weights = weights.astype(np.float32)
        return type(self)(self.queries, self.pool * weights[:, None], self.bias * weights)

    def with_odds(self, odds: Array) -> Self:
        """For scores that are log-odds: multiplies the odds of each pool entry, by adding the log."""
        return type(self)(self.queries, self.pool, self.bias + np.log(odds.astype(np.float32)))

    def indexed(self) -> Self:
        if self.index:
            return self
        has_one_order = self.pool.shape[1] == 1 and not self.bias.any()
        order = np.argsort(-self.pool[:, 0], kind="stable").astype(np.int32) if has_one_order else None
        return replace(self, index=dense.DenseIndex(*dense.quantize(self.pool, self.bias)), order=order)

    def factors(self) -> tuple[F32x2, F32x2]:
        """Both sides with the bias as one more factor, so that a score is a plain dot product."""
        ones = np.ones(len(self.queries), np.float32)
        return np.column_stack([self.queries, ones]), np.column_stack([self.pool, self.bias])

    def pairs(self, queries: I32, pool: I32) -> F32:
        return dense.pairs(self.queries, self.pool, queries, pool) + self.bias[pool]

    def top(self, length: int, pair_filter: PairFilter, threads: int = 1) -> TopK:
        indexed = self.indexed()
        if indexed.order is not None and (self.queries > 0).all():
            empty = TopK.empty(len(self.queries), length)
            best = empty.filled(indexed.order, pair_filter).best
            empty.scores[best >= 0] = self.pool[best[best >= 0], 0]
            return TopK(best, self.queries * empty.scores)
        index = cast(dense.DenseIndex, indexed.index)

        def search(rows: slice, lists: TopK) -> None:
            dense.top(
                self.queries[rows], self.pool, self.bias, index, pair_filter.arrays(rows), lists.best, lists.scores
            )

        return self._in_blocks(search, DENSE_BLOCK, length, pair_filter, threads)


def cpu_top_k(scorer: DotScorer, length: int, pair_filter: PairFilter, threads: int) -> TopK:
    """The default `Search`."""
    return scorer.top(length, pair_filter, threads)


# Where a top-k search runs: on the CPU, on a GPU or on a cluster.
Search = Callable[[DotScorer, int, PairFilter, int], TopK]


def _cost_as_left(rows: sparse.RowSlices) -> int:
    """The cost of sorting them, less that of reading them for every pair."""
    return int(SORTING * np.count_nonzero(rows.starts[1:] < rows.starts[:-1]) - (rows.ends.sum() - rows.starts.sum()))


def _row_slices(matrix: Sparse, rows: I32) -> sparse.RowSlices:
    starts, ends = (own.take(rows).astype(np.int64) for own in (matrix.indptr[:-1], matrix.indptr[1:]))
    columns, values = matrix.indices.astype(np.int32, copy=False), matrix.data.astype(np.float32, copy=False)
    return sparse.RowSlices(starts, ends, columns, values)
