"""The FM's input rows: a user's or job's tokens, and its id."""

from __future__ import annotations

import numpy as np

from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.numeric.arrays import F32, I32, I64, Array, Sparse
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
