"""Embeddings of rows, from a text model or from a column of vectors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from jobrec.pipeline.numeric.arrays import I32, Array, F32x2
from jobrec.pipeline.numeric.store import storable

TEXT_SPACE = "text model"
# In similar jobs, the embeddings' share of the match in content. The words have the rest.
EMBEDDING_SHARE = 0.6


@storable
@dataclass(frozen=True)
class Embedded:
    """A column that gives each row a vector. Those in one `space` can be compared, also across sides."""

    name: str
    space: str
    width: int
    weight: float  # In the sum over a row's columns.


@storable
@dataclass(frozen=True)
class Vectors:
    """One column's. Equal texts share a row of the table."""

    column: Embedded
    codes: I32  # Each row's row of the table.
    table: Array  # Unit vectors in 16 bits, after a row of zeros for blank cells.

    @classmethod
    def of(cls, column: Embedded, positions: pa.Array | pa.ChunkedArray, distinct: list[Array]) -> Vectors:
        """`positions` count through the blocks of `distinct`, and are null for a blank."""
        table = np.concatenate([np.zeros((1, column.width), np.float16), *distinct], dtype=np.float16)
        return cls(column, positions.fill_null(-1).to_numpy().astype(np.int32) + 1, table)

    def take(self, rows: Array | slice) -> Vectors:
        return replace(self, codes=self.codes[rows])

    def values(self, rows: Array | slice = slice(None)) -> Array:
        return np.asarray(self.table[self.codes[rows]])

    def where(self, chosen: Array, other: Vectors) -> Vectors:
        """Its own in the chosen rows, and the other's in the rest."""
        values = np.where(chosen[:, None], self.values(), other.values())
        return Vectors.of(self.column, pa.array(np.arange(len(values))), [values])


def spaces_of(vectors: Mapping[str, Vectors]) -> dict[str, int]:
    """The width of each space."""
    return {own.column.space: own.column.width for own in vectors.values()}


def combined(values: Mapping[Embedded, Array], spaces: Mapping[str, int], rows: int) -> F32x2:
    """One unit vector for each row, or zeros: the spaces side by side, each with the sum of its columns."""
    parts = [np.zeros((rows, width), np.float32) for width in spaces.values()]
    for space, total in zip(spaces, parts, strict=True):
        for column in (column for column in values if column.space == space):
            total += np.float32(column.weight) * values[column]
    if len(parts) == 1:
        return unit_length(parts[0])
    return unit_length(np.hstack([np.zeros((rows, 0), np.float32), *map(unit_length, parts)]))


def unit_length(vectors: Array) -> F32x2:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.asarray(vectors / np.maximum(lengths, 1e-12)[:, None], np.float32)
