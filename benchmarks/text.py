"""What long descriptions cost: the same generated board with and without them. python -m benchmarks.text --help"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import psutil

from jobrec.pipeline.synth.generate import generate
from jobrec.pipeline.synth.shapes import SHAPES

HEADER = (
    "| descriptions | seconds | CPU seconds | all processes, GB | largest process, GB | model, MB |\n"
    + "|---" * 6
    + "|"
)


def write_board(folder: Path, postings: int, users: int, description_bytes: int) -> None:
    shape = SHAPES["plain"]
    scale = users / shape.users
    with patch.dict(SHAPES, plain=replace(shape, jobs=round(postings / scale))):
        generate(folder, "plain", scale, 0, description_bytes=description_bytes)


def measure(data: Path, out: Path, options: list[str]) -> list[float]:
    """The figures of HEADER. Pages that processes share count once (PSS), where the system can tell."""
    command = [Path(sys.executable).with_name("jobrec"), "run", data, "--out", out, *options]
    started, before, total, largest = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN), 0, 0
    with subprocess.Popen(command, stdout=sys.stderr) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                root = psutil.Process(run.pid)
                used = [process.memory_full_info() for process in (root, *root.children(recursive=True))]
                total = max(total, sum(getattr(own, "pss", own.rss) for own in used))
                largest = max(largest, *(own.rss for own in used))
            time.sleep(0.25)
    if run.returncode:
        raise SystemExit(run.returncode)
    after, size = (
        resource.getrusage(resource.RUSAGE_CHILDREN),
        sum(own.stat().st_size for own in (out / "model").iterdir()),
    )
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return [time.perf_counter() - started, cpu, total / 1e9, largest / 1e9, size / 1e6]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `jobrec run`.", allow_abbrev=False
    )
    parser.add_argument("--postings", type=int, default=20_000)
    parser.add_argument("--users", type=int, help="by default as many as postings; the events follow the users")
    parser.add_argument("--bytes", type=int, nargs="+", default=[0, 5000], help="of a description; a run for each")
    parser.add_argument("--keep", type=Path, help="a folder for the boards and the runs")
    asked, options = parser.parse_known_args()
    print(HEADER, flush=True)
    for size in asked.bytes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (asked.keep or Path(scratch)) / str(size)
            if not (folder / "data").exists():
                write_board(folder / "data", asked.postings, asked.users or asked.postings, size)
            figures = measure(folder / "data", folder / "out", options)
        print(f"| {size:,} bytes | " + " | ".join(f"{figure:,.2f}" for figure in figures) + " |", flush=True)


if __name__ == "__main__":
    main()
