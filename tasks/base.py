"""The Luigi task that all others extend: keyed by content, built once, published atomically."""

from __future__ import annotations

import re
import resource
import sys
import time
import traceback
from functools import cached_property, reduce
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

import luigi
from luigi.task_register import Register

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.schema import Settings
from jobrec.tasks import events, machine
from jobrec.tasks.cache import Entry
from jobrec.tasks.fingerprints import code_digest, digest
from jobrec.tasks.request import Request, resolve
from jobrec.tasks.work import Work

Task = TypeVar("Task", bound="Step")


class _Uncached(Register):  # type: ignore[misc]
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        # Luigi would hand back an earlier instance with these parameters, whose key is from before the files changed.
        return type.__call__(cls, *args, **kwargs)


class Step(luigi.Task, metaclass=_Uncached):  # type: ignore[misc]
    data = luigi.Parameter(description="The folder of exports.")
    out = luigi.Parameter(default="output", description="The folder for outputs and the cache.")
    config = luigi.Parameter(default="", description="A TOML file, or the name of a preset.")
    overrides = luigi.ListParameter(default=(), description='Settings, as in ["fm.factors=64"].')
    subject = luigi.Parameter(default="", description="The model or file that the task is about.")
    dask_address = luigi.Parameter(default="", significant=False, description="The scheduler of a Dask cluster.")

    step: ClassVar[str]  # The module in `steps` that does the work.
    reads: ClassVar[tuple[str, ...]] = ()  # The settings that it reads, beyond those read upstream.
    threaded: ClassVar[bool] = False  # Whether it takes all the cores.

    def __init__(self, *args: Any, sibling: Step | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        asked = Path(self.data), Path(self.out), self.config, self.overrides
        self.request: Request = sibling.request if sibling else resolve(*asked)
        self.family: dict[tuple[type, str], Step] = sibling.family if sibling else {}
        self.name = f"{self.task_family}:{self.subject}" if self.subject else str(self.task_family)
        self.key: str = digest(self.key_parts())
        self.label = f"{re.sub(r'[^A-Za-z0-9_.]+', '-', self.name)[:60]}-{self.key}"
        self.task_id = f"{self.label}-{digest(str(self.request.out))[:6]}"

    def __hash__(self) -> int:
        return hash(self.task_id)

    def need(self, task: type[Task], subject: str = "") -> Task:
        if (task, subject) not in self.family:
            self.family[task, subject] = task(**(self.param_kwargs | {"subject": subject}), sibling=self)
        return cast(Task, self.family[task, subject])

    def needs(self) -> list[Step]:
        return []

    @cached_property
    def upstream(self) -> dict[str, Step]:
        """Every task that this one rests on, in an order in which they can run."""
        return {name: task for need in self.needs() for name, task in (need.upstream | {need.name: need}).items()}

    def requires(self) -> list[Step]:
        # All of them, since a step reads far upstream and a complete task hides a damaged one above it.
        return list(self.upstream.values())

    def settings_read(self) -> tuple[str, ...]:
        return self.reads

    def modules(self) -> list[str]:
        return [f"jobrec.tasks.steps.{self.step}"]

    def key_parts(self) -> dict[str, Any]:
        everything = self.request.settings.model_dump(mode="json")
        return {
            "task": self.name,
            "layout": self.request.layout,
            "upstream": {need.name: need.key for need in self.needs()},
            "settings": {path: reduce(dict.get, path.split("."), everything) for path in self.settings_read()},  # type: ignore[arg-type]
            "code": code_digest(*self.modules()),
        }

    def output(self) -> Any:
        return Entry(self.request.cache / self.label)

    @property
    def threads(self) -> int:
        return machine.cores() if self.threaded else 1

    def process_resources(self) -> dict[str, int]:
        # Only the command's own scheduler knows this machine's cores; elsewhere an undeclared resource has capacity 1.
        declared = luigi.configuration.get_config().getint("resources", "jobrec_cores", 0)
        return {"jobrec_cores": min(self.threads, declared)} if declared else {}

    def run(self) -> None:
        events.emit(self.name, "started")
        try:
            self.build()
        except InputError as error:
            events.emit(self.name, "refused", cause=str(error))
            raise
        except Exception as error:
            log = self.request.cache / f"{self.label}.log"
            events.emit(self.name, "failed", cause=f"{type(error).__name__}: {error}"[:500], log=str(log))
            log.write_text(traceback.format_exc())
            raise
        events.emit(self.name, "done")

    def build(self) -> None:
        self.output().build(self.make)

    def make(self, folder: Path) -> dict[str, Any]:
        from threadpoolctl import threadpool_limits

        started, request = time.perf_counter(), self.request
        upstream = {name: task.output().folder for name, task in self.upstream.items()}
        settings = self._keyed_settings()
        work = Work(
            self.subject,
            request.data,
            request.layout,
            request.files,
            settings,
            upstream,
            folder,
            self.threads,
            self._tell,
            self.dask_address,
        )
        step, *_ = [import_module(module) for module in self.modules()]
        # Steps run their own threads over blocks; BLAS threads inside those would fight them, and change sums.
        with threadpool_limits(1, user_api="blas"):
            rows = step.run(work)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return {"key": self.key_parts(), "rows": rows, "seconds": time.perf_counter() - started, "peak_bytes": peak}

    def _keyed_settings(self) -> Settings:
        """Without the sections that are in no key, so that reading one fails instead of going stale."""
        keyed = {path.split(".")[0] for task in (self, *self.upstream.values()) for path in task.settings_read()}
        settings = self.request.settings.model_copy()
        for section in Settings.model_fields.keys() - keyed:
            del settings.__dict__[section]
        return settings

    def _tell(self, share: float) -> None:
        events.emit(self.name, "progress", share=share)
        if report := getattr(self, "set_progress_percentage", None):
            report(round(100 * share))


@Step.event_handler(luigi.Event.PROCESS_FAILURE)  # type: ignore[untyped-decorator]
def _died(task: Step, message: str) -> None:
    events.emit(task.name, "failed", cause=f"its process was killed, perhaps for lack of memory ({message})", log=None)
