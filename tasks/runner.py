"""`run` and `update`: the entry points for both the commands and Python callers."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jobrec.pipeline.errors import InputError, refusing_os_errors
from jobrec.tasks import selection
from jobrec.tasks.connecting import Fetch, Publish
from jobrec.tasks.errors import GateError, TaskError
from jobrec.tasks.graph import Pipeline
from jobrec.tasks.runtime import cluster, events, forgetting, ledger
from jobrec.tasks.runtime.addresses import local_path, login_of, redacted, unreachable
from jobrec.tasks.runtime.events import TaskEvent
from jobrec.tasks.runtime.launch import Order, launch
from jobrec.tasks.runtime.request import Frames
from jobrec.tasks.runtime.step import Step
from jobrec.tasks.updating import Update

if TYPE_CHECKING:
    import pandas as pd

# Luigi can stop although no task failed, as when a cache entry is deleted just before it is needed.
ATTEMPTS = 3


@dataclass(frozen=True)
class Result:
    """What `run` or `update` did, and where its outputs are.

    Attributes:
        out: The output folder, as an absolute path. It holds recommendations.csv, report.html and the other outputs.
        ran: The names of the tasks that ran. Empty if everything was cached, except for Fetch, which
            asks a database or a bucket every time.
        changed: The input files that changed after they were read. The next run picks up the change.
        unread: The data files in the input folder that belong to no table. Empty for a run on data frames.
        why_full_run: Why an update made a full run, if it did.
    """

    out: Path
    ran: list[str]
    changed: list[Path]
    unread: list[str]
    why_full_run: str | None = None

    @property
    def metrics(self) -> dict[str, Any]:
        """The published test scores, read from metrics.json.

        Returns:
            The scores by direction, model and metric, as in `metrics["jobs"]["final"]["ndcg"]`.

        Raises:
            FileNotFoundError: Nothing is published yet, as after a first run with `task`.
        """
        return dict(json.loads((self.out / "metrics.json").read_text()))


def run(
    data: str | Path | Mapping[str, pd.DataFrame],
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
    """Train and test the models, and publish the lists, the report and the saved model. Cached tasks are reused.

    If it raises, the earlier outputs stay as they were, unless only sending the new ones to `[publish]` failed.

    Args:
        data: The folder of exports or its URL, or pandas frames by table name: "users", "items", "interactions" and
            the other tables of docs/inputs.md, such as "impressions" or "user_details". Frames are read
            as files are, and a named index counts as a column. They are not modified. As with files, the cache and the
            model keep their ids, events and feature columns; your umask decides who may read those.
            With frames, no jobrec.toml is read unless `config` names it, the setting data.files is ignored, and
            block-list files are relative to the current folder.
        out: The folder for the outputs and the cache.
        config: A TOML file of settings, or the name of a preset.
        settings: Settings that override all others, as `{"fm.factors": 64}` or `["fm.factors=64"]`.
        sample: The share of the users to keep, with all their events.
        as_of: The time to make the lists for, or "now". By default now, or the end of the log if that is over
            30 days ago.
        workers: How many tasks run at once. By default it follows from the cores and the memory.
        memory: The gigabytes that running tasks share. By default 80% of the machine's.
        task: Run only this task, such as "Evaluate", and the uncached tasks that it needs.
        force: Rebuild this task and those that depend on it, even if they are cached.
        fail_under: Publish only if the test score is at least this many times the popularity baseline's.
        scheduler_url: The address of a Luigi scheduler (luigid). By default none is used.
        dask_address: The scheduler address of a Dask cluster whose workers can reach `out` at the same path.
        verbose: Whether to print Luigi's log to standard error.
        listener: Called with a dict for each progress event, such as `{"task": "Split", "event": "done"}`.

    Returns:
        The output folder, the tasks that ran and the test scores.

    Raises:
        InputError: A file, frame, setting or argument cannot be used. The message names the place and the cause.
        TaskError: A task failed for another reason.
        GateError: The lists did not meet `fail_under`.
    """
    options = _Options(
        config, settings, sample, as_of, workers, memory, task, force, fail_under, scheduler_url, dask_address, verbose
    )
    return _execute(Pipeline, data, out, options, listener)


def update(
    data: str | Path | Mapping[str, pd.DataFrame],
    out: str | Path = "output",
    *,
    listener: Callable[[TaskEvent], None] = lambda event: None,
    **options: Any,
) -> Result:
    """Publish new lists from newer data, keeping the published model's ensembles and rankers.

    It makes a full run instead if that model cannot be kept, and `Result.why_full_run` then says why.

    Args:
        data: As for `run`: the whole exports, and not only what is new.
        out: The folder in which the model was published.
        listener: As for `run`.
        **options: The other arguments of `run`. With `fail_under`, a full run is made if the published model missed
            the bound in its test, or its lists have missed it on the events since.

    Returns:
        The output folder, the tasks that ran, and the test scores of the last full run.

    Raises:
        InputError: A file, frame, setting or argument cannot be used. The message names the place and the cause.
        TaskError: A task failed for another reason.
        GateError: The full run that it fell back to did not meet `fail_under`.
    """
    return _execute(Update, data, out, _Options(**options), listener)


class _Options(NamedTuple):
    config: str | Path | None = None
    settings: Mapping[str, object] | Sequence[str] = ()
    sample: float | None = None
    as_of: datetime | str | None = None
    workers: int | None = None
    memory: int | None = None
    task: str | None = None
    force: str | None = None
    fail_under: float | None = None
    scheduler_url: str | None = None
    dask_address: str | None = None
    verbose: bool = False

    def order(self, wanted: Sequence[Step]) -> Order:
        return Order(wanted, self.workers, self.memory, self.scheduler_url, self.verbose)


def _execute(
    kind: type[Pipeline | Update],
    data: str | Path | Mapping[str, pd.DataFrame],
    out: str | Path,
    options: _Options,
    listener: Callable[[TaskEvent], None],
) -> Result:
    folder, frames = _inputs(data)
    asked, forced = (options.task or "").lower(), (options.force or "").lower()
    with forgetting.postponed(local_path(out)):
        parameters = selection.root_parameters(
            folder, out, options.config, options.settings, options.sample, options.as_of
        )
        fetch = Fetch(**parameters, recent=kind.fetches_recent and forced != "fetch", frames=frames)
        remote, result = fetch.request.remote, Result(fetch.request.out, [], [], [])
        ends = {"fetch"} if remote.source else set()
        ends |= {"publish"} if remote.destinations else set()
        is_whole = asked in ("", "pipeline", "refresh")
        if options.scheduler_url:
            _check_scheduler(options.scheduler_url)
        ran = []
        # A single task is rerun on the data that it had.
        if remote.source and (is_whole or "fetch" in (asked, forced) or not (asked in ends or fetch.has_copy)):
            ran += _build(fetch, options.order([fetch]), listener)
        if asked not in ends:
            root = kind(
                **parameters,
                request=fetch.request,
                frames=frames,
                fail_under=None if options.fail_under is None else float(options.fail_under),
                dask_address=options.dask_address or "",
            )
            result = _make_lists(root, options._replace(force=None) if forced in ends else options, listener)
        ran += result.ran
        if remote.destinations and (is_whole or asked == "publish"):
            ran += _send(Publish(**parameters, again=forced == "publish", request=fetch.request), options, listener)
    return replace(result, ran=ran)


def _make_lists(root: Pipeline | Update, options: _Options, listener: Callable[[TaskEvent], None]) -> Result:
    with ExitStack() as held:
        root.is_forced, publisher = bool(options.force), root.publisher()
        named, forced = selection.named(publisher, options.task), selection.forced(publisher, options.force)
        wanted = [root if task is publisher else task for task in named]
        order = options.order(wanted)
        with refusing_os_errors(root.request.out):
            if root.stage():  # An update with nothing to do must not push an earlier run out of the cache.
                held.enter_context(publisher.held())
            if options.dask_address and (forced or order.due()):
                cluster.check(options.dask_address, root.request.cache)
            for step in forced:
                step.entry.invalidate()
        ran = _build(root, order, listener)
        if root in wanted:
            root.publisher().check_gate()  # Cached outputs may have been published without `fail_under`.
    request, why = root.request, root.publisher().why
    if isinstance(root, Update) and root.publisher().name in ran:
        ledger.clean(request.out, latest=0)  # Nobody goes back to an earlier night's exports.
    return Result(request.out, ran, list(filter(request.has_changed, request.stamps)), request.unread, why or None)


def _send(task: Publish, options: _Options, listener: Callable[[TaskEvent], None]) -> list[str]:
    order = options.order([task])
    try:
        return _build(task, order, listener)
    except InputError as error:
        if not (task.request.out / "current").exists():
            raise
        hint = _rerun_hint(task, order, task.name)
        raise InputError(f"{error}\n  The outputs are in {task.request.out}. To send them: {hint}") from None


def _inputs(data: str | Path | Mapping[str, pd.DataFrame]) -> tuple[str | Path, Frames | None]:
    """DATA, and the frames if any. With frames, DATA is the current folder, where block lists are looked for."""
    if isinstance(data, str | PathLike):
        return data, None
    if not isinstance(data, Mapping):
        raise InputError(
            'data must be a folder, or frames by table name: {"users": ..., "items": ..., "interactions": ...}.'
        )
    from jobrec.pipeline.ingest.frames import pack_frames  # Imports pandas, which a cached folder run avoids.

    return Path.cwd(), pack_frames(data)


def _build(root: Step, order: Order, listener: Callable[[TaskEvent], None]) -> list[str]:
    seen: list[TaskEvent] = []

    def announce() -> None:
        if isinstance(root, Pipeline | Update) and (why := root.publisher().why):
            listener({"event": "full_run", "cause": why})
        listener({"event": "due", "tasks": [task.name for task in order.due()]})

    def listen(event: TaskEvent) -> None:
        seen.append(event)
        listener(event)
        if (event["task"], event["event"]) == ("ReadRelease", "done"):  # Only now is the rest of an update known.
            announce()

    for _ in range(ATTEMPTS):
        if not order.due():
            break
        announce()
        try:
            launch(order, listen)
        except TaskError:
            if order.due():  # Otherwise Luigi died after the last task, and the new outputs are in place.
                raise
        # Luigi tries a failed task again while other branches are running, and it may then have succeeded.
        undone = {task.name for task in order.due()}
        _raise_failure([event for event in seen if event["task"] in undone], root, order)
    else:
        if due := order.due():
            raise TaskError(f"{due[0].name} did not run. Run with --verbose for Luigi's reason.")
    return list(dict.fromkeys(e["task"] for e in seen if e["event"] == "done" and e["task"] != events.LOADING))


def _check_scheduler(url: str) -> None:
    """Fail early if luigid is down. Luigi's fetcher sends the URL's password and, unlike its client, does not retry."""
    from http.client import HTTPException

    from luigi.rpc import URLLibFetcher

    if set(login_of(url)) & set("@/?#"):  # Part of the password would be taken for the host.
        raise InputError("--scheduler-url: Luigi cannot send a user name or password that holds @, /, ? or #.")
    try:
        json.loads(URLLibFetcher().fetch(f"{url.rstrip('/')}/api/is_paused", None, 3))
    except (OSError, ValueError, HTTPException) as error:
        raise unreachable("luigid", url, error, "--scheduler-url") from None


def _raise_failure(seen: Sequence[TaskEvent], root: Step, order: Order) -> None:
    for kind, error in (("refused", InputError), ("gated", GateError)):
        if causes := dict.fromkeys(event["cause"] for event in seen if event["event"] == kind):
            raise error("\n".join(causes))
    lines = []
    for name, event in {event["task"]: event for event in seen if event["event"] == "failed"}.items():
        lines += [f"{name} failed: {event['cause']}", *([f"  Log: {event['log']}"] if event["log"] else [])]
        lines.append(f"  Rerun it: {_rerun_hint(root, order, name)}")
    if lines:
        raise TaskError("\n".join(lines))


def _rerun_hint(root: Step, order: Order, task: str) -> str:
    command = "update" if isinstance(root, Update) else "run"
    if root.request.from_frames:  # No command can pass frames.
        return f"call {command} again with the same frames and arguments. To run only this task, add task={task!r}."
    options = [
        ("--out", root.out),
        ("--config", root.config),
        *(("--set", override) for override in root.overrides),
        ("--scheduler-url", order.scheduler_url),
        ("--dask-address", root.dask_address),
        ("--fail-under", getattr(root, "fail_under", None)),
        ("--task", task),
    ]
    words = [str(word) for option in options if option[1] not in (None, "") for word in option]
    return shlex.join(["jobrec", command, root.data, *(redacted(word, order.scheduler_url) for word in words)])
