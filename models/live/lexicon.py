"""The tokens and terms that live lists know. A company or a word that training never saw is added when it arrives."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jobrec.models.live.embeddings import LiveEmbeddings
from jobrec.models.live.growing import GrowingIds, TokenRows, grown
from jobrec.pipeline.data.cities import Gazetteer, completed
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.data.vectors import Vectors
from jobrec.pipeline.data.vocabulary import Found, Vocabulary, by_row, prefixed
from jobrec.pipeline.data.weights import FRAGMENT_WEIGHT, token_counts
from jobrec.pipeline.names import SIDES, SideName
from jobrec.pipeline.numeric.arrays import F32, I32, Array
from jobrec.pipeline.schema.fields import Field


class Tokenized(NamedTuple):
    table: pa.Table
    found: Found
    fragments: Found
    vectors: dict[str, Vectors]


class JobTokens(NamedTuple):
    """For each token of the jobs."""

    field_of: I32
    term_of: I32
    idf: F32
    fields: int


class Lexicon:
    """Tokens are numbered as the columns of `Features.all_tokens`, so they include the fragments of words."""

    def __init__(self, fold: Fold, vocabulary: Vocabulary) -> None:
        sides = {"users": fold.users.side, "items": fold.jobs.side}
        self.fields, self.terms = vocabulary.fields, GrowingIds(vocabulary.terms)
        self.cities = Gazetteer(vocabulary.cities.space, dict(vocabulary.cities.regions))
        self._vocabulary = replace(vocabulary, cities=self.cities)
        self.tokens = {side: GrowingIds(_all_token_ids(sides[side])) for side in SIDES}
        self.field_of = {side: sides[side].all_field_of.astype(np.int32) for side in SIDES}
        self.term_of = {side: sides[side].all_term_of.astype(np.int32) for side in SIDES}
        self.is_fragment = np.arange(len(self.tokens["items"])) >= len(fold.jobs.side.term_of)  # By token of the jobs.
        self.embeddings = LiveEmbeddings({side: sides[side].vectors for side in SIDES})
        # In a mean over the postings' fields, the title counts as much as all others, which often repeat the place.
        is_title = np.array([field.name == vocabulary.title for field in self.fields["items"]], bool)
        weights = np.where(is_title, max(len(is_title) - 1, 1), 1)
        self.field_weights = (weights / max(weights.sum(), 1)).astype(np.float32)
        self.weigh(fold)

    def weigh(self, fold: Fold) -> None:
        """Takes the IDF from the postings that the fold knows. A token that none of them has is as rare as can be."""
        counts, jobs = token_counts(fold), len(fold.known_jobs)
        term_counts = np.bincount(fold.jobs.side.all_term_of, counts, fold.jobs.side.term_count)
        self._rarest = float(np.log(jobs + 1) + 1)
        self.idf = (self._rarest - np.log1p(counts)).astype(np.float32)
        self.term_idf = np.maximum(self._rarest - np.log1p(term_counts), 1).astype(np.float32)
        if fragments := fold.jobs.side.fragments:
            self.idf[len(fold.jobs.side.term_of) :] *= FRAGMENT_WEIGHT
            self.term_idf[fragments.term_of] *= FRAGMENT_WEIGHT

    @property
    def job_tokens(self) -> JobTokens:
        return JobTokens(self.field_of["items"], self.term_of["items"], self.idf, len(self.fields["items"]))

    def field_weights_of(self, tokens: Array) -> Array:
        """As a column."""
        return np.asarray(self.field_weights[self.field_of["items"][tokens], None])

    def tokenize(self, side: SideName, table: pa.Table) -> Tokenized:
        """The slow part of taking in rows. This changes nothing."""
        found = self._tokens(side, table, self.fields[side])
        return Tokenized(table, found, self._vocabulary.fragments(side, found), self._vocabulary.vectors(table, side))

    def apply(self, side: SideName, rows: Array, given: Tokenized, users: TokenRows, jobs: TokenRows) -> None:
        """Gives these rows their new tokens and embeddings. The fields that were not given keep theirs."""
        own, fields = users if side == "users" else jobs, self.fields[side]
        old_owners, old = own.entries(rows)
        self.embeddings.update(side, rows, given.vectors)

        def present(field: str) -> dict[int, list[str]]:
            chosen = self.field_of[side][old] == [own.name for own in fields].index(field)
            return by_row(old_owners[chosen], self.tokens[side].names(old[chosen]))

        # A city's tokens depend on what the board holds by now.
        table = completed(given.table, fields, present)
        cities = [field for field in fields if field.region or field.space == self.cities.space]
        found = given.found | self._tokens(side, table, cities)
        words, fragments = self._number(side, found), self._number_fragments(side, given.fragments)
        kept = ~np.isin(self.field_of[side][old], list(found))
        owners = np.concatenate([old_owners[kept], words[0], fragments[0]])
        own.replace(rows, owners, np.concatenate([old[kept], words[1], fragments[1]]))
        for field in cities:
            if side == "items" and field.space == self.cities.space and field.name in table.column_names:
                for name, city in self.cities.add(table, field):
                    self._introduce(name, city, users)

    def _introduce(self, name: str, city: str, users: TokenRows) -> None:
        """The profiles that give only the name of a new city may mean it."""
        if "" in self.cities.regions[name]:  # Then a profile with another region has the bare name too.
            return
        for position, field in enumerate(self.fields["users"]):
            if field.space == self.cities.space and (bare := self.tokens["users"].row(f"{field.name}={name}")) >= 0:
                rows = users.rows_with(bare)
                owners, tokens = users.entries(rows)
                added = self._number("users", {position: (np.arange(len(rows)), pa.repeat(city, len(rows)))})
                users.replace(rows, np.concatenate([owners, added[0]]), np.concatenate([tokens, added[1]]))

    def _number_fragments(self, side: SideName, found: Found) -> tuple[Array, Array]:
        first_token, first_term = len(self.tokens["items"]), len(self.terms)
        numbered = self._number(side, found)
        self.is_fragment[first_token : len(self.tokens["items"])] = True
        self.idf[first_token : len(self.tokens["items"])] *= FRAGMENT_WEIGHT
        self.term_idf[first_term : len(self.terms)] *= FRAGMENT_WEIGHT
        return numbered

    def _number(self, side: SideName, found: Found) -> tuple[Array, Array]:
        """The rows and the numbers of the tokens."""
        rows, numbers, ids = [np.zeros(0, np.int64)], [np.zeros(0, np.int32)], self.tokens[side]
        for position, (found_in, tokens) in found.items():
            field, first_new = self.fields[side][position], len(ids)
            own = ids.add(prefixed(field.name, tokens))
            if (is_new := own >= first_new).any():
                self.field_of[side], self.term_of[side] = (
                    grown(each[side], len(ids)) for each in (self.field_of, self.term_of)
                )
                self.field_of[side][own[is_new]] = position
                self.term_of[side][own[is_new]] = self.terms.add(prefixed(field.space, tokens.filter(is_new)))
            rows.append(found_in)
            numbers.append(own)
        self.idf = grown(self.idf, len(self.tokens["items"]), self._rarest)
        self.is_fragment = grown(self.is_fragment, len(self.tokens["items"]))
        self.term_idf = grown(self.term_idf, len(self.terms), self._rarest)
        return np.concatenate(rows), np.concatenate(numbers)

    def _tokens(self, side: SideName, table: pa.Table, wanted: list[Field]) -> Found:
        given = set(table.column_names)
        return {
            position: self._vocabulary.tokens(table, side, field)
            for position, field in enumerate(self.fields[side])
            if field in wanted and given.issuperset(field.columns)
        }

    def word(self, token: int) -> str:
        """A token of the jobs, without its field's name."""
        return self.tokens["items"].names(np.array([token]))[0].partition("=")[2]


def _all_token_ids(side: Features) -> IdMap:
    if side.fragments is None:
        return side.token_ids
    return IdMap.of(pa.concat_arrays([side.token_ids.ids, side.fragments.token_ids.ids]))
