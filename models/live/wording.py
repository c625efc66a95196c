"""What live reasons know of the board's words. It grows with the board."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from jobrec.models.explain import similar
from jobrec.models.explain.evidence import Evidence
from jobrec.models.explain.words import Words
from jobrec.models.live.board import Board
from jobrec.models.live.growing import grown
from jobrec.pipeline.numeric.arrays import I64, Array


@dataclass
class Wording:
    board: Board
    words: Words
    titles: dict[int, str] = field(default_factory=dict)  # Of the postings that were added or renamed.

    def __post_init__(self) -> None:
        self._saved_titles, self._judged = self.words.titles, len(self.board.lexicon.tokens["items"].known)
        self._cities, self._terms_read = (
            set(np.flatnonzero(self.words.is_regional_city).tolist()),
            len(self.words.terms),
        )
        # The fragments of words follow the tokens, and count for nothing.
        self._evidence = Evidence(*(np.pad(own, (0, self._judged - len(own))) for own in self.words.evidence))

    def title(self, job: int) -> str:
        if job in self.titles or job >= len(self._saved_titles):
            return self.titles.get(job) or f"job {self.board.jobs.ids.names(np.array([job]))[0]}"
        return str(self._saved_titles[job].as_py())

    @property
    def evidence(self) -> Evidence:
        """For each token of the jobs, with those that arrived since it was last read."""
        lexicon = self.board.lexicon
        if len(new := np.arange(self._judged, len(lexicon.tokens["items"]))):
            self._judged += len(new)
            self._evidence = Evidence(*(grown(own, self._judged) for own in self._evidence))
            new = new[~lexicon.is_fragment[new]]
            for weights, added in zip(self._evidence, self._judge(new), strict=True):
                weights[new] = added
        return self._evidence

    def entries(self, jobs: I64) -> similar.Entries:
        """The tokens of these jobs that a reason may rest on, each with its job's position."""
        owners, tokens = self.board.jobs.tokens.entries(jobs)
        kept = self.evidence.content[tokens] > 0
        return owners[kept], tokens[kept]

    def similar(self, job: int, others: I64, people: Array, scores: Array) -> list[str]:
        """Why each of the others is like this job. `people` counts those who chose both."""
        own, theirs = self.entries(np.full(len(others), job)), self.entries(others)
        about = similar.Tokens(self.board.lexicon.field_of["items"], self.evidence, self._texts)
        title = self.title(job).casefold()
        is_same = np.array([self.title(other).casefold() == title for other in others.tolist()], bool)
        is_whole = not title.endswith("...")
        return list(similar.reasons(self.words, about, own, theirs, people, is_same & is_whole, scores).to_pylist())

    def profile(self, job: int, terms: set[int], whose: str) -> dict[str, str]:
        """What the job shares with a profile's terms, by topic, the most telling first."""
        lexicon, words, (_, telling, quotable) = self.board.lexicon, self.words, self.evidence
        tokens = self.board.jobs.tokens.row(job)
        tokens = tokens[telling[tokens] > 0]
        shared = tokens[[term in terms for term in lexicon.term_of["items"][tokens].tolist()]]
        fields, found = set(lexicon.field_of["items"][shared].tolist()), {}
        if quotable[shared].any():
            found["profile"] = f"{whose} profile mentions '{lexicon.word(shared[quotable[shared].argmax()])}'"
        elif any(words.subjects[own].style == "words" for own in fields):
            found["profile"] = f"shares keywords with {whose} profile"
        if fields.intersection(words.city_fields) and len(terms & self._regional_cities()) > 1:
            fields.difference_update(words.city_fields)
        for position in words.value_fields:
            if position in fields and words.kinds[position] != "coordinates":
                found.setdefault(self.topic(position), words.subjects[position].as_profile(whose))
        return found

    def topic(self, position: int) -> str:
        subject = self.words.subjects[position]
        return "place" if subject.is_place else f"field {subject.name}"

    def _regional_cities(self) -> set[int]:
        """The terms that are a city with its region."""
        terms = self.board.lexicon.terms
        if len(new := np.arange(self._terms_read, len(terms))):
            self._cities.update(new[self.words.regional_cities(pa.array(terms.names(new)))].tolist())
            self._terms_read = len(terms)
        return self._cities

    def _texts(self, tokens: Array) -> pa.Array:
        return pa.array([self.board.lexicon.word(token) for token in tokens.tolist()], pa.string())

    def _judge(self, tokens: Array) -> Evidence:
        """Of new tokens, each as if one posting had it. No statistics show yet which words only repeat a name."""
        words, texts, fields = self.words, self._texts(tokens), self.board.lexicon.field_of["items"][tokens]
        self._names.update(_words_of(texts.filter(np.isin(fields, words.name_fields))))
        is_name = [
            words.kinds[n] == "text" and text in self._names for n, text in zip(fields, texts.to_pylist(), strict=True)
        ]
        shares = np.full(len(tokens), 1 / max(len(words.jobs), 2))
        return Evidence.of(texts, fields, shares, words.subjects, words.kinds).without(np.array(is_name, bool))

    @cached_property
    def _names(self) -> set[str]:
        """The words of the places and the employers."""
        return _words_of(self.words.token_texts.filter(np.isin(self.words.field_of, self.words.name_fields)))


def _words_of(texts: pa.Array) -> set[str]:
    return set(re.findall(r"\w+", " ".join(texts.to_pylist())))
