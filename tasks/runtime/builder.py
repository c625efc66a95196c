"""The process that runs Luigi. It is fresh and computes nothing itself, so forking workers from it is safe."""

import gc
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from itertools import count
from typing import cast

import luigi

from jobrec.tasks.runtime import events, machine
from jobrec.tasks.runtime.fingerprints import digest
from jobrec.tasks.runtime.launch import Order
from jobrec.tasks.runtime.step import Step

LUIGI_SETTINGS: dict[str, Mapping[str, object]] = {
    "worker": {"force_multiprocessing": True, "check_complete_on_run": True, "wait_interval": 0.2, "keep_alive": False},
    "core": {"rpc-retry-attempts": 15, "rpc-retry-wait": 1},  # Time for luigid to restart.
    "scheduler": {"stable_done_cooldown_secs": 0},
}
TASK_FAILED = 3


def build(order: Order) -> None:
    gigabytes = order.gigabytes or machine.default_gigabytes()
    workers = order.workers or machine.default_workers(gigabytes)
    capacities, config = machine.capacities(gigabytes), luigi.configuration.get_config()
    for section, values in (LUIGI_SETTINGS | {"resources": capacities}).items():
        for name, value in values.items():
            config.set(section, name, str(value))
    config.set("worker", "id", worker := _worker_id(order))
    if multiprocessing.get_start_method() == "forkserver":  # Linux's default. Each task would import PyTorch anew.
        multiprocessing.set_start_method("fork", force=True)
    where = {"scheduler_url": order.scheduler_url} if order.scheduler_url else {"local_scheduler": True}
    can_fork = multiprocessing.get_start_method() == "fork"

    def run(tasks: Sequence[Step]) -> bool:
        # Luigi does not look upstream of a complete task, so ask for every due task that no other due task needs.
        covered = {name for task in tasks for name in task.upstream}
        tops = [task for task in tasks if task.name not in covered]
        return bool(luigi.build(tops, workers=workers, log_level="INFO" if order.verbose else "CRITICAL", **where))

    # luigid is to show the whole graph from the start, so this is only for a run without it.
    if can_fork and workers > 1 and not order.scheduler_url and not _start_early(order, run):
        return
    while due := order.due():
        if can_fork:
            _preload(due)
        if order.scheduler_url:
            luigi.RemoteScheduler(order.scheduler_url).update_resources(**capacities)
        if not run(due):
            return
        if order.scheduler_url and not all(task.complete() for task in due):
            _wait(order, worker)


def _start_early(order: Order, run: Callable[[Sequence[Step]], bool]) -> bool:
    """Runs the tasks up to Split in a fork, while this process imports what the others need. False if one failed.

    Those tasks leave a core idle, and importing PyTorch takes seconds.
    """
    early = [task for task in order.due() if "Split" not in task.upstream and task.modules()]
    # What an update will do is not yet known, but nearly always it is its `refresh`.
    likely = [cast(Step, getattr(top, "refresh", top)) for top in order.wanted]
    later = [task for top in likely for task in top.graph.values() if "Split" in task.upstream]
    if not early or not _unloaded(later):
        return True
    _preload(early)
    fork = multiprocessing.Process(target=lambda: os._exit(0 if run(early) else TASK_FAILED))
    fork.start()
    for module in _unloaded(later):
        import_module(module)
    gc.freeze()
    fork.join()
    if (code := fork.exitcode or 0) < 0:
        os.kill(os.getpid(), -code)  # It was Luigi's process for the time being, and `launch` reports it as that.
    if code not in (0, TASK_FAILED):
        sys.exit(code)
    return not code


def _unloaded(tasks: Sequence[Step]) -> list[str]:
    return sorted({module for task in tasks for module in task.modules()} - sys.modules.keys())


def _worker_id(order: Order) -> str:
    """A stable id for the run, so that after a kill luigid reassigns its tasks at once, with no timeout.

    luigid keeps a disabled id disabled while it is in use, so such ids are skipped.
    """
    name = f"jobrec-{socket.gethostname()}-{digest([task.task_id for task in order.wanted])}"
    disabled = _disabled_workers(order.scheduler_url) if order.scheduler_url else set()
    return next(worker for number in count() if (worker := f"{name}-{number}") not in disabled)


def _disabled_workers(url: str | None) -> set[str]:
    workers = luigi.RemoteScheduler(url).worker_list(include_running=False)
    return {worker["name"] for worker in workers if worker["state"] == "disabled"}


def _wait(order: Order, worker: str) -> None:
    """Wait while another run holds our tasks. Exit if luigid has disabled a task or this worker, as that never ends."""
    if worker in _disabled_workers(order.scheduler_url):
        sys.exit("this run's worker was disabled on luigid's page. Run again to resume.")
    disabled = luigi.RemoteScheduler(order.scheduler_url).task_list(status="DISABLED", limit=False)
    for task in order.due():
        if task.task_id in disabled:
            sys.exit(f"luigid has disabled {task.name} after repeated failures. Enable it on luigid's page.")
    events.emit("", "waiting")
    time.sleep(1)


def _preload(due: Sequence[Step]) -> None:
    """Imported once here, libraries and compiled kernels are shared by every task."""
    if not (modules := _unloaded(due)):
        return
    events.emit(events.LOADING, "started")
    for module in modules:
        import_module(module)
    gc.freeze()
    events.emit(events.LOADING, "done")


def _die_with_parent() -> None:
    """Kill this process group, tasks included, when standard input closes: that means the parent has ended."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    order = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        build(order)
    except luigi.RPCError:
        sys.exit(f"the luigid at {order.scheduler_url} no longer answers.")
    os._exit(0)  # Unloading PyTorch and numba takes a second, and nothing is left to flush.


if __name__ == "__main__":
    main()
