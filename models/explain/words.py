"""The user's own words for jobs, tokens, columns and events, and how clauses are put together from them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.vocabulary import Vocabulary, unprefixed
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import F32, I32, Array
from jobrec.pipeline.numeric.sparse import CsrArrays
from jobrec.pipeline.schema.cells import mask, without_placeholders
from jobrec.pipeline.schema.columns import normalise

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


class Template(NamedTuple):
    """A clause, as the words before and after one of `Words.texts`. Most clauses take the blank text."""

    before: str
    after: str = ""


@dataclass(frozen=True)
class Words:
    texts: pa.Array  # A blank, the distances up to NEAR_KM, each job's title, and each of the jobs' tokens.
    verbs: list[str]  # By event type.
    history_in_reasons: bool  # Whether a candidate's reason may say what they did. A user's own list always may.
    # By field of the jobs.
    names: list[str]
    kinds: list[str]
    is_place: list[bool]
    title_field: int
    # By token of the jobs.
    field_of: I32
    term_of: I32
    idf: F32
    tokens: CsrArrays  # Of all jobs.

    @classmethod
    def of(
        cls, fold: Fold, vocabulary: Vocabulary, titles: pa.Array, verbs: list[str], history_in_reasons: bool
    ) -> Words:
        side, fields = fold.jobs.side, vocabulary.fields["items"]
        distances = pa.array(["", *map(str, range(NEAR_KM + 1))])
        return cls(
            texts=pa.concat_arrays([distances, titles, unprefixed(vocabulary.terms.ids.take(side.term_of))]),
            verbs=verbs,
            history_in_reasons=history_in_reasons,
            names=[field.name.removesuffix("_id").replace("_", " ") for field in fields],
            kinds=[field.kind for field in fields],
            is_place=[field.kind == "coordinates" or bool(re.search(PLACE_NAME, field.name)) for field in fields],
            title_field=next((n for n, field in enumerate(fields) if field.name == vocabulary.title), -1),
            field_of=side.field_of,
            term_of=side.term_of,
            idf=fold.job_idf,
            tokens=side.token_arrays,
        )

    @property
    def titles(self) -> pa.Array:
        return self.texts[NEAR_KM + 2 : len(self.texts) - len(self.field_of)]

    def are_wordy(self, fields: Array) -> Array:
        """Whether the tokens of these fields are words worth quoting. Field -1 is none."""
        return np.asarray(np.array([*(kind in WORDY for kind in self.kinds), False])[fields])

    def are_quotable(self, tokens: Array) -> Array:
        """Whether each token is a word that means something alone. In a list, as of skills, even "r" does."""
        return np.asarray(self._quotable[tokens])

    @cached_property
    def _quotable(self) -> Array:
        """For every token, and False at the end for token -1."""
        is_list, is_text = (
            np.array([own == kind for own in self.kinds], bool)[self.field_of] for kind in ("list", "text")
        )
        words = self.texts.take(self.token(np.flatnonzero(is_text)))
        is_text[is_text] = ~mask(pc.match_substring_regex(words, EMPTY_WORD))
        return np.append(is_list | is_text, False)

    def same(self, field: int) -> str:
        kind, name = self.kinds[field], self.names[field]
        return "same area" if kind == "coordinates" else f"{'similar' if kind == 'number' else 'same'} {name}"

    def distance(self, km: Array) -> Array:
        return np.asarray(1 + np.clip(np.round(km), 0, NEAR_KM), np.int64)

    def title(self, rows: Array) -> Array:
        return np.asarray(rows + NEAR_KM + 2)

    def token(self, tokens: Array) -> Array:
        return np.asarray(tokens + len(self.texts) - len(self.field_of))

    def render(self, templates: Sequence[Template], template: Array, text: Array) -> pa.Array:
        """For each entry, the template and the text at these positions, joined."""
        before, after = (pa.array(half, pa.string()) for half in zip(*templates, strict=True))
        return pc.binary_join_element_wise(before.take(template), self.texts.take(text), after.take(template), "")


def job_titles(ids: pa.Array, titles: pa.Array | None) -> pa.Array:
    """What reasons call each job. One whose title is missing or has no letters is named by its id."""
    plain = pc.binary_join_element_wise("job", ids, " ")
    if titles is None:
        return plain
    titles = pc.replace_substring_regex(without_placeholders(titles), r"[\s\p{Cc}]+", " ")
    cut = pc.binary_join_element_wise(pc.utf8_slice_codeunits(titles, 0, TITLE_LENGTH - 3), "...", "")
    titles = pc.if_else(pc.greater(pc.utf8_length(titles), TITLE_LENGTH), cut, titles)
    return pc.if_else(pc.match_substring_regex(titles, r"\pL").fill_null(False), titles, plain)


def event_verbs(events: Mapping[str, str]) -> list[str]:
    """By event type, from the setting data.events."""
    return [_verb(kind, events) for kind in Event]


def _verb(kind: Event, events: Mapping[str, str]) -> str:
    """The board's own name for an event, if there is just one and it fits "which you ...", as "shortlisted" does."""
    own = {normalise(theirs) for theirs, ours in events.items() if ours == kind.name}
    fits = len(own) == 1 and kind in (Event.click, Event.bookmark) and min(own).isalpha() and min(own).endswith("ed")
    return min(own) if fits else VERBS[kind]
