"""A kill before each file operation in turn: moments too brief for random kills to find."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from functools import partial

import pytest

from jobrec.tasks.runtime.cache import Entry
from jobrec.tasks.runtime.release import Release
from tests.tasks.helpers import writer

THREE_PARTS = {"lists.csv": "old", "model/a": "old", "model/b": "old", "model/c": "old", "gone.csv": "old"}
TWO_PARTS = {"lists.csv": "new!", "model/a": "new!", "model/b": "new!", "added.csv": "new!"}
OPERATIONS = ("open", "os.rename", "os.symlink", "os.remove", "os.rmdir", "os.mkdir")


def publish(out, files):
    entry = Entry(out / "cache" / f"Export-{len(files):020}")
    entry.folder.parent.mkdir(parents=True, exist_ok=True)
    entry.build(writer(files))
    release = Release(out, [entry])
    if not release.exists():
        release.publish({}, lambda folder: None)


def visible(out):
    paths = [*out.glob("*.csv"), *(out / "model").iterdir()]
    return {str(path.relative_to(out)): path.read_text() for path in paths if path.exists()}


def act_until(act, fatal_step):
    """Whether it got to the end."""
    if (child := os.fork()) == 0:
        steps = itertools.count()
        sys.addaudithook(lambda event, _: event in OPERATIONS and next(steps) == fatal_step and os.kill(os.getpid(), 9))
        try:
            act()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code == 0


def kill_at_every_step(folder):
    found, finished = [], False
    while not finished:
        out = folder / str(step := len(found))
        for earlier in ({"lists.csv": "oldest"}, THREE_PARTS):
            publish(out, earlier)
        finished = act_until(partial(publish, out, TWO_PARTS), step)
        found.append([THREE_PARTS, TWO_PARTS].index(visible(out)))
        if not found[-1]:  # A publish that came to nothing has not cost the way back.
            copy = shutil.copytree(out, folder / f"{step}-copy", symlinks=True)
            assert (Release(copy).roll_back() / "lists.csv").read_text() == "oldest"
        publish(out, TWO_PARTS)
        assert visible(out) == TWO_PARTS
    return found


def kill_a_rollback_at_every_step(folder):
    found, finished = [], False
    while not finished:
        out = folder / str(step := len(found))
        for earlier in (TWO_PARTS, THREE_PARTS):
            publish(out, earlier)
        finished = act_until(Release(out).roll_back, step)
        found.append([THREE_PARTS, TWO_PARTS].index(visible(out)))
        if not found[-1]:
            Release(out).roll_back()
        assert visible(out) == TWO_PARTS
    return found


@pytest.mark.parametrize(("kills", "steps"), [("kill_at_every_step", 20), ("kill_a_rollback_at_every_step", 8)])
def test_readers_see_all_the_old_outputs_or_all_the_new_and_the_next_try_recovers(tmp_path, kills, steps):
    # In a fresh process, which is quick to fork and has no threads.
    script = f"import sys, pathlib, {__name__} as own; print(*own.{kills}(pathlib.Path(sys.argv[1])))"
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    found = subprocess.check_output([sys.executable, "-c", script, tmp_path], env=os.environ | path, text=True).split()
    assert found == sorted(found)
    assert found.count("0") > steps and found.count("1") > 1


def test_a_reader_can_finish_the_release_that_was_just_replaced_and_older_ones_go(tmp_path):
    releases = []
    for files in ({"lists.csv": "oldest"}, THREE_PARTS, TWO_PARTS):
        publish(tmp_path, files)
        releases.append((tmp_path / "current").resolve())
    assert [release.exists() for release in releases] == [False, True, True]
    assert visible(releases[1]) == THREE_PARTS
    assert not (tmp_path / "gone.csv").is_symlink()
