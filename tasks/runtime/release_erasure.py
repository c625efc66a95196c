"""Erases the forgotten users from the kept releases. A clean copy of each takes its place and its name."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from jobrec.models.serving.formats.erasure import write_without
from jobrec.models.serving.formats.folder import FORMAT, MANIFEST, read_folder, refusing_damage
from jobrec.pipeline.checksums import crc32
from jobrec.pipeline.errors import ModelError
from jobrec.pipeline.ingest.sieve import Sieve
from jobrec.pipeline.outputs import challenge
from jobrec.pipeline.outputs.erasure import erase_from_csv, erase_from_parquet, erase_from_submission
from jobrec.pipeline.report.erasure import without_people
from jobrec.tasks.runtime.cache import ENTRY_OR_COMPANION, RECORD, read_table
from jobrec.tasks.runtime.disk import sync, sync_tree
from jobrec.tasks.runtime.release import HIDDEN_RELEASES, RELEASES, RUN_RECORD
from jobrec.tasks.runtime.replacing import exchange, take_after

WORKSHOP, OLD = ".forgetting", "old"
MODEL, REPORT = "model", "report.html"


def erase_from_releases(out: Path, sieve: Sieve, found: set[str], removed: list[Path]) -> None:
    """Adds the forgotten ids that they had to `found`, and the damaged files that were deleted to `removed`."""
    parents = [folder for folder in (out / RELEASES, out / HIDDEN_RELEASES) if folder.is_dir()]
    if not parents:
        return
    with FileLock(lock := parents[0] / ".lock"):
        take_after(lock, lock.parent)
        for parent in parents:
            _clear_up(parent / WORKSHOP)
        current, releases = (out / "current").resolve(), []
        for path in (path for parent in parents for path in parent.iterdir() if path.is_dir()):
            if path.name.startswith("Outputs-") and not path.suffix:
                releases.append(path.resolve())
            elif ENTRY_OR_COMPANION.fullmatch(path.name):  # What a killed run was about to publish.
                shutil.rmtree(path)
        for release in sorted(releases, key=lambda own: own != current):
            with _workshop(release) as copy:
                rewrite = _Rewrite(release, copy, sieve)
                if rewrite.make():
                    _swap(copy, release)
                found |= rewrite.found
                removed += [release / name for name in rewrite.damaged]


@contextmanager
def _workshop(release: Path) -> Iterator[Path]:
    """An empty folder on the release's file system, which nobody else can enter."""
    workshop = release.parent / WORKSHOP
    _clear_up(workshop)
    workshop.mkdir(mode=0o700)
    try:
        (workshop / release.name).mkdir()
        yield workshop / release.name
    finally:
        _clear_up(workshop)


def _swap(copy: Path, release: Path) -> None:
    sync_tree(copy)
    if not exchange(copy, release):
        release.rename(copy.with_name(OLD))
        copy.rename(release)
    sync(release.parent)


def _clear_up(workshop: Path) -> None:
    """First completes a swap that was stopped between its two renames."""
    if (workshop / OLD).exists():
        for copy in set(workshop.iterdir()) - {workshop / OLD}:
            copy.rename(workshop.parent / copy.name)
    if workshop.exists():
        shutil.rmtree(workshop)
        sync(workshop.parent)


