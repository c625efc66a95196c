"""Atomic publishing. The outputs under --out are symlinks through `current`, so one rename replaces them all."""

import json
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import luigi
from filelock import FileLock

from jobrec.pipeline.errors import InputError
from jobrec.tasks.runtime.cache import Entry, sweep
from jobrec.tasks.runtime.disk import sync, sync_tree
from jobrec.tasks.runtime.fingerprints import digest

RELEASES, RUN_RECORD = "releases", "run.json"
# Where version 0.1 kept its releases. It was renamed because `cp -r out/*` skips hidden folders.
HIDDEN_RELEASES = ".releases"


class Release(luigi.Target):  # type: ignore[misc]
    def __init__(self, out: Path, entries: Sequence[Entry]) -> None:
        self.out, self.entries, self.current = out, entries, Entry(out / "current")

    def exists(self) -> bool:
        record = self.current.record()
        linked = all(self._is_ours(self.out / name) for name in _top_names(record.get("files", ())))
        return linked and record.get("sources") == self._sources() and bool(self.current.exists())

    def publish(self, labels: dict[str, str], run_record: dict[str, Any]) -> None:
        """Copies, not hard links, so that nothing done to the cache can touch the outputs."""
        files = {name: entry.folder / name for entry in self.entries for name in entry.record()["files"]}
        names, releases = _top_names([*files, RUN_RECORD]), self.out / RELEASES

        def copy(folder: Path) -> dict[str, Any]:
            for name, source in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, folder / name)
            (folder / RUN_RECORD).write_text(json.dumps(run_record, indent=2) + "\n")
            return {"sources": self._sources(), "entries": labels}

        releases.mkdir(exist_ok=True)
        with FileLock(releases / ".lock"):
            for link in (self.out / name for name in ("current", *names)):
                if (link.exists() or link.is_symlink()) and not self._is_ours(link):
                    raise InputError(f"{link} was not written by jobrec, so it is left alone. Move it, or use --out.")
            # The release that is replaced now stays until the next, for readers who are partway through it.
            for folder in filter(Path.is_dir, (releases, self.out / HIDDEN_RELEASES)):
                sweep(folder, [self.current.folder.resolve().name])
            release = Entry(releases / f"Outputs-{digest([self._sources(), time.time()])}")
            release.build(copy)
            self._check_copies(release)
            sync_tree(release.folder)
            sync(releases)
            self._switch(release.folder.name, names)

    def _check_copies(self, release: Entry) -> None:
        """Compares the copies with the checksums that the files had when they were made."""
        copied = release.record()["checksums"]
        for entry in self.entries:
            for name, (checksum, _) in entry.record()["checksums"].items():
                if copied[name][0] != checksum:
                    release.discard()
                    (entry.folder / name).unlink()  # So that the next run makes it again.
                    raise OSError(f"{entry.folder / name} is damaged. Run again to rebuild it.")

    def _switch(self, release: str, names: set[str]) -> None:
        for name in names:
            if not (self.out / name).is_symlink():
                (self.out / name).symlink_to(Path("current", name))
        upcoming = self.out / RELEASES / ".next"
        upcoming.unlink(missing_ok=True)
        upcoming.symlink_to(Path(RELEASES, release))
        upcoming.replace(self.current.folder)
        sync(self.out)
        for link in self.out.iterdir():
            if self._is_ours(link) and not link.exists():
                link.unlink()

    def _sources(self) -> dict[str, float | None]:
        """The source entries with their build times, so that a forced rebuild is published again."""
        return {entry.folder.name: entry.record().get("built") for entry in self.entries}

    def _is_ours(self, link: Path) -> bool:
        if not link.is_symlink():
            return False
        target = link.readlink()
        if link == self.current.folder:
            return str(target.parent) in (RELEASES, HIDDEN_RELEASES)
        return target == Path("current", link.name)


def _top_names(files: Sequence[str]) -> set[str]:
    return {Path(name).parts[0] for name in files}
