"""Profiles and postings read by column name, as XING's two baselines read them."""

import numpy as np

from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows


def missing_roles(fold: Fold) -> str | None:
    present = "jobroles" in fold.users.side.fields and "title" in fold.jobs.side.fields
    return None if present else "no jobroles and title columns"


def terms(features: Features, field: str) -> Sparse:
    """Rows x terms: those in one field."""
    return features.by_term(features.tokens_of(field))


def category(features: Features, field: str) -> Array:
    """Each row's term in a field of single values; -1 where it is unknown."""
    tokens, values = features.tokens, np.full(features.tokens.shape[0], -1, np.int32)
    own = features.in_field(field)
    values[entry_rows(tokens)[own]] = features.term_of[tokens.indices[own]]
    return values
