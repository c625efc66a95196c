"""Array types, and the decorator that compiles a kernel for exactly those types."""

import inspect
import threading
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import scipy.sparse as sp
from numba.core.serialize import ReduceMixin
from numpy.typing import NDArray

Array = NDArray[Any]
Sparse: TypeAlias = sp.csr_array

# In a kernel's signature these mean C-contiguous arrays: the suffix 2 for two dimensions, else one.
I8 = NDArray[np.int8]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
F32 = NDArray[np.float32]
F64 = NDArray[np.float64]
I32x2 = NDArray[np.int32]
F32x2 = NDArray[np.float32]
F64x2 = NDArray[np.float64]

_NUMBA_TYPES = {
    "int": numba.int64,
    "float": numba.float64,
    "I8": numba.int8[::1],
    "I32": numba.int32[::1],
    "I64": numba.int64[::1],
    "F32": numba.float32[::1],
    "F64": numba.float64[::1],
    "I32x2": numba.int32[:, ::1],
    "F32x2": numba.float32[:, ::1],
    "F64x2": numba.float64[:, ::1],
}
_THREAD = threading.local()
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile at import for the annotated types, once per install. The module must postpone its annotations.

    Kernels release the GIL and never use numba's own thread pool, which would not survive a fork.
    """
    signature = tuple(_NUMBA_TYPES[p.annotation] for p in inspect.signature(function).parameters.values())
    # numba's cache watches the kernel's own file alone, so its name carries a checksum of those it takes pieces from.
    sources = sorted(_borrowed_files(function))
    function.__qualname__ += f"_{zlib.crc32(b''.join(Path(source).read_bytes() for source in sources))}"
    compiler = partial(numba.njit, signature, nogil=True, error_model="numpy")
    try:
        return cast(Function, compiler(cache=True)(function))
    except (RuntimeError, OSError):  # numba has no folder to write to, so every process compiles for itself.
        return cast(Function, compiler()(function))


def _borrowed_files(function: Callable[..., Any]) -> set[str]:
    """The other files whose compiled pieces a function's module imports, at any remove."""
    pieces = (piece.__wrapped__ for piece in function.__globals__.values() if isinstance(piece, ReduceMixin))
    others = {inspect.getfile(piece): piece for piece in pieces if piece.__globals__ is not function.__globals__}
    return set(others).union(*map(_borrowed_files, others.values()))


def inline(function: Function) -> Function:
    """A piece of a kernel, compiled into its callers. It cannot allocate, which spares it atomic reference counts."""
    return cast(Function, numba.njit(forceinline=True, _nrt=False, error_model="numpy")(function))


def scratch(size: int) -> F32:
    """At least this many zeros, for a kernel that leaves them so. Each thread keeps its own between calls."""
    if len(getattr(_THREAD, "zeros", ())) <= size:
        _THREAD.zeros = np.zeros(size + 1, np.float32)
    return cast(F32, _THREAD.zeros)


@inline
def first_not_below(values: Array, low: int, high: int, bound: int) -> int:
    """The place in a sorted stretch where `bound` is, or would go."""
    while low < high:
        middle = (low + high) // 2
        if values[middle] < bound:
            low = middle + 1
        else:
            high = middle
    return low


def parts(matrix: Sparse) -> tuple[I64, I32, F32]:
    """A sparse matrix as kernels take it."""
    return (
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
