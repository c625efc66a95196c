"""`Timelines`: rows of entries in time order, which can grow and be read as of any second."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jobrec.models.live.growing import grown
from jobrec.pipeline.numeric.arrays import I64, Array, Mask
from jobrec.pipeline.numeric.jit import inline, kernel, lower_bound

# An entry is one integer, its key: the time, then a row of the other side, then the event type. Keys sort by time, and
# entries of one second sort the same way in whatever order they arrived.
KIND_BITS, TIME_SHIFT = 3, 29
MAX_ROWS, MAX_TIME = 1 << (TIME_SHIFT - KIND_BITS), 1 << 33


def pack(time: Array | int, other: Array | int, kind: Array | int = 0) -> I64:
    time = np.clip(time, -MAX_TIME, MAX_TIME).astype(np.int64)
    return np.asarray(time << TIME_SHIFT | np.asarray(other, np.int64) << KIND_BITS | kind)


def unpack(keys: I64) -> tuple[I64, I64, I64]:
    """Times, rows of the other side, and event types."""
    return keys >> TIME_SHIFT, keys >> KIND_BITS & MAX_ROWS - 1, keys & (1 << KIND_BITS) - 1


class TimelineArrays(NamedTuple):
    """Row r is keys[start[r] : end[r]]."""

    start: I64
    end: I64
    keys: I64


class Timelines:
    """All rows share one array. A row that outgrows its place moves to the end, with as much room again."""

    def __init__(self, rows: Array, keys: I64, count: int) -> None:
        bounds = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=count))])
        keys = np.sort(keys) if count == 1 else _grouped(bounds, rows.astype(np.int64), keys)
        self.arrays = TimelineArrays(bounds[:-1].copy(), bounds[1:].copy(), keys)
        self._limit, self._used = bounds[1:].copy(), len(keys)

    def reserve(self, count: int) -> None:
        """Makes sure that there are this many rows."""
        start, end, keys = self.arrays
        self.arrays, self._limit = (
            TimelineArrays(grown(start, count), grown(end, count), keys),
            grown(self._limit, count),
        )

    def row(self, row: int, before: int = MAX_TIME + 1) -> I64:
        """A view of the row's keys."""
        start, end, keys = self.arrays
        own = keys[start[row] : end[row]]
        return own[: own.searchsorted(before << TIME_SHIFT)]

    def holds(self, rows: Array, keys: I64) -> Mask:
        return _holds(self.arrays, rows.astype(np.int64), keys)

    def add(self, rows: Array, keys: I64) -> None:
        order = np.lexsort((keys, rows))
        changed, counts = np.unique(rows, return_counts=True)
        sizes = self.arrays.end[changed] - self.arrays.start[changed] + counts
        is_full = self.arrays.start[changed] + sizes > self._limit[changed]
        room = 2 * sizes * is_full
        starts = np.where(is_full, self._used + np.cumsum(room) - room, self.arrays.start[changed])
        self._limit[changed[is_full]], self._used = (starts + room)[is_full], self._used + int(room.sum())
        self.arrays = self.arrays._replace(keys=grown(self.arrays.keys, self._used))
        _merge(self.arrays, changed.astype(np.int64), starts, counts, keys[order])

    def remove(self, rows: Array, keys: I64) -> None:
        """One entry for each of these keys, if the row has it."""
        order = np.lexsort((keys, rows))
        changed, counts = np.unique(rows, return_counts=True)
        _remove(self.arrays, changed.astype(np.int64), counts, keys[order])


@inline
def time_of(key: int) -> int:
    return key >> TIME_SHIFT


@inline
def other_of(key: int) -> int:
    return key >> KIND_BITS & MAX_ROWS - 1


@inline
def kind_of(key: int) -> int:
    return key & (1 << KIND_BITS) - 1


@inline
def end_before(timelines: TimelineArrays, row: int, moment: int) -> int:
    """Where the row's entries before `moment` end. Kernels read nothing past it."""
    start, end, bound = timelines.start[row], timelines.end[row], moment << TIME_SHIFT
    if start == end or timelines.keys[end - 1] < bound:
        return end  # type: ignore[no-any-return]
    return lower_bound(timelines.keys, start, end, bound)


@kernel
def _grouped(bounds: I64, rows: I64, keys: I64) -> I64:
    grouped, ends = np.empty_like(keys), bounds[:-1].copy()
    is_sorted = np.ones(len(ends), np.bool_)
    for row, key in zip(rows, keys):  # noqa: B905 (numba's zip has no `strict`)
        if ends[row] > bounds[row] and grouped[ends[row] - 1] > key:
            is_sorted[row] = False
        grouped[ends[row]] = key
        ends[row] += 1
    for row in np.flatnonzero(~is_sorted):
        grouped[bounds[row] : ends[row]].sort()
    return grouped


@kernel
def _holds(timelines: TimelineArrays, rows: I64, keys: I64) -> Mask:
    found = np.empty(len(rows), np.bool_)
    for entry, row in enumerate(rows):
        at = lower_bound(timelines.keys, timelines.start[row], timelines.end[row], keys[entry])
        found[entry] = at < timelines.end[row] and timelines.keys[at] == keys[entry]
    return found


@kernel
def _merge(timelines: TimelineArrays, rows: I64, new_starts: I64, counts: I64, added: I64) -> None:
    start, end, keys = timelines
    first = 0
    for number, row in enumerate(rows):
        size, to = end[row] - start[row], new_starts[number]
        if to != start[row]:
            keys[to : to + size] = keys[start[row] : end[row]]
            keys[start[row] : end[row]] = 0
        # From the back, so that entries which arrive in time order move nothing.
        old = to + size - 1
        for new in range(counts[number] - 1, -1, -1):
            while old >= to and keys[old] > added[first + new]:
                keys[old + new + 1] = keys[old]
                old -= 1
            keys[old + new + 1] = added[first + new]
        start[row], end[row] = to, to + size + counts[number]
        first += counts[number]


@kernel
def _remove(timelines: TimelineArrays, rows: I64, counts: I64, removed: I64) -> None:
    start, end, keys = timelines
    last = 0
    for number, row in enumerate(rows):
        next_removed, last = last, last + counts[number]
        kept = lower_bound(keys, start[row], end[row], removed[next_removed])
        for at in range(kept, end[row]):
            while next_removed < last and removed[next_removed] < keys[at]:
                next_removed += 1
            if next_removed < last and removed[next_removed] == keys[at]:
                next_removed += 1
            else:
                keys[kept] = keys[at]
                kept += 1
        keys[kept : end[row]] = 0
        end[row] = kept
