"""The clauses of live reasons. Each is given only if the board bears it out."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from jobrec.models.explain.words import EMPTY_WORD, WORDY, Words
from jobrec.models.live.board import Board
from jobrec.models.live.features import field_cosines
from jobrec.models.live.interests import token_weights
from jobrec.pipeline.numeric.arrays import I64, Array

# Texts with a lower cosine share too little to be called alike.
ALIKE, SAME = 0.4, 0.99
_EMPTY_WORD = re.compile(EMPTY_WORD.replace(r"\PL", r"[\W\d_]"))
_COMPARED_AT_ONCE = 16


@dataclass
class Wording:
    board: Board
    words: Words
    titles: dict[int, str] = field(default_factory=dict)  # Of the postings that were added or renamed.

    def __post_init__(self) -> None:
        self._quotes: dict[int, str | None] = {}
        self._saved_titles = self.words.titles
        self.is_wordy = np.array([kind in WORDY for kind in self.words.kinds], bool)
        self.is_wordy[self.words.title_field : self.words.title_field + 1] = True

    def title(self, job: int) -> str:
        if job in self.titles or job >= len(self._saved_titles):
            return self.titles.get(job) or f"job {self.board.jobs.ids.names(np.array([job]))[0]}"
        return str(self._saved_titles[job].as_py())

    def cosines(self, jobs: I64, others: I64) -> Array:
        """Others x jobs x fields."""
        found = []
        for first in range(0, max(len(jobs), 1), _COMPARED_AT_ONCE):
            some = jobs[first : first + _COMPARED_AT_ONCE]
            tokens = token_weights(self.board, some, np.eye(len(some), dtype=np.float32))
            found.append(field_cosines(self.board, tokens, len(some), others))
        return np.concatenate(found, axis=1)

    def rarest_shared(self, job: int, terms: set[int], only: int | None = None) -> tuple[int, str | None] | None:
        """The field of the job's rarest token that is among these terms, and the token if it is a word to quote.

        With `only`, no other field is looked at.
        """
        lexicon, tokens = self.board.lexicon, self.board.jobs.tokens.row(job)
        shared = [
            token
            for token, term in zip(tokens, lexicon.term_of["items"][tokens].tolist(), strict=True)
            if term in terms
        ]
        for token in sorted(shared, key=lambda own: -lexicon.idf[own]):
            position = int(lexicon.field_of["items"][token])
            if only not in (None, position):
                continue
            if (kind := self.words.kinds[position]) not in WORDY:
                return position, None
            if token not in self._quotes:
                text = lexicon.word(token)
                self._quotes[token] = text if kind == "list" or not _EMPTY_WORD.search(text) else None
            if word := self._quotes[token]:
                return position, word
        return None

    def same_as(self, position: int) -> str:
        return self.words.same(position) + (" to" if self.words.kinds[position] == "number" else " as")

    def profile(self, job: int, terms: set[int], whose: str) -> str | None:
        if (shared := self.rarest_shared(job, terms)) is None:
            return None
        position, word = shared
        return f"{whose} profile mentions '{word}'" if word else f"{self.same_as(position)} {whose} profile"
