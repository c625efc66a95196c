"""The model folder: stored trees of arrays, and a manifest with their format's version and their checksums."""

import json
import zlib
from importlib import metadata
from pathlib import Path
from typing import Any

from jobrec.pipeline import store
from jobrec.pipeline.errors import InputError

# When a stored class, a recommender's state or a ranker's feature changes, raise this and convert the earlier formats.
FORMAT = 1
MANIFEST = "manifest.json"
CHUNK = 1 << 20


def seal(folder: Path, about: dict[str, Any]) -> None:
    """Write the manifest, once all the other files are there."""
    files = {path.name: {"bytes": path.stat().st_size, "crc32": _checksum(path)} for path in sorted(folder.iterdir())}
    manifest = {"format": FORMAT, "jobrec": metadata.version("jobrec"), **about, "files": files}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def open_trees(given: Path) -> dict[str, Any]:
    """Every tree, by name. All bytes are checked first: kernels trust their indices, and would crash on a wrong one."""
    folder = given.resolve()  # Once, so that a run which replaces the outputs meanwhile cannot mix two models.
    if not (folder / MANIFEST).is_file():
        hint = f" Did you mean {given / 'model'}?" if (folder / "model" / MANIFEST).is_file() else ""
        raise InputError(f"{given}: not a model folder, since it has no {MANIFEST}.{hint}")
    name = MANIFEST
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        _check_format(given, manifest)
        for name, expected in manifest["files"].items():
            if (folder / name).stat().st_size != expected["bytes"] or _checksum(folder / name) != expected["crc32"]:
                raise _damaged(given, f"{name} is not as it was written")
        name = MANIFEST
        stems = ["catalogue", "similar", *(f"recommender-{n:02}" for n in range(len(manifest["recommenders"])))]
        if manifest["files"].keys() != {f"{stem}.{ending}" for stem in stems for ending in ("json", "bin")}:
            raise _damaged(given, f"{MANIFEST} does not list all its files")
        return {stem: store.load(folder / stem) for stem in stems}
    except OSError as error:
        raise _damaged(given, f"{Path(error.filename or name).name}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, ImportError):
        raise _damaged(given, f"{name} does not describe a model that this jobrec can read") from None


def _check_format(folder: Path, manifest: dict[str, Any]) -> None:
    if manifest["format"] > FORMAT:
        raise InputError(
            f"{folder}: written by a newer jobrec ({manifest.get('jobrec')}) in model format {manifest['format']}, "
            f"and this one reads format {FORMAT}. Upgrade jobrec."
        )


def _damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"{folder}: the model is damaged ({cause}). Copy it again, or use `jobrec run --force Export`.")


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
