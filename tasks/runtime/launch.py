"""Starts the process that runs Luigi, relays its tasks' events, and kills any task left running."""

import contextlib
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from jobrec.tasks.errors import TaskError
from jobrec.tasks.runtime import events
from jobrec.tasks.runtime.addresses import redacted
from jobrec.tasks.runtime.step import Step


@dataclass(frozen=True)
class Order:
    wanted: Sequence[Step]
    workers: int | None
    gigabytes: int | None
    scheduler_url: str | None
    verbose: bool

    def due(self) -> list[Step]:
        stages = filter(None, (top.stage() for top in self.wanted))
        tasks = {name: task for stage in stages for name, task in stage.graph.items()}
        return [task for task in tasks.values() if not task.complete()]


def launch(order: Order, listener: Callable[[events.TaskEvent], None]) -> None:
    last_line: deque[str] = deque(maxlen=1)
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "jobrec.tasks.runtime.builder"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # Spinning OpenMP threads make a run many times slower when anything else needs a core.
        env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ, events.LISTENING: "1"},
        start_new_session=True,
    ) as builder:
        log = threading.Thread(target=_read_log, args=(builder.stderr, order, last_line), daemon=True)
        log.start()
        try:
            _follow(builder, order, listener)
        finally:
            _end_group(builder)
            log.join()
    if builder.returncode < 0:
        raise TaskError(f"Luigi's process was killed by signal {-builder.returncode}. Run again to resume.")
    if builder.returncode:
        raise TaskError(f"Luigi stopped: {''.join(last_line).strip()}\nRun with --verbose for more.")


def _read_log(lines: Iterable[bytes], order: Order, last_line: deque[str]) -> None:
    """Relays Luigi's log, without the password in the scheduler's address."""
    for line in lines:
        last_line.append(redacted(line.decode(errors="replace"), order.scheduler_url))
        if order.verbose:
            sys.stderr.write(last_line[-1])


def _follow(builder: subprocess.Popen[bytes], order: Order, listener: Callable[[events.TaskEvent], None]) -> None:
    assert builder.stdin and builder.stdout

    def end_orphans() -> None:
        builder.wait()
        _end_group(builder)

    threading.Thread(target=end_orphans, daemon=True).start()
    with contextlib.suppress(BrokenPipeError), open(builder.stdin.fileno(), "wb", closefd=False) as pipe:
        pickle.dump(order, pipe)  # Includes the cache keys, so both processes agree even if a file changes.
    for line in builder.stdout:
        if line.startswith(b'{"task"'):
            listener(json.loads(line))
    builder.wait()


def _end_group(builder: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(builder.pid, signal.SIGKILL)
