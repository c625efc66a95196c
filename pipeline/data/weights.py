"""What each of the jobs' words and fragments weighs in a fold. The arrays follow the columns of `all_tokens`."""

import numpy as np

from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.sparse import column_counts

# A fragment's weight, against a word's that is as rare.
FRAGMENT_WEIGHT = 0.45
# Fragments about double the squared length of a field's vector. This gives it back its share beside other fields.
SUBWORD_FIELD_WEIGHT = 0.7
# A word has about this many fragments, so a search allows each only this part of a word's postings.
FRAGMENTS_PER_WORD = 5


def token_counts(fold: Fold) -> Array:
    """Among the postings that the fold knows."""
    if (fragments := fold.jobs.side.fragments) is None:
        return fold.job_token_counts
    return np.concatenate([fold.job_token_counts, column_counts(fragments.tokens[fold.known_jobs])])


def _scales(side: Features) -> Array:
    if side.fragments is None:
        return np.ones(len(side.field_of), np.float32)
    of_words = np.where(np.isin(side.field_of, side.fragments.field_of), SUBWORD_FIELD_WEIGHT, 1)
    of_fragments = np.full(len(side.fragments.field_of), SUBWORD_FIELD_WEIGHT * FRAGMENT_WEIGHT)
    return np.concatenate([of_words, of_fragments], dtype=np.float32)


def token_weights(fold: Fold, counts: Array) -> Array:
    """The scaled IDF; zero for a token that no known posting has."""
    idf = (counts > 0) * np.log((len(fold.known_jobs) + 1) / np.maximum(counts, 1))
    return np.asarray(idf * _scales(fold.jobs.side), np.float32)


def are_searchable(counts: Array, first_fragment: int, max_postings: int) -> Array:
    is_fragment = np.arange(len(counts)) >= first_fragment
    return np.asarray(counts * np.where(is_fragment, FRAGMENTS_PER_WORD, 1) <= max_postings)
