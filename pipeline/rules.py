"""The pairs that no list may hold, in a form that the engine checks without ever holding targets x pool."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from jobrec.pipeline.arrays import F64, I32, I64, Array, F64x2, Sparse, lookup
from jobrec.pipeline.store import storable

# In `Barred.limits`: the distance goes on in the next coordinate.
CONTINUED = -1.0


@storable
@dataclass(frozen=True)
class Barred:
    """Named pairs, and every pair whose two points are too far apart under some rule.

    A rule owns adjacent coordinates, and its last one has the limit on the squared distance. NaN is near everything.
    """

    pairs: Sparse  # Targets x pool, with sorted columns.
    targets: F64x2  # A point for each target.
    pool: F64x2
    limits: F64

    @classmethod
    def of(cls, pairs: Sparse) -> Barred:
        """These pairs and no others."""
        return cls(pairs, np.zeros((pairs.shape[0], 0)), np.zeros((pairs.shape[1], 0)), np.zeros(0))

    @classmethod
    def nothing(cls, targets: int, pool: int) -> Barred:
        return cls.of(Sparse((targets, pool), dtype=np.float32))

    def take(self, targets: Array | slice) -> Barred:
        return replace(self, pairs=self.pairs[targets], targets=self.targets[targets])

    def among(self, pool: Array) -> Barred:
        return replace(self, pairs=self.pairs[:, pool].sorted_indices(), pool=self.pool[pool])

    def without(self, pool: Array) -> Barred:
        """With one more rule, which bars the pool's entries in this mask from every list."""
        if not pool.any():
            return self
        targets = np.column_stack([self.targets, np.zeros(len(self.targets))])
        return Barred(self.pairs, targets, np.column_stack([self.pool, pool]), np.append(self.limits, 0.0))

    def transposed(self) -> Barred:
        return Barred(self.pairs.T.tocsr(), self.pool, self.targets, self.limits)

    def holds(self, targets: Array, pool: Array) -> Array:
        """Whether each of these pairs is barred."""
        barred, distance = lookup(self.pairs, targets, pool) != 0, np.zeros(len(targets))
        for axis, limit in enumerate(self.limits):
            distance += (self.targets[targets, axis] - self.pool[pool, axis]) ** 2
            if limit != CONTINUED:
                barred |= distance > limit
                distance[:] = 0
        return np.asarray(barred)

    def parts(self, targets: slice = slice(None)) -> tuple[I64, I32, F64x2, F64x2, F64]:
        """A block of targets as kernels take it."""
        first, end, _ = targets.indices(len(self.targets))
        starts = self.pairs.indptr[first : end + 1].astype(np.int64)
        return starts, self.pairs.indices.astype(np.int32, copy=False), self.targets[targets], self.pool, self.limits
