"""Atomic publishing. The outputs under --out are symlinks through `current`, so one rename replaces them all."""

import math
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import luigi
from filelock import FileLock

from jobrec.pipeline.checksums import crc32
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.report import history
from jobrec.tasks.runtime.cache import Entry, sweep
from jobrec.tasks.runtime.disk import sync, sync_tree
from jobrec.tasks.runtime.fingerprints import digest

RELEASES, RUN_RECORD, REPORT = "releases", "run.json", "report.html"
# Where version 0.1 kept its releases. It was renamed because `cp -r out/*` skips hidden folders.
HIDDEN_RELEASES = ".releases"
ROLLED_BACK = "rolled-back-history.json"


class Release(luigi.Target):  # type: ignore[misc]
    def __init__(self, out: Path, entries: Sequence[Entry] = ()) -> None:
        self.out, self.entries, self.current = out, entries, Entry(out / "current")

    def exists(self) -> bool:
        return self.is_linked() and self.current.record().get("sources") == self._sources() and self.current.exists()

    def is_linked(self) -> bool:
        return all(self._is_ours(self.out / name) for name in _top_names(self.current.record().get("files", ())))

    def publish(self, labels: dict[str, str], complete: Callable[[Path], None]) -> None:
        """Copies, not hard links, so that nothing done to the cache can touch the outputs.

        `complete` adds to the copies what depends on the release that they replace: run.json, history.json and a part
        of the report.
        """
        files = {name: entry.folder / name for entry in self.entries for name in entry.record()["files"]}
        names, releases = _top_names([*files, RUN_RECORD, history.FILE]), self.out / RELEASES

        def copy(folder: Path) -> dict[str, Any]:
            for name, source in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, folder / name)
            self._check_copies({name: crc32(folder / name) for name in files if name == REPORT})
            complete(folder)
            return {"sources": self._sources(), "entries": labels}

        releases.mkdir(exist_ok=True)
        with FileLock(releases / ".lock"):
            if self.exists():  # Another run has just published the same.
                return
            self._check_links(names)
            replaced, before = self.current.folder.resolve().name, self._previous()
            self._sweep(replaced, before.name if before else "")
            release = Entry(releases / f"Outputs-{digest([self._sources(), time.time()])}")
            release.build(copy)
            try:
                self._check_copies(
                    {name: own[0] for name, own in release.record()["checksums"].items() if name != REPORT}
                )
            except OSError:
                release.discard()
                raise
            sync_tree(release.folder)
            sync(releases)
            self._switch(release.folder, names)
            # The replaced release stays, for a rollback and for readers who are partway through it.
            self._sweep(replaced, release.folder.name)
            (releases / ROLLED_BACK).unlink(missing_ok=True)  # The new release's own history has it all.

    def roll_back(self) -> Path:
        """Publishes the release before the current one again, and returns its folder."""
        if not self._is_ours(self.current.folder):
            raise InputError(f"Nothing is published in {self.out}, so there is nothing to roll back.")
        with FileLock(self.out / RELEASES / ".lock"):
            if (previous := self._previous()) is None:
                raise InputError(f"{self.out} keeps no release from before the current one. Only one is kept.")
            record = Entry(previous).record()
            # Version 0.1 recorded no checksums.
            sizes = ((previous / name).is_file() and (previous / name).stat().st_size for name in record["files"])
            if not (Entry(previous).exists() if "checksums" in record else list(sizes) == [*record["files"].values()]):
                raise InputError(f"The release before the current one, {previous}, is damaged. Nothing was changed.")
            self._check_links(names := _top_names(record["files"]))
            upcoming = self.out / RELEASES / ".next"
            upcoming.unlink(missing_ok=True)
            history.write(upcoming, history_of(self.out))
            sync(upcoming)
            upcoming.replace(self.out / RELEASES / ROLLED_BACK)
            self._switch(previous, names)
        return previous

    def _previous(self) -> Path | None:
        """A kept release that is newer than the current one was rolled back, or never got to be published."""
        kept = (path for name in (RELEASES, HIDDEN_RELEASES) for path in (self.out / name).glob("Outputs-*"))
        built = {path: Entry(path).record().get("built", math.inf) for path in kept if not path.suffix}
        current = self.current.record().get("built", math.inf)
        earlier = (path for path in built if built[path] < current and path.name != self.current.folder.resolve().name)
        return max(earlier, key=built.__getitem__, default=None)

    def _sweep(self, *kept: str) -> None:
        for folder in filter(Path.is_dir, (self.out / RELEASES, self.out / HIDDEN_RELEASES)):
            sweep(folder, kept)

    def _check_links(self, names: set[str]) -> None:
        for link in (self.out / name for name in ("current", *names)):
            if (link.exists() or link.is_symlink()) and not self._is_ours(link):
                raise InputError(f"{link} was not written by jobrec, so it is left alone. Move it, or use --out.")

    def _check_copies(self, copied: dict[str, int]) -> None:
        """Compares the copies' checksums with those that the files had when they were made."""
        for entry in self.entries:
            for name, (checksum, _) in entry.record()["checksums"].items():
                if copied.get(name, checksum) != checksum:
                    (entry.folder / name).unlink()  # So that the next run makes it again.
                    raise OSError(f"{entry.folder / name} is damaged. Run again to rebuild it.")

    def _switch(self, release: Path, names: set[str]) -> None:
        for name in names:
            if not (self.out / name).is_symlink():
                (self.out / name).symlink_to(Path("current", name))
        upcoming = self.out / RELEASES / ".next"
        upcoming.unlink(missing_ok=True)
        upcoming.symlink_to(release.relative_to(self.out))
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


def history_of(out: Path) -> list[history.Entry]:
    """Oldest first. The current release cannot know of later ones, so a rollback leaves those in releases/."""
    entries = {own.release: own for own in history.read(out / "current" / history.FILE)}
    current = (out / "current").resolve().name
    for own in history.read(out / RELEASES / ROLLED_BACK):
        if own.release == current or own.release not in entries:
            entries[own.release] = replace(own, rolled_back=own.release != current)
    return list(entries.values())


def _top_names(files: Sequence[str]) -> set[str]:
    return {Path(name).parts[0] for name in files}
