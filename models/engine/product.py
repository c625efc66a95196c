"""Scores as a product of two matrices: top-k lists without ever holding targets x pool, and scores of pairs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from jobrec.models.engine import kernels
from jobrec.models.engine.lists import Lists
from jobrec.pipeline.arrays import F32, I32, I64, Array, Sparse, norms, parts, sizes
from jobrec.pipeline.rules import Barred
from jobrec.pipeline.store import storable

SPARSE_BLOCK = 2048
# A tile of dense scores this size stays in a core's cache between the multiplication and the scan.
DENSE_BLOCK, DENSE_TILE = 256, 1024


@storable
@dataclass(frozen=True)
class Product:
    """score(t, p) = dot(targets[t], pool[p]) x scale[p] / (slope[t] x norm[p] + intercept[t]).

    The divisor expresses both a shrunk cosine and the Dice coefficient. Dense products have neither it nor a scale.
    """

    targets: Any
    pool: Any
    slope: F32
    intercept: F32
    norm: F32
    scale: F32
    index: Any = None  # See `indexed`.

    @classmethod
    def dot(cls, targets: Any, pool: Any) -> Product:
        if sp.issparse(targets):
            for matrix in (targets, pool):
                matrix.sort_indices()
        else:
            targets, pool = (np.ascontiguousarray(matrix, np.float32) for matrix in (targets, pool))
        per_target, per_pool = np.ones(targets.shape[0], np.float32), np.ones(pool.shape[0], np.float32)
        return cls(targets, pool, per_target, 0 * per_target, per_pool, per_pool)

    @classmethod
    def cosine(cls, targets: Sparse, pool: Sparse, shrink: float = 0.0) -> Product:
        plain = cls.dot(targets, pool)
        return cls(targets, pool, norms(targets), plain.intercept + np.float32(shrink), norms(pool), plain.scale)

    def weighted(self, prior: Array) -> Product:
        """Multiply each pool entry's scores by its prior; dense scores are log-odds, so there its log is added."""
        if sp.issparse(self.targets):
            scale = (self.scale * prior).astype(np.float32)
            return Product(self.targets, self.pool, self.slope, self.intercept, self.norm, scale)
        ones = np.ones(len(self.targets))
        return Product.dot(np.column_stack([self.targets, ones]), np.column_stack([self.pool, np.log(prior)]))

    def indexed(self) -> Product:
        """With all that a search needs of the pool alone, so that searches for a few targets do not repeat it."""
        if self.index is not None:
            return self
        if sp.issparse(self.pool):
            return replace(self, index=parts(self.pool.T.tocsr()))
        return replace(self, index=np.argsort(-self.pool[:, 0], kind="stable") if self.pool.shape[1] == 1 else ())

    def with_targets_of(self, other: Product) -> Product:
        return replace(self, targets=other.targets, slope=other.slope, intercept=other.intercept)

    def top(self, length: int, barred: Barred, threads: int = 1) -> Lists:
        """The best eligible pool entries for each target. The lists do not depend on `threads`."""
        lists = Lists.empty(self.targets.shape[0], length)
        if sp.issparse(self.targets):
            block, search = SPARSE_BLOCK, self._sparse_search()
        elif self.pool.shape[1] == 1 and (self.targets > 0).all():
            # One order serves every target.
            best = lists.filled(self.indexed().index, barred).best
            lists.scores[best >= 0] = self.pool[best[best >= 0], 0]
            return Lists(best, self.targets * lists.scores)
        else:
            block, search = DENSE_BLOCK, self._dense_search

        def run(first: int) -> None:
            rows = slice(first, first + block)
            search(rows, *barred.parts(rows), lists.best[rows], lists.scores[rows])
            kernels.sort_heaps(lists.best[rows], lists.scores[rows])

        with ThreadPoolExecutor(threads) as executor:
            list((executor.map if len(lists) > block else map)(run, range(0, len(lists), block)))
        return lists

    def pairs(self, targets: I32, pool: I32) -> F32:
        if not sp.issparse(self.targets):
            return kernels.dense_pairs(self.targets, self.pool, targets, pool)
        # The side with the longer rows is spread out once per row; the other is read once per pair.
        sides = [(self.targets, targets), (self.pool, pool)]
        (long, rows), (short, others) = sorted(sides, key=lambda side: -sizes(*side).sum())
        order = np.argsort(rows, kind="stable")
        dots = np.empty(len(rows), np.float32)
        dots[order] = kernels.sparse_pairs(*parts(long), *parts(short), long.shape[1], rows[order], others[order])
        divisor = self.slope[targets] * self.norm[pool] + self.intercept[targets]
        return np.asarray(np.divide(dots * self.scale[pool], divisor, out=np.zeros_like(dots), where=divisor > 0))

    def _sparse_search(self) -> Callable[..., None]:
        starts, terms, weights = parts(self.targets)
        postings: tuple[I64, I32, F32] = self.indexed().index

        def search(rows: slice, *barred_and_lists: Any) -> None:
            own = starts[rows.start : rows.stop + 1], terms, weights
            divisor = self.slope[rows], self.intercept[rows], self.norm, self.scale
            kernels.sparse_top(*own, *postings, *divisor, *barred_and_lists)

        return search

    def _dense_search(self, rows: slice, *barred_and_lists: Any) -> None:
        for first in range(0, len(self.pool), DENSE_TILE):
            kernels.dense_top(self.targets[rows] @ self.pool[first : first + DENSE_TILE].T, first, *barred_and_lists)
