"""Replaces a file or a folder in one step, under its old name and with its old permissions."""

import ctypes
import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from jobrec.tasks.runtime.disk import GROUP, OTHERS, sync

_CURRENT_FOLDER, _EXCHANGE = -100, 2  # Linux's AT_FDCWD, and its RENAME_EXCHANGE, which is macOS's RENAME_SWAP too.


def take_after(path: Path, model: Path) -> None:
    """Gives it the other's owner and permissions, so that an erasure by root locks nobody out and lets nobody in."""
    own, wanted = path.stat(), model.stat()
    mode = stat.S_IMODE(wanted.st_mode) & (0o666 if model.is_dir() and not path.is_dir() else 0o7777)
    for owner in (-1, wanted.st_uid) if (own.st_uid, own.st_gid) != (wanted.st_uid, wanted.st_gid) else ():
        with suppress(PermissionError):
            os.chown(path, owner, wanted.st_gid)
    if path.stat().st_gid != wanted.st_gid:  # Its group is then among the model's "others".
        mode = mode & ~GROUP | (mode & OTHERS) << 3
    if mode != stat.S_IMODE(own.st_mode) and os.geteuid() in (0, own.st_uid):
        path.chmod(mode)


def replace_text(path: Path, text: str, like: Path) -> None:
    """The caller keeps other writers out."""
    upcoming = path.with_name(f".{path.name}.next")
    upcoming.touch(mode=0o600)
    upcoming.write_text(text, encoding="utf-8")
    take_after(upcoming, like)
    sync(upcoming)
    upcoming.replace(path)
    sync(path.parent)


def exchange(one: Path, other: Path) -> bool:
    """Swaps two folders atomically, which Python has no call for. False if the file system cannot, as NFS cannot."""
    library, paths = ctypes.CDLL(None, use_errno=True), (os.fsencode(one), os.fsencode(other))
    if hasattr(library, "renameat2"):
        failed = library.renameat2(_CURRENT_FOLDER, paths[0], _CURRENT_FOLDER, paths[1], _EXCHANGE)
    elif hasattr(library, "renamex_np"):
        failed = library.renamex_np(*paths, _EXCHANGE)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code), str(other))
    return not failed
