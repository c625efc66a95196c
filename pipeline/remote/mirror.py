"""The local copies of a database's tables and a bucket's objects. From here on they are read as any export is.

A copy is replaced only if its content differs, so the tasks' keys change only with the data.
"""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from jobrec.pipeline.checksums import crc32

FOLDER, TABLES, OBJECTS = "fetched", "sql", "objects"
Facts = dict[str, Any]


class Mirror:
    def __init__(self, cache: Path) -> None:
        self.folder, self._lock = cache / FOLDER, cache / f"{FOLDER}.lock"
        self.objects, self._manifest = self.folder / OBJECTS, self.folder / "manifest.json"

    def table(self, name: str) -> Path:
        return self.folder / TABLES / f"{name}.parquet"

    def part(self, table: str, path: Path) -> Path:
        """Where one table of an object is kept, if it has several and was split."""
        return self.objects / ".parts" / table / path.relative_to(self.objects)

    def serving(self, table: str, path: Path) -> Path:
        return part if path.is_relative_to(self.objects) and (part := self.part(table, path)).exists() else path

    def manifest(self) -> Facts:
        try:
            return dict(json.loads(self._manifest.read_bytes()))
        except (OSError, ValueError):
            return {}

    def holds(self, source: str, since: float = 0) -> bool:
        """Whether it has whole copies from this source, from a fetch that began at that time or later."""
        manifest = self.manifest()
        is_wanted = manifest.get("source") == source and manifest["began"] >= since
        return is_wanted and all(_is_whole(self.folder / name, own) for name, own in manifest["files"].items())

    def delete(self) -> None:
        if self.folder.exists():
            with FileLock(self._lock):
                self._manifest.unlink(missing_ok=True)
                shutil.rmtree(self.folder, ignore_errors=not self.folder.exists())

    @contextmanager
    def renewed(self, source: str) -> Iterator["Renewal"]:
        """The files that are neither kept nor added meanwhile are deleted. After an error, all stay as they were."""
        with FileLock(self._lock):
            began, renewal = time.time(), Renewal(self)
            self.folder.mkdir(mode=0o700, exist_ok=True)  # They may have columns that no output has.
            shutil.rmtree(renewal.scratch, ignore_errors=True)
            try:
                yield renewal
                if renewal.added:  # A kill must not leave tables from two snapshots.
                    self._manifest.unlink(missing_ok=True)
                renewal.move_in()
                upcoming = self._manifest.with_suffix(".next")
                upcoming.write_text(json.dumps({"source": source, "began": began, "files": renewal.files}))
                upcoming.replace(self._manifest)
            finally:
                shutil.rmtree(renewal.scratch, ignore_errors=True)


class Renewal:
    """One fetch. It names a file by its path in the mirror."""

    def __init__(self, mirror: Mirror) -> None:
        self.mirror, self.scratch = mirror, mirror.folder / "scratch"
        self._earlier = mirror.manifest().get("files", {})
        self.files: dict[str, Facts] = {}
        self.added: list[Path] = []

    def earlier(self, path: Path) -> Facts:
        """What was recorded with the file, if it is still whole."""
        facts: Facts = self._earlier.get(self._name(path), {})
        return facts if facts and _is_whole(path, facts) else {}

    def upcoming(self, path: Path) -> Path:
        """Where to write its new content."""
        (upcoming := self.scratch / self._name(path)).parent.mkdir(parents=True, exist_ok=True)
        return upcoming

    def latest(self, path: Path) -> Path:
        return self.upcoming(path) if path in self.added else path

    def keep(self, path: Path) -> None:
        self.files[self._name(path)] = self._earlier[self._name(path)]

    def add(self, path: Path, **facts: object) -> None:
        self.files[self._name(path)] = facts | {"crc32": crc32(self.upcoming(path))}
        self.added.append(path)

    def move_in(self) -> None:
        for part in (TABLES, OBJECTS):
            (self.mirror.folder / part).mkdir(exist_ok=True)
            for path in sorted((self.mirror.folder / part).rglob("*"), reverse=True):
                if not path.is_dir():
                    if self._name(path) not in self.files:
                        path.unlink()
                elif not any(path.iterdir()):
                    path.rmdir()
        for path in self.added:
            path.parent.mkdir(parents=True, exist_ok=True)
            self.upcoming(path).replace(path)
        for name, facts in self.files.items():
            facts["stamp"] = _stamp(self.mirror.folder / name)

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self.mirror.folder))


def _stamp(path: Path) -> list[int]:
    """Changes if the file is touched, or if the machine restarts: a power cut may have lost what was written."""
    return [path.stat().st_ctime_ns, int(psutil.boot_time())]


def _is_whole(path: Path, facts: Facts) -> bool:
    try:
        return bool(_stamp(path) == facts["stamp"] or crc32(path) == facts["crc32"])
    except OSError:
        return False
