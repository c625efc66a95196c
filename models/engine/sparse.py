"""Sparse products: a target's terms are looked up in the pool's posting lists, and summed in a dense array.

Indices are unsigned, which spares the test for negative ones. No store's address depends on a load that may miss the
cache, because later loads would then wait for it.
"""

from __future__ import annotations

import numpy as np

from jobrec.models.engine.intrinsics import WORD, prefetch
from jobrec.models.engine.selection import (
    STRETCH,
    capacity,
    column_of,
    find,
    keep_above,
    key_of,
    near,
    thin,
    write_list,
)
from jobrec.pipeline.numeric.arrays import F32, F64, I32, I64, F32x2, F64x2, I32x2
from jobrec.pipeline.numeric.jit import kernel


@kernel
def top(
    starts: I64, terms: I32, weights: F32, slope: F32, intercept: F32,
    posting_starts: I64, postings: I32, posting_weights: F32, norm: F32, scale: F32,
    sums: F32,
    barred_starts: I64, pair_filter: I32, points: F64x2, pool_points: F64x2, limits: F64,
    best: I32x2, scores: F32x2,
) -> None:  # fmt: skip
    """Score = dot x scale / (slope x norm + intercept). Only scores above zero are listed.

    `sums` has a zero for each pool row, and is left so. The next five arguments are `PairFilter.parts()`.
    """
    rows, length = best.shape
    keys, spare = np.empty(capacity(length) + STRETCH + WORD, np.int64), np.empty(WORD, np.int64)
    touched = np.empty(len(norm), np.uint32)
    for row in range(rows):
        for entry in range(starts[min(row + 2, rows)], starts[min(row + 3, rows)]):
            prefetch(posting_starts, np.int64(terms[entry]))
        for entry in range(starts[row + 1], starts[min(row + 2, rows)]):
            prefetch(postings, posting_starts[terms[entry]])
            prefetch(posting_weights, posting_starts[terms[entry]])
        visits = 0
        for entry in range(starts[row], starts[row + 1]):
            visits += posting_starts[terms[entry] + 1] - posting_starts[terms[entry]]
        # A row with more postings than the pool has rows reads back the whole pool, and need not note where it went.
        crowded, count = visits >= len(norm), np.uint64(0)
        for entry in range(starts[row], starts[row + 1]):
            weight, term = weights[entry], terms[entry]
            for posting in range(np.uint64(posting_starts[term]), np.uint64(posting_starts[term + 1])):
                column = np.uint32(postings[posting])
                sums[column] += weight * posting_weights[posting]
                if not crowded:
                    touched[count] = column
                    count += np.uint64(1)
                    prefetch(norm, np.int64(column))
                    prefetch(scale, np.int64(column))
        for entry in range(barred_starts[row], barred_starts[row + 1]):
            sums[pair_filter[entry]] = 0
        size, floor, own_slope, own_intercept = 0, key_of(0, 0), slope[row], intercept[row]
        for first in range(0, min(visits, len(norm)), STRETCH):
            fresh = min(STRETCH, min(visits, len(norm)) - first)
            for place in range(np.uint64(fresh)):
                at = np.uint64(first) + place
                column = np.uint32(at) if crowded else touched[at]
                dot, sums[column] = sums[column], 0  # A column that comes again then has no score.
                score = dot * scale[column] / (own_slope * norm[column] + own_intercept)
                keys[np.uint64(size) + place] = key_of(score, int(column)) * (dot > 0)
            kept, size = size, keep_above(keys, size, size + fresh, floor)
            if len(limits):
                for slot in range(kept, size):
                    keys[slot] *= near(points, row, pool_points, column_of(keys[slot]), limits)
                size = keep_above(keys, kept, size, floor)
            if size > capacity(length):
                size, floor = thin(keys, size, length, floor, spare)
        write_list(keys, size, spare, best[row], scores[row])


@kernel
def pairs(
    order: I64, starts: I64, ends: I64, terms: I32, weights: F32,
    other_starts: I64, other_ends: I64, other_terms: I32, other_weights: F32, spread: F32,
) -> F32:  # fmt: skip
    """Dot products of pairs of rows with sorted terms. `order` brings equal `starts` together; `spread` is zeros."""
    dots, first, end = np.zeros(len(order), np.float32), 0, 0
    for pair in order:
        if starts[pair] == ends[pair]:
            continue
        if starts[pair] != first or ends[pair] != end:
            for entry in range(first, end):
                spread[terms[entry]] = 0
            first, end = starts[pair], ends[pair]
            for entry in range(first, end):
                spread[terms[entry]] = weights[entry]
        low, high, dot = other_starts[pair], other_ends[pair], np.float32(0)
        if high - low > 16 * (end - first):
            for entry in range(first, end):
                place = find(other_terms, low, high, terms[entry])
                if place >= 0:
                    dot += weights[entry] * other_weights[place]
        else:
            for entry in range(np.uint64(low), np.uint64(high)):
                dot += spread[np.uint32(other_terms[entry])] * other_weights[entry]
        dots[pair] = dot
    for entry in range(first, end):
        spread[terms[entry]] = 0
    return dots
