"""Small operations on CSR matrices."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jobrec.pipeline.numeric.arrays import F32, I32, I64, Array, Sparse
from jobrec.pipeline.numeric.store import storable


@storable
class CsrArrays(NamedTuple):
    """A sparse matrix as kernels take it."""

    starts: I64
    columns: I32
    values: F32


def csr_arrays(matrix: Sparse) -> CsrArrays:
    return CsrArrays(
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


def from_parts(starts: Array, columns: Array, values: Array, width: int) -> Sparse:
    # SciPy widens the columns to 64 bits unless the row starts are 32 bits too.
    narrow = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    return Sparse((values, columns, narrow), shape=(len(starts) - 1, width))


def from_pairs(rows: Array, columns: Array, shape: tuple[int, int], values: Array | None = None) -> Sparse:
    """Repeated pairs are summed."""
    weights = np.ones(len(rows), np.float32) if values is None else values.astype(np.float32)
    return Sparse((weights, (rows.astype(np.int32), columns.astype(np.int32))), shape=shape)


def entry_rows(matrix: Sparse) -> I32:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def scaled(matrix: Sparse, rows: Array | None = None, columns: Array | None = None) -> Sparse:
    """A copy with rows and columns multiplied, and without the entries that become zero."""
    result = matrix.astype(np.float32)
    if rows is not None:
        result.data *= np.repeat(rows, np.diff(result.indptr))
    if columns is not None:
        result.data *= columns[result.indices]
    result.eliminate_zeros()
    return result


def norms(matrix: Sparse) -> F32:
    return np.asarray(np.sqrt(matrix.power(2).sum(axis=1)), np.float32)


def unit_rows(matrix: Sparse) -> Sparse:
    return scaled(matrix, rows=1 / np.maximum(norms(matrix), 1e-12))


def column_counts(matrix: Sparse) -> I64:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def lookup(matrix: Sparse, rows: Array, columns: Array) -> Array:
    """The values at the given pairs, zero where none is stored."""
    return np.asarray(matrix[rows, columns]) if len(rows) else np.zeros(0, matrix.dtype)
