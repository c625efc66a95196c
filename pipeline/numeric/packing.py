"""Compresses arrays of numbers: the bytes of equal significance are put together, and Zstandard does the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from jobrec.pipeline.numeric.arrays import I8, I32, Array
from jobrec.pipeline.numeric.blocks import blocks
from jobrec.pipeline.numeric.jit import kernel

# Bytes that are compressed at a time, within a core's cache. The model format depends on it.
CHUNK = 1 << 19
WORD = 4


def pack(array: Array) -> Iterator[pa.Buffer]:
    content, codec = np.ascontiguousarray(array).reshape(-1).view(np.int8), pa.Codec("zstd", 1)
    for chunk in blocks(len(content), CHUNK):
        own = content[chunk].copy()  # The kernel takes no read-only array.
        yield codec.compress(_planes(own.view(np.int32)) if array.itemsize >= WORD else own)


def unpack(chunks: Sequence[Array], dtype: str, shape: Sequence[int]) -> Array:
    array, codec = np.empty(shape, dtype), pa.Codec("zstd")
    content = array.reshape(-1).view(np.int8)
    for chunk, packed in zip(blocks(len(content), CHUNK), chunks, strict=True):
        try:
            own = np.frombuffer(codec.decompress(packed, len(content[chunk])), np.int8)
        except OSError:
            raise ValueError("an array cannot be unpacked") from None
        if array.itemsize >= WORD:
            _words(own, content[chunk].view(np.int32))
        else:
            content[chunk] = own
    return array


@kernel
def _planes(words: I32) -> I8:
    planes = np.empty((WORD, len(words)), np.int8)
    for byte in range(WORD):
        plane, shift = planes[byte], np.int32(8 * byte)
        for at in range(len(words)):
            plane[at] = words[at] >> shift
    return planes.ravel()


@kernel
def _words(content: I8, words: I32) -> None:
    first, second, third, fourth = content.view(np.uint8).reshape(WORD, len(words))
    for at in range(len(words)):
        words[at] = first[at] | second[at] << 8 | third[at] << 16 | fourth[at] << 24
