import json
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.tasks import run
from tests.tasks.helpers import BIN, lists


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@pytest.fixture
def luigid(port, tmp_path):
    arguments = ["--address", "127.0.0.1", "--port", str(port), "--state-path", tmp_path / "state"]
    with subprocess.Popen([BIN / "luigid", *arguments], stderr=subprocess.DEVNULL, cwd=tmp_path) as server:
        try:
            wait_until(lambda: accepts(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def test_a_run_under_luigid_gives_the_same_lists_and_can_be_forced_at_once(board, luigid):
    before = lists(board[1])
    for _ in range(2):
        assert "Evaluate" in run(*board, config="smoke", force="Evaluate", scheduler_url=luigid).ran
    assert lists(board[1]) == before
    with urlopen(f"{luigid}/api/graph") as answer:
        statuses = {task["name"]: task["status"] for task in json.load(answer)["response"].values()}
    assert statuses["Evaluate"] == statuses["Export"] == "DONE"


def test_no_luigid_is_a_clear_error(board, port):
    with pytest.raises(InputError, match="No luigid answers"):
        run(*board, scheduler_url=f"http://127.0.0.1:{port}")


def test_plain_luigi_shares_the_cache(board):
    data, out = board
    task = ["Pipeline", "--data", data, "--out", out, "--config", "smoke", "--overrides", '["ranker.enabled=false"]']
    luigi = [sys.executable, "-P", "-m", "luigi", "--module", "jobrec.tasks", "--local-scheduler", "--workers", "2"]
    subprocess.run([*luigi, *task], check=True, cwd=Path(__file__).parents[2], timeout=300)
    result = run(data, out, config="smoke", settings={"ranker.enabled": False})
    assert result.ran == []
    assert "ranker" not in result.metrics["jobs"]


def test_a_killed_run_leaves_no_process_and_resumes_to_the_same_lists(board):
    data, out = board
    before = lists(out)
    arguments = [BIN / "jobrec", "run", data, "--out", out, "--config", "smoke", "--force", "Split"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: any(out.glob("cache/TrainFM*.scratch")))
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert family
    wait_until(lambda: not [p for p in psutil.process_iter(["status"]) if p in family and p.info["status"] != "zombie"])
    assert lists(out) == before
    assert "Export" in run(data, out, config="smoke").ran
    assert lists(out) == before
