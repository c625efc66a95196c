"""Decorators that compile numba kernels, and the helpers that kernels share."""

import inspect
import threading
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.serialize import ReduceMixin

from jobrec.pipeline.numeric.arrays import F32, Array

_NUMBA_TYPES = {
    "int": numba.int64,
    "float": numba.float64,
    "bool": numba.boolean,
    "Mask": numba.boolean[::1],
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


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile at import for the annotated types, once per install. The module must postpone its annotations.

    A parameter is a scalar, an array type from `arrays`, or a NamedTuple of those.
    Kernels release the GIL and never use numba's own thread pool, which would not survive a fork.
    """
    annotations = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    tuples = {name: function.__globals__[name] for name in annotations if name not in _NUMBA_TYPES}
    signature = tuple(_tuple_type(tuples[name]) if name in tuples else _NUMBA_TYPES[name] for name in annotations)
    # numba's cache only notices changes to the kernel's own file. So the kernel's name carries a checksum of the
    # inlined functions and the tuples that it takes from other files.
    borrowed = [Path(source).read_text("utf-8") for source in sorted(_borrowed_files(function))]
    borrowed += [str(cls._fields) for cls in tuples.values()]
    function.__qualname__ += f"_{zlib.crc32(''.join(borrowed).encode())}"
    compiler = partial(numba.njit, signature, nogil=True, error_model="numpy")
    try:
        return cast(Function, compiler(cache=True)(function))
    except (RuntimeError, OSError):  # numba has no folder to write to, so every process compiles for itself.
        return cast(Function, compiler()(function))


def _tuple_type(cls: Any) -> Any:
    members = [_NUMBA_TYPES[annotation.__forward_arg__] for annotation in cls.__annotations__.values()]
    return numba.types.BaseTuple.from_types(members, cls)


def _borrowed_files(function: Callable[..., Any]) -> set[str]:
    """The other files whose compiled pieces a function's module imports, at any remove."""
    pieces = (piece.__wrapped__ for piece in function.__globals__.values() if isinstance(piece, ReduceMixin))
    others = {inspect.getfile(piece): piece for piece in pieces if piece.__globals__ is not function.__globals__}
    return set(others).union(*map(_borrowed_files, others.values()))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A piece of a kernel, compiled into its callers. It cannot allocate, which spares it atomic reference counts."""
    return cast(Function, numba.njit(forceinline=True, _nrt=False, error_model="numpy")(function))


def scratch(size: int) -> F32:
    """At least this many zeros, for a kernel that leaves them so. Each thread keeps its own between calls."""
    if len(getattr(_THREAD, "zeros", ())) <= size:
        _THREAD.zeros = np.zeros(size + 1, np.float32)
    return cast(F32, _THREAD.zeros)


@inline
def lower_bound(values: Array, low: int, high: int, bound: int) -> int:
    """The position in a sorted stretch where `bound` is, or would go."""
    while low < high:
        middle = (low + high) // 2
        if values[middle] < bound:
            low = middle + 1
        else:
            high = middle
    return low
