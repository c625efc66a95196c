"""Arrays, ids and token rows that take new rows in amortised constant time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jobrec.pipeline.data.ids import UNKNOWN, IdMap
from jobrec.pipeline.numeric.arrays import I32, I64, Array, Sparse

GROWTH = 1.25


def grown(array: Array, rows: int, blank: float = 0) -> Array:
    """The array itself if it has this many rows, or else a copy with spare ones."""
    if rows <= len(array):
        return array
    larger = np.full((int(rows * GROWTH) + 16, *array.shape[1:]), blank, array.dtype)
    larger[: len(array)] = array
    return larger


class GrowingIds:
    """The ids of an `IdMap`, which stays as it is, and later ones that are numbered on from its last row."""

    def __init__(self, known: IdMap) -> None:
        self.known = known
        self._later: list[str] = []
        self._row_of: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.known) + len(self._later)

    def row(self, name: str) -> int:
        return int(self.rows(pa.array([name], pa.string()))[0])

    def rows(self, ids: pa.Array | pa.ChunkedArray) -> I32:
        """The row of each id, or UNKNOWN."""
        rows = self.known.rows(ids)
        if self._later and (is_unknown := rows == UNKNOWN).any():
            rows[is_unknown] = [self._row_of.get(name, UNKNOWN) for name in ids.filter(is_unknown).to_pylist()]
        return rows

    def add(self, ids: pa.Array | pa.ChunkedArray) -> I32:
        """The row of each id. Unknown ones get the next rows."""
        rows = self.rows(ids)
        if (is_unknown := rows == UNKNOWN).any():
            names = ids.filter(is_unknown).to_pylist()
            for name in dict.fromkeys(names):
                self._row_of[name] = len(self)
                self._later.append(name)
            rows[is_unknown] = [self._row_of[name] for name in names]
        return rows

    def names(self, rows: Array) -> list[str]:
        known, later = self.known.ids, self._later
        return [known[row].as_py() if row < len(known) else later[row - len(known)] for row in rows.tolist()]


class TokenArrays(NamedTuple):
    """Row r is tokens[start[r] : end[r]]."""

    start: I64
    end: I64
    tokens: I32


class TokenRows:
    """A set of tokens for each row. The matrix that it starts from is never written to."""

    def __init__(self, matrix: Sparse) -> None:
        bounds = matrix.indptr.astype(np.int64)
        self.arrays = TokenArrays(bounds[:-1].copy(), bounds[1:].copy(), matrix.indices.astype(np.int32, copy=False))
        self._shared = self._used = len(matrix.indices)

    def reserve(self, count: int) -> None:
        start, end, tokens = self.arrays
        self.arrays = TokenArrays(grown(start, count), grown(end, count), tokens)

    def row(self, row: int) -> I32:
        start, end, tokens = self.arrays
        return tokens[start[row] : end[row]]

    def rows_with(self, token: int) -> I64:
        """This reads every row."""
        start, end, tokens = self.arrays
        found = np.flatnonzero(tokens == token)  # Some lie in stretches that no row uses any more.
        return np.flatnonzero(found.searchsorted(end) > found.searchsorted(start))

    def entries(self, rows: Array) -> tuple[I64, I32]:
        """Every token of these rows, with the position of its row among them."""
        start, end, tokens = self.arrays
        sizes = end[rows] - start[rows]
        owners = np.repeat(np.arange(len(rows)), sizes)
        return owners, tokens[np.arange(len(owners)) + (start[rows] - np.cumsum(sizes) + sizes)[owners]]

    def replace(self, rows: Array, owners: Array, tokens: Array) -> None:
        """Gives these rows new tokens, in the form that `entries` returns but in any order."""
        owners, tokens = np.divmod(distinct(owners.astype(np.int64) << 32 | tokens), 1 << 32)
        sizes, (start, end, _) = np.bincount(owners, minlength=len(rows)), self.arrays
        # In place where they fit, so that sending a row again and again takes no more memory.
        moves = (start[rows] < self._shared) | (sizes > end[rows] - start[rows])
        start[rows] = np.where(moves, self._used + np.cumsum(sizes * moves) - sizes, start[rows])
        end[rows], self._used = start[rows] + sizes, self._used + int(sizes[moves].sum())
        self.arrays = self.arrays._replace(tokens=grown(self.arrays.tokens, self._used))
        if len(tokens):
            self.arrays.tokens[np.arange(len(tokens)) + (end[rows] - np.cumsum(sizes))[owners]] = tokens


def distinct(values: Array) -> Array:
    """Sorted. `np.unique` hashes first, which takes several times as long on the few hundred values of a request."""
    values = np.sort(values)
    return values.compress(np.append(True, values[1:] != values[:-1])[: len(values)])
