"""The outputs under --out are links through `current`, so that one rename replaces them all."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import luigi
from filelock import FileLock

from jobrec.pipeline.errors import InputError
from jobrec.tasks.cache import Entry

RELEASES = ".releases"


class Release(luigi.Target):  # type: ignore[misc]
    def __init__(self, out: Path, key: str, entries: Sequence[Entry]) -> None:
        self.out, self.key, self.entries = out, key, entries

    def _sources(self) -> dict[str, Path]:
        return {name: entry.folder / name for entry in self.entries for name in entry.record()["files"]}

    def _is_ours(self, link: Path) -> bool:
        return link.is_symlink() and link.readlink().parts[0] in ("current", RELEASES)

    def exists(self) -> bool:
        try:
            return (self.out / "current").readlink().name.startswith(self.key) and all(
                self._is_ours(self.out / Path(name).parts[0])
                and (self.out / name).stat().st_size == source.stat().st_size
                for name, source in self._sources().items()
            )
        except (OSError, ValueError):
            return False

    def publish(self) -> None:
        """Copies, not hard links, so that nothing done to the cache can touch the outputs."""
        releases, sources = self.out / RELEASES, self._sources()
        names = {Path(name).parts[0] for name in sources}
        releases.mkdir(exist_ok=True)
        with FileLock(releases / "lock"):
            for link in (self.out / name for name in ("current", *names)):
                if link.exists() and not self._is_ours(link):
                    raise InputError(f"{link} was not written by jobrec, so it is left alone. Move it, or use --out.")
            folder = Path(tempfile.mkdtemp(prefix=f"{self.key}-", dir=releases))
            folder.chmod(releases.stat().st_mode)
            for name, source in sources.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, folder / name)
            for name in names:
                if not (self.out / name).is_symlink():
                    (self.out / name).symlink_to(Path("current", name))
            (folder / "current").symlink_to(Path(RELEASES, folder.name))
            (folder / "current").replace(self.out / "current")
            for link in self.out.iterdir():
                if self._is_ours(link) and not link.exists():
                    link.unlink()
            for older in set(releases.iterdir()) - {folder, releases / "lock"}:
                shutil.rmtree(older)
