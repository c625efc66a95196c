"""The tasks at the two ends of a run that has a database or a bucket: Fetch and Publish."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import luigi

from jobrec.pipeline.remote.mirror import Mirror
from jobrec.tasks.runtime import destinations, forgetting
from jobrec.tasks.runtime.cache import Entry
from jobrec.tasks.runtime.request import Request
from jobrec.tasks.runtime.step import HIDDEN, Step, shared_parameters


class _Outside(Step):
    """A task whose result lies outside the cache's entries. Its key only names its log."""

    reads_exports = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.asked_at = time.time()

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

    def __init__(self, kind: type[Step], parameters: dict[str, Any], request: Request) -> None:
        shared = shared_parameters(parameters)
        super().__init__(**shared, request=request)
        self.kind = kind
        self.parameters: dict[str, Any] = parameters | {"is_local": True}
        self.fetch = Fetch(**shared, recent=kind.fetches_recent, request=request)
        self.publish = Publish(**shared, request=request)
        self.task_id += f"-{self.asked_at:.3f}"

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
        return self.kind(**self.parameters, request=self.request)
