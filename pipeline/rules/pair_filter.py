"""The pairs that no list may hold, in a form that a top-k search checks without a queries x pool matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jobrec.pipeline.numeric.arrays import F64, I32, I64, Array, F64x2, Mask, Sparse
from jobrec.pipeline.numeric.jit import inline, kernel
from jobrec.pipeline.numeric.sparse import lookup
from jobrec.pipeline.numeric.store import storable

# In `PairFilter.limits`: this coordinate has no limit, since its rule's distance goes on in the next one.
CONTINUED = -1.0


class FilterArrays(NamedTuple):
    """A `PairFilter`, or a block of its queries, as kernels take it."""

    starts: I64
    columns: I32
    query_points: F64x2
    pool_points: F64x2
    limits: F64
    excluded_queries: Mask
    excluded_pool: Mask
    has_rules: bool  # False if only the listed pairs are excluded, so that a kernel can skip `passes_rules`.


@storable
@dataclass(frozen=True)
class PairFilter:
    """A pair is excluded if it is in `pairs`, if either of its rows is excluded, or if it breaks a pair rule.

    A pair rule gives each row a point, and limits the squared distance between two points. Its coordinates are adjacent
    columns of the points, and the last of them has the limit. NaN passes every rule.
    """

    pairs: Sparse  # Queries x pool, with sorted columns.
    query_points: F64x2
    pool_points: F64x2
    limits: F64
    excluded_queries: Mask
    excluded_pool: Mask

    @classmethod
    def of(
        cls,
        pairs: Sparse,
        query_points: F64x2 | None = None,
        pool_points: F64x2 | None = None,
        limits: Sequence[float] = (),
    ) -> PairFilter:
        """Excludes these pairs and, given points, the pairs that are too far apart."""
        queries, pool = pairs.shape
        return cls(
            pairs,
            np.zeros((queries, 0)) if query_points is None else np.ascontiguousarray(query_points),
            np.zeros((pool, 0)) if pool_points is None else np.ascontiguousarray(pool_points),
            np.array(limits, np.float64),
            np.zeros(queries, bool),
            np.zeros(pool, bool),
        )

    @classmethod
    def nothing(cls, queries: int, pool: int) -> PairFilter:
        return cls.of(Sparse((queries, pool), dtype=np.float32))

    def take(self, queries: Array | slice) -> PairFilter:
        points, excluded = self.query_points[queries], self.excluded_queries[queries]
        return replace(self, pairs=self.pairs[queries], query_points=points, excluded_queries=excluded)

    def take_pool(self, pool: Array) -> PairFilter:
        points, excluded = self.pool_points[pool], self.excluded_pool[pool]
        return replace(self, pairs=self.pairs[:, pool].sorted_indices(), pool_points=points, excluded_pool=excluded)

    def without(self, pool: Mask) -> PairFilter:
        """Also excludes these entries of the pool from every list."""
        return replace(self, excluded_pool=self.excluded_pool | pool)

    def transposed(self) -> PairFilter:
        points, excluded = (self.pool_points, self.query_points), (self.excluded_pool, self.excluded_queries)
        return PairFilter(self.pairs.T.tocsr(), *points, self.limits, *excluded)

    def excludes(self, queries: Array, pool: Array) -> Array:
        """For each of these pairs, whether it is excluded."""
        is_listed = lookup(self.pairs, queries, pool) != 0
        return np.asarray(is_listed | ~_pass_rules(self.arrays(), queries.astype(np.int32), pool.astype(np.int32)))

    def arrays(self, queries: slice = slice(None)) -> FilterArrays:
        first, end, _ = queries.indices(len(self.query_points))
        return FilterArrays(
            self.pairs.indptr[first : end + 1].astype(np.int64),
            self.pairs.indices.astype(np.int32, copy=False),
            self.query_points[queries],
            self.pool_points,
            self.limits,
            self.excluded_queries[queries],
            self.excluded_pool,
            self._has_rules,
        )

    @cached_property
    def _has_rules(self) -> bool:
        return bool(len(self.limits) or self.excluded_queries.any() or self.excluded_pool.any())


@inline
def within_limits(query_points: F64x2, row: int, pool_points: F64x2, column: int, limits: F64) -> bool:
    """Whether two points pass every pair rule."""
    passes, distance = True, 0.0
    for axis in range(len(limits)):
        distance += (query_points[row, axis] - pool_points[column, axis]) ** 2
        if limits[axis] >= 0:
            passes &= not distance > limits[axis]
            distance = 0.0
    return passes


@inline
def passes_rules(rules: FilterArrays, row: int, column: int) -> bool:
    """Checks all but the listed pairs, which each kernel looks up in the way that suits its loop."""
    is_near = within_limits(rules.query_points, row, rules.pool_points, column, rules.limits)
    return is_near & (not rules.excluded_queries[row]) & (not rules.excluded_pool[column])


@kernel
def _pass_rules(rules: FilterArrays, rows: I32, columns: I32) -> Mask:
    passes = np.empty(len(rows), np.bool_)
    for pair in range(len(rows)):
        passes[pair] = passes_rules(rules, rows[pair], columns[pair])
    return passes
