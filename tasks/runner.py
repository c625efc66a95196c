"""`run`: the one way in for the command and for Python."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.loading import as_overrides, suggestion
from jobrec.tasks import events, machine
from jobrec.tasks.base import Step
from jobrec.tasks.graph import Pipeline

Event = dict[str, Any]
# luigid ignores a request for a task that it saw finish within the last ten seconds.
SCHEDULER_PATIENCE_SECONDS = 15


class TaskError(Exception):
    """A task failed for a reason other than its input. The message says how to rerun it."""


@dataclass(frozen=True)
class Result:
    out: Path
    ran: list[str]  # The names of the tasks that were not cached.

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
    workers: int | None = None,
    task: str | None = None,
    force: str | None = None,
    scheduler_url: str | None = None,
    dask_address: str | None = None,
    verbose: bool = False,
    listener: Callable[[Event], None] = lambda event: None,
) -> Result:
    """Bring the outputs, or one task, up to date. `settings` is {"fm.factors": 64} or ["fm.factors=64"].

    Raises `InputError` or `TaskError`; the earlier outputs then stay as they were.
    """
    overrides = as_overrides(settings) if isinstance(settings, Mapping) else [*settings]
    overrides += [] if sample is None else [f"sample={sample}"]
    parameters: dict[str, Any] = {
        "data": str(data),
        "out": str(out),
        "config": str(config or ""),
        "overrides": overrides,
        "dask_address": dask_address or "",
    }
    root = Pipeline(**parameters)
    wanted = _named(root, task or root.name)
    if scheduler_url:
        _check_scheduler(scheduler_url)
    if force:
        forced = {step.name for step in _named(root, force)}
        for step in root.upstream.values():
            if forced & {step.name, *step.upstream}:
                step.output().remove()
    order = {"parameters": parameters, "tasks": [step.name for step in wanted], "verbose": verbose}
    order |= {"workers": workers or machine.default_workers(), "scheduler_url": scheduler_url}
    ran: list[str] = []
    deadline = time.monotonic() + SCHEDULER_PATIENCE_SECONDS
    while due := _due(wanted):
        listener({"event": "due", "tasks": due})
        seen = []
        for event in _build(order):
            listener(event)
            seen.append(event)
        ran += [event["task"] for event in seen if event["event"] == "done" and event["task"] in due]
        _raise_failure(seen, parameters)
        if (left := _due(wanted)) and not (scheduler_url and (left != due or time.monotonic() < deadline)):
            raise TaskError(f"{left[0]} did not run: an input changed meanwhile, or another run holds it. Run again.")
    return Result(root.request.out, ran)


def _due(wanted: Sequence[Step]) -> list[str]:
    steps = {s.name: s for top in wanted if not top.complete() for s in (*top.upstream.values(), top)}
    return [name for name, step in steps.items() if not step.complete()]


def _named(root: Pipeline, name: str) -> list[Step]:
    """A task by its name, a whole family (Recommend), or by its model or file (item_knn)."""
    steps = root.upstream | {root.name: root}
    found = [step for step in steps.values() if name.lower() in (step.name.lower(), *step.name.lower().split(":", 1))]
    if not found:
        raise InputError(f"Unknown task {name}.{suggestion(name, steps)}")
    return found


def _check_scheduler(url: str) -> None:
    """Luigi's own client would retry for a minute."""
    from urllib.request import urlopen

    try:
        urlopen(f"{url.rstrip('/')}/api/worker_list", timeout=3).close()
    except (OSError, ValueError) as error:
        raise InputError(f"No luigid answers at {url} ({error}). Start one, or leave out --scheduler-url.") from None


def _build(order: dict[str, Any]) -> Iterator[Event]:
    """Run Luigi in a process group of its own, which ends with this call whatever happens."""
    with tempfile.TemporaryFile("w+") as noise:
        builder = subprocess.Popen(
            [sys.executable, "-P", "-m", "jobrec.tasks.builder", json.dumps(order)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if order["verbose"] else noise,
            # Spinning OpenMP threads make a run many times slower when anything else needs a core.
            env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ, events.LISTENING: "1"},
            start_new_session=True,
            text=True,
        )
        with builder:
            try:
                yield from (json.loads(line) for line in builder.stdout or () if line.startswith('{"task"'))
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(builder.pid, signal.SIGKILL)
        if builder.returncode > 0:
            noise.seek(0)
            raise TaskError(f"Luigi stopped: {''.join(noise.readlines()[-1:]).strip()}\nRun with --verbose for more.")


def _raise_failure(seen: Sequence[Event], parameters: dict[str, Any]) -> None:
    if refusals := dict.fromkeys(event["cause"] for event in seen if event["event"] == "refused"):
        raise InputError("\n".join(refusals))
    command = ["jobrec", "run", parameters["data"], "--out", parameters["out"]]
    command += ["--config", parameters["config"]] if parameters["config"] else []
    command += [word for override in parameters["overrides"] for word in ("--set", override)]
    lines = []
    for event in {event["task"]: event for event in seen if event["event"] == "failed"}.values():
        lines += [f"{event['task']} failed: {event['cause']}", *([f"  Log: {event['log']}"] if event["log"] else [])]
        lines.append(f"  Rerun it: {shlex.join([*command, '--task', event['task']])}")
    if lines:
        raise TaskError("\n".join(lines))
