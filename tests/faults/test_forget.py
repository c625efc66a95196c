"""`jobrec forget`, killed at each of its steps, and beside real runs and a real service."""

import contextlib
import itertools
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from jobrec.models import load
from jobrec.models.registry import RECOMMENDERS
from jobrec.pipeline.names import DAY
from jobrec.pipeline.settings.loading import as_overrides
from jobrec.pipeline.sources.forgotten import Forgotten
from jobrec.pipeline.synth.generate import generate
from jobrec.tasks import forget, run
from jobrec.tasks.runtime import forgetting
from jobrec.tasks.runtime.cache import Entry
from tests.erasure.conftest import marked, marked_run  # noqa: F401
from tests.erasure.traces import ID, SETTINGS, WORD, holders
from tests.faults.watch import Run, reading, snapshot
from tests.service.servers import command_serving, event, serving
from tests.tasks.helpers import BIN, command, wait_until

# ruff: noqa: F811
pytestmark = pytest.mark.faults
OPTIONS = [word for override in as_overrides(SETTINGS) for word in ("--set", override)]
# For each number that it reads, forks a forget that dies just before that change to the disk. Prints its status.
KILLED = """
import os, sqlite3, sys
from jobrec.tasks import forget
from jobrec.tasks.runtime import erasure, release_erasure

CHANGES = ("os.rename", "os.mkdir", "os.link", "os.utime", "shutil.rmtree", "ctypes.dlopen", "sql")
connect = sqlite3.connect

def traced(*arguments, **options):
    database = connect(*arguments, **options)
    database.set_trace_callback(lambda statement: sys.audit("sql"))
    return database

def watch(event, arguments):
    global left
    if event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), 9)

sqlite3.connect = traced
if sys.argv[3] == "renames":
    release_erasure.exchange = lambda one, other: False
for line in sys.stdin:
    if not (child := os.fork()):
        left = int(line)
        sys.addaudithook(watch)
        forget(sys.argv[1], sys.argv[2])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@contextlib.contextmanager
def killer(out, swap):
    """A call that gives False once the forget outlives its turn."""
    program = [sys.executable, "-Wignore", "-c", KILLED, ID, out, swap]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def kill_at(step):
            print(step, file=process.stdin, flush=True)
            status = int(process.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            return status != 0

        yield kill_at


@pytest.fixture
def start(marked, tmp_path):
    """A copy of the outputs, with a journal that has them."""
    with serving(marked[1]) as client:
        client.add("/users", {"user_id": ID, "skills": WORD})
        client.add("/events", event(ID, "j5"), event("seeker3", "j5"))
    for entry in sorted(marked[1].glob("cache/*-*"))[6:]:  # Deleting each is the same step.
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    return shutil.copytree(marked[1], tmp_path / "start", symlinks=True)


def reset(out, start):
    shutil.rmtree(out)
    shutil.copytree(start, out, symlinks=True)


@pytest.mark.parametrize("swap", ["exchange", "renames"])
def test_a_kill_at_any_step_leaves_whole_releases_and_the_next_run_finishes(marked, start, swap):
    _, out = marked
    names, before = sorted(out.glob("releases/Outputs-*[0-9a-f]")), snapshot(out)
    forget(ID, out)
    after, unfinished = snapshot(out), 0
    with killer(out, swap) as kill_at:
        for step in itertools.count():
            reset(out, start)
            if not kill_at(step):
                break
            if swap == "exchange":
                assert snapshot(out) in (before, after) and all(Entry(name).exists() for name in names), step
            if not Forgotten.read(out):  # It died before it had recorded whom to forget.
                assert snapshot(out) == before
                forget(ID, out)
            unfinished += Forgotten.read(out).is_pending
            with forgetting.postponed(out):  # What a run, an update and a rollback begin with.
                assert holders(out) == [], step
            assert snapshot(out) == after and all(Entry(name).exists() for name in names), step
            assert holders(out / "journal", ["seeker3"])
    assert unfinished > 50


@pytest.mark.parametrize("finisher", ["run", "update", "forget"])
def test_each_command_finishes_a_killed_forget(marked, finisher):
    data, out = marked
    with killer(out, "exchange") as kill_at:
        for step in itertools.count(0, 10):
            assert kill_at(step)
            if list(out.glob("releases/.forgetting/*/model/*")):
                break
    assert holders(out)
    arguments = ["someone-else"] if finisher == "forget" else [data, "--config", "smoke", *OPTIONS]
    done = command(finisher, *arguments, "--out", out)
    assert done.returncode == 0, done.stderr
    assert holders(out) == [] and len(load(out / "model").jobs_for("seeker1")) == 10


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_run_in_progress_finishes_and_is_erased_too(marked, is_killed):
    data, out = marked
    with Run(data, out, *OPTIONS, "--set", "seed=1") as running:
        running.until("Split")
        with subprocess.Popen(
            [BIN / "jobrec", "forget", ID, "--out", out], stdout=subprocess.PIPE, text=True
        ) as erasing:
            family = running.family()
            for process in family:  # So that it is still in progress, however slowly the other starts.
                process.suspend()
            assert "Waiting for the run" in erasing.stdout.readline()
            if is_killed:
                erasing.kill()
            for process in filter(lambda own: own.is_running(), family):
                process.resume()
            assert running.finish() == 0
            assert erasing.wait(300) == (-signal.SIGKILL if is_killed else 0)
    assert holders(out) == [] and '"seed": 1' in (out / "run.json").read_text()


def test_readers_and_a_busy_service_see_no_error(marked):
    data, out = marked
    before = snapshot(out)
    with command_serving(out) as (service, client):
        with reading(out) as seen, subprocess.Popen([BIN / "jobrec", "forget", ID, "--out", out]) as erasing:
            sent = 0
            while erasing.poll() is None:
                client.add("/events", event(ID, "j5", 1_775_000_000 + sent), event(f"other{sent}", "j5"))
                client.add("/users", {"user_id": ID, "skills": WORD})
                assert len(load(out / "model").jobs_for("seeker1")) == len(client.jobs("seeker1")) == 10
                sent += 1
        assert erasing.returncode == 0 and holders(out) == []
        assert {file for files in seen for file in files} <= before | snapshot(out)
        assert ID not in {own["user_id"] for own in client.items("/jobs/j76/candidates", count=99)}
        wait_until(lambda: "jobrec_release_switches_total 1.0" in client.get("/metrics").text)
        assert client.health["status"] == "ok" and client.health["journal"]["events"] == sent
        service.kill()
    run(data, out, config="smoke", settings=SETTINGS)
    assert holders(out) == []


@pytest.mark.parametrize("layout", ["xing2016", "xing2017"])
def test_every_recommender_and_the_challenges_files_lose_them(layout, tmp_path):
    """No fault, but too slow for `make test`."""
    data, out, gone = tmp_path / "data", tmp_path / "out", "987654321987"
    generate(data, layout, 0.0005, seed=0)
    poor = {
        f"ensembles.{name}.members": ["newest"] for name in ("linear", "evaluation_score", "cf", "cb", "cf_cb", "stack")
    }
    settings = poor | {"use": list(RECOMMENDERS), "ranker.min_targets": 2, "classifier.enabled": layout == "xing2016"}
    events = pd.read_csv(data / "interactions.csv", sep="\t", dtype=str).iloc[:, :4].set_axis([*"uikt"], axis=1)
    targets = next(data.glob("target*sers.csv")).read_text().split()
    recent = events[
        events.k.eq("1") & events.u.isin(targets) & (events.t.astype(int) > events.t.astype(int).max() - 6 * DAY)
    ]
    for path in (path for path in data.glob("*.csv") if "item" not in path.name.lower()):
        path.write_text(re.sub(rf"(?m)^{recent.u.mode()[0]}\b", gone, path.read_text()))
    run(data, out, config="smoke", settings=settings)
    before = load(out / "model")._saved
    assert {"submission.tsv", "users.bin"} <= {name.rpartition("/")[2] for name in holders(out / "releases", [gone])}

    assert forget(gone, out).found == [gone]

    assert holders(out, [gone]) == [] and Entry(out / "current").exists()
    after, kept = load(out / "model")._saved, np.array(before.catalogue.fold.users.ids.ids.to_pylist()) != gone
    assert {own.kind for own in after.recommenders.values()} >= RECOMMENDERS.keys() - {"embedding"}
    for name, own in after.recommenders.items():
        was, now = (each.rows(each.fold.users) for each in (before.recommenders[name], own))
        if own.model.explanation_kind == "neighbours":  # Their place among someone's neighbours goes to the next.
            assert (was[kept][:, kept].sign() - now.sign()).max() == 0 or name == "pearson_knn"
            was, now = (each.rows(each.fold.jobs) for each in (before.recommenders[name], own))
            assert abs(was[:, kept] - now).max() == 0, name
        else:
            assert abs(was[kept] - now).max() == 0, name
