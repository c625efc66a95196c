"""Reorders lists so that a job is listed once, and no ten entries in a row have too many that are alike."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jobrec.models.engine.top_k import TopK
from jobrec.pipeline.numeric.arrays import I32, I64, Array, F64x2, I32x2, Mask
from jobrec.pipeline.numeric.blocks import blocks
from jobrec.pipeline.numeric.jit import inline, kernel
from jobrec.pipeline.rules.pair_filter import PairFilter

WINDOW = 10
# A list whose ranked entries are too much alike gets this many more to choose from, so many lists at a time.
BACKFILLED, BLOCK = 300, 512
MOST_BACKFILLED = 2000  # The search for other employers ends here. A board may have only two.


class Groups(NamedTuple):
    """For each entry of a pool; see `rules.variety.Variety`."""

    keys: F64x2
    limits: I64

    @classmethod
    def none(cls) -> Groups:
        return cls(np.zeros((0, 0)), np.zeros(0, np.int64))

    @property
    def is_empty(self) -> bool:
        return not len(self.limits)

    def reposts_only(self) -> Groups:
        return Groups(self.keys, np.zeros_like(self.limits))


def spread(order: I32, groups: Groups) -> I32:
    """The order in rounds of ten of each group, so that one employer's bulk upload cannot hide all other jobs."""
    rounds = np.zeros(len(order), np.int64)
    for column in np.flatnonzero(groups.limits):
        keys = groups.keys[order, column]
        by_key = np.argsort(keys, kind="stable")
        earlier = np.arange(len(order)) - keys[by_key].searchsorted(keys[by_key])
        rounds[by_key] = np.maximum(rounds[by_key], earlier // WINDOW * ~np.isnan(keys[by_key]))
    return order[np.argsort(rounds, kind="stable")]


def varied_lists(ranked: TopK, length: int, groups: Groups, order: I32, pair_filter: PairFilter) -> TopK:
    """Lists of `length`. Where the ranked entries do not fill one within the limits, `order` supplies more."""
    if groups.is_empty:
        return ranked.head(length).filled(order, pair_filter)
    lists, fitting = reordered(ranked, groups, length)
    short = np.flatnonzero(fitting < length)
    for block in blocks(len(short), BLOCK):
        rows, extra = short[block], min(BACKFILLED + length, len(order))
        while len(rows):
            own, room = ranked.take(rows), TopK.empty(len(rows), extra)
            longer = TopK(np.hstack([own.best, room.best]), np.hstack([own.scores, room.scores]))
            longer = longer.filled(order, pair_filter.take(rows))
            found, fit = reordered(longer, groups, length)
            lists.best[rows], lists.scores[rows] = found.best, found.scores
            # Reposts can use up all the candidates of a list while other jobs are still eligible.
            goes_on = (found.best[:, -1] < 0) | ((fit < length) & (4 * extra <= MOST_BACKFILLED))
            rows, extra = rows[goes_on & (longer.best[:, -1] >= 0)], 4 * extra
    return lists


def reordered(ranked: TopK, groups: Groups, length: int) -> tuple[TopK, I64]:
    """As `varied`, with the entries and their scores."""
    positions, fitting = varied(ranked.best, groups, length)
    best, scores = (np.take_along_axis(own, positions, axis=1) for own in (ranked.best, ranked.scores))
    return TopK(np.where(positions < 0, -1, best), falling(np.where(positions < 0, -np.inf, scores))), fitting


def varied(candidates: I32x2, groups: Groups, length: int) -> tuple[I32x2, I64]:
    """Each rank takes the first candidate that fits there or, if none does, the first that is not a repost.

    Returns positions in the rows of `candidates`, padded with -1, and how many of each row precede the first misfit.
    """
    return _varied(np.ascontiguousarray(candidates), groups, length)


def falling(scores: Array) -> Array:
    """An entry that was moved down takes the score of the one before it, so that scores still fall with the rank."""
    return np.minimum.accumulate(scores, axis=-1)


@inline
def fits(groups: Groups, listed: I32, size: int, entry: int) -> bool:
    """Whether the entry may follow the first `size` of a list."""
    return not len(groups.limits) or (
        has_room(groups, listed, size, entry) and not is_repeat(groups, listed, size, entry)
    )


@inline
def is_repeat(groups: Groups, listed: I32, size: int, entry: int) -> bool:
    """Whether the first `size` of a list have this entry, or a repost of it."""
    found = False
    for rank in range(size):
        found |= listed[rank] == entry or groups.keys[listed[rank], 0] == groups.keys[entry, 0]
    return found


@inline
def has_room(groups: Groups, listed: I32, size: int, entry: int) -> bool:
    """Whether the last nine of those leave room for the entry. NaN equals nothing, so a blank is never limited."""
    for column in range(1, len(groups.limits)):
        if groups.limits[column]:
            alike = 0
            for rank in range(max(size - WINDOW + 1, 0), size):
                alike += groups.keys[listed[rank], column] == groups.keys[entry, column]
            if alike >= groups.limits[column]:
                return False
    return True


@kernel
def _varied(candidates: I32x2, groups: Groups, length: int) -> tuple[I32x2, I64]:
    positions, fitting = np.full((len(candidates), length), -1, np.int32), np.zeros(len(candidates), np.int64)
    listed = np.empty(length, np.int32)
    for row in range(len(candidates)):
        entries = candidates[row]
        is_used: Mask = entries < 0
        first = 0
        for size in range(length):
            chosen = -1
            for must_fit in (True, False):
                for at in range(first, len(entries)):
                    if not is_used[at] and (not must_fit or has_room(groups, listed, size, entries[at])):
                        is_used[at] = True
                        if not is_repeat(groups, listed, size, entries[at]):
                            chosen = at
                            break
                if chosen >= 0:
                    fitting[row] += must_fit and fitting[row] == size
                    break
            if chosen < 0:
                break
            positions[row, size], listed[size] = chosen, entries[chosen]
            while first < len(entries) and is_used[first]:
                first += 1
    return positions, fitting
