import os
import re
import subprocess
from pathlib import Path

import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.report.facts import CHALLENGE_SCORE
from jobrec.tasks import GateError, run
from tests.tasks.helpers import BIN, command, lists

FAULT = """
import pathlib, jobrec.tasks.runtime.step as base

def make(task, folder, real=base.Step.make, count=pathlib.Path(__file__).with_name("count")):
    if task.name == {name!r} and len(count.read_text()) < {times}:
        count.write_text(count.read_text() + "x")
        1 / 0
    return real(task, folder)

base.Step.make = make
"""


@pytest.fixture
def failing(tmp_path, monkeypatch):
    """Makes a task fail so many times in the commands that the test starts, until the returned file is deleted."""

    def fail(name, times):
        (tmp_path / "count").touch()
        (tmp_path / "sitecustomize.py").write_text(FAULT.format(name=name, times=times))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        return tmp_path / "sitecustomize.py"

    return fail


def remove_items(data):
    (data / "items.csv").unlink()


def rename_column(data):
    path = data / "interactions.csv"
    path.write_text(path.read_text().replace("item_id", "thing", 1))


def spoil_line_5(data):
    path = data / "interactions.csv"
    lines = path.read_text().splitlines()
    lines[4] = lines[4].rpartition(",")[0] + ",yesterday"
    path.write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (remove_items, ["items.csv"]),
        (rename_column, ["interactions.csv", "item_id"]),
        (spoil_line_5, ["interactions.csv", "line 5", "yesterday"]),
    ],
)
def test_bad_input_gets_a_short_message_and_leaves_the_outputs(board, damage, words):
    data, out = board
    before = lists(out)
    damage(data)
    done = command("run", data, "--out", out, "--config", "smoke")
    assert done.returncode == 2
    assert all(word in done.stderr for word in words), done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert lists(out) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": ["fm.factor=3"]}, "Did you mean factors"),
        ({"settings": {"use": ["item_nn"]}}, "Did you mean item_knn"),
        ({"settings": {"ensembles.cf.members": ["stack"]}}, "cycle"),
        ({"settings": {"ensembles.cf.members": ["popolar"]}}, "Did you mean popular"),
        ({"task": "Ensamble"}, "Did you mean Ensemble"),
        ({"settings": {"use": ["fm"], "ensembles.stack.members": ["fm"]}, "fail_under": 1}, "compares with popular"),
    ],
)
def test_a_mistyped_request_is_refused_before_any_work(board, options, message):
    with pytest.raises(InputError, match=message):
        run(*board, **options)


def test_a_users_own_file_is_never_replaced(board):
    data, out = board
    (out / "metrics.json").unlink()
    (out / "metrics.json").write_text("mine")
    with pytest.raises(InputError, match="not written by jobrec"):
        run(data, out, config="smoke")
    assert (out / "metrics.json").read_text() == "mine"


def test_a_failed_task_names_its_cause_its_log_and_the_command_that_reruns_it(board, failing):
    data, out = board[0], board[1].rename(board[1].with_name("it's $HOME; out"))
    before, options = lists(out), ["--out", out, "--config", "smoke", "--set", "models.fm = {prior = 0.5}"]
    fault = failing("Recommend:fm", times=9)
    done = command("run", data, *options, "--set", "models.newest.prior=1", "--workers", 1)
    cause, log, rerun = done.stderr.splitlines()
    assert done.returncode == 1
    assert cause.startswith("jobrec: Recommend:fm failed: ZeroDivisionError")
    assert "Traceback" in Path(log.removeprefix("  Log: ")).read_text()
    assert lists(out) == before
    states = command("status", data, *options, "--set", "models.newest.prior=1").stdout
    assert re.search(r"failed +Recommend:fm +ZeroDivisionError", states)
    assert re.search(r"cached +Recommend:newest", states), "another branch should have finished"
    fault.unlink()
    path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    said = subprocess.check_output(rerun.removeprefix("  Rerun it: "), shell=True, env=os.environ | path, text=True)
    assert re.findall(r"done (\S+)", said.replace("done Loading", "")) == ["Recommend:fm"]


def test_a_task_that_luigi_retries_with_success_is_no_failure(board, failing, tmp_path, monkeypatch):
    (tmp_path / "luigi.cfg").write_text("[scheduler]\nretry_delay = 0\nprune_on_get_work = true\n")
    monkeypatch.setenv("LUIGI_CONFIG_PATH", str(tmp_path / "luigi.cfg"))
    failing("Report", times=1)
    done = command("run", board[0], "--out", board[1], "--config", "smoke", "--force", "Pipeline")
    assert "failed Report" in done.stdout and "done Pipeline" in done.stdout
    assert done.returncode == 0, done.stderr


def test_a_model_below_the_bound_is_not_published(board):
    data, out = board
    scores, before = run(data, out, config="smoke").metrics, lists(out)
    lift = min(scores[d]["final"][m] / scores[d]["popular"][m] for d, m in CHALLENGE_SCORE.items())
    assert run(data, out, config="smoke", fail_under=lift * 0.999).ran == []
    with pytest.raises(GateError, match=f"a lift of {lift:.3f}"):
        run(data, out, config="smoke", fail_under=lift * 1.001)
    options = [data, "--out", out, "--config", "smoke", "--set", "ranker.enabled=false", "--fail-under"]
    done = command("run", *options, 100)
    assert done.returncode == 3
    assert Path(done.stderr.split("Report: ")[1].strip()).is_file()
    assert lists(out) == before
    assert command("run", *options, 0).returncode == 0
    assert lists(out) != before
