"""The FM's input rows: a user's or job's tokens, and its id."""

import numpy as np

from jobrec.pipeline.arrays import Array, Sparse, column_counts, entry_rows, from_pairs
from jobrec.pipeline.fold import NEW, Cohort

MIN_ROWS_PER_TOKEN = 2


def vocabulary(known: Cohort, with_tokens: bool = True) -> Array:
    """The features that get a vector, as sorted keys: token columns, then ids after the last column."""
    tokens = np.flatnonzero((column_counts(known.features.tokens) >= MIN_ROWS_PER_TOKEN) & with_tokens)
    return np.concatenate([tokens, known.side.tokens.shape[1] + known.rows[known.events.totals() > 0].astype(np.int64)])


def design(cohort: Cohort, keys: Array) -> Sparse:
    """Rows x keys. The tokens of a row have unit length together; its id, if it has one, is 1 and comes last."""
    width, tokens = cohort.side.tokens.shape[1], cohort.features.tokens
    places = _places(keys, tokens.indices.astype(np.int64), tokens.indices < width)
    rows, own = entry_rows(tokens)[places >= 0], _places(keys, width + cohort.rows.astype(np.int64), cohort.rows != NEW)
    warm, lengths = np.flatnonzero(own >= 0), np.maximum(np.bincount(rows, minlength=len(cohort)), 1) ** -0.5
    columns, values = np.append(places[places >= 0], own[warm]), np.append(lengths[rows], np.ones(len(warm)))
    return from_pairs(np.append(rows, warm), columns, (len(cohort), len(keys)), values)


def _places(keys: Array, wanted: Array, usable: Array) -> Array:
    """Where each usable one is among the keys, or -1."""
    places = np.searchsorted(keys, wanted)
    found = usable & (places < len(keys))
    found[found] = keys[places[found]] == wanted[found]
    return np.where(found, places, -1)
