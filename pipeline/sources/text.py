"""A file as text, whatever its compression and encoding."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, TextIO

import fsspec

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import listed

_BLOCK = 1 << 16
_SAMPLE = 1 << 20
# A single accented letter fits every code page. Below this chardet confidence, only Windows-1252 is accepted.
_NO_EVIDENCE = 0.02


def is_parquet(path: Path) -> bool:
    """By its name, or else by the four bytes that it starts and ends with."""
    if path.suffix.lower() == ".parquet":
        return True
    with suppress(OSError), path.open("rb") as file:
        return file.read(4) == b"PAR1" and file.seek(-4, io.SEEK_END) > 0 and file.read() == b"PAR1"
    return False


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def is_json(path: Path) -> bool:
    return bool(re.search(r"\.(jsonl?|ndjson)(\.gz|\.zip)?$", path.name, re.IGNORECASE))


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[tuple[TextIO, Callable[[], float]]]:
    """The text, with `\\n` for any line end, and a function that gives the share read so far.

    Bytes that do not decode become lone surrogates, so that the reader can say which line holds them.
    """
    with _open_bytes(path) as (stream, share):
        try:
            text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        except LookupError:
            raise InputError(f"The setting data.encoding: {encoding!r} is not a text encoding.") from None
        try:
            yield text, share
        except UnicodeError:
            raise InputError(f"{path}: not {encoding} text. Name its encoding in the setting data.encoding.") from None


def detect_encoding(path: Path, head_only: bool = False) -> str:
    """Ask chardet about the first bytes that are not plain ASCII, however far in they are."""
    with _open_bytes(path) as (stream, _):
        while _is_ascii(block := stream.read(_BLOCK)):
            if head_only or not block:
                return "utf-8"
        lines = (block + stream.read(_SAMPLE)).splitlines(keepends=True)
    import chardet  # Loading its models takes longer than the rest of a cached run's reading.

    # Keep each non-ASCII line and the line before it, which hints at the language. More ASCII would dilute the sample.
    sample = b"".join(line for line, after in pairwise([*lines, b""]) if not (_is_ascii(line) and _is_ascii(after)))
    if _is_damaged_utf8(sample):  # A legacy code page accepts any byte, and so would hide the damage.
        return "utf-8"
    found = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    if found["encoding"] is None:
        raise InputError(f"{path}: not a text file. Save it as CSV, or name its encoding in the setting data.encoding.")
    if found["confidence"] < _NO_EVIDENCE and found["encoding"] != "Windows-1252":
        raise InputError(
            f"{path}: it is not UTF-8, and has too few accents to detect its encoding. "
            "Save it as UTF-8, or set data.encoding."
        )
    return found["encoding"]


def _is_damaged_utf8(content: bytes) -> bool:
    """Whether some non-ASCII characters are invalid UTF-8, but at most half. The reader then reports the line."""
    text = content.decode(errors="replace")
    return b"\0" not in content and 0 < 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))


def _is_ascii(content: bytes) -> bool:
    """UTF-16 can be all ASCII bytes too, but every other one is a NUL."""
    return content.isascii() and b"\0" not in content[:2]


@contextmanager
def _open_bytes(path: Path) -> Iterator[tuple[BinaryIO, Callable[[], float]]]:
    try:
        if path.suffix.lower() == ".zip":
            _check_one_member(path)
        size = max(path.stat().st_size, 1)
        opened = fsspec.open(str(path.absolute()), compression="infer")
        with opened as stream:
            yield stream, lambda: min(opened.fobjects[0].tell() / size, 1.0)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _check_one_member(path: Path) -> None:
    """fsspec opens an archive's first entry, and would silently ignore the others."""
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.filename.startswith("__MACOSX/")]
        if len(members) != 1 or members[0] is not archive.infolist()[0]:
            names = listed(member.filename for member in members) or "nothing"
            raise InputError(f"{path}: a zip file must hold one export, and this holds {names}. Unpack it.")
        if members[0].flag_bits & 1:
            raise InputError(f"{path}: has a password. Unpack it.")
