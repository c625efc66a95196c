"""Time and memory of `jobrec run`: for each task, and for all its processes together."""

import argparse
import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.results import line

SAMPLE_SECONDS = 1.0


def watch(command: list[str]) -> tuple[float, int]:
    """Seconds, and the peak of the summed proportional set sizes, which count a shared or mapped page once."""
    started, peak, process = time.perf_counter(), 0, psutil.Popen(command, stdout=sys.stderr)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_full_info().pss for each in [process, *process.children(recursive=True)]))
        with suppress(psutil.TimeoutExpired):
            process.wait(SAMPLE_SECONDS)
    if process.returncode:
        raise SystemExit(f"jobrec exited {process.returncode}")
    return time.perf_counter() - started, peak


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__, allow_abbrev=False)
    parser.add_argument("data", help="a folder of exports; other options go to `jobrec run`")
    parser.add_argument("--out", help="by default a temporary folder, so that nothing is cached")
    parser.add_argument("--update", action="store_true", help="time `jobrec update` of the outputs in --out")
    asked, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(asked.out or scratch)
        command = str(Path(sys.executable).with_name("jobrec")), "update" if asked.update else "run"
        seconds, peak = watch([*command, asked.data, f"--out={out}", *options])
        tasks = json.loads((out / "run.json").read_text())["tasks"]
    print(line("task", "seconds", "peak GB"), "|---" * 3 + "|", sep="\n")
    for name, task in (tasks | {"whole run": {"seconds": seconds, "peak_bytes": peak}}).items():
        print(line(name, f"{task['seconds']:.0f}", f"{task['peak_bytes'] / 1e9:.1f}"))


if __name__ == "__main__":
    main()
