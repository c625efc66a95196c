"""The encoded features of all users, or of all jobs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import from_parts
from jobrec.pipeline.store import storable


@storable
@dataclass(frozen=True)
class Features:
    """One side's features. A column of `tokens` is a token of one field."""

    tokens: Sparse
    fields: list[str]
    field_of: Array  # For each column, its place in `fields`.
    term_of: Array  # For each column, its term: equal terms match across fields and sides.
    code_of: Array  # For each column, its token if that is a small whole number, else -1.
    terms: int
    numbers: Array  # Rows x numeric fields, NaN where missing.
    places: Array  # Rows x (latitude, longitude), NaN where missing.

    def take(self, rows: Array) -> "Features":
        return replace(self, tokens=self.tokens[rows], numbers=self.numbers[rows], places=self.places[rows])

    @cached_property
    def column_keys(self) -> tuple[Array, Array]:
        """Field x terms + term for each column, then one key above all; and the order that sorts them."""
        keys = np.append(self.field_of.astype(np.int64) * self.terms + self.term_of, len(self.fields) * self.terms)
        return keys, np.argsort(keys)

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
        """Move a matrix from this side's columns to the terms that both sides share."""
        moved = from_parts(tokens.indptr, self.term_of[tokens.indices], tokens.data.copy(), self.terms)
        moved.sum_duplicates()
        return moved
