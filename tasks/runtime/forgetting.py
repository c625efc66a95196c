"""`forget`, and the lock that keeps it apart from runs.

The ids' hashes are stored first, and from then on new runs and the service leave those people out. The erasure needs
only the hashes and can be repeated, so after a kill the next process that finds the folder idle finishes it.
"""

from __future__ import annotations

import fcntl
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

from filelock import FileLock

from jobrec.pipeline.errors import InputError, refusing_os_errors
from jobrec.pipeline.remote.mirror import Mirror
from jobrec.pipeline.sources.forgotten import FORGOTTEN, Forgotten
from jobrec.tasks.runtime import destinations
from jobrec.tasks.runtime.addresses import local_path
from jobrec.tasks.runtime.replacing import replace_text, take_after

if TYPE_CHECKING:
    from jobrec.tasks.runtime.erasure import Erased

# Runs share it, and an erasure needs it alone.
LOCK = "cache/forget.lock"
_SIGNS = ("cache/runs", "cache/fetched", "current", "releases", ".releases", "journal", FORGOTTEN)


@dataclass(frozen=True)
class ForgetResult:
    """What `forget` did. All the given ids are kept out from now on, found or not.

    Attributes:
        found: The ids that a release or the service's journal had.
        unknown: The others. They may be mistyped, or forgotten before.
        removed: Files of releases that were too damaged to be searched, and so were deleted.
        sent: The databases and buckets of `[publish]`, which now have the lists without them.
        former: Those that `[publish]` named before. They were not changed.
    """

    found: list[str]
    unknown: list[str]
    removed: list[Path]
    sent: list[str] = field(default_factory=list)
    former: list[str] = field(default_factory=list)


def forget(
    user_ids: str | int | Iterable[str | int], out: str | Path = "output", *, on_wait: Callable[[], None] = lambda: None
) -> ForgetResult:
    """Erase people from the cache, every kept release and the service's journal, and keep them out for good.

    The exports are not changed. If it is stopped partway, the next `forget`, `run` or `update` finishes the erasure.

    Args:
        user_ids: One id or several, known or not.
        out: The output folder of earlier runs.
        on_wait: Called if it must wait for a run in progress.

    Returns:
        Which of the ids were found.

    Raises:
        InputError: An id is blank, `out` is no output folder, or a file in it cannot be read or replaced. Or a
            database or bucket of `[publish]` cannot be reached; the folder is then already erased.
    """
    from jobrec.models.serving.arguments import read_ids  # A cached run is spared the import.

    ids, folder = read_ids(user_ids), local_path(out)
    if not ids:
        raise InputError("Give the id of at least one user to forget.")
    if not _is_output(folder):
        raise InputError(f"{out} holds no outputs of jobrec, so nobody was forgotten. Give a run's --out folder.")
    if (folder / "current").exists() and not (folder / "current").is_symlink():
        raise InputError(
            f"{out} is a copy in which links became files, so nobody was forgotten. Use `jobrec forget` on the "
            "original, delete this folder, and copy it again."
        )
    with refusing_os_errors(folder), _lock_file(folder) as lock:
        _change(folder, lambda known: _with(known, ids))
        if not _take(lock):
            on_wait()
            fcntl.flock(lock, fcntl.LOCK_EX)
        erased = _erase(folder)
        sent, faults = destinations.resend(folder)
    if faults:
        faults.append(f"They are erased from {out}, but may still be there. Repeat this, or run --task Publish.")
    if erased.journal_fault or faults:
        raise InputError("\n".join(filter(None, [erased.journal_fault, *faults])))
    found = [name for name in ids if name in erased.found]
    return ForgetResult(
        found, [name for name in ids if name not in erased.found], erased.removed, sent, destinations.former(folder)
    )


@contextmanager
def postponed(out: Path, known: Forgotten | None = None) -> Iterator[None]:
    """Keeps erasures out of the folder meanwhile. An unfinished one is done first, or else afterwards.

    `known` is what a run left out when it made its keys. Without it, a folder with no outputs is not touched.
    """
    if known is None and not _is_output(out):
        yield
        return
    with ExitStack() as held:
        with refusing_os_errors(out):
            lock = held.enter_context(_lock_file(out))
            fcntl.flock(lock, fcntl.LOCK_SH)
            _finish(out, lock)
            fcntl.flock(lock, fcntl.LOCK_SH)
        if known is not None and Forgotten.read(out).erased > len(known):
            raise InputError("`jobrec forget` erased someone during this run, so its work is out of date. Run again.")
        yield
        with refusing_os_errors(out):
            _finish(out, lock)


def _finish(out: Path, lock: IO[bytes]) -> None:
    """Never waits, since the other holder may be this run's own parent. The shared lock may be lost."""
    if Forgotten.read(out).is_pending and _take(lock) and Forgotten.read(out).is_pending:
        _erase(out)  # A journal that is out of reach stops no run: the service clears it too.


def _erase(out: Path) -> Erased:
    from jobrec.tasks.runtime.erasure import erase  # Slow, so only once the ids are recorded.

    if Forgotten.read(out).is_pending:
        Mirror(out / "cache").delete()
    erased = erase(out, forgotten := Forgotten.read(out))
    _change(out, lambda known: replace(known, erased=len(forgotten)))
    return erased


def _take(lock: IO[bytes]) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _is_output(out: Path) -> bool:
    return any((out / name).exists() for name in _SIGNS)


def _lock_file(out: Path) -> IO[bytes]:
    path = out / LOCK
    if not path.exists():
        is_new = not path.parent.exists()
        path.parent.mkdir(parents=True, exist_ok=True)
        if is_new and (out / "current").exists():
            take_after(path.parent, (out / "current").resolve().parent)
        path.touch()
        take_after(path, path.parent)
    return path.open("rb+")


def _with(known: Forgotten, ids: list[str]) -> Forgotten:
    known = replace(known, key=known.key or secrets.token_bytes(32))
    return replace(known, hashes=tuple(dict.fromkeys([*known.hashes, *map(known.hash, ids)])))


def _change(out: Path, change: Callable[[Forgotten], Forgotten]) -> None:
    """The file may be read by those who may read the cache, since runs and the service need it."""
    with FileLock(guard := out / "cache" / "forgotten.lock"):
        take_after(guard, guard.parent)
        if (changed := change(known := Forgotten.read(out))) != known:
            replace_text(out / FORGOTTEN, changed.text(), like=out / "cache")
