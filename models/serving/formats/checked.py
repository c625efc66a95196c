"""Checks each value of a stored tree as it is read. Kernels check no bounds, so indices are checked here."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from numpy.typing import DTypeLike
from pydantic import TypeAdapter, ValidationError

from jobrec.pipeline.numeric.arrays import Array, Sparse


@dataclass(frozen=True)
class Checked:
    """A value, and its path for messages. Every method raises ValueError if the value is not what was asked for."""

    value: Any
    path: str

    def __getitem__(self, key: str) -> Checked:
        self.require(isinstance(self.value, dict) and key in self.value, f"lacks {key}")
        return Checked(self.value[key], f"{self.path}.{key}" if self.path else key)

    def get(self, key: str, default: Any) -> Checked:
        """For a key that models of earlier formats lack."""
        return self[key] if key in self.of_type(dict) else Checked(default, f"{self.path}.{key}")

    def __iter__(self) -> Iterator[Checked]:
        return (Checked(value, f"{self.path}[{number}]") for number, value in enumerate(self.of_type(list)))

    def items(self) -> Iterator[tuple[str, Checked]]:
        return ((key, self[key]) for key in self.of_type(dict))

    def require(self, holds: object, fault: str) -> None:
        if not holds:
            raise ValueError(f"{self.path} {fault}")

    def of_type[Value](self, kind: type[Value]) -> Value:
        self.require(isinstance(self.value, kind), f"is not a {kind.__name__}")
        return cast(Value, self.value)

    def valid(self, annotation: Any) -> Any:
        """A JSON value, checked by pydantic against a type such as list[str] or a Literal."""
        try:
            return _adapter(annotation).validate_python(self.value)
        except ValidationError as error:
            raise ValueError(f"{self.path}: {error.errors()[0]['msg']}") from None

    def array(self, dtype: DTypeLike, *shape: int | None, below: int | None = None) -> Array:
        """A size of None may be any. With `below`, the values are indices into something of that length."""
        array = self.of_type(np.ndarray)
        self.require(array.dtype == dtype, f"holds {array.dtype}, not {np.dtype(dtype)}")
        self._check_shape(array.shape, shape)
        if below is not None:
            self._check_indices(array, below)
        return array

    def text(self, length: int | None = None) -> pa.Array:
        text = self.of_type(pa.StringArray)
        self._check_shape((len(text),), (length,))
        try:
            text.validate(full=True)
        except pa.ArrowInvalid:
            self.require(False, "is not valid text")
        return text

    def sparse(self, rows: int | None = None, columns: int | None = None) -> Sparse:
        matrix = self.of_type(Sparse)
        self._check_shape(matrix.shape, (rows, columns))
        self.require((np.diff(matrix.indptr) >= 0).all(), "has row starts out of order")
        self._check_indices(matrix.indices, matrix.shape[1])
        return matrix

    def tree(self) -> Any:
        """A value of any form, with every matrix and text in it checked."""
        if isinstance(self.value, dict):
            return {key: child.tree() for key, child in self.items()}
        if isinstance(self.value, list):
            return [child.tree() for child in self]
        if sp.issparse(self.value):
            return self.sparse()
        return self.text() if isinstance(self.value, pa.Array) else self.value

    def _check_shape(self, found: tuple[int, ...], wanted: tuple[int | None, ...]) -> None:
        fits = len(found) == len(wanted) and all(size in (None, own) for own, size in zip(found, wanted, strict=True))
        self.require(fits, f"has the shape {found}, not {wanted}")

    def _check_indices(self, indices: Array, below: int) -> None:
        self.require(not indices.size or 0 <= indices.min() <= indices.max() < below, "has an index out of range")


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)
