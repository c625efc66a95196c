"""The tasks at the two ends of a run that has a database or a bucket: Fetch and Publish."""

import multiprocessing
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from weakref import WeakKeyDictionary

import luigi
import psutil
from luigi.worker import TaskProcess, Worker

from jobrec.pipeline.remote.mirror import Mirror
from jobrec.tasks.runtime import destinations, forgetting
from jobrec.tasks.runtime.cache import Entry
from jobrec.tasks.runtime.fingerprints import digest
from jobrec.tasks.runtime.request import Request
from jobrec.tasks.runtime.step import HIDDEN, Step, shared_parameters

_builds: WeakKeyDictionary[Worker, float] = WeakKeyDictionary()


class _Outside(Step):
    """A task whose result lies outside the cache's entries. Its key only names its log."""

    reads_exports = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.asked_at = _asked_at()

    def modules(self) -> list[str]:
        return []

    def key_parts(self) -> dict[str, Any]:
        remote = self.request.remote
        return {"task": self.name, "source": remote.source, "to": [own.shown for own in remote.destinations]}

    def output(self) -> Any:
        return []

    @contextmanager
    def held(self) -> Iterator[None]:
        with forgetting.postponed(self.request.out, self.request.forgotten):
            yield


class Fetch(_Outside):
    """Copies what has changed in the database or the bucket. Only asking them can tell, so each run has to."""

    recent = luigi.BoolParameter(description="Read a log only from its first changed day.", visibility=HIDDEN)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.mirror = Mirror(self.request.cache)
        self.task_id += f"-{self.asked_at:.3f}"  # To luigid, each run's is a new task.

    @property
    def has_copy(self) -> bool:
        return self.mirror.holds(self.request.remote.source)

    def complete(self) -> bool:
        source = self.request.remote.source
        return not source or self.mirror.holds(source, since=self.asked_at)

    def build(self) -> None:
        from jobrec.pipeline.remote import objects, tables  # Only this task's own process loads the drivers.

        request, remote = self.request, self.request.remote
        with self.mirror.renewed(remote.source) as renewal:
            if remote.database:
                reading = request.settings.data
                tables.fetch_tables(remote.database, remote.folder, reading, request.forgotten, renewal, self.recent)
            if remote.bucket:
                objects.fetch_objects(remote.bucket, request.settings, request.forgotten, renewal)


class Publish(_Outside):
    """Sends the release that is current in the output folder to the places of [publish]."""

    again = luigi.BoolParameter(description="Send it even if it was sent before.", visibility=HIDDEN)

    def complete(self) -> bool:
        record = self.request.out / destinations.RECORD
        is_stale = self.again and not (record.exists() and record.stat().st_mtime >= self.asked_at)
        return not is_stale and not self.failure() and destinations.is_sent(self.request.out, self.request.remote)

    def build(self) -> None:
        destinations.send(self.request.out, self.request.remote, self.again)


class Connected(_Outside):
    """Under plain Luigi: Fetch, then the run whose keys are made from the copies, then Publish."""

    kind = luigi.TaskParameter(description="The run's task.")
    options = luigi.DictParameter(description="Its further parameters, as text.", visibility=HIDDEN)

    @classmethod
    def around(cls, kind: type[Step], parameters: dict[str, Any], request: Request) -> "Connected":
        shared = shared_parameters(parameters)
        options = {name: own.serialize(parameters[name]) for name, own in kind.get_params() if name not in shared}
        return cls(**shared, kind=kind, options=options, request=request)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        shared = shared_parameters(self.param_kwargs)
        self.fetch = Fetch(**shared, recent=self.kind.fetches_recent, request=self.request)
        self.publish = Publish(**shared, request=self.request)
        self.task_id += f"-{digest([self.kind.task_family, self.to_str_params(), self.asked_at])}"

    def output(self) -> Entry:
        return Entry(self.request.out / "current")

    def complete(self) -> bool:
        return self.fetch.complete() and self._local().complete() and self.publish.complete()

    def requires(self) -> list[Step]:
        return [self.fetch]

    def run(self) -> Iterator[Step]:  # type: ignore[override]
        yield self._local()
        yield self.publish

    def _local(self) -> Step:
        own = {name: getattr(self.kind, name).parse(text) for name, text in self.options.items()}
        parameters = shared_parameters(self.param_kwargs) | own | {"is_local": True}
        return cast(Step, self.kind(**parameters, request=self.request))


def _asked_at() -> float:
    """Now, or within a Luigi build, one time for all of it.

    Luigi calls a task's `requires` again and again, and each call must not want a newer fetch. It has no public way to
    tell which build is asking.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if isinstance(worker := frame.f_locals.get("self"), Worker):
            return _builds.setdefault(worker, time.time())
    if isinstance(multiprocessing.current_process(), TaskProcess) and (parent := multiprocessing.parent_process()):
        return float(psutil.Process(parent.pid).create_time())
    return time.time()
