"""Exposure caps: each entry of the pool has room in only so many lists, and the best scores get it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.selection import find, near
from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.numeric.arrays import F32, F64, I32, I64, Array, F32x2, F64x2, I32x2
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.rules.pair_filter import PairFilter

# Searches among the entries that still have room, each as dear as a recommender's.
SEARCHES = 3
SEARCH_DEPTH = 100


def capped(
    ranked: TopK,
    length: int,
    capacity: Array,
    pair_filter: PairFilter,
    order: Array,
    spare: DotScorer | None = None,
    threads: int = 1,
) -> TopK:
    """Lists of `length` in which entry p appears at most room[p] times.

    Places go first to the pairs of `ranked`, then to those that the dense product `spare` finds among what is left,
    and then by `order`, to the shortest lists first. A list stays short only if all that it could hold is used up.
    """
    places = _Places(len(ranked), length, capacity, pair_filter)
    places.grant(*_by_score(ranked))
    for _ in range(SEARCHES):
        if spare is None or not places.search(spare, threads):
            break
    places.deal(order)
    return places.lists


def share_of(cap: int, share: float, pool: int, random: np.random.Generator) -> Array:
    """Each entry's room for a sample of the targets: the others would take the rest. Fractions are drawn by lot."""
    return np.floor(cap * min(share, 1) + random.random(pool)).astype(np.int64)


class _Places:
    def __init__(self, queries: int, length: int, capacity: Array, pair_filter: PairFilter) -> None:
        self.lists, self.length, self.pair_filter = TopK.empty(queries, length), length, pair_filter
        self.sizes, self.capacity = np.zeros(queries, np.int64), capacity.astype(np.int64)

    def grant(self, rows: Array, columns: Array, scores: Array) -> None:
        pairs = rows.astype(np.int32), columns.astype(np.int32), scores.astype(np.float32)
        _grant(*pairs, self.capacity, self.sizes, self.lists.best, self.lists.scores)

    def search(self, spare: DotScorer, threads: int) -> bool:
        """Offer the product's best pairs of short lists and entries with room. Whether there were any."""
        short, free = np.flatnonzero(self.sizes < self.length), np.flatnonzero(self.capacity)
        if not len(short) or not len(free):
            return False
        left, right = spare.factors()
        pair_filter, queries, pool = self._taken().take(short).take_pool(free), left[short], right[free]
        # The scarce side chooses. The other would all ask for the same few.
        if self.capacity.sum() < (self.length - self.sizes).sum():
            columns, rows, _ = _by_score(
                DotScorer.dot(pool, queries).top(SEARCH_DEPTH, pair_filter.transposed(), threads)
            )
        else:
            rows, columns, _ = _by_score(DotScorer.dot(queries, pool).top(SEARCH_DEPTH, pair_filter, threads))
        self.grant(short[rows], free[columns], self._lowest()[short[rows]])
        return len(rows) > 0

    def deal(self, order: Array) -> None:
        lowest, lists = self._lowest(), self.lists
        _deal(
            order[self.capacity[order] > 0].astype(np.int32),
            *self._taken().parts(),
            self.capacity,
            self.sizes,
            lists.best,
        )
        lists.scores[:] = np.where((lists.best >= 0) & np.isneginf(lists.scores), lowest[:, None], lists.scores)

    def _lowest(self) -> Array:
        """Entries from another source repeat their list's lowest score, or 0, as in `TopK.filled`."""
        return np.where(self.sizes > 0, self.lists.scores[np.arange(len(self.sizes)), self.sizes - 1], 0)

    def _taken(self) -> PairFilter:
        listed = self.lists.best >= 0
        held = from_pairs(np.nonzero(listed)[0], self.lists.best[listed], self.pair_filter.pairs.shape)
        return replace(self.pair_filter, pairs=(self.pair_filter.pairs + held).sorted_indices())


def _by_score(lists: TopK) -> tuple[Array, Array, Array]:
    """Rows, columns and scores, best first. Of equal scores the better rank wins, then the earlier row."""
    ranks, rows = np.nonzero(lists.best.T >= 0)
    order = np.argsort(-lists.scores[rows, ranks], kind="stable")
    rows, ranks = rows[order], ranks[order]
    return rows, lists.best[rows, ranks], lists.scores[rows, ranks]


@kernel
def _grant(rows: I32, columns: I32, offered: F32, capacity: I64, sizes: I64, best: I32x2, scores: F32x2) -> None:
    for pair in range(len(rows)):
        row, column = rows[pair], columns[pair]
        if capacity[column] > 0 and sizes[row] < best.shape[1]:
            best[row, sizes[row]], scores[row, sizes[row]] = column, offered[pair]
            capacity[column] -= 1
            sizes[row] += 1


@kernel
def _deal(
    order: I32, barred_starts: I64, pair_filter: I32, points: F64x2, pool_points: F64x2, limits: F64,
    capacity: I64, sizes: I64, best: I32x2,
) -> None:  # fmt: skip
    """Like cards: one entry to each of the shortest lists, and round again. All of `order` has room at the start."""
    reached, onward = np.zeros(len(best), np.int64), np.arange(len(order) + 1)
    in_order = pool_points[order]
    for size in range(best.shape[1]):
        for row in range(len(best)):
            at = reached[row]
            while sizes[row] == size:
                # A used-up place points onward, and the paths are halved as they are walked.
                while onward[at] != at:
                    onward[at] = onward[onward[at]]
                    at = onward[at]
                if at == len(order):
                    break
                column = order[at]
                allowed = near(points, row, in_order, at, limits)
                if allowed and find(pair_filter, barred_starts[row], barred_starts[row + 1], column) < 0:
                    best[row, size] = column
                    sizes[row] += 1
                    capacity[column] -= 1
                    onward[at] += capacity[column] == 0
                at += 1
            reached[row] = at
