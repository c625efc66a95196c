"""A cache entry is a folder named by its key. It appears with one rename, whole, with a record of what it holds."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import luigi
from filelock import FileLock

RECORD = "record.json"


class Entry(luigi.Target):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __str__(self) -> str:
        return str(self.folder)

    def record(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / RECORD).read_text()))

    def exists(self) -> bool:
        """False too if a file has been deleted or cut short since."""
        try:
            return all((self.folder / name).stat().st_size == size for name, size in self.record()["files"].items())
        except (OSError, ValueError):
            return False

    def build(self, make: Callable[[Path], dict[str, Any]]) -> None:
        """`make` fills a scratch folder and returns its part of the record. Of two rivals, the second finds it done."""
        scratch = self.folder.with_name(f"{self.folder.name}.scratch")
        with FileLock(self.folder.with_name(f"{self.folder.name}.lock")):
            if self.exists():
                return
            (scratch / "resume").mkdir(parents=True, exist_ok=True)
            for litter in set(scratch.iterdir()) - {scratch / "resume"}:
                shutil.rmtree(litter) if litter.is_dir() else litter.unlink()
            record = make(scratch)
            shutil.rmtree(scratch / "resume")
            files = sorted(path for path in scratch.rglob("*") if path.is_file())
            sizes = {str(path.relative_to(scratch)): path.stat().st_size for path in files}
            (scratch / RECORD).write_text(json.dumps(record | {"files": sizes}))
            self.remove()
            scratch.rename(self.folder)

    def remove(self) -> None:
        (self.folder / RECORD).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