class _Rewrite:
    """Fills `copy` with the release as it should be."""

    def __init__(self, release: Path, copy: Path, sieve: Sieve) -> None:
        self.release, self.copy, self.sieve = release, copy, sieve
        self.record, self.run = read_table(release / RECORD), read_table(release / RUN_RECORD)
        self.found: set[str] = set()
        self.damaged: list[str] = []

    def make(self) -> bool:
        """False if the release can stay as it is."""
        self._model()
        # Parquet first, since its copy comes with that of its CSV twin.
        for source in sorted(self.release.iterdir(), key=lambda path: path.suffix != ".parquet"):
            if source.is_file() and not (self.copy / source.name).exists():
                self._table(source, self.copy / source.name)
        self._texts()
        if not self.damaged and not any(self.copy.iterdir()):
            return False
        self._record()
        self._complete()
        return True

    def _model(self) -> None:
        if not (source := self.release / MODEL).exists():
            return
        try:
            with refusing_damage(source):
                parts = read_folder(source, mapped=True)
        except ModelError as error:
            stated = read_table(source / MANIFEST).get("format")
            if isinstance(stated, int | float) and stated > FORMAT:
                raise
            if isinstance(cause := error.__context__, OSError) and not isinstance(cause, FileNotFoundError):
                raise cause from None  # It may be whole, and only out of reach.
            self.damaged.append(MODEL)
            return
        ids = parts["users"]["ids"]
        if (gone := self.sieve.mask(ids)).any():
            self.found.update(ids.filter(gone).to_pylist())
            write_without(parts, gone, source, self.copy / MODEL)

    def _table(self, source: Path, target: Path) -> None:
        if source.suffix not in (".parquet", ".csv", ".tsv"):
            return
        try:
            self.found |= self._rewritten(source, target)
        except (ValueError, OSError, pa.ArrowException) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):  # Not the file's fault.
                raise
            for own in (target, target.with_suffix(".csv")):
                own.unlink(missing_ok=True)
            self.damaged.append(source.name)

    def _rewritten(self, source: Path, target: Path) -> set[str]:
        """A changed file must not get a checksum that calls it whole, and may hold ids where no parser looks."""
        if (recorded := self.record.get("checksums", {}).get(source.name)) and crc32(source) != recorded[0]:
            raise ValueError("not as it was written")
        if source.suffix == ".parquet":
            return erase_from_parquet(source, target, self.sieve, with_csv=source.with_suffix(".csv").exists())
        if source.suffix == ".csv":
            return erase_from_csv(source, target, self.sieve)
        if self.run.get("layout") not in challenge.SUBMISSIONS:
            raise ValueError("nothing says which of its ids are users")
        return erase_from_submission(source, target, self.sieve, challenge.SUBMISSIONS[self.run["layout"]][0] == "jobs")

    def _texts(self) -> None:
        settings = self.run.get("settings", {})
        if (cleared := self.sieve.forgotten.cleared_table(settings)) != settings:
            (self.copy / RUN_RECORD).write_text(json.dumps(self.run | {"settings": cleared}, indent=2) + "\n")
        # An update carries the last full run's report, which may show someone whom its model no longer has.
        if (self.found or self.damaged or self.run.get("kind") == "update") and (self.release / REPORT).is_file():
            page = (self.release / REPORT).read_text("utf-8", errors="replace")
            if (cleaned := without_people(page)) != page:
                (self.copy / REPORT).write_text(cleaned, "utf-8")

    def _record(self) -> None:
        """A deleted file stays in it, so that the release counts as damaged."""
        if "files" not in self.record:
            return
        written = {str(path.relative_to(self.copy)): path for path in self.copy.rglob("*") if path.is_file()}
        is_converted = (self.copy / MODEL).exists()  # Its files may have other names than before.
        facts: dict[str, dict[str, object]] = {
            "files": {name: path.stat().st_size for name, path in written.items()},
            "checksums": {name: [crc32(path), 0] for name, path in written.items()},
        }
        for key in facts.keys() & self.record.keys():
            same = {name: own for name, own in self.record[key].items() if not (is_converted and _in_model(name))}
            self.record[key] = same | facts[key]
        (self.copy / RECORD).write_text(json.dumps(self.record))

    def _complete(self) -> None:
        """Adds the unchanged files. New ones get the old times too, which order the releases."""
        for source in self.release.iterdir():
            if source.name not in self.damaged and not (target := self.copy / source.name).exists():
                if source.is_dir():
                    shutil.copytree(source, target, copy_function=_link)
                else:
                    _link(source, target)
        for path in (*self.copy.rglob("*"), self.copy):
            old = self.release / path.relative_to(self.copy)
            old = old if old.exists() else self.release / MODEL / MANIFEST
            if not path.samefile(old):
                take_after(path, old)
                os.utime(path, ns=(old.stat().st_atime_ns, old.stat().st_mtime_ns))


def _in_model(name: str) -> bool:
    return Path(name).parts[0] == MODEL


def _link(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Not every file system has hard links.
        shutil.copy2(source, target)
