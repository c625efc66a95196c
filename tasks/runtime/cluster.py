"""A client of an existing dask.distributed cluster, whose workers share the output folder."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from jobrec.pipeline.errors import InputError
from jobrec.tasks.runtime.addresses import unreachable
from jobrec.tasks.runtime.fingerprints import code_digests, library_versions

CONNECT_SECONDS = 4
# How long a task waits on a cluster that has lost all its workers: Dask restarts one in a few seconds.
NO_WORKER_SECONDS = 60
# The modules that workers run.
REMOTE = ("jobrec.pipeline.joining.partitions", "jobrec.tasks.steps.distributed_search")


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client

    @property
    def threads(self) -> int:
        return int(sum(self.client.nthreads().values()))

    def compute(self, calls: Sequence[Any]) -> Sequence[Any]:
        """The results of Dask's delayed calls. The scheduler repeats those of a worker that dies."""
        from distributed import wait

        futures, last_had_workers = self.client.compute(list(calls)), time.monotonic()
        while True:
            try:
                wait(futures, timeout=1)  # type: ignore[no-untyped-call]
                return list(self.client.gather(futures))
            except TimeoutError:
                if self.threads:
                    last_had_workers = time.monotonic()
                elif time.monotonic() - last_had_workers > NO_WORKER_SECONDS:
                    raise RuntimeError(f"the Dask cluster has had no worker for {NO_WORKER_SECONDS} seconds") from None


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    from distributed import Client  # A slow import, needed only with a cluster.
    from distributed.comm.addressing import get_address_host_port

    try:
        get_address_host_port(address)  # A client that fails on a malformed address prints a traceback at exit.
        client = Client(address, timeout=CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise unreachable("Dask scheduler", address, error, "--dask-address") from None
    with client:
        yield Cluster(client)


def check(address: str, folder: Path) -> None:
    """Refuse a cluster that cannot do the work, or whose code differs from ours and so from the cache keys'."""
    with connect(address) as cluster:
        try:
            cluster.client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f"The Dask cluster at {address} has no workers.") from None
        probe = folder / f"probe-{uuid4().hex}"
        probe.mkdir()
        try:
            answers = cluster.client.run(_answer, probe, on_error="return")
        finally:
            probe.rmdir()
    for worker, answer in answers.items():
        if isinstance(answer, OSError):
            raise InputError(f"Dask worker {worker} cannot write to {folder}. It needs that folder, at that path.")
        if answer != _version():
            raise InputError(f"Dask worker {worker} does not have this version of jobrec and its libraries.")


def _answer(probe: Path) -> dict[str, str]:
    (own := probe / uuid4().hex).mkdir()
    own.rmdir()
    return _version()


def _version() -> dict[str, str]:
    return code_digests(*REMOTE) | library_versions()
