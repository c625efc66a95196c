"""The Luigi task that all others extend: keyed by content, built once, published atomically."""

from __future__ import annotations

import math
import re
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, reduce
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar, cast

import luigi
from luigi.parameter import ParameterVisibility
from luigi.task_register import Register

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.remote.mirror import Mirror
from jobrec.pipeline.secrets import conceal, reveal
from jobrec.pipeline.settings.loading import as_overrides
from jobrec.pipeline.sources.forgotten import FORGOTTEN
from jobrec.tasks.errors import GateError
from jobrec.tasks.runtime import events, forgetting, ledger, machine
from jobrec.tasks.runtime.cache import Entry, own_paths, read_table
from jobrec.tasks.runtime.context import EXPIRY, StepContext, input_name
from jobrec.tasks.runtime.disk import keeping_private, tighten
from jobrec.tasks.runtime.execution import keyed_view, run_step
from jobrec.tasks.runtime.fingerprints import code_digests, digest, library_versions
from jobrec.tasks.runtime.release import HIDDEN_RELEASES, RELEASES
from jobrec.tasks.runtime.request import Frames, Request, outline, resolve

HIDDEN = ParameterVisibility.HIDDEN  # luigid names a task by its other parameters.
KILLED = "its process was killed, perhaps for lack of memory"


class _Uncached(Register):  # type: ignore[misc]
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        # Luigi would hand back an earlier instance with these parameters, whose key is from before the files changed.
        return cls.create(*args, **kwargs)


class _Data(luigi.Parameter):  # type: ignore[misc]
    """Luigi logs parameters and sends them to luigid, so they hold no password. This process remembers it."""

    def normalize(self, value: str) -> str:
        return conceal("DATA", value) if isinstance(value, str) else value


class _Overrides(luigi.ListParameter):  # type: ignore[misc]
    def normalize(self, value: Sequence[str]) -> tuple[str, ...]:
        return tuple(conceal("--set", own) for own in value)


