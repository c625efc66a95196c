"""Trees of arrays on disk, without pickle: one JSON file, and one block that readers memory-map."""

import dataclasses
import json
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import scipy.sparse as sp

from jobrec.pipeline.arrays import Array, Sparse

ALIGNMENT = 64
_CLASSES: dict[str, type] = {}
Class = TypeVar("Class", bound=type)


def storable(cls: Class) -> Class:
    """Let a dataclass be saved. Loading builds only classes that are marked so."""
    _CLASSES[cls.__name__] = cls
    return cls


def save(stem: Path, tree: Any) -> None:
    """Write dicts with text keys, lists, scalars, arrays, CSR matrices and storable dataclasses."""
    with Path(f"{stem}.bin").open("wb") as block:
        block.write(bytes(ALIGNMENT))  # An empty file cannot be mapped.
        outline = _write(tree, block)
    Path(f"{stem}.json").write_text(json.dumps(outline))


def load(stem: Path) -> Any:
    # Copy-on-write: processes share the pages, and kernels see ordinary writable arrays.
    block = np.asarray(np.memmap(f"{stem}.bin", np.uint8, mode="c"))
    return _read(json.loads(Path(f"{stem}.json").read_text()), block)


def _write(node: Any, block: BinaryIO) -> Any:
    if isinstance(node, np.ndarray):
        block.write(bytes(-block.tell() % ALIGNMENT))
        place = [block.tell(), node.nbytes, node.dtype.str, node.shape]
        block.write(np.ascontiguousarray(node).reshape(-1).view(np.uint8).data)
        return {"array": place}
    if isinstance(node, sp.csr_array):
        return {"sparse": _write([node.data, node.indices, node.indptr, node.shape], block)}
    if dataclasses.is_dataclass(node):
        values = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
        return {"class": [type(node).__name__, _write(values, block)]}
    if isinstance(node, dict):
        return {"dict": {key: _write(value, block) for key, value in node.items()}}
    if isinstance(node, list | tuple):
        return [_write(value, block) for value in node]
    return node.item() if isinstance(node, np.generic) else node


def _read(node: Any, block: Array) -> Any:
    match node:
        case {"array": [start, size, dtype, shape]}:
            return block[start : start + size].view(dtype).reshape(shape)
        case {"sparse": outline}:
            *arrays, shape = _read(outline, block)
            return Sparse(tuple(arrays), shape=tuple(shape))
        case {"class": [name, values]}:
            return _CLASSES[name](**_read(values, block))
        case {"dict": values}:
            return {key: _read(value, block) for key, value in values.items()}
        case list():
            return [_read(value, block) for value in node]
    return node
