"""Starts a run's Luigi process from a fork server that has the libraries loaded, which halves a tiny run's time.

Only runs that a test starts in its own process get this. Commands, and so the fault tests, start the usual way.
"""

import multiprocessing
import multiprocessing.forkserver
import os
import pkgutil
import subprocess
import threading
from types import SimpleNamespace
from unittest import mock

BUILDER = "jobrec.tasks.runtime.builder"


def _settled(environment):
    return {name: value for name, value in environment.items() if not name.startswith("PYTEST_")}


def _build(streams, environment, folder, umask):
    from jobrec.tasks.runtime import builder

    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    os.environ.update(environment)
    os.chdir(folder)
    os.umask(umask)
    with open(0, closefd=False) as stdin, mock.patch("sys.stdin", stdin):
        builder.main()


class WarmBuilder:
    """As much of `subprocess.Popen` as `launch` uses."""

    def __init__(self, context, environment):
        pipes = [context.Pipe(duplex=False)[::step] for step in (-1, 1, 1)]  # Our end, then the builder's.
        os.umask(umask := os.umask(0o077))
        arguments = [theirs for _, theirs in pipes], environment, os.getcwd(), umask  # noqa: PTH109
        self._process, self._waiting = context.Process(target=_build, args=arguments), threading.Lock()
        self._process.start()
        self.pid, self.returncode = self._process.pid, None
        self.stdin, self.stdout, self.stderr = (
            os.fdopen(os.dup(ours.fileno()), mode) for (ours, _), mode in zip(pipes, ("wb", "rb", "rb"), strict=True)
        )
        for end in (end for pipe in pipes for end in pipe):
            end.close()

    def wait(self):
        with self._waiting:
            self._process.join()
            self.returncode = self._process.exitcode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for stream in (self.stdin, self.stdout, self.stderr):
            stream.close()
        self.wait()


def install(patch):
    """`patch` is a `pytest.MonkeyPatch`. A test that changes the environment gets a fresh interpreter."""
    from jobrec.tasks import steps
    from jobrec.tasks.runtime import launch

    context, usual = multiprocessing.get_context("forkserver"), _settled(os.environ)
    modules = [f"{steps.__name__}.{module.name}" for module in pkgutil.iter_modules(steps.__path__)]
    context.set_forkserver_preload([BUILDER, *modules, "jobrec.models.recommenders.fm.training", __name__])

    def start(command, *, env, **options):
        if _settled(os.environ) != usual:
            return subprocess.Popen(command, env=env, **options)
        with mock.patch.dict(os.environ, env):  # Libraries read some of it when they are loaded.
            multiprocessing.forkserver.ensure_running()
        return WarmBuilder(context, env)

    patch.setattr(launch, "subprocess", SimpleNamespace(Popen=start, PIPE=subprocess.PIPE))
