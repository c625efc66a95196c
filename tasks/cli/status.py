"""`jobrec status`: whether each task is cached, and if not, what has changed since it was last built."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from jobrec.tasks.graph import Pipeline
from jobrec.tasks.runtime.fingerprints import differences
from jobrec.tasks.runtime.step import Step

MOST_REASONS = 3


@dataclass(frozen=True)
class Status:
    task: str
    state: Literal["cached", "failed", "due"]
    why: str = ""


def status_of(task: Step, forced: Collection[str] = ()) -> Status:
    if task.name in forced:
        return Status(task.name, "due", "forced")
    if task.complete():
        return Status(task.name, "cached")
    if cause := task.failure():
        return Status(task.name, "failed", f"{cause} (log: {task.entry.log})")
    reasons = list(_reasons(task))
    more = [f"and {len(reasons) - MOST_REASONS} more"] if len(reasons) > MOST_REASONS else []
    return Status(task.name, "due", "; ".join(reasons[:MOST_REASONS] + more))


def _reasons(task: Step) -> Iterator[str]:
    if isinstance(task, Pipeline):
        published = task.output().current.record().get("entries")
        is_other = published and (published != task.labels or task.output().current.exists())
        yield "the published outputs are from a different run" if is_other else "outputs are missing or damaged"
    elif task.entry.exists():
        yield "time has passed: a posting has closed or opened, or the log has aged"
    elif task.entry.folder.exists():
        yield "its files in the cache are missing or damaged"
    elif earlier := task.earlier_records.get(task.name):
        yield from _changes(earlier["key"], task.parts)
    elif task.entry.scratch.exists():
        yield "it is running, or was interrupted"
    else:
        yield "it is not in the cache"


def _changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for (part, *path), before, after in differences(old, new):
        name = ".".join(path)
        if part == "files":
            yield f"file {name} changed"
        elif part == "settings":
            yield f"setting {name} changed from {json.dumps(before)} to {json.dumps(after)}"
        elif part == "code":
            yield f"code in {name} changed"
        elif part == "libraries":
            yield f"library {name} changed from {before} to {after}"
        elif part == "upstream":
            yield f"{name} {'is new' if before is None else 'is gone' if after is None else 'changed'}"
        else:
            yield f"{part} changed"
