"""A cache entry is a folder named by its key. It is created by an atomic rename, with a record of its files."""

import contextlib
import json
import re
import shutil
import time
from collections.abc import Callable, Collection
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import luigi
import psutil
from filelock import FileLock

from jobrec.pipeline.checksums import crc32

RECORD = "record.json"
ENTRY_OR_COMPANION = re.compile(r"([A-Z][\w.-]*-[0-9a-f]{20})(\.scratch|\.lock|\.log)?")
BOOKKEEPING = re.compile(
    r"runs(\.lock)?|forg(et|otten)\.lock|(hashes|rolled-back-history)\.json|embeddings\.(lock|sqlite(-journal)?)"
    r"|tuning\.journal|fetched(\.lock)?|\.?(lock|next)"
)


class Entry(luigi.Target):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch, self.lock, self.log = (Path(f"{folder}.{suffix}") for suffix in ("scratch", "lock", "log"))

    def __str__(self) -> str:
        return str(self.folder)

    def record(self) -> dict[str, Any]:
        """The entry's record.json, or an empty dict if it is missing or unreadable."""
        return read_table(self.folder / RECORD)

    def exists(self) -> bool:
        """Whether the entry is built, and none of its files has been deleted or damaged since.

        A file is read only if it was touched after it was recorded, or if the machine has restarted: the cache is
        not synced, so a power cut may have lost what was written.
        """
        record = self.record()
        try:
            for name, size in record["files"].items():
                status, (checksum, changed) = (self.folder / name).stat(), record["checksums"][name]
                untouched = status.st_ctime_ns == changed and record["boot"] == _boot()
                if status.st_size != size or not (
                    untouched or _checksum(self.folder / name, status.st_ctime_ns) == checksum
                ):
                    return False
        except (OSError, KeyError):
            return False
        return True

    def build(self, make: Callable[[Path], dict[str, Any]], is_done: Callable[[], bool] | None = None) -> None:
        """`make` fills a scratch folder and returns its part of the record. A lock stops two runs building it."""
        with FileLock(self.lock):
            if (is_done or self.exists)():
                return
            try:
                self._fill_scratch(make)
            except Exception:
                # Checkpoints survive only a kill. After an error they may be its cause, or have filled the disk.
                shutil.rmtree(self.scratch, ignore_errors=True)
                raise
            shutil.rmtree(self.folder, ignore_errors=True)
            self.scratch.rename(self.folder)

    def _fill_scratch(self, make: Callable[[Path], dict[str, Any]]) -> None:
        resume = self.scratch / "resume"
        resume.mkdir(parents=True, exist_ok=True)
        for leftover in set(self.scratch.iterdir()) - {resume}:
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()
        record = make(self.scratch)
        shutil.rmtree(resume.rename(self.scratch / "resumed"))  # Renamed, so that a kill leaves no half checkpoint.
        files = {
            str(path.relative_to(self.scratch)): path for path in sorted(self.scratch.rglob("*")) if path.is_file()
        }
        sizes = {name: path.stat().st_size for name, path in files.items()}
        checksums = {name: [crc32(path), path.stat().st_ctime_ns] for name, path in files.items()}
        record |= {"files": sizes, "checksums": checksums, "boot": _boot(), "built": time.time()}
        (self.scratch / RECORD).write_text(json.dumps(record))

    def invalidate(self) -> None:
        """Deletes the entry and its checkpoints, so that the next build starts afresh."""
        with FileLock(self.lock):
            for folder in (self.folder, self.scratch):
                shutil.rmtree(folder, ignore_errors=True)

    def discard(self) -> int:
        """Deletes the files in its record, and no others, and returns their bytes. It must not be in use."""
        record = self.record()
        recorded = [self.folder / name for name in (*record["files"], RECORD)] if "files" in record else []
        freed = 0
        for path in (*recorded, *self.scratch.rglob("*"), self.log, self.lock):
            if path.is_file():
                freed += path.stat().st_size
                path.unlink()
        shutil.rmtree(self.scratch, ignore_errors=True)
        inner = {folder for path in recorded for folder in path.parents if folder.is_relative_to(self.folder)}
        for folder in sorted(inner, reverse=True):
            with contextlib.suppress(OSError):  # It holds a file that jobrec did not write.
                folder.rmdir()
        return freed


@cache
def _boot() -> int:
    return int(psutil.boot_time())


@lru_cache(4096)
def _checksum(path: Path, changed: int) -> int:
    """`changed` is the file's ctime, so that a file is read again only if it is touched again."""
    return crc32(path)


def sweep(parent: Path, keep: Collection[str]) -> int:
    """Discards the entries in `parent` that are not named in `keep`, and returns their bytes."""
    names = {match[1] for path in parent.iterdir() if (match := ENTRY_OR_COMPANION.fullmatch(path.name))}
    return sum(Entry(parent / name).discard() for name in names - set(keep) if not (parent / name).is_symlink())


def own_paths(parent: Path) -> list[Path]:
    """What jobrec wrote in a folder of entries: the folder itself, unless it also holds someone else's files."""
    children = list(parent.iterdir()) if parent.is_dir() else []
    own = [path for path in children if ENTRY_OR_COMPANION.fullmatch(path.name) or BOOKKEEPING.fullmatch(path.name)]
    return [parent] if own and own == children else own


def read_table(path: Path) -> dict[str, Any]:
    """A JSON file of the cache. Empty if it is missing or cut short, so that it gets written again."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return {}
