"""Exposure caps: each entry of the pool may be in only so many lists, and the best scores get those slots."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jobrec.models.engine.scorer import DenseScorer, DotScorer
from jobrec.models.engine.selection import find
from jobrec.models.engine.top_k import TopK
from jobrec.models.engine.variety import Groups, falling, fits, varied_lists
from jobrec.pipeline.numeric.arrays import F32, I32, I64, Array, F32x2, I32x2
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.rules.pair_filter import FilterArrays, PairFilter, within_limits

# Searches among the entries that still have capacity. Each costs as much as a recommender's search.
SEARCHES = 3
SEARCH_DEPTH = 100


def capped(
    ranked: TopK,
    length: int,
    capacity: Array,
    pair_filter: PairFilter,
    order: Array,
    spare: DenseScorer | None = None,
    threads: int = 1,
    groups: Groups | None = None,
) -> TopK:
    """Lists of `length` in which entry p appears at most capacity[p] times.

    Slots go first to the pairs of `ranked`, then to those that a search with `spare` finds among what is left, and then
    by `order`, to the shortest lists first. A list stays short only if all that it could hold is used up.
    """
    slots = _Slots(len(ranked), length, capacity, pair_filter, groups or Groups.none())
    has_limits = slots.groups.limits.any()
    offers = _by_score(ranked)
    if has_limits:  # First the lists as they would be without a cap, which have each entry where it fits.
        slots.grant(*_by_score(varied_lists(ranked, length, slots.groups, order, pair_filter)))
    slots.grant(*offers)
    for _ in range(SEARCHES):
        if spare is None or not slots.search(spare, threads):
            break
    slots.deal(order)
    if has_limits:  # The lists that are still short have nothing left that fits them.
        slots.groups = slots.groups.reposts_only()
        slots.grant(*offers)
        slots.deal(order)
    return TopK(slots.lists.best, falling(slots.lists.scores))


def share_of(cap: int, share: float, pool: int, random: np.random.Generator) -> Array:
    """Each entry's capacity when only a share of the queries get lists. Fractions are rounded at random."""
    return np.floor(cap * min(share, 1) + random.random(pool)).astype(np.int64)


class _Slots:
    def __init__(self, queries: int, length: int, capacity: Array, pair_filter: PairFilter, groups: Groups) -> None:
        self.groups = groups
        self.lists, self.length, self.pair_filter = TopK.empty(queries, length), length, pair_filter
        self.sizes, self.capacity = np.zeros(queries, np.int64), capacity.astype(np.int64)

    def grant(self, rows: Array, columns: Array, scores: Array) -> None:
        pairs = rows.astype(np.int32), columns.astype(np.int32), scores.astype(np.float32)
        _grant(*pairs, self.groups, self.capacity, self.sizes, self.lists.best, self.lists.scores)

    def search(self, spare: DenseScorer, threads: int) -> bool:
        """Offer the best pairs of short lists and entries with capacity. Whether there were any."""
        short, free = np.flatnonzero(self.sizes < self.length), np.flatnonzero(self.capacity)
        if not len(short) or not len(free):
            return False
        left, right = spare.factors()
        pair_filter, queries, pool = self._taken().take(short).take_pool(free), left[short], right[free]
        # Search from the side with fewer free slots. The other side's searches would all find the same few.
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
            self._taken().arrays(),
            self.groups,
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
def _grant(
    rows: I32, columns: I32, offered: F32, groups: Groups, capacity: I64, sizes: I64, best: I32x2, scores: F32x2
) -> None:
    for pair in range(len(rows)):
        row, column = rows[pair], columns[pair]
        if capacity[column] > 0 and sizes[row] < best.shape[1] and fits(groups, best[row], sizes[row], column):
            best[row, sizes[row]], scores[row, sizes[row]] = column, offered[pair]
            capacity[column] -= 1
            sizes[row] += 1


@kernel
def _deal(order: I32, rules: FilterArrays, groups: Groups, capacity: I64, sizes: I64, best: I32x2) -> None:
    """Round robin: one entry to each of the shortest lists, and again. All of `order` has capacity at the start."""
    starts, excluded, points, pool_points, limits, excluded_queries, excluded_pool, _ = rules
    reached, onward = np.zeros(len(best), np.int64), np.arange(len(order) + 1)
    in_order = pool_points[order]
    for size in range(best.shape[1]):
        for row in range(len(best)):
            at = reached[row]
            while sizes[row] == size and not excluded_queries[row]:
                # Skip the entries that are used up: a union-find with path halving.
                while onward[at] != at:
                    onward[at] = onward[onward[at]]
                    at = onward[at]
                if at == len(order):
                    break
                column = order[at]
                allowed = within_limits(points, row, in_order, at, limits) and not excluded_pool[column]
                if (
                    allowed
                    and find(excluded, starts[row], starts[row + 1], column) < 0
                    and fits(groups, best[row], size, column)
                ):
                    best[row, size] = column
                    sizes[row] += 1
                    capacity[column] -= 1
                    onward[at] += capacity[column] == 0
                at += 1
            reached[row] = at
