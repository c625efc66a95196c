"""Why two jobs are similar, for the saved model and for live lists."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.models.explain.evidence import Evidence
from jobrec.models.explain.words import ALIKE, NO_REASON, SEVERAL, Words
from jobrec.pipeline.numeric.arrays import Array

# For some pairs of jobs, the tokens of one job of each: the pair's position, and the token.
Entries = tuple[Array, Array]
# With this score and no token in common, two jobs are alike in parts of their words, or in their embeddings.
CLOSE = 0.1


class Tokens(NamedTuple):
    field_of: Array
    evidence: Evidence
    texts: Callable[[Array], pa.Array]


def reasons(
    words: Words, about: Tokens, one: Entries, other: Entries, people: Array, same_title: Array, scores: Array
) -> pa.Array:
    """What the words share, then the employer, the place and the rest. `people` counts those who chose both jobs."""
    size, (content, telling, quotable) = len(people), about.evidence
    keys = [pairs.astype(np.int64) * len(content) + tokens for pairs, tokens in (one, other)]
    is_shared = np.isin(keys[0], keys[1])
    pairs, tokens = one[0][is_shared], one[1][is_shared]
    fields = about.field_of[tokens]

    def in_title(pairs: Array, tokens: Array) -> Array:
        return np.bincount(pairs, content[tokens] * (about.field_of[tokens] == words.like_field), size)

    def heaviest(weights: Array) -> Array:
        """For each pair, its shared token with the largest positive weight, or -1."""
        found, order = np.full(size, -1), np.flatnonzero(weights > 0)
        order = order[np.lexsort((-weights[order], pairs[order]))]
        owners, first = np.unique(pairs[order], return_index=True)
        found[owners] = tokens[order[first]]
        return found

    def where(true: Array, clause: str | pa.Array) -> pa.Array:
        return pc.if_else(true, clause, pa.scalar(None, pa.string()))

    def equal(chosen: list[int]) -> pa.Array:
        """The clause of the first of these fields in which the two are equal."""
        if not chosen:
            return pa.nulls(size, pa.string())
        preference = np.zeros(len(words.subjects))
        preference[chosen] = np.arange(len(chosen), 0, -1)
        token = heaviest((telling[tokens] > 0) * preference[fields])
        clauses = pa.array([own.shared("both") for own in words.subjects] + [None], pa.string())
        return clauses.take(np.where(token >= 0, about.field_of[token], len(words.subjects)))

    are_alike = in_title(pairs, tokens) > ALIKE * np.sqrt(in_title(*one) * in_title(*other))
    word = heaviest(quotable[tokens] * np.where(fields == words.title_field, 2, 1))
    quotes = about.texts(word[word >= 0]).take(pa.array(np.cumsum(word >= 0) - 1, mask=word < 0))
    alike = f"similar {words.subjects[words.like_field].name}" if words.like_field >= 0 else ""
    mention = pc.binary_join_element_wise("both mention '", quotes, "'", "")
    clauses = [
        pc.coalesce(where(same_title, "same title"), where(are_alike, alike), mention),
        equal(words.employer_fields),
        equal(words.place_fields),
        where(people >= SEVERAL, "chosen by the same people"),
        equal(words.other_fields),
    ]
    is_close = (scores >= CLOSE) & (np.bincount(pairs, minlength=size) == 0)
    return pc.coalesce(
        _first_two(clauses),
        where(people > 0, "someone chose both"),
        where(is_close, "close in wording or meaning"),
        NO_REASON,
    )


def _first_two(clauses: Sequence[pa.Array]) -> pa.Array:
    """Null where there is none."""
    first = second = pa.nulls(len(clauses[0]), pa.string())
    for clause in reversed(clauses):
        first, second = pc.coalesce(clause, first), pc.if_else(clause.is_valid(), first, second)
    return pc.coalesce(pc.binary_join_element_wise(first, second, "; "), first)
