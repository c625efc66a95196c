"""Puts generated files in a folder without ever replacing someone's own data."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import Table

MARKER = "GENERATED.txt"
SCRATCH = ".generating"
EXPORT_STEMS = {table.replace("_", "") for table in get_args(Table)}


@contextmanager
def replacing_generated(folder: Path, description: str) -> Iterator[Path]:
    """Yields a scratch folder whose files, once all are written, replace the generated files in `folder`."""
    scratch = folder / SCRATCH
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = _earlier_files(folder)
        scratch.mkdir(exist_ok=True)
        for leftover in scratch.iterdir():
            leftover.unlink()
        yield scratch
        files = sorted(scratch.iterdir())
        marker_text = "\n".join([description, "", *map(_checksum_line, files), ""])
        # Delete, write the marker, then move in: after a kill at any point, the marker lists every export present.
        for path in earlier:
            path.unlink()
        (folder / MARKER).write_text(marker_text, encoding="utf-8")
        for path in files:
            path.rename(folder / path.name)
    except OSError as error:
        raise InputError(f"{folder}: cannot write generated data here: {error.strerror}") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _earlier_files(folder: Path) -> list[Path]:
    """The exports in `folder`. Raises unless the marker file lists each with its current checksum."""
    marker = folder / MARKER
    listed = marker.read_text(encoding="utf-8", errors="replace").splitlines() if marker.is_file() else []
    exports = sorted(path for path in folder.iterdir() if _is_export(path))
    for path in exports:
        if not (listed and path.is_file() and _checksum_line(path) in listed):
            raise InputError(
                f"{path}: this file was not generated, or has been edited since. Move it, or choose another folder."
            )
    return exports


def _is_export(path: Path) -> bool:
    return path.name.partition(".")[0].replace("_", "").lower() in EXPORT_STEMS


def _checksum_line(path: Path) -> str:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}"
