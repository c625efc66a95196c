"""run.json: what went into the published outputs."""

import platform
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from jobrec.tasks.runtime.context import input_name
from jobrec.tasks.runtime.fingerprints import digest, library_versions
from jobrec.tasks.runtime.request import Request
from jobrec.tasks.runtime.step import Step


def input_digests(request: Request) -> dict[str, dict[str, str]]:
    return {input_name(path, request.data): {"sha256": sha256} for path, sha256 in request.digests.items()}


def published_now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def run_record(root: Step) -> dict[str, Any]:
    request = root.request
    records = {name: task.entry.record() for name, task in root.upstream.items()}
    expiries = [task.expiry() for task in root.clocks()]
    return {
        "published": published_now(),
        "expires": min(filter(None, expiries), default=None),
        "data": "data frames" if request.from_frames else request.remote.data_name,
        "layout": request.layout,
        "inputs": input_digests(request),
        "users_from_events": request.users_from_events,
        "unread": request.unread,
        "device": request.settings.fm.device,
        "settings": request.settings.model_dump(mode="json"),
        "versions": {
            "python": platform.python_version(),
            **{package: metadata.version(package) for package in ("jobrec", "luigi", "dask")},
            **library_versions(),
        },
        "code": digest({name: code for record in records.values() for name, code in record["key"]["code"].items()}),
        "tasks": {
            name: {"key": root.upstream[name].key} | {part: record[part] for part in ("rows", "seconds", "peak_bytes")}
            for name, record in records.items()
        },
    }
