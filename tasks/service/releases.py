"""Finds the releases that runs have published in an output folder."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Release:
    """Equal to another only if its model's files are the same, so a repaired release counts as a new one."""

    folder: Path
    files: frozenset[tuple[str, int, int, int]]  # The name, inode, size and time of each.

    @classmethod
    def at(cls, path: Path) -> "Release":
        folder, files = Path(os.path.realpath(path)), set()
        with suppress(OSError):  # Loading it will say what is wrong.
            found = {file.name: file.stat() for file in (folder / "model").iterdir()}
            files = {(name, own.st_ino, own.st_size, own.st_mtime_ns) for name, own in found.items()}
        return cls(folder, frozenset(files))

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def written(self) -> int:
        """When its model was, in nanoseconds. `jobrec forget` keeps this time."""
        return max((time for *_, time in self.files), default=0)


def current_release(out: Path) -> Release:
    return Release.at(out / "current")


def kept_releases(out: Path) -> list[Release]:
    """The current release, and then the others from the newest on. Empty if nothing was ever published."""
    if not os.path.lexists(out / "current"):
        return []
    current = current_release(out)
    others = {Release.at(path) for path in out.glob("releases/Outputs-*") if not path.suffix} - {current}
    return [current, *sorted((each for each in others if each.files), key=lambda each: each.written, reverse=True)]
