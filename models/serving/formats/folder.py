"""The folder's files, and the manifest that gives their format and checksums."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jobrec.models.serving.formats import migration
from jobrec.pipeline.checksums import crc32
from jobrec.pipeline.errors import ModelError
from jobrec.pipeline.numeric import store
from jobrec.pipeline.numeric.arrays import Array

# Raise this when today's reader would misread what is written. Then add a migration, and a stored test model.
FORMAT = 3
MANIFEST = "manifest.json"
PARTS = ("setup", "weights", "items", "users", "pools")
# The parts by name. Each is a tree of dicts and lists, whose leaves are JSON values, arrays, text and CSR matrices.
Parts = dict[str, Any]


def write_folder(folder: Path, parts: Parts, summary: dict[str, Any]) -> None:
    folder.mkdir()
    for name in PARTS:
        store.save(folder / name, parts[name], plain=True, packed=True)
    write_manifest(folder, summary)


def write_manifest(folder: Path, summary: dict[str, Any]) -> None:
    """Once all the other files are there."""
    files = {path.name: {"bytes": path.stat().st_size, "crc32": crc32(path)} for path in sorted(folder.iterdir())}
    manifest = {"format": FORMAT, "jobrec": metadata.version("jobrec"), **summary, "files": files}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def read_folder(given: Path, mapped: bool = False) -> Parts:
    """In the current format, whichever the folder has. Only a caller that keeps writers out may have it `mapped`."""
    folder = given.resolve()  # Once, so that a run which replaces the outputs meanwhile cannot mix two models.
    while True:
        before = folder.exists() and folder.stat().st_ino
        try:
            return _read_folder(given, folder, mapped)
        except (ValueError, OSError):
            if before == (folder.exists() and folder.stat().st_ino):  # Otherwise `jobrec forget` has replaced it.
                raise


def _read_folder(given: Path, folder: Path, mapped: bool) -> Parts:
    manifest = _read_manifest(given, folder)
    if manifest["format"] >= 2:  # Format 3 only added keys, which the reader takes as optional.
        return _read_parts(folder, manifest, PARTS, _refuse_class, mapped)
    old = _read_parts(folder, manifest, migration.part_names(manifest), migration.as_fields, mapped)
    return migration.from_format_1(old, manifest, (folder / MANIFEST).stat().st_mtime)


@contextmanager
def refusing_damage(folder: Path) -> Iterator[None]:
    """Whatever goes wrong while a model is read and set up becomes a `ModelError`."""
    try:
        yield
    except OSError as error:
        raise _damaged(folder, f"{Path(error.filename or MANIFEST).name}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError, pa.ArrowException) as error:
        cause = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise _damaged(folder, cause.partition("\n")[0][:300]) from error


def _read_manifest(given: Path, folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        hint = ""
        if given.is_symlink() and not folder.exists():
            hint = " It is a link to nothing: copy a run's model with `cp -rL`."
        elif (folder / "model" / MANIFEST).is_file():
            hint = f" Did you mean {given / 'model'}?"
        raise ModelError(f"{given}: not a model folder, since it has no {MANIFEST}.{hint}")
    try:
        manifest = dict(json.loads((folder / MANIFEST).read_bytes()))
        is_newer = manifest["format"] > FORMAT
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"{MANIFEST} does not say which format it is") from None
    if is_newer:
        raise ModelError(
            f"{given}: written by a newer jobrec ({manifest.get('jobrec')}) in model format {manifest['format']}, "
            f"and this one reads up to format {FORMAT}. Upgrade jobrec."
        )
    return manifest


def _read_parts(
    folder: Path, manifest: dict[str, Any], names: Sequence[str], build: store.Build, mapped: bool
) -> Parts:
    """Read into memory, because a mapped file that is copied over would crash the process."""
    files = [f"{name}.{ending}" for name in names for ending in ("json", "bin")]
    if set(manifest.get("files", ())) != set(files):
        raise ValueError(f"{MANIFEST} does not list all its files")

    def read(name: str) -> Array:
        content = (_mapped if mapped else store.read_bytes)(folder / name)
        if {"bytes": len(content), "crc32": zlib.crc32(content.data)} != manifest["files"][name]:
            raise ValueError(f"{name} is not as it was written")
        return content

    return {name: store.parse(read(f"{name}.json").tobytes(), read(f"{name}.bin"), build, not mapped) for name in names}


def _mapped(path: Path) -> Array:
    return np.asarray(np.memmap(path, np.uint8, mode="r"))


def _refuse_class(module: str, name: str, fields: dict[str, Any]) -> Any:
    raise ValueError(f"it names the class {name}, and format {FORMAT} has none")


def _damaged(folder: Path, cause: str) -> ModelError:
    return ModelError(f"{folder}: the model is damaged ({cause}). Copy it again, or use `jobrec run --force Export`.")
