"""The process that runs Luigi. It is fresh and computes nothing itself, so forking workers from it is safe."""

import gc
import json
import multiprocessing
import os
import signal
import sys
import threading
from importlib import import_module

import luigi

from jobrec.tasks import events, machine
from jobrec.tasks.graph import Pipeline

WORKER_SETTINGS = {
    "force_multiprocessing": "true",
    "check_complete_on_run": "true",
    "wait_interval": "0.2",
    "wait_jitter": "0.2",
}


def main() -> None:
    order = json.loads(sys.argv[1])
    threading.Thread(target=_die_with_parent, daemon=True).start()
    root = Pipeline(**order["parameters"])
    wanted = [(root.upstream | {root.name: root})[name] for name in order["tasks"]]
    config = luigi.configuration.get_config()
    for name, value in WORKER_SETTINGS.items():
        config.set("worker", name, value)
    if order["scheduler_url"]:
        where = {"scheduler_url": order["scheduler_url"]}
    else:
        where = {"local_scheduler": True}
        config.set("resources", "jobrec_cores", str(machine.cores()))
    if multiprocessing.get_start_method() == "fork":
        # Imported once here, libraries and compiled kernels are shared by every task.
        events.emit("Loading", "started")
        due = {task for top in wanted for task in (top, *top.upstream.values()) if not task.complete()}
        for module in sorted({module for task in due for module in task.modules()}):
            import_module(module)
        gc.freeze()
        events.emit("Loading", "done")
    luigi.build(wanted, workers=order["workers"], log_level="INFO" if order["verbose"] else "CRITICAL", **where)


def _die_with_parent() -> None:
    """Standard input ends when the command does, however it was killed. Tasks share this process group."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
    os._exit(0)  # Unloading PyTorch and numba takes a second, and nothing is left to flush.
