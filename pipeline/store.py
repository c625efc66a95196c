"""Trees of arrays on disk, without pickle: one JSON file, and one block that readers memory-map."""

import dataclasses
import json
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from jobrec.pipeline.numeric.arrays import Array, Sparse

ALIGNMENT = 64
_CLASSES: dict[str, type] = {}
Class = TypeVar("Class", bound=type)


def storable(cls: Class) -> Class:
    """Let a dataclass be saved. Loading builds only classes that are marked so."""
    _CLASSES[cls.__name__] = cls
    return cls


def save(stem: Path, tree: Any) -> None:
    """Write dicts with text keys, lists, scalars, arrays, Arrow text, CSR matrices and storable dataclasses."""
    with Path(f"{stem}.bin").open("wb") as block:
        block.write(bytes(ALIGNMENT))  # An empty file cannot be mapped.
        outline = _write(tree, _Block(block))
    Path(f"{stem}.json").write_text(json.dumps(outline))


def load(stem: Path, mapped: bool = True) -> Any:
    """A mapped file is shared between processes, but must not be rewritten, nor on NFS removed, while it is in use."""
    path = Path(f"{stem}.bin")
    # Copy-on-write, so that kernels see ordinary writable arrays.
    block = np.asarray(np.memmap(path, np.uint8, mode="c")) if mapped else read_bytes(path)
    return parse(Path(f"{stem}.json").read_bytes(), block)


def read_bytes(path: Path) -> Array:
    """A file's content, aligned as a mapped one's is."""
    size = path.stat().st_size
    room = np.empty(size + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    with path.open("rb") as file:
        return room[start : start + file.readinto(room[start : start + size].data)]


def parse(outline: bytes, block: Array) -> Any:
    """The tree that has these two files' content."""
    return _read(json.loads(outline), block)


class _Block:
    """An array that occurs twice in a tree is written once."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.written: dict[int, tuple[Array, int]] = {}  # Holding the array keeps its id from being reused.

    def start(self, array: Array) -> int:
        if id(array) not in self.written:
            self.file.write(bytes(-self.file.tell() % ALIGNMENT))
            self.written[id(array)] = array, self.file.tell()
            self.file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return self.written[id(array)][1]


def _write(node: Any, block: _Block) -> Any:
    if isinstance(node, np.ndarray):
        return {"array": [block.start(node), node.nbytes, node.dtype.str, node.shape]}
    if isinstance(node, pa.Array):
        # It has no nulls. Concatenating drops the offset of a slice.
        _, *buffers = pa.concat_arrays([node.cast(pa.string())]).buffers()
        return {"text": _write([len(node), *(np.frombuffer(buffer, np.uint8) for buffer in buffers)], block)}
    if isinstance(node, sp.csr_array):
        return {"sparse": _write([node.data, node.indices, node.indptr, node.shape], block)}
    if dataclasses.is_dataclass(node):
        values = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
        return {"class": [type(node).__module__, type(node).__name__, _write(values, block)]}
    if isinstance(node, dict):
        return {"dict": {key: _write(value, block) for key, value in node.items()}}
    if isinstance(node, list | tuple):
        return [_write(value, block) for value in node]
    return node.item() if isinstance(node, np.generic) else node


def _read(node: Any, block: Array) -> Any:
    match node:
        case {"array": [start, size, dtype, shape]}:
            return block[start : start + size].view(dtype).reshape(shape)
        case {"text": outline}:
            length, *buffers = _read(outline, block)
            return pa.StringArray.from_buffers(length, *map(pa.py_buffer, buffers))
        case {"sparse": outline}:
            *arrays, shape = _read(outline, block)
            return Sparse(tuple(arrays), shape=tuple(shape))
        case {"class": [module, name, values]}:
            if name not in _CLASSES and module.startswith("jobrec."):  # The reader may have had no need to import it.
                import_module(module)
            return _CLASSES[name](**_read(values, block))
        case {"dict": values}:
            return {key: _read(value, block) for key, value in values.items()}
        case list():
            return [_read(value, block) for value in node]
    return node
