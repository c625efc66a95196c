"""Sparse top-k: a query's terms are looked up in an inverted index of the pool, and summed in a dense array.

Indices are unsigned, so numba need not test for negative ones. No store's address depends on a load that may miss the
CPU cache, because later loads would then wait for it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jobrec.models.engine.intrinsics import AHEAD, WORD, prefetch
from jobrec.models.engine.selection import STRETCH, capacity, column_of, find, keep_above, key_of, thin, write_list
from jobrec.pipeline.numeric.arrays import F32, I32, I64, F32x2, I32x2
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.sparse import CsrArrays
from jobrec.pipeline.rules.pair_filter import FilterArrays, passes_rules


class Scaling(NamedTuple):
    """score(q, p) = dot x scale[p] / (slope[q] x norm[p] + intercept[q])."""

    slope: F32
    intercept: F32
    norm: F32
    scale: F32


class RowSlices(NamedTuple):
    """Some rows of a CSR matrix, in any order and with repeats."""

    starts: I64
    ends: I64
    columns: I32
    values: F32


@kernel
def top(
    queries: CsrArrays, index: CsrArrays, scaling: Scaling, rules: FilterArrays, sums: F32, best: I32x2, scores: F32x2
) -> None:
    """Fills `best` and `scores`, with scores above zero only.

    `index` is the inverted index: the pool, transposed. `sums` has a zero for each pool row, and is left so.
    """
    starts, terms, weights = queries
    posting_starts, postings, posting_weights = index
    slope, intercept, norm, scale = scaling
    excluded_starts, excluded = rules.starts, rules.columns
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
        # If a row visits more entries than the pool has, scanning the whole pool is cheaper than tracking them.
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
        for entry in range(excluded_starts[row], excluded_starts[row + 1]):
            sums[excluded[entry]] = 0
        size, floor, own_slope, own_intercept = 0, key_of(0, 0), slope[row], intercept[row]
        for first in range(0, min(visits, len(norm)), STRETCH):
            fresh = min(STRETCH, min(visits, len(norm)) - first)
            for position in range(np.uint64(fresh)):
                at = np.uint64(first) + position
                column = np.uint32(at) if crowded else touched[at]
                dot, sums[column] = sums[column], 0  # A column that comes again then has no score.
                score = dot * scale[column] / (own_slope * norm[column] + own_intercept)
                keys[np.uint64(size) + position] = key_of(score, int(column)) * (dot > 0)
            kept, size = size, keep_above(keys, size, size + fresh, floor)
            if rules.has_rules:
                for slot in range(kept, size):
                    keys[slot] *= passes_rules(rules, row, column_of(keys[slot]))
                size = keep_above(keys, kept, size, floor)
            if size > capacity(length):
                size, floor = thin(keys, size, length, floor, spare)
        write_list(keys, size, spare, best[row], scores[row])


@kernel
def pairs(order: I64, left: RowSlices, right: RowSlices, scattered: F32) -> F32:
    """The dot product of each left row with its right row. Columns are sorted.

    A left row is scattered into the zeros of `scattered` once for all its pairs, which `order` brings together.
    """
    starts, ends, terms, weights = left
    other_starts, other_ends, other_terms, other_weights = right
    dots, first, end = np.zeros(len(order), np.float32), 0, 0
    for at, pair in enumerate(order):
        coming = order[min(at + AHEAD, len(order) - 1)]
        for entry in range(other_starts[coming], min(other_ends[coming], other_starts[coming] + 48), 16):
            prefetch(other_terms, entry)
            prefetch(other_weights, entry)
        if starts[pair] == ends[pair]:
            continue
        if starts[pair] != first or ends[pair] != end:
            for entry in range(first, end):
                scattered[terms[entry]] = 0
            first, end = starts[pair], ends[pair]
            for entry in range(first, end):
                scattered[terms[entry]] = weights[entry]
        low, high, dot = other_starts[pair], other_ends[pair], np.float32(0)
        if high - low > 16 * (end - first):
            for entry in range(first, end):
                position = find(other_terms, low, high, terms[entry])
                if position >= 0:
                    dot += weights[entry] * other_weights[position]
        else:
            for entry in range(np.uint64(low), np.uint64(high)):
                dot += scattered[np.uint32(other_terms[entry])] * other_weights[entry]
        dots[pair] = dot
    for entry in range(first, end):
        scattered[terms[entry]] = 0
    return dots


@kernel
def scaled(dots: F32, scaling: Scaling, queries: I32, pool: I32) -> F32:
    """The scores of pairs, in place of their dot products."""
    slope, intercept, norm, scale = scaling
    for pair in range(len(dots)):
        if dots[pair] != 0:
            divisor = slope[queries[pair]] * norm[pool[pair]] + intercept[queries[pair]]
            dots[pair] = dots[pair] * scale[pool[pair]] / divisor if divisor > 0 else 0
    return dots
