"""A run of the real command, watched from outside."""

import contextlib
import hashlib
import subprocess
import threading

import psutil

from tests.tasks.helpers import BIN, command, lists, wait_until


class Run:
    def __init__(self, data, out, *options, command="run", **popen):
        self.process = subprocess.Popen(
            [BIN / "jobrec", command, data, "--out", out, "--config", "smoke", *map(str, options)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **popen,
        )
        self.command = psutil.Process(self.process.pid)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()

    def until(self, words):
        """Returns as soon as it prints a line with these words."""
        assert any(words in line for line in self.process.stdout), f"it never said {words!r}"

    def family(self):
        return self.command.children(recursive=True)

    def luigi(self):
        return self.command.children()

    def tasks(self):
        return [task for task in set(self.family()) - set(self.luigi()) if is_alive(task)]

    def finish(self):
        self.said, self.errors = self.process.communicate(timeout=600)
        assert "Traceback" not in self.errors, self.errors
        return self.process.returncode


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_for_the_end_of(processes):
    wait_until(lambda: not any(map(is_alive, processes)))


def recovered(data, out, *options):
    """The lists after one more run, which must succeed."""
    done = command("run", data, "--out", out, "--config", "smoke", *options)
    assert done.returncode == 0, done.stderr
    return lists(out)


def snapshot(out):
    """As a careful reader takes it: `current` is resolved once. Without the files that hold times."""
    release = (out / "current").resolve(strict=True)
    files = (path for path in release.rglob("*") if path.is_file())
    timed = ("report.html", "run.json", "record.json", "history.json")
    return frozenset(
        (str(path.relative_to(release)), path.name in timed or hashlib.sha256(path.read_bytes()).hexdigest())
        for path in files
    )


@contextlib.contextmanager
def reading(out):
    """Gathers every different set of outputs that a reader sees meanwhile."""
    seen, stop = set(), threading.Event()

    def read():
        while not stop.wait(0.02):
            try:
                seen.add(snapshot(out))
            except OSError as error:
                seen.add(str(error))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield seen
    finally:
        stop.set()
        reader.join()
