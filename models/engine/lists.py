"""Ranked lists: what recommenders give, and what ensembles take and give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jobrec.models.engine import kernels
from jobrec.pipeline.arrays import Array, F32x2, I32x2, Sparse, from_parts
from jobrec.pipeline.rules import Barred
from jobrec.pipeline.store import storable


@storable
@dataclass(frozen=True)
class Lists:
    """A row per target, best first. Entries are places in the pool; a short list ends in -1."""

    best: I32x2
    scores: F32x2

    @classmethod
    def empty(cls, targets: int, length: int) -> Lists:
        return cls(np.full((targets, length), -1, np.int32), np.full((targets, length), -np.inf, np.float32))

    @classmethod
    def stack(cls, blocks: Sequence[Lists]) -> Lists:
        return cls(np.concatenate([block.best for block in blocks]), np.concatenate([block.scores for block in blocks]))

    @classmethod
    def of_pairs(cls, rows: Array, columns: Array, scores: Array, targets: int, length: int) -> Lists:
        """The best of some scored pairs, which are sorted by row. Of equal scores, the earlier pair wins."""
        starts = np.searchsorted(rows, np.arange(targets + 1))
        places = np.arange(len(rows)) - starts[rows]
        tile = np.full((targets, places.max(initial=0) + 1), -np.inf, np.float32)
        tile[rows, places] = scores
        lists = cls.empty(targets, length)
        kernels.dense_top(tile, 0, *Barred.nothing(*tile.shape).parts(), lists.best, lists.scores)
        kernels.sort_heaps(lists.best, lists.scores)
        listed = lists.best >= 0
        lists.best[listed] = columns[(lists.best + starts[:-1, None])[listed]]
        return lists

    def __len__(self) -> int:
        return len(self.best)

    def take(self, rows: Array | slice) -> Lists:
        return Lists(self.best[rows], self.scores[rows])

    def head(self, length: int) -> Lists:
        return Lists(self.best[:, :length].copy(), self.scores[:, :length].copy())

    def matrix(self, width: int) -> Sparse:
        listed = self.best >= 0
        starts = np.concatenate([[0], np.cumsum(listed.sum(axis=1))])
        return from_parts(starts, self.best[listed], self.scores[listed], width).sorted_indices()

    def filled(self, order: Array, barred: Barred) -> Lists:
        """Short lists completed from `order`. The added entries repeat the list's lowest score, or 0."""
        best = self.best.copy()
        kernels.fill(order.astype(np.int32), *barred.parts(), best)
        lowest = np.where(self.best >= 0, self.scores, np.inf).min(axis=1, keepdims=True)
        added = (best >= 0) & (self.best < 0)
        return Lists(best, np.where(added, np.nan_to_num(lowest, posinf=0), self.scores))
