"""Exact dense top-k. A 16-bit integer product bounds every score, and only those that may be listed are computed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jobrec.models.engine.intrinsics import PANEL, ROWS, TILE, WORD, dot, lowest_bit, prefilter
from jobrec.models.engine.selection import NO_FLOOR, capacity, find, key_of, score_of, thin, write_list
from jobrec.pipeline.numeric.arrays import F32, F64, I32, F32x2, I32x2
from jobrec.pipeline.numeric.jit import inline, kernel
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.rules.pair_filter import FilterArrays, passes_rules

# Each factor of the pool is scaled so that its largest absolute value is UNIT, and each query so that its absolute
# values add up to UNIT. No sum of products can then overflow 32 bits.
UNIT = 32_000
# The most that rounding one factor changes a sum of scaled products by, with some to spare for float32's own error.
ROUNDING = 0.51 * UNIT
LOWEST, HIGHEST = -(2**31), 2**31 - 1


@storable
class DenseIndex(NamedTuple):
    quantized: I32  # The pool in 16-bit integers, laid out for `prefilter`.
    reach: F64  # Each factor's largest absolute value.


@inline
def _factor(rows: F32x2, extra: F32, row: int, factor: int) -> float:
    return np.float64(rows[row, factor] if factor < rows.shape[1] else extra[row])


@kernel
def _rounded(rows: F32x2, extra: F32, row_scales: F64, factor_scales: F64, width: int) -> I32:
    """The rows as `prefilter` reads them: `extra` as a last factor, in groups of `width`, two factors an entry."""
    packed = np.zeros((-(-len(rows) // width), rows.shape[1] // 2 + 1, width, 2), np.int16)
    for row in range(len(rows)):
        group, position = divmod(row, width)
        for factor in range(len(factor_scales)):
            value = _factor(rows, extra, row, factor) * row_scales[row] * factor_scales[factor]
            packed[group, factor >> 1, position, factor & 1] = np.rint(max(value, -UNIT))
    return packed.ravel().view(np.int32)


@kernel
def quantize(pool: F32x2, bias: F32) -> tuple[I32, F64]:
    """The fields of a `DenseIndex`. A bias may be minus infinity."""
    reach = np.full(pool.shape[1] + 1, 1e-30)
    for row in range(len(pool)):
        for factor in range(pool.shape[1]):
            reach[factor] = max(reach[factor], abs(pool[row, factor]))
        if bias[row] > -np.inf:
            reach[-1] = max(reach[-1], abs(bias[row]))
    return _rounded(pool, bias, np.ones(len(pool)), UNIT / reach, TILE), reach


@kernel
def top(
    queries: F32x2, pool: F32x2, bias: F32, index: DenseIndex, rules: FilterArrays, best: I32x2, scores: F32x2
) -> None:
    """Fills `best` and `scores`. Score = dot + bias."""
    (quantized, reach), excluded_starts, excluded = index, rules.starts, rules.columns
    (rows, factors), length = queries.shape, best.shape[1]
    scales = np.empty(rows)
    for row in range(rows):
        scales[row] = UNIT / ((np.abs(queries[row]) * reach[:-1]).sum() + reach[-1])
    left, groups = _rounded(queries, np.ones(rows, np.float32), scales, reach, ROWS), -(-rows // ROWS)
    keys, sizes = np.empty((rows, capacity(length) + PANEL + WORD), np.int64), np.zeros(rows, np.int64)
    above, spare = np.empty(ROWS, np.int64), np.empty(WORD, np.int64)
    floors, rough_floors = np.full(rows, -np.inf, np.float32), np.full(groups * ROWS, HIGHEST, np.int32)
    rough_floors[:rows] = LOWEST
    for panel in range(-(-len(pool) // PANEL)):
        for group in range(groups):
            lines = prefilter(left, group, quantized, panel, factors // 2 + 1, rough_floors, above)
            while lines:
                line = lowest_bit(lines)
                lines &= lines - 1
                row, positions = group * ROWS + line, above[line]
                size = sizes[row]
                while positions:
                    column = panel * PANEL + lowest_bit(positions)
                    positions &= positions - 1
                    if column < len(pool) and passes_rules(rules, row, column):
                        score = dot(queries, row, pool, column, factors) + bias[column]
                        keys[row, size] = key_of(score, column)
                        allowed = find(excluded, excluded_starts[row], excluded_starts[row + 1], column) < 0
                        size += allowed & (score > floors[row])  # Columns come in order, so a later tie loses.
                if size > capacity(length):
                    size, floor = thin(keys[row], size, length, NO_FLOOR, spare)
                    floors[row] = score_of(floor)
                    rough_floors[row] = max(floors[row] * scales[row] * UNIT - ROUNDING * (factors + 3), LOWEST)
                sizes[row] = size
    for row in range(rows):
        write_list(keys[row], sizes[row], spare, best[row], scores[row])


@kernel
def pairs(left: F32x2, right: F32x2, rows: I32, others: I32) -> F32:
    dots = np.empty(len(rows), np.float32)
    for pair in range(len(rows)):
        dots[pair] = dot(left, np.int64(rows[pair]), right, np.int64(others[pair]), left.shape[1])
    return dots
