"""The FM's input rows: a user's or job's tokens, and its id."""

import numpy as np
import scipy.sparse as sp

from jobrec.pipeline.arrays import Array, Sparse, column_counts, from_pairs, scaled
from jobrec.pipeline.fold import Cohort

MIN_ROWS_PER_TOKEN = 2


def vocabulary(known: Cohort, with_tokens: bool = True) -> Array:
    """The features that get a vector, as sorted keys: token columns, then ids after the last column."""
    tokens = np.flatnonzero((column_counts(known.features.tokens) >= MIN_ROWS_PER_TOKEN) & with_tokens)
    return np.concatenate([tokens, known.side.tokens.shape[1] + known.rows[known.events.totals() > 0].astype(np.int64)])


def design(cohort: Cohort, keys: Array) -> Sparse:
    """Rows x keys. The tokens of a row have unit length together; its id, if it has one, is 1 and comes last."""
    width = cohort.side.tokens.shape[1]
    token_keys, ids = keys[keys < width], keys[keys >= width] - width
    tokens = cohort.features.tokens[:, token_keys]
    tokens = scaled(tokens, rows=np.maximum(np.diff(tokens.indptr), 1) ** -0.5)
    warm = np.flatnonzero(np.isin(cohort.rows, ids))
    own = from_pairs(warm, np.searchsorted(ids, cohort.rows[warm]), (len(cohort), len(ids)))
    return sp.hstack([tokens, own], format="csr")
