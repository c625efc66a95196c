"""The FM's input rows: a user's or job's tokens, and its id."""

from __future__ import annotations

import numpy as np

from jobrec.models.engine.intrinsics import AHEAD, prefetch
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.numeric.arrays import F32, I32, I64, Array, Mask, Sparse
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.sparse import CsrArrays, column_counts, csr_arrays, from_parts

MIN_ROWS_PER_TOKEN = 2


def vocabulary(known: Entities, with_tokens: bool = True) -> Array:
    """The features that get a vector, as the keys of `Embeddings`."""
    tokens = np.flatnonzero((column_counts(known.features.tokens) >= MIN_ROWS_PER_TOKEN) & with_tokens)
    return np.concatenate([tokens, known.side.tokens.shape[1] + known.rows[known.events.totals() > 0].astype(np.int64)])


def design(entities: Entities, keys: Array) -> Sparse:
    """Rows x keys. The tokens of a row have unit length together; its id, if it has one, is 1 and comes last."""
    width, tokens = entities.side.tokens.shape[1], entities.features.tokens  # A later profile may have more columns.
    position_of, token_keys = np.full(tokens.shape[1], -1, np.int32), keys[: np.searchsorted(keys, width)]
    position_of[token_keys] = np.arange(len(token_keys))
    ids = width + entities.rows.astype(np.int64)
    own = np.searchsorted(keys, ids)
    warm = np.searchsorted(keys, ids, side="right") > own
    return from_parts(*_design(csr_arrays(tokens), position_of, np.where(warm, own, -1)), len(keys))


@kernel
def _design(matrix: CsrArrays, position_of: I32, own: I64) -> tuple[I64, I32, F32]:
    token_starts, tokens, _ = matrix
    starts, most = np.zeros(len(token_starts), np.int64), len(tokens) + len(own)
    columns, values, size = np.empty(most, np.int32), np.empty(most, np.float32), 0
    for row in range(len(own)):
        for token in tokens[token_starts[row] : token_starts[row + 1]]:
            if position_of[token] >= 0:
                columns[size] = position_of[token]
                size += 1
        values[starts[row] : size] = max(size - starts[row], 1) ** -0.5
        if own[row] >= 0:
            columns[size], values[size] = own[row], 1
            size += 1
        starts[row + 1] = size
    return starts, columns[:size], values[:size]


@kernel
def gather(
    matrix: CsrArrays, rows: I32, hidden: Mask, first_id: int, positions: I32
) -> tuple[I64, I32, I32, F32, I32, I32, F32]:
    """The columns that some rows touch; and as CSR arrays, the rows in those columns, and their transpose.

    `positions` has -1 for each column, and is left so. Indices are unsigned, so numba need not test for negative ones.
    """
    all_starts, all_columns, all_values = matrix
    starts = np.zeros(len(rows) + 1, np.int32)
    for at, row in enumerate(rows):
        size = all_starts[row + 1] - all_starts[row] if row >= 0 else 0
        starts[at + 1] = starts[at] + size
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    size = np.uint64(0)
    for at, row in enumerate(rows):
        coming = max(rows[min(at + AHEAD, len(rows) - 1)], 0)
        for entry in range(all_starts[coming], all_starts[coming + 1] + 15, 16):
            prefetch(all_columns, entry)
            prefetch(all_values, entry)
        if row >= 0:
            limit = first_id if hidden[at] else len(positions)
            for entry in range(np.uint64(all_starts[row]), np.uint64(all_starts[row + 1])):
                columns[size], values[size] = all_columns[entry], all_values[entry]
                size += np.uint64(all_columns[entry] < limit)
        starts[at + 1] = size
    columns, values = columns[:size], values[:size]
    touched, ends, count = np.empty(len(columns) + 1, np.int64), np.zeros(len(columns) + 2, np.int32), 0
    for entry in range(size):
        column = np.uint32(columns[entry])
        known = positions[column]
        position = known if known >= 0 else count
        touched[np.uint64(count)], positions[column], columns[entry] = column, position, position
        count += known < 0
        ends[np.uint32(position + 2)] += 1
    for position in range(count):
        positions[np.uint64(touched[position])] = -1
        ends[position + 2] += ends[position + 1]
    by_column, their_values = np.empty_like(columns), np.empty_like(values)
    for at in range(len(rows)):
        for entry in range(np.uint64(starts[at]), np.uint64(starts[at + 1])):
            slot = np.uint32(columns[entry] + 1)
            place = np.uint32(ends[slot])
            by_column[place], their_values[place] = at, values[entry]
            ends[slot] += 1
    return touched[:count], starts, columns, values, ends[: count + 1], by_column, their_values
