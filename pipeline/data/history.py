"""Each user's or job's events in time order, and the sums over them that models need."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jobrec.pipeline.names import DAY, POSITIVE, Event
from jobrec.pipeline.numeric.arrays import F32, I8, I32, I64, Array, Sparse
from jobrec.pipeline.numeric.jit import kernel, lower_bound
from jobrec.pipeline.numeric.sparse import from_parts
from jobrec.pipeline.numeric.store import storable

UNLIMITED = 2**62


def weights_of(kinds: Iterable[Event]) -> F32:
    """A weight for each event type: 1 for those given, else 0."""
    return np.isin(np.arange(len(Event)), list(kinds)).astype(np.float32)


POSITIVE_EVENTS = weights_of(POSITIVE)
ALL_EVENTS = weights_of(Event)


class EventArrays(NamedTuple):
    """A `History` as kernels take it."""

    start: I64
    end: I64
    other: I32
    kind: I8
    time: I64
    now: int


@storable
@dataclass(frozen=True)
class History:
    """Row r's events are the entries start[r]:end[r]. Folds share the entries and differ only in `end`."""

    start: I64
    end: I64
    other: I32  # The job of a user's event, or the user of a job's.
    kind: I8
    time: I64
    width: int  # Rows on the other side.
    now: int

    @classmethod
    def of(cls, rows: Array, other: I32, kind: I8, time: I64, shape: tuple[int, int], now: int) -> History:
        """From events that are in time order."""
        order = np.argsort(rows, kind="stable")
        bounds = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=shape[0]))])
        return cls(bounds[:-1], bounds[1:], other[order], kind[order], time[order], shape[1], now)

    def before(self, moment: int) -> History:
        return replace(self, end=_ends(self.start, self.end, self.time, moment), now=moment)

    def since(self, moment: int) -> History:
        return replace(self, start=_ends(self.start, self.end, self.time, moment))

    def latest(self, count: int) -> History:
        """At most so many events of each row."""
        return replace(self, start=np.maximum(self.start, self.end - count))

    def take(self, rows: Array | slice) -> History:
        return replace(self, start=self.start[rows], end=self.end[rows])

    def extended(self, rows: Array, other: I32, kind: I8, time: I64) -> History:
        """A copy of the visible events, with these among them."""
        own, entries = self.entries()
        columns = zip(
            (own, self.other[entries], self.kind[entries], self.time[entries]), (rows, other, kind, time), strict=True
        )
        rows, other, kind, time = (np.concatenate([old, new]) for old, new in columns)
        order = np.argsort(time, kind="stable")
        return History.of(rows[order], other[order], kind[order], time[order], (len(self.start), self.width), self.now)

    @property
    def arrays(self) -> EventArrays:
        return EventArrays(self.start, self.end, self.other, self.kind, self.time, self.now)

    @property
    def sizes(self) -> I64:
        return self.end - self.start

    def days_since(self, first: bool = False) -> Array:
        """Days since each row's last event, or its first; NaN without one."""
        days, active = np.full(len(self.start), np.nan), self.sizes > 0
        days[active] = (self.now - self.time[(self.start if first else self.end - 1)[active]]) / DAY
        return days

    def entries(self) -> tuple[I32, I64]:
        """The row and the position of every visible event."""
        sizes = self.sizes
        rows = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return rows, np.arange(len(rows)) + np.repeat(self.start - (np.cumsum(sizes) - sizes), sizes)

    def matrix(
        self, weights: F32 = POSITIVE_EVENTS, half_life_days: float | None = None, latest: int = UNLIMITED
    ) -> Sparse:
        """Rows x other side: the decayed weights of each row's latest events, summed per pair."""
        matrix = from_parts(*_weigh(self.latest(latest).arrays, weights, _rate(half_life_days)), self.width)
        matrix.sum_duplicates()
        return matrix

    def totals(self, weights: F32 = POSITIVE_EVENTS, half_life_days: float | None = None) -> F32:
        """The row sums of `matrix`, without building it."""
        return _totals(self.arrays, weights, _rate(half_life_days))


def _rate(half_life_days: float | None) -> float:
    return 0.0 if half_life_days is None else float(np.log(2)) / (half_life_days * DAY)


@kernel
def _ends(start: I64, end: I64, time: I64, moment: int) -> I64:
    ends = np.empty_like(end)
    for row in range(len(start)):
        if start[row] == end[row] or time[end[row] - 1] < moment:  # Most rows need no search.
            ends[row] = end[row]
        else:
            ends[row] = start[row] if time[start[row]] >= moment else lower_bound(time, start[row], end[row], moment)
    return ends


@kernel
def _weigh(events: EventArrays, weights: F32, rate: float) -> tuple[I64, I32, F32]:
    start, end, other, kind, time, now = events
    most = (end - start).sum()
    starts, columns, values = np.zeros(len(start) + 1, np.int64), np.empty(most, np.int32), np.empty(most, np.float32)
    size = 0
    for row in range(len(start)):
        for event in range(start[row], end[row]):
            if weights[kind[event]] != 0:
                columns[size] = other[event]
                # The floor keeps an old event from vanishing in float32, here or in a product.
                values[size] = weights[kind[event]] * max(np.exp(rate * (time[event] - now)), 1e-9)
                size += 1
        starts[row + 1] = size
    return starts, columns[:size], values[:size]


@kernel
def _totals(events: EventArrays, weights: F32, rate: float) -> F32:
    start, end, _, kind, time, now = events
    totals = np.zeros(len(start), np.float32)
    for row in range(len(start)):
        total = 0.0
        for event in range(start[row], end[row]):
            total += weights[kind[event]] * np.exp(rate * (time[event] - now))
        totals[row] = total
    return totals
