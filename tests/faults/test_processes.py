import os
import shutil
import signal
import time

import pytest

from jobrec.tasks import TaskError, run, selection
from tests.faults.watch import Run, reading, recovered, snapshot, wait_for_the_end_of
from tests.tasks.helpers import command, lists, wait_until

slow = pytest.mark.faults


@slow
def test_one_worker_gives_the_same_lists_from_a_process_that_used_torch(board, right):
    import torch

    (torch.ones(512, 512) @ torch.ones(512, 512)).sum()
    shutil.rmtree(board[1] / "cache")
    assert lists(board[1]) == right
    assert "TrainFM:fm" in run(*board, config="smoke", workers=1).ran
    assert lists(board[1]) == right


@slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_two_workers_give_the_same_lists_however_they_start(yesterday, right, tmp_path, method):
    (tmp_path / "sitecustomize.py").write_text(
        f"import multiprocessing.context as c\nc._default_context._default_context = c._concrete_contexts[{method!r}]\n"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with Run(*yesterday, "--workers", 2, env=os.environ | {"PYTHONPATH": path}) as running:
        assert running.finish() == 0, running.errors
    assert ("Loading" in running.said) == (method == "fork")
    assert lists(yesterday[1]) == right


@slow
@pytest.mark.parametrize("seed", [0, 1], ids=["same settings", "other settings"])
@pytest.mark.parametrize("central", [False, True], ids=["alone", "luigid"])
def test_two_runs_on_one_folder_with_clean_beside_them(yesterday, other_run, first_run, right, request, seed, central):
    data, out = yesterday
    options = ["--scheduler-url", request.getfixturevalue("luigid").url] if central else []
    with reading(out) as seen, Run(data, out, *options) as one, Run(data, out, *options, f"--set=seed={seed}") as two:
        while None in (one.process.poll(), two.process.poll()):
            assert command("clean", "--out", out).returncode == 0
            time.sleep(1)
        assert (one.finish(), two.finish()) == (0, 0), one.errors + two.errors
    assert lists(out) in ([right, lists(other_run)] if seed else [right])
    assert seen <= {snapshot(other_run), snapshot(first_run / "out")}
    assert recovered(data, out) == right


@slow
@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL], ids=["state saved", "state lost"])
def test_luigid_restarted_midway(yesterday, right, luigid, sent):
    with Run(*yesterday, "--scheduler-url", luigid.url) as running:
        running.until("done Split")
        luigid.stop(sent)
        luigid.start()
        assert running.finish() == 0, running.errors
    assert lists(yesterday[1]) == right


@slow
def test_luigid_gone_for_good(yesterday, right, luigid):
    with Run(*yesterday, "--scheduler-url", luigid.url) as running:
        running.until("done Split")
        family = running.family()
        luigid.stop(signal.SIGKILL)
        assert running.finish() == 1
    assert f"luigid at {luigid.url} no longer answers" in running.errors
    wait_for_the_end_of(family)
    assert recovered(*yesterday) == right


@slow
def test_a_run_killed_under_luigid_resumes_without_waiting(board, right, luigid):
    data, out = board
    with Run(data, out, "--force", "Ranker", "--scheduler-url", luigid.url) as killed:
        wait_until(lambda: any(out.glob("cache/Ranker*.scratch")))
    assert killed.process.returncode == -signal.SIGKILL
    with Run(data, out, "--scheduler-url", luigid.url) as resumed:
        assert resumed.finish() == 0
    assert "done Ranker" in resumed.said and "Waiting" not in resumed.said
    assert lists(out) == right


@slow
def test_a_task_can_be_forced_again_while_luigid_still_holds_it_done(board, luigid):
    for _ in range(2):
        assert "Export" in run(*board, config="smoke", force="Export", scheduler_url=luigid.url).ran


@slow
def test_a_task_that_luigid_has_disabled_is_an_error_and_not_a_wait(board, luigid):
    export = selection.pipeline(*board, "smoke").upstream["Export"]
    for _ in range(2):
        luigid.ask(
            "add_task", task_id=export.task_id, worker="w", status="FAILED", retry_policy_dict={"retry_count": 1}
        )
    with pytest.raises(TaskError, match="luigid has disabled Export"):
        run(*board, config="smoke", force="Export", scheduler_url=luigid.url)
