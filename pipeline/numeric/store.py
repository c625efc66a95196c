"""Trees of arrays on disk, without pickle: one JSON file, and one block that readers memory-map."""

import dataclasses
import json
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from jobrec.pipeline.numeric import packing
from jobrec.pipeline.numeric.arrays import Array, Sparse

ALIGNMENT = 64
MIN_PACKED_BYTES = 1024
_CLASSES: dict[str, type] = {}
# Makes a stored object from its module, its class's name and its fields.
Build = Callable[[str, str, dict[str, Any]], Any]


def storable[Class: type](cls: Class) -> Class:
    """Let a dataclass or a NamedTuple be kept in the cache. Loading builds only classes that are marked so."""
    _CLASSES[cls.__name__] = cls
    return cls


def save(stem: Path, tree: Any, plain: bool = False, packed: bool = False) -> None:
    """Write dicts, lists, scalars, arrays, Arrow text, CSR matrices and, unless `plain`, storable classes.

    `packed` compresses the arrays to about half. Readers then each have their own copy of them.
    """
    with Path(f"{stem}.bin").open("wb") as block:
        block.write(bytes(ALIGNMENT))  # An empty file cannot be mapped.
        outline = _write(tree, _Block(block, plain, packed))
    Path(f"{stem}.json").write_text(json.dumps(outline))


def load(stem: Path, mapped: bool = True, keys: Sequence[str] = ()) -> Any:
    """A mapped file is shared between processes, but must not be rewritten, nor on NFS removed, while it is in use.

    `keys` lead through nested dicts to the only part that is read.
    """
    path = Path(f"{stem}.bin")
    # Copy-on-write, so that kernels see ordinary writable arrays.
    block = np.asarray(np.memmap(path, np.uint8, mode="c")) if mapped else read_bytes(path)
    outline = json.loads(Path(f"{stem}.json").read_bytes())
    for key in keys:
        outline = outline["dict"][key]
    return _read(outline, block, _instance, copied=False)


def read_bytes(path: Path) -> Array:
    """A file's content, aligned as a mapped one's is."""
    size = path.stat().st_size
    padded = np.empty(size + ALIGNMENT, np.uint8)
    start = -padded.ctypes.data % ALIGNMENT
    with path.open("rb") as file:
        return padded[start : start + file.readinto(padded[start : start + size].data)]


def parse(outline: bytes, block: Array, build: Build, copied: bool = False) -> Any:
    """The tree in the content of a .json and a .bin file. If `copied`, it does not keep the block in memory."""
    return _read(json.loads(outline), block, build, copied)


def _instance(module: str, name: str, fields: dict[str, Any]) -> Any:
    if name not in _CLASSES and module.startswith("jobrec."):  # This process may not have imported it yet.
        import_module(module)
    return _CLASSES[name](**fields)


class _Block:
    """An array that occurs twice in a tree is written once. So is a packed one that equals another."""

    def __init__(self, file: BinaryIO, plain: bool, packed: bool) -> None:
        self.file, self.plain, self.packed = file, plain, packed
        self.written: dict[Hashable, tuple[Array, Any]] = {}  # Holding the array keeps its id from being reused.

    def put(self, array: Array, packed: bool) -> Any:
        """Returns its outline."""
        content, form = np.ascontiguousarray(array).reshape(-1).view(np.uint8), (array.dtype.str, array.shape)
        packed &= len(content) >= MIN_PACKED_BYTES
        key = (form, content[:: len(content) // 251].tobytes()) if packed else id(array)
        if key in self.written and (not packed or np.array_equal(self.written[key][0], content)):
            return self.written[key][1]
        self.file.write(bytes(-self.file.tell() % ALIGNMENT))
        start = self.file.tell()
        if packed:
            outline = {"packed": [start, [self.file.write(chunk) for chunk in packing.pack(array)], *form]}
        else:
            outline = {"array": [start, self.file.write(content.data), *form]}
        self.written[key] = content if packed else array, outline
        return outline


def _write(node: Any, block: _Block) -> Any:
    if isinstance(node, np.ndarray):
        return block.put(node, block.packed)
    if isinstance(node, pa.Array):
        # It has no nulls. Concatenating drops the offset of a slice. It is never packed, so a search finds an id.
        _, *buffers = pa.concat_arrays([node.cast(pa.string())]).buffers()
        return {"text": [len(node), *(block.put(np.frombuffer(buffer, np.uint8), False) for buffer in buffers)]}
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


def _read(node: Any, block: Array, build: Build, copied: bool) -> Any:
    read = partial(_read, block=block, build=build, copied=copied)
    match node:
        case {"array": [start, size, dtype, shape]}:
            return np.array(block[start : start + size], copy=copied).view(dtype).reshape(shape)
        case {"packed": [start, sizes, dtype, shape]}:
            return packing.unpack(np.split(block[start:], np.cumsum(sizes))[:-1], dtype, shape)
        case {"text": outline}:
            length, *buffers = read(outline)
            return pa.StringArray.from_buffers(length, *map(pa.py_buffer, buffers))
        case {"sparse": outline}:
            *arrays, shape = read(outline)
            return Sparse(tuple(arrays), shape=tuple(shape))
        case {"class": [module, name, values]}:
            return build(module, name, read(values))
        case {"dict": values}:
            return {key: read(value) for key, value in values.items()}
        case list():
            return [read(value) for value in node]
    return node
