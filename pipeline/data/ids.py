"""`IdMap`: ids and their row numbers, in both directions.

It is a hash table in plain arrays, so it is built once and every process maps it from a file. Arrow's `index_in`
would rebuild its table in each call, and a pandas Index needs a Python string for every id that is looked up.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from jobrec.pipeline.numeric.arrays import I8, I32, I64
from jobrec.pipeline.numeric.jit import inline, kernel
from jobrec.pipeline.numeric.store import storable

# What `IdMap.rows` gives for an id that it lacks.
UNKNOWN = -1
# An id of up to this many bytes is its own key. A longer one has a hash for its key, and is compared in full.
SHORT = 7
FETCHED_TOGETHER = 256
GOLDEN = 0x9E3779B97F4A7C15


@storable
@dataclass(frozen=True)
class IdMap:
    starts: I32  # Id r is the UTF-8 bytes text[starts[r] : starts[r + 1]].
    text: I8
    slots: I64  # Open addressing: each slot is a key, then its row or UNKNOWN. At most half are in use.

    @classmethod
    def of(cls, ids: pa.Array | pa.ChunkedArray) -> IdMap:
        """Row numbers follow the order of `ids`, which must be distinct and not null."""
        starts, text = text_buffers(pa.concat_arrays([pa.array([], pa.string()), *_chunks(ids)]))
        slots = np.full(4 << len(ids).bit_length(), UNKNOWN, np.int64)
        _insert(_keys(starts, text), slots)
        return cls(starts, text, slots)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def ids(self) -> pa.Array:
        """By row number."""
        return pa.StringArray.from_buffers(len(self), pa.py_buffer(self.starts), pa.py_buffer(self.text))

    def rows(self, ids: pa.Array | pa.ChunkedArray) -> I32:
        """The row of each id, or UNKNOWN."""
        found = [np.zeros(0, np.int32)]
        for chunk in _chunks(ids):
            starts, text = text_buffers(chunk)
            found.append(_search(_keys(starts, text), starts, text, self.starts, self.text, self.slots))
            if chunk.null_count:
                found[-1][chunk.is_null().to_numpy(zero_copy_only=False)] = UNKNOWN
        return np.concatenate(found)

    def rows_or_new(self, ids: pa.Array | pa.ChunkedArray) -> I32:
        """As `rows`, for distinct ids. Unknown ones are numbered on from the last row, and are not added to the map."""
        rows = self.rows(ids)
        is_new = rows == UNKNOWN
        rows[is_new] = len(self) + np.arange(is_new.sum())
        return rows


def _chunks(ids: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    ids = ids.cast(pa.string())
    return list(ids.chunks) if isinstance(ids, pa.ChunkedArray) else [ids]


def text_buffers(ids: pa.Array) -> tuple[I32, I8]:
    """Copies, since kernels take no read-only array."""
    if not len(ids):
        return np.zeros(1, np.int32), np.zeros(0, np.int8)
    _, offsets, text = ids.buffers()
    starts = np.frombuffer(offsets, np.int32, len(ids) + 1, 4 * ids.offset)
    return starts - starts[0], np.frombuffer(text, np.int8)[starts[0] : starts[-1]].copy()


@inline
def _home(key: int, slots: I64) -> int:
    mixed = np.uint64(key) * np.uint64(GOLDEN)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(GOLDEN)
    return np.int64(mixed >> np.uint64(30)) & (len(slots) - 2)  # type: ignore[return-value]


@kernel
def _keys(starts: I32, text: I8) -> I64:
    """Only the keys of long ids are negative."""
    keys = np.empty(len(starts) - 1, np.int64)
    for row in range(len(keys)):
        length = starts[row + 1] - starts[row]
        key, base = np.uint64(length), np.uint64(256 if length <= SHORT else GOLDEN)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            key = key * base + np.uint64(np.uint8(text[at]))
        keys[row] = key | np.uint64(length > SHORT) << np.uint64(63)
    return keys


@kernel
def _insert(keys: I64, slots: I64) -> None:
    for row, key in enumerate(keys):
        slot = _home(key, slots)
        while slots[slot + 1] >= 0:
            slot = (slot + 2) & (len(slots) - 2)
        slots[slot], slots[slot + 1] = key, row


@inline
def _same(starts: I32, text: I8, row: int, other_starts: I32, other_text: I8, other: int) -> bool:
    length, differences = starts[row + 1] - starts[row], 0
    if length != other_starts[other + 1] - other_starts[other]:
        return False
    for byte in range(length):
        differences += text[starts[row] + byte] != other_text[other_starts[other] + byte]
    return differences == 0


@kernel
def _search(keys: I64, starts: I32, text: I8, known_starts: I32, known_text: I8, slots: I64) -> I32:
    rows = np.empty(len(keys), np.int32)
    for at, key in enumerate(keys):
        if at % FETCHED_TOGETHER == 0:  # With no branch between them, the cache misses of a large map overlap.
            for later in range(at, min(at + FETCHED_TOGETHER, len(keys))):
                rows[later] = slots[_home(keys[later], slots) + 1]
        slot = _home(key, slots)
        while slots[slot + 1] >= 0:
            if slots[slot] == key and (key >= 0 or _same(starts, text, at, known_starts, known_text, slots[slot + 1])):
                break
            slot = (slot + 2) & (len(slots) - 2)
        rows[at] = slots[slot + 1]
    return rows
