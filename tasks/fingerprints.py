"""Hashes of what a task depends on: files, settings and code."""

import contextlib
import hashlib
import json
import re
import time
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

Memo = dict[str, Any]
LIBRARIES = (
    "chardet",
    "numba",
    "numpy",
    "pandas",
    "pyarrow",
    "scikit-learn",
    "scipy",
    "torch",
    "xgboost",
    "xgboost-cpu",
)
IMPORT = re.compile(r"^\s*from (jobrec[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# A file changed this recently could change again without its ctime showing it.
SETTLED_SECONDS = 2


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def stamp(path: Path) -> list[int]:
    """Changes whenever the file does: unlike the modification time, ctime cannot be set back."""
    status = path.stat()
    return [status.st_ino, status.st_size, status.st_ctime_ns]


def file_digests(paths: list[Path], memo: Memo) -> tuple[dict[Path, str], Memo]:
    """Content hashes, and the memo for next time, by which an unchanged file is not read again."""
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
    """For each of these modules, and of the project modules that they import."""
    found, waiting = {}, list(modules)
    while waiting:
        if (module := waiting.pop()) not in found:
            found[module], imports = _read_module(module)
            waiting += imports
    return {module: code for module, code in sorted(found.items()) if code}


@cache
def _read_module(module: str) -> tuple[str, list[str]]:
    _, package, *rest = module.split(".")
    stem = Path(str(resources.files(f"jobrec.{package}"))).joinpath(*rest)
    if stem.is_dir():  # Its templates count as its code.
        own = (path for pattern in ("__init__.py", "*.html", "*.css") for path in sorted(stem.glob(pattern)))
        return digest([path.read_text("utf-8") for path in own]), []
    if not stem.with_suffix(".py").is_file():  # A name inside a module.
        return "", []
    source, imports = stem.with_suffix(".py").read_text("utf-8"), [module.rpartition(".")[0]]
    for parent, names in IMPORT.findall(source):
        imports += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return digest(source), imports


@cache
def library_versions() -> dict[str, str]:
    versions = {}
    for library in LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
