"""Hashes of what a task depends on: files, settings and code."""

import contextlib
import hashlib
import json
import time
from collections.abc import Iterator
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import grimp

Memo = dict[str, Any]
LIBRARIES = (
    "chardet",
    "numba",
    "numpy",
    "pandas",
    "pyarrow",
    "scikit-learn",
    "scipy",
    "selectolax",
    "sentence-transformers",
    "torch",
    "xgboost",
    "xgboost-cpu",
)
PACKAGES = ("jobrec.pipeline", "jobrec.models", "jobrec.tasks")
# A file changed this recently could change again without its ctime showing it.
SETTLED_SECONDS = 2


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def differences(old: Any, new: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """The path, the old value and the new one of each leaf in which two JSON trees differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in new | old:
            yield from differences(old.get(name), new.get(name), (*path, name))
    elif old != new:
        yield path, old, new


def stamp(path: Path) -> list[int]:
    """Changes whenever the file does: unlike the modification time, ctime cannot be set back."""
    status = path.stat()
    return [status.st_ino, status.st_size, status.st_ctime_ns]


def file_digests(paths: list[Path], memo: Memo) -> tuple[dict[Path, str], Memo]:
    """Content hashes, and a memo that lets the next call skip the files that have not changed."""
    digests, settled = {}, {}
    for path in paths:
        now, known = stamp(path), memo.get(str(path))
        is_settled = time.time() - now[2] / 1e9 > SETTLED_SECONDS
        if known and known[0] == now:
            digests[path] = known[1]
        else:
            with path.open("rb") as file:
                digests[path] = hashlib.file_digest(file, "sha256").hexdigest()
        if is_settled:
            settled[str(path)] = [now, digests[path]]
    return digests, settled


@cache
def code_digests(*modules: str) -> dict[str, str]:
    """Source hashes of these modules, of the project modules that they import, and of their parent packages."""
    imported = {*modules, *(name for module in modules for name in _imports().find_upstream_modules(module))}
    packages = {name.rsplit(".", depth)[0] for name in imported for depth in range(1, name.count("."))}
    return {module: _source_digest(module) for module in sorted(imported | packages)}


def installed_code() -> str:
    """One hash of all the source, and of the libraries' versions."""
    return digest([{module: _source_digest(module) for module in _imports().modules}, library_versions()])


@cache
def _imports() -> grimp.ImportGraph:
    return grimp.build_graph(*PACKAGES, cache_dir=None)


@cache
def _source_digest(module: str) -> str:
    _, package, *rest = module.split(".")
    stem = Path(str(resources.files(f"jobrec.{package}"))).joinpath(*rest)
    if not stem.is_dir():
        return digest(stem.with_suffix(".py").read_text("utf-8"))
    own = (path for pattern in ("__init__.py", "*.html", "*.css") for path in sorted(stem.glob(pattern)))
    return digest([path.read_text("utf-8") for path in own])  # A package's templates count as its code.


@cache
def library_versions() -> dict[str, str]:
    versions = {}
    for library in LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
