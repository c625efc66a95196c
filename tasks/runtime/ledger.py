"""Records the cache entries of each recent run, for pruning the cache and for comparing a new run with earlier ones.

A run is a file in cache/runs that maps task names to entries. A process that works on it holds a shared lock on it.
"""

import fcntl
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from jobrec.tasks.runtime.cache import Entry, read_table, sweep
from jobrec.tasks.runtime.fingerprints import digest

KEPT_RUNS = 3
UPDATE = "Refresh"  # The root task of an update.
Labels = dict[str, str]


@contextmanager
def hold(out: Path, labels: Labels) -> Iterator[None]:
    """Makes this the latest run, and keeps its entries from being pruned. A new run pushes out the oldest."""
    own = _file(out, labels)
    own.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        with _lock(out):
            is_new = read_table(own) != labels
            if is_new:  # Before writing anything, since the disk may be full.
                # An update is of one night's data, so nothing from before the night before will be used again.
                _prune(out, 1 if UPDATE in labels else KEPT_RUNS - 1, labels)
            fcntl.flock(held.enter_context(own.open("a+")), fcntl.LOCK_SH)
            if is_new:
                own.write_text(json.dumps(labels))
            else:
                own.touch()
        yield


def clean(out: Path, latest: int = 1) -> int:
    """Keeps only the latest run, the published one and those in progress. Returns the bytes freed."""
    if not (out / "cache").is_dir():
        return 0
    with _lock(out):
        return _prune(out, latest, {})


def history(out: Path) -> Iterator[tuple[str, Entry]]:
    """The task names and entries of the kept runs, latest run first."""
    for run in _runs(out):
        yield from ((name, Entry(out / "cache" / label)) for name, label in read_table(run).items())


def _prune(out: Path, latest: int, wanted: Labels) -> int:
    published = Entry(out / "current").record().get("entries", {})
    kept = {*wanted.values(), *published.values()}
    for age, run in enumerate(_runs(out)):
        if age < latest or run == _file(out, published) or _is_held(run):
            kept.update(read_table(run).values())
        else:
            run.unlink()
    return sweep(out / "cache", kept)


def _is_held(run: Path) -> bool:
    with run.open("r+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _runs(out: Path) -> list[Path]:
    runs = (out / "cache" / "runs").glob(f"{'[0-9a-f]' * 20}.json")
    return sorted(runs, key=lambda run: run.stat().st_mtime_ns, reverse=True)


def _file(out: Path, labels: Labels) -> Path:
    return out / "cache" / "runs" / f"{digest(labels)}.json"


def _lock(out: Path) -> FileLock:
    return FileLock(out / "cache" / "runs.lock")
