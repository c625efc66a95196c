"""The encoded features of all users, or of all jobs."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.data.vectors import Vectors, combined, spaces_of
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import CsrArrays, csr_arrays, from_parts
from jobrec.pipeline.numeric.store import storable


@storable
@dataclass(frozen=True)
class Features:
    """A token is one value of one field, such as "title=nurse". A term is what tokens of different fields or sides
    have in common: a profile's "skills=sql" and a posting's "title=sql" are the same term.
    """

    tokens: Sparse  # Rows x tokens, 1 where a row has the token.
    token_ids: IdMap  # The name of each column of `tokens`.
    fields: list[str]
    field_of: Array  # For each token, its position in `fields`.
    term_of: Array  # For each token, its term's number.
    term_count: int
    number_fields: list[str]
    numbers: Array  # Rows x number_fields, NaN where missing.
    places: Array  # Rows x (latitude, longitude), NaN where missing.
    # The character n-grams of the short texts' words. Only matching by content reads them, through `all_tokens`.
    fragments: "Features | None" = None
    vectors: dict[str, Vectors] = dataclasses.field(default_factory=dict)  # By column, for those that have embeddings.

    @classmethod
    def of_tokens(
        cls, tokens: Sparse, token_ids: IdMap, fields: list[str], field_of: Array, term_of: Array, term_count: int
    ) -> "Features":
        """With no numbers or places."""
        nothing = np.zeros((tokens.shape[0], 0), np.float32)
        return cls(tokens, token_ids, fields, field_of, term_of, term_count, [], nothing, nothing)

    def take(self, rows: Array | slice) -> "Features":
        return replace(
            self,
            tokens=self.tokens[rows],
            numbers=self.numbers[rows],
            places=self.places[rows],
            fragments=self.fragments and self.fragments.take(rows),
            vectors={name: own.take(rows) for name, own in self.vectors.items()},
        )

    def embeddings(self, rows: Array, spaces: Mapping[str, int] | None = None) -> Array:
        """A unit vector for each of these rows, or zeros. Users are compared with jobs in the jobs' `spaces`."""
        values = {own.column: own.values(rows) for own in self.vectors.values()}
        return combined(values, spaces_of(self.vectors) if spaces is None else spaces, len(rows))

    @property
    def all_tokens(self) -> Sparse:
        """The columns of `tokens`, and then those of the fragments."""
        return sp.hstack([self.tokens, self.fragments.tokens], format="csr") if self.fragments else self.tokens

    @property
    def all_field_of(self) -> Array:
        return np.concatenate([self.field_of, self.fragments.field_of]) if self.fragments else self.field_of

    @property
    def all_term_of(self) -> Array:
        return np.concatenate([self.term_of, self.fragments.term_of]) if self.fragments else self.term_of

    @cached_property
    def token_arrays(self) -> CsrArrays:
        return csr_arrays(self.tokens)

    def columns_of(self, fields: list[str] | None) -> Array:
        """Which columns belong to these fields; with None, all."""
        return np.array([fields is None or name in fields for name in self.fields], bool)[self.field_of]

    def in_field(self, field: str) -> Array:
        """Which entries of `tokens` belong to a field."""
        return np.asarray(
            self.field_of[self.tokens.indices] == (self.fields.index(field) if field in self.fields else -1)
        )

    def tokens_of(self, field: str) -> Sparse:
        """The tokens of one field, in their columns."""
        tokens = self.tokens.copy()
        tokens.data *= self.in_field(field)
        tokens.eliminate_zeros()
        return tokens

    def by_term(self, tokens: Sparse) -> Sparse:
        """Move a matrix from the columns of `tokens` or `all_tokens` to the terms that both sides share."""
        term_of = self.all_term_of if tokens.shape[1] > len(self.term_of) else self.term_of
        moved = from_parts(tokens.indptr, term_of[tokens.indices], tokens.data.copy(), self.term_count)
        moved.sum_duplicates()
        return moved


def unit_vectors(degrees: Array) -> Array:
    """Points on the unit sphere, from rows of (latitude, longitude)."""
    latitude, longitude = np.radians(degrees.astype(np.float64)).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
