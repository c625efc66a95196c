"""The pairs that no list may hold, in a form that the engine checks without ever holding targets x pool."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from jobrec.pipeline.numeric.arrays import F64, I32, I64, Array, F64x2, Sparse
from jobrec.pipeline.numeric.sparse import lookup
from jobrec.pipeline.store import storable

# In `PairFilter.limits`: the distance goes on in the next coordinate.
CONTINUED = -1.0


@storable
@dataclass(frozen=True)
class PairFilter:
    """Named pairs, and every pair whose two points are too far apart under some rule.

    A rule owns adjacent coordinates, and its last one has the limit on the squared distance. NaN is near everything.
    """

    pairs: Sparse  # Targets x pool, with sorted columns.
    queries: F64x2  # A point for each target.
    pool: F64x2
    limits: F64

    @classmethod
    def of(cls, pairs: Sparse) -> PairFilter:
        """These pairs and no others."""
        return cls(pairs, np.zeros((pairs.shape[0], 0)), np.zeros((pairs.shape[1], 0)), np.zeros(0))

    @classmethod
    def nothing(cls, queries: int, pool: int) -> PairFilter:
        return cls.of(Sparse((queries, pool), dtype=np.float32))

    def take(self, queries: Array | slice) -> PairFilter:
        return replace(self, pairs=self.pairs[queries], queries=self.queries[queries])

    def take_pool(self, pool: Array) -> PairFilter:
        return replace(self, pairs=self.pairs[:, pool].sorted_indices(), pool=self.pool[pool])

    def without(self, pool: Array) -> PairFilter:
        """With one more rule, which bars the pool's entries in this mask from every list."""
        if not pool.any():
            return self
        queries = np.column_stack([self.queries, np.zeros(len(self.queries))])
        return PairFilter(self.pairs, queries, np.column_stack([self.pool, pool]), np.append(self.limits, 0.0))

    def transposed(self) -> PairFilter:
        return PairFilter(self.pairs.T.tocsr(), self.pool, self.queries, self.limits)

    def excludes(self, queries: Array, pool: Array) -> Array:
        """Whether each of these pairs is barred."""
        pair_filter, distance = lookup(self.pairs, queries, pool) != 0, np.zeros(len(queries))
        for axis, limit in enumerate(self.limits):
            distance += (self.queries[queries, axis] - self.pool[pool, axis]) ** 2
            if limit != CONTINUED:
                pair_filter |= distance > limit
                distance[:] = 0
        return np.asarray(pair_filter)

    def parts(self, queries: slice = slice(None)) -> tuple[I64, I32, F64x2, F64x2, F64]:
        """A block of targets as kernels take it."""
        first, end, _ = queries.indices(len(self.queries))
        starts = self.pairs.indptr[first : end + 1].astype(np.int64)
        return starts, self.pairs.indices.astype(np.int32, copy=False), self.queries[queries], self.pool, self.limits
