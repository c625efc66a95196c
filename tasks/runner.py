"""`run`: the one way in for the command and for Python."""

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from jobrec.pipeline.errors import InputError, refusing_os_errors
from jobrec.tasks import selection
from jobrec.tasks.errors import GateError, TaskError
from jobrec.tasks.graph import Pipeline
from jobrec.tasks.runtime import cluster
from jobrec.tasks.runtime.addresses import login_of, redacted, unreachable
from jobrec.tasks.runtime.events import TaskEvent
from jobrec.tasks.runtime.launch import Order, launch

# Luigi can give up with no task at fault, as when a cache entry is deleted just before it is needed.
ATTEMPTS = 3


@dataclass(frozen=True)
class Result:
    out: Path
    ran: list[str]  # The names of the tasks that were not cached.
    changed: list[Path]  # The inputs that changed after they were read. The next run takes them in.
    unread: list[str]  # The data files in DATA that belong to no table.

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(json.loads((self.out / "metrics.json").read_text()))


def run(
    data: str | Path,
    out: str | Path = "output",
    *,
    config: str | Path | None = None,
    settings: Mapping[str, object] | Sequence[str] = (),
    sample: float | None = None,
    as_of: datetime | str | None = None,
    workers: int | None = None,
    memory: int | None = None,
    task: str | None = None,
    force: str | None = None,
    fail_under: float | None = None,
    scheduler_url: str | None = None,
    dask_address: str | None = None,
    verbose: bool = False,
    listener: Callable[[TaskEvent], None] = lambda event: None,
) -> Result:
    """Bring the outputs, or one task, up to date. `settings` is {"fm.factors": 64} or ["fm.factors=64"].

    Raises `InputError`, `TaskError` or `GateError`; the earlier outputs then stay as they were.
    """
    bound = None if fail_under is None else float(fail_under)
    root = selection.pipeline(
        data, out, config, settings, sample, as_of, fail_under=bound, dask_address=dask_address or ""
    )
    wanted, forced = selection.named(root, task), selection.forced(root, force)
    order = Order(wanted, workers, memory, scheduler_url, verbose)
    if scheduler_url:
        _check_scheduler(scheduler_url)
    with ExitStack() as held:
        with refusing_os_errors(root.request.out):
            held.enter_context(root.held())
            if dask_address and (forced or order.due()):
                cluster.check(dask_address, root.request.cache)
            for step in forced:
                step.entry.invalidate()
        ran = _build(root, order, listener)
        if root in wanted:
            root.check_gate()  # Outputs that were published without a bound are held to it too.
    request = root.request
    return Result(request.out, ran, list(filter(request.has_changed, request.stamps)), request.unread)


def _build(root: Pipeline, order: Order, listener: Callable[[TaskEvent], None]) -> list[str]:
    seen: list[TaskEvent] = []

    def listen(event: TaskEvent) -> None:
        seen.append(event)
        listener(event)

    for _ in range(ATTEMPTS):
        if not (due := order.due()):
            break
        listener({"event": "due", "tasks": [task.name for task in due]})
        try:
            launch(order, listen)
        except TaskError:
            if order.due():  # Otherwise Luigi was lost only after the last task, and the outputs are the new ones.
                raise
        # Luigi tries a failed task again while other branches are running, and it may then have succeeded.
        undone = {task.name for task in order.due()}
        _raise_failure([event for event in seen if event["task"] in undone], root, order)
    else:
        if due := order.due():
            raise TaskError(f"{due[0].name} did not run. Run with --verbose for Luigi's reason.")
    return list(dict.fromkeys(e["task"] for e in seen if e["event"] == "done" and e["task"] in root.graph))


def _check_scheduler(url: str) -> None:
    """One request by Luigi's own fetcher, which sends the address's password. Its client would keep retrying."""
    from http.client import HTTPException

    from luigi.rpc import URLLibFetcher

    if set(login_of(url)) & set("@/?#"):  # Part of the password would be taken for the host.
        raise InputError("--scheduler-url: Luigi cannot send a user name or password that holds @, /, ? or #.")
    try:
        json.loads(URLLibFetcher().fetch(f"{url.rstrip('/')}/api/is_paused", None, 3))
    except (OSError, ValueError, HTTPException) as error:
        raise unreachable("luigid", url, error, "--scheduler-url") from None


def _raise_failure(seen: Sequence[TaskEvent], root: Pipeline, order: Order) -> None:
    for kind, error in (("refused", InputError), ("gated", GateError)):
        if causes := dict.fromkeys(event["cause"] for event in seen if event["event"] == kind):
            raise error("\n".join(causes))
    lines = []
    for name, event in {event["task"]: event for event in seen if event["event"] == "failed"}.items():
        lines += [f"{name} failed: {event['cause']}", *([f"  Log: {event['log']}"] if event["log"] else [])]
        lines.append(f"  Rerun it: {_command(root, order, name)}")
    if lines:
        raise TaskError("\n".join(lines))


def _command(root: Pipeline, order: Order, task: str) -> str:
    options = [
        ("--out", root.out),
        ("--config", root.config),
        *(("--set", override) for override in root.overrides),
        ("--scheduler-url", order.scheduler_url),
        ("--dask-address", root.dask_address),
        ("--fail-under", root.fail_under),
        ("--task", task),
    ]
    words = [str(word) for option in options if option[1] not in (None, "") for word in option]
    return shlex.join(["jobrec", "run", root.data, *(redacted(word, order.scheduler_url) for word in words)])
