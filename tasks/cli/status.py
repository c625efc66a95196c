"""`jobrec status`: whether each task is cached, and if not, what has changed since it was last built."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from jobrec.tasks import selection
from jobrec.tasks.connecting import Fetch, Publish
from jobrec.tasks.graph import Pipeline
from jobrec.tasks.runtime.fingerprints import differences
from jobrec.tasks.runtime.step import Step

MOST_REASONS = 3


@dataclass(frozen=True)
class Status:
    task: str
    state: Literal["cached", "failed", "due"]
    why: str = ""


def statuses(parameters: dict[str, Any], name: str | None, force: str | None) -> Iterator[Status]:
    """No database is asked, so the tasks after Fetch are judged by the last fetch."""
    fetch, asked, forced = Fetch(**parameters), (name or "").lower(), (force or "").lower()
    remote, is_current = fetch.request.remote, True
    if remote.source and asked != "publish":
        why = "each run looks for new data; the rest is as of the last fetch" if fetch.has_copy else "no copy is cached"
        yield _failed(fetch) or Status(fetch.name, "due", why)
        if asked == "fetch" or not fetch.has_copy:
            return
    if not (remote.destinations and asked == "publish"):
        root = Pipeline(**parameters, request=fetch.request)
        tasks = {own: each for top in selection.named(root, name) for own, each in top.graph.items()}
        rebuilt = {each.name for each in selection.forced(root, None if forced in ("fetch", "publish") else force)}
        yield from (status_of(each, rebuilt) for each in tasks.values())
        is_current = root.name not in rebuilt and root.complete()
    if remote.destinations and asked in ("", "pipeline", "publish"):
        publish = Publish(**parameters, again=forced == "publish", request=fetch.request)
        if is_current and publish.complete():
            yield Status(publish.name, "cached")
        else:
            yield _failed(publish) or Status(publish.name, "due", "forced" if publish.again else "not sent yet")


def status_of(task: Step, forced: Collection[str] = ()) -> Status:
    if task.name in forced:
        return Status(task.name, "due", "forced")
    if task.complete():
        return Status(task.name, "cached")
    if failed := _failed(task):
        return failed
    reasons = list(_reasons(task))
    more = [f"and {len(reasons) - MOST_REASONS} more"] if len(reasons) > MOST_REASONS else []
    return Status(task.name, "due", "; ".join(reasons[:MOST_REASONS] + more))


def _failed(task: Step) -> Status | None:
    return Status(task.name, "failed", f"{cause} (log: {task.entry.log})") if (cause := task.failure()) else None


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
