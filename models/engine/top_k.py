"""Ranked lists: what recommenders give, and what ensembles take and give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jobrec.models.engine.intrinsics import WORD
from jobrec.models.engine.selection import key_of, write_list
from jobrec.pipeline.numeric.arrays import F32, I32, I64, Array, F32x2, I32x2, Sparse
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.sparse import from_parts
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.rules.pair_filter import FilterArrays, PairFilter, within_limits


@storable
@dataclass(frozen=True)
class TopK:
    """A row per query, best first. Entries are positions in the pool; a short list ends in -1."""

    best: I32x2
    scores: F32x2

    @classmethod
    def empty(cls, queries: int, length: int) -> TopK:
        return cls(np.full((queries, length), -1, np.int32), np.full((queries, length), -np.inf, np.float32))

    @classmethod
    def unset(cls, queries: int, length: int) -> TopK:
        """For a kernel to fill."""
        return cls(np.empty((queries, length), np.int32), np.empty((queries, length), np.float32))

    @classmethod
    def stack(cls, blocks: Sequence[TopK]) -> TopK:
        return cls(np.concatenate([block.best for block in blocks]), np.concatenate([block.scores for block in blocks]))

    @classmethod
    def of_pairs(cls, rows: Array, columns: Array, scores: Array, queries: int, length: int) -> TopK:
        """The best of some scored pairs, which are sorted by row. Of equal scores, the earlier pair wins."""
        starts, lists = np.searchsorted(rows, np.arange(queries + 1)), cls.unset(queries, length)
        _best_of(starts, columns.astype(np.int32), scores.astype(np.float32), lists.best, lists.scores)
        return lists

    def __len__(self) -> int:
        return len(self.best)

    def take(self, rows: Array | slice) -> TopK:
        return TopK(self.best[rows], self.scores[rows])

    def head(self, length: int) -> TopK:
        return TopK(self.best[:, :length].copy(), self.scores[:, :length].copy())

    def entries(self) -> tuple[I32, I32]:
        """The query and the pool position of every entry, list by list."""
        rows, ranks = np.nonzero(self.best >= 0)
        return rows.astype(np.int32), self.best[rows, ranks]

    def matrix(self, width: int) -> Sparse:
        listed = self.best >= 0
        starts = np.concatenate([[0], np.cumsum(listed.sum(axis=1))])
        return from_parts(starts, self.best[listed], self.scores[listed], width).sorted_indices()

    def filled(self, order: Array, pair_filter: PairFilter) -> TopK:
        """Short lists completed from `order`. The added entries repeat the list's lowest score, or 0."""
        best = self.best.copy()
        _fill(np.ascontiguousarray(order, np.int32), pair_filter.arrays(), best)
        lowest = np.where(self.best >= 0, self.scores, np.inf).min(axis=1, keepdims=True)
        added = (best >= 0) & (self.best < 0)
        return TopK(best, np.where(added, np.nan_to_num(lowest, posinf=0), self.scores))


@kernel
def _best_of(starts: I64, columns: I32, values: F32, best: I32x2, scores: F32x2) -> None:
    keys, spare = np.empty(len(values) + WORD, np.int64), np.empty(WORD, np.int64)
    for row in range(len(best)):
        size = 0
        for pair in range(starts[row], starts[row + 1]):
            if values[pair] > -np.inf:
                keys[size] = key_of(values[pair], pair - starts[row])
                size += 1
        write_list(keys, size, spare, best[row], scores[row])
        for rank in range(min(size, best.shape[1])):
            best[row, rank] = columns[starts[row] + best[row, rank]]


@kernel
def _fill(order: I32, rules: FilterArrays, best: I32x2) -> None:
    """Complete sorted lists with the first columns of `order` that they may hold and lack."""
    starts, columns, points, pool_points, limits, excluded_queries, excluded_pool, _ = rules
    taken = np.zeros(len(pool_points), np.bool_)
    # Under a narrow rule a list walks far down `order`. So the points are copied in that order, for sequential reads,
    # as far as any list has gone.
    in_order, copied = np.empty((len(order), len(limits))), 0
    for row in range(len(best)):
        if excluded_queries[row]:
            continue
        size, excluded = (best[row] >= 0).sum(), columns[starts[row] : starts[row + 1]]
        listed = best[row, :size]
        taken[listed] = taken[excluded] = True
        for at, column in enumerate(order):
            if size == best.shape[1]:
                break
            if at == copied:
                for axis in range(len(limits)):
                    in_order[at, axis] = pool_points[column, axis]
                copied += 1
            if within_limits(points, row, in_order, at, limits) and not (taken[column] or excluded_pool[column]):
                best[row, size] = column
                size += 1
        taken[listed] = taken[excluded] = False
