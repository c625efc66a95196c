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

from jobrec.models.explain.evidence import COMMON, Evidence, repeats_of_names
from jobrec.models.explain.subjects import Subject
from jobrec.pipeline.data.entities import Items
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.places import remote_tokens
from jobrec.pipeline.data.vocabulary import Vocabulary, unprefixed
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.sparse import column_counts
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
NO_REASON = "a general suggestion"
# Two titles are alike if the cosine of their content words is above the first. A text that is below the second
# shares a word only by chance.
ALIKE, RELATED = 0.4, 0.15
# "People" are at least this many, and a job is popular if so many chose it in so many days.
SEVERAL, POPULAR_USERS, RECENT_DAYS = 2, 3, 14
CLOSE_KM = 50  # Two jobs this far apart are near each other.
# By event type: whether it is the user's own choice of a job.
IS_CHOICE = np.isin(np.arange(len(Event)), [Event.click, Event.bookmark, Event.apply])
_FLAG_VALUES = 8  # A category with more values is no flag.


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
    subjects: list[Subject]
    kinds: list[str]
    title_field: int
    employer_fields: list[int]  # One, or none.
    city_fields: list[int]
    place_fields: list[int]  # From the narrowest to the widest.
    jobs: Items  # All of them.
    terms: pa.Array  # Their names.

    @classmethod
    def of(
        cls, fold: Fold, vocabulary: Vocabulary, titles: pa.Array, verbs: list[str], history_in_reasons: bool
    ) -> Words:
        side, fields, roles = fold.jobs.side, vocabulary.fields["items"], vocabulary.roles("items")
        tokens, numbers = unprefixed(side.token_ids.ids), dict(zip(side.number_fields, side.numbers.T, strict=True))
        subjects, categories = [], [field.name for field in fields if field.kind == "category"]
        for position, field in enumerate(fields):
            values = set(tokens.take(np.flatnonzero(side.field_of == position)[:_FLAG_VALUES]).to_pylist())
            subjects.append(Subject.of(field, roles, field.name == vocabulary.title, values, numbers.get(field.name)))
            if field.name == roles.city and not field.region and roles.region in categories:
                # A model saved by an earlier version cannot tell a city from its namesake in another region.
                subjects[-1] = Subject(field.name, "silent")

        def named(name: str | None) -> list[int]:
            return [n for n, field in enumerate(fields) if field.name == name and subjects[n].style == "same"]

        widths = {roles.city: 0, roles.region: 2, roles.remote: 3, roles.country: 4}
        places = [n for n, own in enumerate(subjects) if own.is_place]
        return cls(
            texts=pa.concat_arrays([pa.array(["", *map(str, range(NEAR_KM + 1))]), titles, tokens]),
            verbs=verbs,
            history_in_reasons=history_in_reasons,
            subjects=subjects,
            kinds=[field.kind for field in fields],
            title_field=next((n for n, field in enumerate(fields) if field.name == vocabulary.title), -1),
            employer_fields=named(roles.employer),
            city_fields=named(roles.city),
            place_fields=sorted(places, key=lambda n: widths.get(fields[n].name, 1)),
            jobs=fold.jobs,
            terms=vocabulary.terms.ids,
        )

    @property
    def field_of(self) -> Array:
        """For each token of the jobs."""
        return self.jobs.side.field_of

    @property
    def titles(self) -> pa.Array:
        return self.texts[NEAR_KM + 2 : len(self.texts) - len(self.field_of)]

    @property
    def token_texts(self) -> pa.Array:
        return self.texts[len(self.texts) - len(self.field_of) :]

    @cached_property
    def name_fields(self) -> list[int]:
        return [n for n in self.employer_fields + self.place_fields if self.kinds[n] == "category"]

    @cached_property
    def value_fields(self) -> list[int]:
        """All whose values are compared whole, starting with those that a reader cares about most."""
        return self.place_fields + self.employer_fields + self.other_fields

    @cached_property
    def like_field(self) -> int:
        """The field by which two jobs are called alike: the title, or else the first with words. -1 for none."""
        wordy = (n for n, own in enumerate(self.subjects) if own.style == "words")
        return self.title_field if self.title_field >= 0 else next(wordy, -1)

    @cached_property
    def other_fields(self) -> list[int]:
        """The categories, numbers and flags that are neither the employer nor a place."""
        named = self.employer_fields + self.place_fields
        return [n for n, own in enumerate(self.subjects) if own.style not in ("words", "silent") and n not in named]

    @cached_property
    def evidence(self) -> Evidence:
        """For each token of the jobs."""
        tokens, texts = self.jobs.side.tokens, self.token_texts
        shares = np.maximum(column_counts(tokens), 1) / max(tokens.shape[0], 1)
        found = Evidence.of(texts, self.field_of, shares, self.subjects, self.kinds)
        is_word = np.array([kind == "text" for kind in self.kinds], bool)[self.field_of]
        repeats = repeats_of_names(tokens, texts, np.isin(self.field_of, self.name_fields), is_word)
        return found.without(repeats | (self.is_remote & np.isin(self.field_of, self.city_fields)))

    @cached_property
    def is_remote(self) -> Array:
        """For each token of the jobs."""
        return remote_tokens(self.jobs.side)

    @cached_property
    def is_mostly_remote(self) -> bool:
        return bool(np.count_nonzero(self.jobs.side.tokens @ self.is_remote) > COMMON * len(self.jobs))

    @cached_property
    def is_regional_city(self) -> Array:
        """For each term; see `regional_cities`."""
        return self.regional_cities(self.terms)

    def regional_cities(self, terms: pa.Array) -> Array:
        """Which of these terms' names are a city with its region.

        A profile with several has not said which it means, as "Manhattan" has not. No clause calls them the same.
        """
        spaces = "|".join(re.escape(self.jobs.side.fields[n]) for n in self.city_fields)
        return mask(pc.match_substring_regex(terms, f"^({spaces})=.+, "))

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
