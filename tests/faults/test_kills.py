import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

from jobrec.tasks import Pipeline, Update, selection, update
from jobrec.tasks.runtime.release import history_of
from tests.faults.watch import Run, reading, recovered, snapshot, wait_for_the_end_of
from tests.tasks.helpers import lists, read, wait_until

KILLS = int(os.environ.get("JOBREC_KILLS", 50))
# Builds TrainFM and prints each checkpoint as it is kept. It can die just before keeping one of them.
FIT = """
import os, sys
from pathlib import Path
from jobrec.tasks import selection

def watch(event, arguments):
    if event == "os.rename" and "resume" in (kept := Path(arguments[1])).parts:
        if kept.name == sys.argv[3]:
            os.kill(os.getpid(), 9)
        print(kept.name, flush=True)

sys.addaudithook(watch)
selection.pipeline(*sys.argv[1:3], "smoke").upstream["TrainFM:fm"].build()
"""


def kill_at_random(data, out, victim, chance, command="run"):
    """Counted in finished tasks, the moments cover the whole run on any machine. False if it was too late."""
    kind = Update if command == "update" else Pipeline
    tasks = len(kind(data=str(data), out=str(out), config="smoke").publisher().graph)
    with Run(data, out, command=command) as run:
        for _ in range(chance.randrange(tasks + 1)):
            run.until("done")
        time.sleep(chance.uniform(0, 0.3))
        with contextlib.suppress(psutil.NoSuchProcess):
            find = {"command": lambda: [run.command], "luigi": run.luigi, "task": run.tasks}[victim]
            wait_until(lambda: find() or run.process.poll() is not None)
            family = run.family()
            for process in find()[:1]:
                process.kill()
        if run.finish() == 0:
            return False
    assert run.process.returncode == -signal.SIGKILL if victim == "command" else "was killed" in run.errors
    wait_for_the_end_of(family)
    return True


@pytest.mark.faults
@pytest.mark.parametrize("seed", range(KILLS))
def test_a_run_killed_at_a_random_moment_resumes_to_the_same_lists(yesterday, other_run, first_run, right, seed):
    (data, out), chance = yesterday, random.Random(seed)
    while True:
        with reading(out) as seen:
            was_killed = kill_at_random(data, out, ("command", "luigi", "task")[seed % 3], chance)
            assert recovered(data, out) == right
        assert seen and seen <= {snapshot(other_run), snapshot(first_run / "out")}
        if was_killed:
            return
        shutil.rmtree(out)
        shutil.copytree(other_run, out, symlinks=True)


@pytest.fixture(scope="module")
def two_nights(first_run, tmp_path_factory):
    """The outputs of a run without the last day, with no cache, and those of an undisturbed update."""
    folder = tmp_path_factory.mktemp("nights")
    earlier = shutil.copytree(first_run / "data", folder / "earlier")
    times = pd.to_datetime((events := read(earlier / "interactions.csv"))["created_at"])
    events[times < times.max() - pd.Timedelta(days=1)].to_csv(earlier / "interactions.csv", index=False)
    before = update(earlier, folder / "before", config="smoke").out
    shutil.rmtree(before / "cache")
    after = update(first_run / "data", shutil.copytree(before, folder / "after", symlinks=True), config="smoke")
    assert after.why_full_run is None and lists(after.out) != lists(before)
    return before, after.out


@pytest.mark.faults
@pytest.mark.parametrize("seed", range(KILLS // 3))
def test_an_update_killed_at_a_random_moment_resumes_to_the_same_lists(first_run, two_nights, tmp_path, seed):
    data, (before, after), chance, was_killed = first_run / "data", two_nights, random.Random(seed), False
    while not was_killed:
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        out = shutil.copytree(before, tmp_path / "out", symlinks=True)
        with reading(out) as seen:
            was_killed = kill_at_random(data, out, ("command", "luigi", "task")[seed % 3], chance, "update")
            assert update(data, out, config="smoke").why_full_run is None
        assert snapshot(out) == snapshot(after)
        assert seen and seen <= {snapshot(before), snapshot(after)}
        assert [own.kind for own in history_of(out)] == ["run", "update"]


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (signal.SIGKILL, -signal.SIGKILL),
        pytest.param(signal.SIGINT, 130, marks=pytest.mark.faults),
        pytest.param(signal.SIGTERM, 143, marks=pytest.mark.faults),
    ],
)
def test_a_signal_leaves_no_process_behind(board, right, sent, code):
    data, out = board
    # A shell starts background jobs with Ctrl-C ignored, and children would inherit that.
    with Run(data, out, "--force", "Ranker", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as run:
        wait_until(lambda: any(out.glob("cache/Ranker*.scratch")))
        family = run.family()
        for task in run.tasks():
            task.suspend()  # So that it cannot end by finishing its work.
        os.killpg(run.process.pid, sent)  # As a terminal sends Ctrl-C.
        assert run.finish() == code
    assert len(family) > 1
    wait_for_the_end_of(family)
    assert lists(out) == right
    assert recovered(data, out) == right


@pytest.mark.faults
def test_a_killed_fit_resumes_from_its_last_epoch(board, right):
    data, out = board
    for task in selection.forced(selection.pipeline(data, out, "smoke"), "TrainFM"):
        task.entry.invalidate()

    def fit(fatal):
        return subprocess.run([sys.executable, "-P", "-c", FIT, data, out, fatal], capture_output=True, text=True)

    killed = fit("epoch-0002")
    assert (killed.returncode, killed.stdout.split()) == (-signal.SIGKILL, ["epoch-0001"]), killed.stderr
    assert fit("none").stdout.split()[0] == "epoch-0002"
    assert recovered(data, out) == right
