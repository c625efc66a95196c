"""The user's own words for jobs, tokens, columns and events, and how clauses are put together from them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.vocabulary import Vocabulary
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import F32, I32, I64, Array
from jobrec.pipeline.numeric.sparse import parts
from jobrec.pipeline.schema.cells import mask, without_placeholders
from jobrec.pipeline.schema.columns import normalise
from jobrec.pipeline.store import storable

VERBS = {
    Event.impression: "were shown",
    Event.click: "viewed",
    Event.bookmark: "saved",
    Event.apply: "applied to",
    Event.delete: "dismissed",
    Event.recruiter: "were approached for",
}
TITLE_LENGTH = 60
NEAR_KM = 100
WORDY = ("text", "list")
# Words of a title that mean nothing when quoted alone: single letters, numbers and function words.
EMPTY_WORD = (
    r"^(.|\PL*|a[nst]|and|are|be|by|for|from|i[ns]|jobs?|no|o[fnr]|our|the|to|us|we|with|your?"
    r"|als|bei|das|de[lrs]?|die|du|en|et|für|im|l[ae]s?|mit|oder|und)$"
)
PLACE_NAME = r"(^|_)(city|town|state|region|country|location|zip|postcode)(_|$)"


@storable
@dataclass(frozen=True)
class Words:
    """`texts` has a blank, the distances up to NEAR_KM, each job's title, and each of the jobs' tokens."""

    texts: pa.Array
    verbs: list[str]  # By event type.
    names: list[str]  # By field of the postings.
    kinds: list[str]
    locating: list[bool]
    title_field: int
    field_of: I32
    term_of: I32
    idf: F32
    token_starts: I64  # Of all jobs.
    tokens: I32

    @classmethod
    def of(
        cls, fold: Fold, vocabulary: Vocabulary, ids: pa.Array, titles: pa.Array | None, events: Mapping[str, str]
    ) -> Words:
        side, fields = fold.jobs.side, vocabulary.fields["items"]
        tokens = pc.replace_substring_regex(vocabulary.labels.take(side.term_of), "^[^=]*=", "")
        distances = pa.array(["", *map(str, range(NEAR_KM + 1))])
        return cls(
            pa.concat_arrays([distances, _titles(ids, titles), tokens]),
            [_verb(kind, events) for kind in Event],
            [field.name.removesuffix("_id").replace("_", " ") for field in fields],
            [field.kind for field in fields],
            [field.kind == "coordinates" or bool(re.search(PLACE_NAME, field.name)) for field in fields],
            next((n for n, field in enumerate(fields) if field.name == vocabulary.title), -1),
            side.field_of,
            side.term_of,
            fold.job_idf,
            *parts(side.tokens)[:2],
        )

    def are_wordy(self, fields: Array) -> Array:
        """Whether the tokens of these fields are words worth quoting. Field -1 is none."""
        return np.asarray(np.array([*(kind in WORDY for kind in self.kinds), False])[fields])

    def are_quotable(self, tokens: Array) -> Array:
        """Whether each token is a word that means something alone. In a list, as of skills, even "r" does."""
        distinct, places = np.unique(tokens, return_inverse=True)
        known = distinct[distinct >= 0]
        kinds = np.array(self.kinds, str)[self.field_of[known]]
        empty = mask(pc.match_substring_regex(self.texts.take(self.token(known)), EMPTY_WORD))
        quotable = np.zeros(len(distinct), bool)
        quotable[distinct >= 0] = (kinds == "list") | ((kinds == "text") & ~empty)
        return np.asarray(quotable[places])

    def same(self, field: int) -> str:
        kind, name = self.kinds[field], self.names[field]
        return "same area" if kind == "coordinates" else f"{'similar' if kind == 'number' else 'same'} {name}"

    def distance(self, km: Array) -> Array:
        return np.asarray(1 + np.clip(np.round(km), 0, NEAR_KM), np.int64)

    def title(self, rows: Array) -> Array:
        return np.asarray(rows + NEAR_KM + 2)

    def token(self, tokens: Array) -> Array:
        return np.asarray(tokens + len(self.texts) - len(self.field_of))

    def render(self, templates: list[str], template: Array, text: Array) -> pa.Array:
        """Each chosen template, with a text in the place of its NUL."""
        before, _, after = (
            pa.array(part, pa.string()) for part in zip(*(t.partition("\0") for t in templates), strict=True)
        )
        return pc.binary_join_element_wise(before.take(template), self.texts.take(text), after.take(template), "")


def _titles(ids: pa.Array, titles: pa.Array | None) -> pa.Array:
    """A job whose title is missing, or is all codes, goes by its id."""
    plain = pc.binary_join_element_wise("job", ids, " ")
    if titles is None:
        return plain
    titles = pc.replace_substring_regex(without_placeholders(titles), r"[\s\p{Cc}]+", " ")
    cut = pc.binary_join_element_wise(pc.utf8_slice_codeunits(titles, 0, TITLE_LENGTH - 3), "...", "")
    titles = pc.if_else(pc.greater(pc.utf8_length(titles), TITLE_LENGTH), cut, titles)
    return pc.if_else(pc.match_substring_regex(titles, r"\pL").fill_null(False), titles, plain)


def _verb(kind: Event, events: Mapping[str, str]) -> str:
    """The board's own name for an event, if there is just one and it fits "which you ...", as "shortlisted" does."""
    own = {normalise(theirs) for theirs, ours in events.items() if ours == kind.name}
    fits = len(own) == 1 and kind in (Event.click, Event.bookmark) and min(own).isalpha() and min(own).endswith("ed")
    return min(own) if fits else VERBS[kind]
