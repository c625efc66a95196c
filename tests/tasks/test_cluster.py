"""Against a real `dask scheduler` and `dask worker` processes on loopback, started as the docs say."""

import shutil
import socket
import subprocess
from contextlib import ExitStack

import dask
import numpy as np
import psutil
import pytest
from distributed import Client
from threadpoolctl import threadpool_limits

from jobrec.models.engine.scorer import DotScorer, SparseScorer
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.tasks import run, update
from jobrec.tasks.runtime import cluster
from jobrec.tasks.steps import distributed_search
from tests.tasks.helpers import BIN, command, lists, read

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
# Preloaded in each worker: the first to start a task that a file in its folder names takes the file, and dies.
ASSASSIN = """
import os, pathlib, signal, distributed

class Assassin(distributed.WorkerPlugin):
    def transition(self, key, start, finish, **_):
        if finish == "executing":
            try:
                (pathlib.Path.cwd() / key.partition("-")[0]).unlink()
            except FileNotFoundError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

async def dask_setup(worker):
    await worker.plugin_add(plugin=Assassin())
"""


class Processes(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.workers, self.file = folder, [], str(folder / "scheduler.json")
        (folder / "assassin.py").write_text(ASSASSIN)

    def start(self, *arguments):
        line, quiet = [BIN / "dask", *arguments, "--scheduler-file", self.file, *LOOPBACK], subprocess.DEVNULL
        process = self.enter_context(subprocess.Popen(line, cwd=self.folder, stderr=quiet))
        self.callback(process.kill)
        return process

    def alive(self):
        return [worker for worker in self.workers if worker.poll() is None]

    def staffed(self, workers):
        """The scheduler's address, once it has this many workers."""
        options = "--no-nanny", "--nthreads", "1", "--preload", "assassin.py", "--local-directory", self.folder
        for worker in self.alive()[workers:]:
            worker.kill()
            worker.wait()
        self.workers += [self.start("worker", *options) for _ in range(workers - len(self.alive()))]
        with Client(scheduler_file=self.file, timeout=120) as client:
            if workers:
                client.wait_for_workers(workers, timeout=120)
            return client.scheduler.address


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("cluster")) as started:
        started.scheduler = started.start("scheduler", "--port", "0")
        yield started


def test_a_cluster_with_no_workers_is_refused_and_never_waited_on_for_ever(processes, tmp_path, monkeypatch):
    address = processes.staffed(0)
    monkeypatch.setattr(cluster, "NO_WORKER_SECONDS", 0)
    with cluster.connect(address) as client, pytest.raises(RuntimeError, match="no worker"):
        client.compute([dask.delayed(abs)(1)])
    with pytest.raises(InputError, match="has no workers"):
        cluster.check(address, tmp_path)


@pytest.mark.parametrize("form", [Sparse, np.asarray])
def test_a_search_of_several_blocks_gives_the_local_lists(processes, tmp_path, form):
    random = np.random.default_rng(0)
    left, right = (random.random((size, 8), np.float32) * (random.random((size, 8)) < 0.4) for size in (4500, 300))
    product = SparseScorer.cosine(form(left), form(right), 1) if form is Sparse else DotScorer.dot(left, right)
    named = Sparse((random.random((4500, 300)) < 0.1).astype(np.float32))
    pair_filter = PairFilter.of(named, random.random((4500, 1)), random.random((300, 1)), np.array([0.1]))
    with cluster.connect(processes.staffed(2)) as client:
        found = distributed_search.distributed_top_k(client, tmp_path, product, 10, pair_filter, 1)
    with threadpool_limits(1, user_api="blas"):
        local = product.top(10, pair_filter)
    np.testing.assert_array_equal(found.best, local.best)
    np.testing.assert_array_equal(found.scores, local.scores)
    assert not any(tmp_path.iterdir())


def test_the_documented_options_listen_on_loopback_alone(processes):
    processes.staffed(2)
    sockets = [
        own for each in (processes.scheduler, *processes.alive()) for own in psutil.Process(each.pid).net_connections()
    ]
    assert {own.laddr.ip for own in sockets if own.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_workers_with_other_code_are_refused(processes, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "code_digests", lambda *modules: {"numpy": "newer"})
    with pytest.raises(InputError, match="does not have this version"):
        cluster.check(processes.staffed(2), tmp_path)


def test_the_join_is_the_local_one_when_a_worker_is_killed_in_it(processes, board):
    data, out = board
    (log,) = out.glob("cache/JoinFeatures-*/joined.bin")
    local, address = log.read_bytes(), processes.staffed(2)
    (processes.folder / "gather_impressions").touch()
    run(data, out, config="smoke", task="JoinFeatures", force="JoinFeatures", dask_address=address)
    assert len(processes.alive()) == 1
    assert log.read_bytes() == local


@pytest.mark.faults
def test_the_lists_are_the_local_ones_when_a_worker_is_killed_while_scoring(processes, board):
    data, out = board
    local, address = lists(out), processes.staffed(2)
    (processes.folder / "search_block").touch()
    result = run(data, out, config="smoke", force="JoinFeatures", dask_address=address)
    assert {"JoinFeatures", "Recommend:fm", "Export"} <= set(result.ran)
    assert len(processes.alive()) == 1
    assert lists(out) == local


@pytest.mark.parametrize("address", ["nonsense://127.0.0.1:1", "tcp://127.0.0.1:port", "127.0.0.1"])
def test_a_malformed_address_is_refused(address, tmp_path):
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        cluster.check(address, tmp_path)


def test_no_cluster_is_a_clear_error_that_leaves_the_outputs(board):
    data, out = board
    before = lists(out)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        done = command("run", data, "--out", out, "--dask-address", address)
    assert done.returncode and f"No Dask scheduler answers at {address}" in done.stderr
    assert "Traceback" not in done.stderr
    assert lists(out) == before


@pytest.mark.faults
def test_an_update_on_the_cluster_gives_the_local_lists(processes, board, tmp_path):
    data, out = board
    read(data / "interactions.csv")[:-20].to_csv(data / "interactions.csv", index=False)
    local = update(data, shutil.copytree(out, tmp_path / "local", symlinks=True), config="smoke")
    result = update(data, out, config="smoke", dask_address=processes.staffed(2))
    assert {"JoinFeatures", "Recommend:fm", "Refresh"} <= set(result.ran)
    assert lists(out) == lists(local.out)
