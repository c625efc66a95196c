"""The compiled loops. Each fills `best` and `scores`, a row per target, kept as a heap and sorted at the end.

A higher score wins, and of equal scores the lower column. The five arguments from `barred_starts` to `limits` are
`Barred.parts()`.
"""

from __future__ import annotations

import numpy as np

from jobrec.pipeline.arrays import F32, F64, I32, I64, F32x2, F64x2, I32x2, inline, kernel

GROUP = 64


@inline
def _worse(score: float, column: int, other_score: float, other_column: int) -> bool:
    return score < other_score or (score == other_score and column > other_column)


@inline
def _replace_worst(best: I32, scores: F32, size: int, column: int, score: float) -> None:
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _worse(scores[child + 1], best[child + 1], scores[child], best[child]):
            child += 1
        if not _worse(scores[child], best[child], score, column):
            break
        best[at], scores[at] = best[child], scores[child]
        at = child
    best[at], scores[at] = column, score


@inline
def find(columns: I32, low: int, end: int, column: int) -> int:
    """The place of a column in a sorted stretch, or -1."""
    high = end
    while low < high:
        middle = (low + high) // 2
        if columns[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low if low < end and columns[low] == column else -1


@inline
def near(points: F64x2, row: int, pool_points: F64x2, column: int, limits: F64) -> bool:
    """Whether a pair passes every pair rule."""
    near, distance = True, 0.0
    for axis in range(len(limits)):
        distance += (points[row, axis] - pool_points[column, axis]) ** 2
        if limits[axis] >= 0:
            near &= not distance > limits[axis]
            distance = 0.0
    return near


@kernel
def sort_heaps(best: I32x2, scores: F32x2) -> None:
    for row in range(len(best)):
        row_best, row_scores = best[row], scores[row]
        for size in range(best.shape[1] - 1, 0, -1):
            column, score = row_best[size], row_scores[size]
            row_best[size], row_scores[size] = row_best[0], row_scores[0]
            _replace_worst(row_best, row_scores, size, column, score)


@kernel
def sparse_top(
    starts: I64, terms: I32, weights: F32,
    posting_starts: I64, postings: I32, posting_weights: F32,
    slope: F32, intercept: F32, norm: F32, scale: F32,
    barred_starts: I64, barred: I32, points: F64x2, pool_points: F64x2, limits: F64,
    best: I32x2, scores: F32x2,
) -> None:  # fmt: skip
    """Score = dot x scale / (slope x norm + intercept). Only scores above zero are listed."""
    sums, touched = np.zeros(len(norm), np.float32), np.empty(len(norm) + 1, np.uint32)
    seen = np.zeros(len(norm), np.uint8)
    for row in range(len(best)):
        count = np.uint64(0)
        for entry in range(starts[row], starts[row + 1]):
            weight, term = weights[entry], terms[entry]
            # Unsigned indices spare the test for negative ones, and the count is kept without a branch.
            for posting in range(np.uint64(posting_starts[term]), np.uint64(posting_starts[term + 1])):
                column = np.uint32(postings[posting])
                touched[count] = column
                count += np.uint64(seen[column] == 0)
                seen[column] = 1
                sums[column] += weight * posting_weights[posting]
        for entry in range(barred_starts[row], barred_starts[row + 1]):
            sums[barred[entry]] = 0
        row_best, row_scores = best[row], scores[row]
        for place in range(count):
            column = touched[place]
            dot = sums[column]
            sums[column], seen[column] = 0, 0
            if dot > 0:
                score = dot * scale[column] / (slope[row] * norm[column] + intercept[row])
                better = _worse(row_scores[0], row_best[0], score, int(column))
                if better and near(points, row, pool_points, int(column), limits):
                    _replace_worst(row_best, row_scores, best.shape[1], int(column), score)


@kernel
def dense_top(
    tile: F32x2, first: int,
    barred_starts: I64, barred: I32, points: F64x2, pool_points: F64x2, limits: F64,
    best: I32x2, scores: F32x2,
) -> None:  # fmt: skip
    """Offer a tile of scores, whose columns start at `first` and come after all that were offered before."""
    width = tile.shape[1]
    for row in range(len(tile)):
        line, row_best, row_scores = tile[row], best[row], scores[row]
        for start in range(0, width, GROUP):
            end, floor = min(start + GROUP, width), row_scores[0]
            # This count is vectorised, and rules out nearly every group.
            above = 0
            for column in range(np.uint64(start), np.uint64(end)):
                above += line[column] > floor
            if above:
                for at in range(start, end):
                    better = line[at] > row_scores[0] and near(points, row, pool_points, first + at, limits)
                    if better and find(barred, barred_starts[row], barred_starts[row + 1], first + at) < 0:
                        _replace_worst(row_best, row_scores, best.shape[1], first + at, line[at])


@kernel
def fill(
    order: I32, barred_starts: I64, barred: I32, points: F64x2, pool_points: F64x2, limits: F64, best: I32x2
) -> None:
    """Complete sorted lists with the first columns of `order` that they may hold and lack."""
    taken_by = np.full(len(order), -1, np.int64)
    for row in range(len(best)):
        size = 0
        while size < best.shape[1] and best[row, size] >= 0:
            taken_by[best[row, size]] = row
            size += 1
        for entry in range(barred_starts[row], barred_starts[row + 1]):
            taken_by[barred[entry]] = row
        for column in order:
            if size == best.shape[1]:
                break
            if taken_by[column] != row and near(points, row, pool_points, column, limits):
                best[row, size] = column
                size += 1


@kernel
def sparse_pairs(
    starts: I64, terms: I32, weights: F32, other_starts: I64, other_terms: I32, other_weights: F32,
    width: int, rows: I32, others: I32,
) -> F32:  # fmt: skip
    """Dot products of pairs of rows with sorted terms; fastest when equal `rows` are adjacent."""
    dots, spread, current = np.zeros(len(rows), np.float32), np.zeros(width, np.float32), -1
    for pair in range(len(rows)):
        row, low, high = rows[pair], other_starts[others[pair]], other_starts[others[pair] + 1]
        if row != current:
            if current >= 0:
                for entry in range(starts[current], starts[current + 1]):
                    spread[terms[entry]] = 0
            for entry in range(starts[row], starts[row + 1]):
                spread[terms[entry]] = weights[entry]
            current = row
        if high - low > 16 * (starts[row + 1] - starts[row]):
            for entry in range(starts[row], starts[row + 1]):
                place = find(other_terms, low, high, terms[entry])
                if place >= 0:
                    dots[pair] += weights[entry] * other_weights[place]
        else:
            for entry in range(np.uint64(low), np.uint64(high)):
                dots[pair] += spread[np.uint32(other_terms[entry])] * other_weights[entry]
    return dots


@kernel
def dense_pairs(left: F32x2, right: F32x2, rows: I32, others: I32) -> F32:
    dots = np.empty(len(rows), np.float32)
    for pair in range(len(rows)):
        one, other, dot = left[rows[pair]], right[others[pair]], np.float32(0)
        for factor in range(len(one)):
            dot += one[factor] * other[factor]
        dots[pair] = dot
    return dots
