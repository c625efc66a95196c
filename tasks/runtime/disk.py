"""Durability and permissions: flushes files to disk, and keeps outputs as private as the exports."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

GROUP, OTHERS = 0o070, 0o007


def sync(path: Path) -> None:
    """Flushes a file's content, or a folder's entries, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        sync(path)


def private_bits(sources: Iterable[Path], target: Path) -> int:
    """The umask bits for files made from `sources`: the group's or others', if they cannot read every source."""
    target = next(path for path in (target.resolve(), *target.resolve().parents) if path.is_dir())
    own_group = target.stat().st_gid if target.stat().st_mode & stat.S_ISGID else os.getegid()
    files = {path.resolve() for path in sources}
    # A private parent folder makes a source private. One that also holds the target already protects both.
    folders = {folder for path in files for folder in path.parents if not target.is_relative_to(folder)}
    bits = 0
    for path in files | folders:
        status, access = path.stat(), stat.S_IROTH if path in files else stat.S_IXOTH
        by_others = status.st_mode & access
        by_group = status.st_mode & access << 3 if status.st_gid == own_group else by_others
        bits |= (0 if by_group else GROUP) | (0 if by_others else OTHERS)
    return bits


@contextmanager
def keeping_private(bits: int) -> Iterator[None]:
    """Adds these bits to the process's umask, which its children inherit."""
    before = os.umask(GROUP | OTHERS)
    os.umask(before | bits)
    try:
        yield
    finally:
        os.umask(before)


def tighten(path: Path, bits: int) -> None:
    """Removes these permission bits, recursively. A folder is changed last, so its mode shows that it is done."""
    with suppress(FileNotFoundError):  # Another run may be at work here.
        if not path.is_symlink() and (mode := stat.S_IMODE(path.stat().st_mode)) & bits:
            for child in path.iterdir() if path.is_dir() else ():
                tighten(child, bits)
            path.chmod(mode & ~bits)
