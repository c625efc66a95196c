"""The checksum of stored files. It finds damage, not tampering."""

import zlib
from pathlib import Path

CHUNK = 1 << 20


def crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
