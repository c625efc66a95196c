"""The model folder: stored trees of arrays, and a manifest with their format's version and their checksums."""

import json
import zlib
from importlib import metadata
from pathlib import Path
from typing import Any

from jobrec.models.serving.migration import from_format_1
from jobrec.pipeline import store
from jobrec.pipeline.checksums import crc32
from jobrec.pipeline.errors import InputError

# When a stored class, a recommender's state or a ranker's feature changes, raise this and convert the earlier formats.
FORMAT = 1.1
MANIFEST = "manifest.json"


def write_manifest(folder: Path, about: dict[str, Any]) -> None:
    """Write the manifest, once all the other files are there."""
    files = {path.name: {"bytes": path.stat().st_size, "crc32": crc32(path)} for path in sorted(folder.iterdir())}
    manifest = {"format": FORMAT, "jobrec": metadata.version("jobrec"), **about, "files": files}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def open_trees(given: Path) -> dict[str, Any]:
    """Every tree, by name, read into memory: a mapped file that is copied over would crash the process.

    The very bytes that are kept are checked first, since kernels trust their indices.
    """
    folder = given.resolve()  # Once, so that a run which replaces the outputs meanwhile cannot mix two models.
    if not (folder / MANIFEST).is_file():
        hint = f" Did you mean {given / 'model'}?" if (folder / "model" / MANIFEST).is_file() else ""
        hint = (
            " It is a link to nothing: copy a run's model with `cp -rL`."
            if given.is_symlink() and not folder.exists()
            else hint
        )
        raise InputError(f"{given}: not a model folder, since it has no {MANIFEST}.{hint}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        _check_format(given, manifest)
        stems = ["catalogue", "similar", *(f"recommender-{n:02}" for n in range(len(manifest["recommenders"])))]
        if manifest["files"].keys() != {f"{stem}.{ending}" for stem in stems for ending in ("json", "bin")}:
            raise _damaged(given, f"{MANIFEST} does not list all its files")
        contents = {name: store.read_bytes(folder / name) for name in manifest["files"]}
        for name, content in contents.items():
            if {"bytes": len(content), "crc32": zlib.crc32(content.data)} != manifest["files"][name]:
                raise _damaged(given, f"{name} is not as it was written")
        trees = {stem: store.parse(contents[f"{stem}.json"].tobytes(), contents[f"{stem}.bin"]) for stem in stems}
        return from_format_1(trees, (folder / MANIFEST).stat().st_mtime) if manifest["format"] == 1 else trees
    except OSError as error:
        raise _damaged(given, f"{Path(error.filename or MANIFEST).name}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, ImportError):
        raise _damaged(given, f"{MANIFEST} does not describe a model that this jobrec can read") from None


def _check_format(folder: Path, manifest: dict[str, Any]) -> None:
    if manifest["format"] > FORMAT:
        raise InputError(
            f"{folder}: written by a newer jobrec ({manifest.get('jobrec')}) in model format {manifest['format']}, "
            f"and this one reads format {FORMAT}. Upgrade jobrec."
        )


def _damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"{folder}: the model is damaged ({cause}). Copy it again, or use `jobrec run --force Export`.")