class Step(luigi.Task, metaclass=_Uncached):  # type: ignore[misc]
    data = _Data(description="The folder of exports, or its URL.", visibility=HIDDEN)
    out = luigi.Parameter(default="output", description="The folder for outputs and the cache.")
    config = luigi.Parameter(default="", description="A TOML file, or the name of a preset.", visibility=HIDDEN)
    overrides = _Overrides(default=(), description='Settings, as in ["fm.factors=64"].', visibility=HIDDEN)
    as_of = luigi.Parameter(default="", description="The time for which lists are made, or now.", visibility=HIDDEN)
    subject = luigi.Parameter(default="", description="The model or file that the task is about.")
    dask_address = luigi.Parameter(default="", description="The scheduler of a Dask cluster.", visibility=HIDDEN)

    step: ClassVar[str]  # The module in `steps` that does the work.
    reads: ClassVar[tuple[str, ...]] = ()  # The settings that it reads, beyond those read upstream.
    threaded: ClassVar[bool] = False  # Whether it takes all the cores.
    reads_clock: ClassVar[bool] = False  # Whether its result depends on the current time. Its step says until when.
    reads_exports: ClassVar[bool] = True  # If not, an outline is all of the request that it needs.
    fetches_recent: ClassVar[bool] = False  # For a root: whether the fetch before it may keep unchanged days.

    @classmethod
    def create(cls, *args: Any, **kwargs: Any) -> Step:
        """What calling the class does."""
        return cast(Step, type.__call__(cls, *args, **kwargs))

    def __init__(
        self,
        *args: Any,
        sibling: Step | None = None,
        request: Request | None = None,
        frames: Frames | None = None,
        **kwargs: Any,
    ) -> None:
        """`sibling` is a task of the same run, and `request` what the parameters resolve to, if that is known.

        `frames` replace the files; no Luigi parameter can hold them.
        """
        super().__init__(*args, **kwargs)
        self.request: Request = sibling.request if sibling else self.for_graph(self._resolved(request, frames))
        self.root: Step = sibling.root if sibling else self
        self.family: dict[tuple[type, str], Step] = sibling.family if sibling else {}
        self.name = f"{self.task_family}:{self.subject}" if self.subject else str(self.task_family)
        self.parts = self.key_parts()
        self.key: str = digest(self.parts)
        self.label = f"{re.sub(r'[^A-Za-z0-9_.]+', '-', self.name)[:60]}-{self.key}"
        self.task_id = f"{self.label}-{digest(str(self.request.out))[:6]}"
        self.entry = Entry(self.request.cache / self.label)

    def __hash__(self) -> int:
        return hash(self.task_id)

    def _resolved(self, request: Request | None, frames: Frames | None) -> Request:
        if request is None:
            overrides = [reveal("--set", own) for own in self.overrides]
            overrides += as_overrides({"as_of": self.as_of} if self.as_of else {})
            request = outline(reveal("DATA", str(self.data)), Path(self.out), self.config, overrides, frames)
        return resolve(request, frames) if self.reads_exports and not request.exports else request

    def for_graph(self, request: Request) -> Request:
        """The request that a root task shares with all that it needs."""
        return request

    def stage(self) -> Step | None:
        """The task to build next on the way to this one: itself, unless its graph depends on a result."""
        return self

    def need[Task: Step](self, task: type[Task], subject: str = "") -> Task:
        if (task, subject) not in self.family:
            shared: dict[str, Any] = shared_parameters(self.param_kwargs) | {"subject": subject}
            self.family[task, subject] = task(**shared, sibling=self)
        return cast(Task, self.family[task, subject])

    def needs(self) -> list[Step]:
        return []

    @cached_property
    def upstream(self) -> dict[str, Step]:
        """Every task that this one depends on, in an order in which they can run."""
        return {name: task for need in self.needs() for name, task in need.graph.items()}

    @property
    def graph(self) -> dict[str, Step]:
        return self.upstream | {self.name: self}

    @property
    def labels(self) -> dict[str, str]:
        return {name: task.label for name, task in self.graph.items()}

    def requires(self) -> list[Step]:
        # All of them, since a step may read any. Luigi would not check a damaged task above a complete one.
        return list(self.upstream.values())

    def settings_read(self) -> tuple[str, ...]:
        return self.reads

    def files_read(self) -> list[Path]:
        """The user's files that it opens itself."""
        return []

    def device_setting(self) -> str | None:
        """The setting that names its PyTorch device, if it can use a GPU."""
        return None

    def modules(self) -> list[str]:
        return [f"jobrec.tasks.steps.{self.step}"]

    def key_parts(self) -> dict[str, Any]:
        everything = self.request.settings.model_dump(mode="json")
        return {
            "task": self.name,
            "layout": self.request.layout,
            "files": {input_name(path, self.request.data): self.request.digests[path] for path in self.files_read()},
            "settings": {path: reduce(dict.get, path.split("."), everything) for path in self.settings_read()},  # type: ignore[arg-type]
            "upstream": {need.name: need.key for need in self.needs()},
            "libraries": library_versions(),
            "code": code_digests(*self.modules()),
        }

    def output(self) -> Any:
        return self.entry

    def clocks(self) -> list[Step]:
        """The upstream tasks that read the current time in a way that affects this one's result."""
        return [task for task in self.upstream.values() if task.reads_clock]

    def complete(self) -> bool:
        """The time is in no key, or each run would redo everything. Instead, an entry records when it expires."""
        return bool(self.output().exists()) and not self.is_outdated()

    def is_outdated(self) -> bool:
        expiries = self.entry.record().get("expires", {})
        if any(moment is not None and moment <= self.request.now for moment in expiries.values()):
            return True
        # Another run may have rebuilt an upstream task at a later time, and this one must match it.
        return any(expiries.get(task.name) != task.expiry() for task in self.clocks())

    def expiry(self) -> int | None:
        return read_table(self.entry.folder / EXPIRY).get("expires")

    @property
    def threads(self) -> int:
        return machine.cores() if self.threaded else 1

    @cached_property
    def earlier_records(self) -> dict[str, dict[str, Any]]:
        """By task name, the record of its latest build, with whatever key."""
        if self is not self.root:
            return self.root.earlier_records
        records: dict[str, dict[str, Any]] = {}
        for name, entry in ledger.history(self.request.out):
            if name not in records and (record := entry.record()):
                records[name] = record
        return records

    def failure(self) -> str:
        """Why its last attempt failed, if it did."""
        try:
            return self.entry.log.read_text("utf-8", errors="replace").partition("\n")[0]
        except OSError:
            return ""

    def process_resources(self) -> dict[str, int]:
        """As much memory as it took last time. If it was killed, all of the memory."""
        peak = self.earlier_records.get(self.name, {}).get("peak_bytes", machine.GIGABYTES_PER_WORKER * 1e9)
        gigabytes = math.inf if self.failure().startswith(KILLED) else peak / 1e9
        device = attrgetter(setting)(self.request.settings) if (setting := self.device_setting()) else "cpu"
        return machine.claims(self.threads, gigabytes, gpu=device != "cpu")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Protects the whole run's entries from pruning, and keeps what is written as private as the exports."""
        request = self.request
        with (
            keeping_private(request.private),
            forgetting.postponed(request.out, request.forgotten),
            ledger.hold(request.out, self.root.labels),
        ):
            for folder in (request.cache, request.out / RELEASES, request.out / HIDDEN_RELEASES):
                for path in own_paths(folder):
                    tighten(path, request.private)
            tighten(request.out / FORGOTTEN, request.private)
            request.remember_hashes()
            yield

    def run(self) -> None:
        events.emit(self.name, "started")
        self._tell_luigid("set_status_message", f"Building cache/{self.label}")  # The page shows this as HTML.
        try:
            with self.held():
                self.entry.log.unlink(missing_ok=True)
                self.build()
        except (InputError, GateError) as error:
            cause = self.request.remote.renamed(str(error), Mirror(self.request.cache))
            self.fail("gated" if isinstance(error, GateError) else "refused", cause)
            raise
        except Exception as error:
            self.fail("failed", f"{type(error).__name__}: {error}"[:500], traceback.format_exc())
            raise
        self._tell_luigid("set_status_message", f"Built cache/{self.label}")
        events.emit(self.name, "done")

    def fail(self, event: str, cause: str, details: str = "") -> None:
        log = None
        with suppress(OSError), keeping_private(self.request.private):  # A full disk may be the very cause.
            self.entry.log.write_text(f"{cause}\n\n{details}", "utf-8", errors="replace")
            log = str(self.entry.log)
        events.emit(self.name, event, cause=cause, log=log)

    def build(self) -> None:
        self.entry.build(self.make, self.complete)

    def context(self, folder: Path) -> StepContext:
        request = self.request
        sections = {path.split(".")[0] for task in self.graph.values() for path in task.settings_read()}
        return StepContext(
            subject=self.subject,
            data=request.data,
            layout=request.layout,
            exports=request.exports,
            generated=request.generated,
            settings=keyed_view(request.settings, sections),
            upstream={name: task.entry.folder for name, task in self.upstream.items()},
            folder=folder,
            now=request.now,
            threads=self.threads,
            progress=self._tell,
            dask_address=self.dask_address,
            release=request.base.folder if request.base else None,
        )

    def make(self, folder: Path) -> dict[str, Any]:
        """Does the work in `folder`, and returns the entry's record."""
        expiries = {task.name: task.expiry() for task in self.clocks()}
        with self.request.unchanged(self.files_read()):
            cost = run_step(self.modules(), self.context(folder))
        if self.reads_clock:
            expiries[self.name] = read_table(folder / EXPIRY).get("expires")
        return {"key": self.parts, "expires": expiries, **cost}

    def _tell(self, share: float) -> None:
        events.emit(self.name, "progress", share=share)
        self._tell_luigid("set_progress_percentage", round(100 * share))

    def _tell_luigid(self, reporter: str, value: object) -> None:
        if report := getattr(self, reporter, None):
            try:
                report(value)
            except luigi.RPCError:  # The work can go on without it.
                setattr(self, reporter, None)


def shared_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those that every task has."""
    return {name: parameters[name] for name, _ in Step.get_params() if name in parameters}


@Step.event_handler(luigi.Event.PROCESS_FAILURE)  # type: ignore[untyped-decorator]
def _died(task: Step, message: str) -> None:
    task.fail("failed", f"{KILLED} (exit code {message.rpartition(' ')[2]})", message)
