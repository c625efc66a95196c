"""Uploads a release to [publish] url, and then moves the pointer to it."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.remote.buckets import opened
from jobrec.pipeline.secrets import Address

POINTER = "current.json"
_OURS = re.compile(r"releases/Outputs-[0-9a-f]{20}-[0-9a-f]{8}")


def upload(
    address: Address,
    release: Path,
    files: Sequence[str],
    version: str,
    forgotten: int,
    begin: Callable[[bool], None] = lambda has_lists: None,
) -> None:
    """`version` changes with the release's content, so that no folder changes under a reader.

    The folder that is replaced stays for readers who are partway through it, unless someone was forgotten since.
    `begin` is called once the server has answered, with whether it already has a release.
    """
    name, as_of = f"releases/{release.name}-{version[:8]}", json.loads((release / "summary.json").read_bytes())["as_of"]
    with opened(address, "upload to") as (system, root):
        before = _pointer(system, root, address)
        present = {path: facts["size"] for path, facts in system.find(f"{root}/{name}", detail=True).items()}
        begin(bool(before))
        for file in files:
            target = f"{root}/{name}/{file}"
            if present.get(target) != (release / file).stat().st_size:
                if not system.async_impl:  # An object store has no folders, and this would make the bucket.
                    system.makedirs(target.rpartition("/")[0], exist_ok=True)
                system.put_file(str(release / file), target)
        previous = before.get("previous" if before.get("path") == name else "path")
        previous = previous if before.get("forgotten") == forgotten else None
        pointer = {"release": release.name, "path": name, "as_of": as_of, "previous": previous, "forgotten": forgotten}
        content = (json.dumps(pointer, indent=2) + "\n").encode()
        if system.async_impl:  # An object appears whole or not at all.
            system.pipe_file(f"{root}/{POINTER}", content)
        else:
            system.pipe_file(f"{root}/.{POINTER}", content)
            system.mv(f"{root}/.{POINTER}", f"{root}/{POINTER}")
        for path in system.ls(f"{root}/releases", detail=False):
            own = path.removeprefix(root).strip("/")
            if _OURS.fullmatch(own) and own not in (name, previous):
                system.rm(path, recursive=True)


def _pointer(system: Any, root: str, address: Address) -> dict[str, Any]:
    try:
        content = system.cat_file(f"{root}/{POINTER}")
    except FileNotFoundError:
        return {}
    with suppress(ValueError, TypeError, KeyError):
        if _OURS.fullmatch((pointer := json.loads(content))["path"]):
            return dict(pointer)
    raise InputError(f"{address.place}: {POINTER} in {address.target} was not written by jobrec, so it is left alone.")
