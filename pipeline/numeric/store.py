"""Trees of arrays on disk, without pickle: one JSON file, and one block that readers memory-map."""

import dataclasses
import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from jobrec.pipeline.numeric.arrays import Array, Sparse

ALIGNMENT = 64
_CLASSES: dict[str, type] = {}
# Makes a stored object from its module, its class's name and its fields.
Build = Callable[[str, str, dict[str, Any]], Any]


def storable[Class: type](cls: Class) -> Class:
    """Let a dataclass or a NamedTuple be kept in the cache. Loading builds only classes that are marked so."""
    _CLASSES[cls.__name__] = cls
    return cls


def save(stem: Path, tree: Any, plain: bool = False) -> None:
    """Write dicts, lists, scalars, arrays, Arrow text, CSR matrices and, unless `plain`, storable classes."""
    with Path(f"{stem}.bin").open("wb") as block:
        block.write(bytes(ALIGNMENT))  # An empty file cannot be mapped.
        outline = _write(tree, _Block(block, plain))
    Path(f"{stem}.json").write_text(json.dumps(outline))


def load(stem: Path, mapped: bool = True) -> Any:
    """A mapped file is shared between processes, but must not be rewritten, nor on NFS removed, while it is in use."""
    path = Path(f"{stem}.bin")
    # Copy-on-write, so that kernels see ordinary writable arrays.
    block = np.asarray(np.memmap(path, np.uint8, mode="c")) if mapped else read_bytes(path)
    return parse(Path(f"{stem}.json").read_bytes(), block, _instance)


def read_bytes(path: Path) -> Array:
    """A file's content, aligned as a mapped one's is."""
    size = path.stat().st_size
    padded = np.empty(size + ALIGNMENT, np.uint8)
    start = -padded.ctypes.data % ALIGNMENT
    with path.open("rb") as file:
        return padded[start : start + file.readinto(padded[start : start + size].data)]


def parse(outline: bytes, block: Array, build: Build) -> Any:
    """The tree in the content of a .json and a .bin file."""
    return _read(json.loads(outline), block, build)


def _instance(module: str, name: str, fields: dict[str, Any]) -> Any:
    if name not in _CLASSES and module.startswith("jobrec."):  # This process may not have imported it yet.
        import_module(module)
    return _CLASSES[name](**fields)


class _Block:
    """An array that occurs twice in a tree is written once."""

    def __init__(self, file: BinaryIO, plain: bool) -> None:
        self.file, self.plain = file, plain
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
    if dataclasses.is_dataclass(node) or hasattr(node, "_fields"):
        if block.plain:
            raise TypeError(f"a {type(node).__name__} is not plain data, so a saved model cannot hold it")
        names = getattr(node, "_fields", None) or [field.name for field in dataclasses.fields(node)]
        values = {name: getattr(node, name) for name in names}
        return {"class": [type(node).__module__, type(node).__name__, _write(values, block)]}
    if isinstance(node, dict):
        return {"dict": {key: _write(value, block) for key, value in node.items()}}
    if isinstance(node, list | tuple):
        return [_write(value, block) for value in node]
    return node.item() if isinstance(node, np.generic) else node


def _read(node: Any, block: Array, build: Build) -> Any:
    match node:
        case {"array": [start, size, dtype, shape]}:
            return block[start : start + size].view(dtype).reshape(shape)
        case {"text": outline}:
            length, *buffers = _read(outline, block, build)
            return pa.StringArray.from_buffers(length, *map(pa.py_buffer, buffers))
        case {"sparse": outline}:
            *arrays, shape = _read(outline, block, build)
            return Sparse(tuple(arrays), shape=tuple(shape))
        case {"class": [module, name, values]}:
            return build(module, name, _read(values, block, build))
        case {"dict": values}:
            return {key: _read(value, block, build) for key, value in values.items()}
        case list():
            return [_read(value, block, build) for value in node]
    return node
