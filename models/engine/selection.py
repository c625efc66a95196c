"""Keeps a row's best entries inside a kernel. It uses a buffer, because a heap's branches are hard to predict.

An entry is packed into one integer, its key: a higher score has a higher key, and a tie goes to the lower column.
When the buffer is full it is thinned, and the highest key dropped becomes a floor that later keys must exceed.
A buffer needs WORD slots after its last key, and `spare` is WORD slots of scratch.
"""

from __future__ import annotations

import numpy as np

from jobrec.models.engine.intrinsics import RANKED_TOGETHER, WORD, count_bits, greater, lowest_bit, rank_keys
from jobrec.pipeline.numeric.arrays import F32, I32, I64
from jobrec.pipeline.numeric.jit import inline, lower_bound

LAST_COLUMN = 2**31 - 1
NO_FLOOR = -(2**63)
# Thinning looks for a floor among this many keys.
SAMPLE = 16
# At most this many keys are added before the buffer is checked again.
STRETCH = 256


@inline
def capacity(length: int) -> int:
    """A buffer with more keys than this is full."""
    return 2 * length + WORD


@inline
def _ordered(bits: int) -> int:
    """From a float's bits to an integer that sorts as the float does, and back."""
    return bits ^ (bits >> 31 & LAST_COLUMN)


@inline
def key_of(score: float, column: int) -> int:
    bits = np.float32(np.float32(score) + np.float32(0)).view(np.int32)  # The sum turns -0 into 0.
    return _ordered(int(np.int64(bits))) << 32 | LAST_COLUMN - int(column)


@inline
def column_of(key: int) -> int:
    return LAST_COLUMN - (key & LAST_COLUMN)


@inline
def score_of(key: int) -> float:
    return float(np.int32(_ordered(key >> 32)).view(np.float32))


@inline
def keep_above(keys: I64, first: int, end: int, floor: int) -> int:
    """Of the keys from `first` to `end`, keep those over the floor. Returns the new end."""
    size = np.uint64(first)
    for start in range(first, end, WORD):
        bits = greater(keys, start, end, floor)
        while bits:
            keys[size] = keys[np.uint64(start + lowest_bit(bits))]
            size += np.uint64(1)
            bits &= bits - 1
    return int(np.int64(size))


@inline
def thin(keys: I64, size: int, length: int, floor: int, spare: I64) -> tuple[int, int]:
    """Drop keys until little more than the best `length` are left. Returns the size and the floor."""
    sample, ranks = spare[:SAMPLE], spare[SAMPLE:]
    while size > length + length // 4 + SAMPLE:
        for at in range(SAMPLE):
            sample[at] = keys[np.uint64(at * size // SAMPLE)]
        rank_keys(sample, SAMPLE, 0, ranks)
        for rank in range(SAMPLE * length // size + 1, SAMPLE):
            floor, count = 0, 0
            for at in range(SAMPLE):
                floor += sample[at] * (ranks[at] == rank)
            for first in range(0, size, WORD):
                count += count_bits(greater(keys, first, size, floor))
            if count >= length:
                break
        else:
            floor = keys[0]
            for at in range(size):
                floor = min(floor, keys[at])
        size = keep_above(keys, 0, size, floor)
    return size, floor


@inline
def write_list(keys: I64, size: int, spare: I64, best: I32, scores: F32) -> None:
    """Each key goes straight to its rank. Counting ranks is quadratic but vectorised, and beats a sort here."""
    size, _ = thin(keys, size, len(best), NO_FLOOR, spare)
    for first in range(0, size, RANKED_TOGETHER):
        rank_keys(keys, size, first, spare)
        for at in range(np.uint64(min(RANKED_TOGETHER, size - first))):
            key, rank = keys[np.uint64(first) + at], np.uint64(spare[at])
            if rank < len(best):
                best[rank], scores[rank] = column_of(key), score_of(key)
    for position in range(np.uint64(size), np.uint64(len(best))):
        best[position], scores[position] = -1, -np.inf


@inline
def find(columns: I32, low: int, end: int, column: int) -> int:
    """The position of a column in a sorted stretch, or -1."""
    position = lower_bound(columns, low, end, column)
    return position if position < end and columns[position] == column else -1
