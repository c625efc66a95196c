"""The PyTorch search against the numba one: on CPU tensors everywhere, and on CUDA where there is one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from jobrec.models.engine import gpu, torch_search
from jobrec.models.engine.scorer import DotScorer, cpu_top_k
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.rules.pair_filter import CONTINUED, PairFilter

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
on_each_device = pytest.mark.parametrize("name", ["cpu", pytest.param("cuda", marks=needs_cuda)])


@on_each_device
@pytest.mark.parametrize(("queries", "pool", "length"), [(23, 400, 30), (23, 12, 30), (0, 5, 3), (4, 0, 3)])
def test_lists_equal_the_cpus_with_ties_barred_pairs_and_rules(monkeypatch, name, queries, pool, length):
    random = np.random.default_rng(0)
    scorer = DotScorer.dot(random.integers(-2, 3, (queries, 5)), random.integers(-2, 3, (pool, 5)))
    points = [random.choice([0, 1, 2, np.nan], (size, 3)) for size in (queries, pool)]
    pair_filter = PairFilter(
        Sparse((random.random((queries, pool)) < 0.2).astype("f4")),
        *points,
        np.array([1, CONTINUED, 2]),
        random.random(queries) < 0.2,
        random.random(pool) < 0.2,
    )
    monkeypatch.setattr(torch_search, "BLOCK_SCORES", 2000)
    found, expected = torch_search.top(torch.device(name), scorer, length, pair_filter), scorer.top(length, pair_filter)
    np.testing.assert_array_equal(found.best, expected.best)
    np.testing.assert_array_equal(found.scores, expected.scores)


@on_each_device
def test_scores_with_a_prior_equal_the_cpus_up_to_rounding(name):
    random, pair_filter = np.random.default_rng(0), PairFilter.nothing(50, 3000)
    scorer = DotScorer.dot(random.normal(size=(50, 34)), random.normal(size=(3000, 34))).with_odds(random.random(3000))
    found, expected = torch_search.top(torch.device(name), scorer, 100, pair_filter), scorer.top(100, pair_filter)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
    assert (found.best == expected.best).mean() > 0.99


@pytest.mark.parametrize(("free", "automatic"), [(8e9, "cuda"), (1e9, "cpu")])
def test_auto_takes_a_gpu_only_if_it_has_room(monkeypatch, free, automatic):
    monkeypatch.setattr(gpu, "free_gpu_bytes", lambda: free)
    assert [gpu.choose_device(name).type for name in ("auto", "cuda", "cpu")] == [automatic, "cuda", "cpu"]
    assert torch_search.search_on("cuda").args[0].type == "cuda"
    assert torch_search.search_on("cpu") is cpu_top_k


@pytest.mark.parametrize("is_counted", [False, True], ids=["none", "too old"])
def test_a_gpu_that_cannot_run_a_kernel_is_no_gpu(monkeypatch, is_counted):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_counted)
    monkeypatch.setattr(torch, "ones", fail)
    assert torch_search.search_on("auto") is cpu_top_k
    with pytest.raises(InputError, match="no CUDA device"):
        torch_search.search_on("cuda")


def test_the_gpu_tests_and_benchmark_run_without_luigi_or_dask():
    code = """
import runpy, sys
sys.modules.update(dict.fromkeys(["luigi", "dask", "distributed"]))  # Importing these now fails.
for name in ("conftest", "test_device", "test_fm"):
    runpy.run_path(f"tests/models/{name}.py")
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""
    command = [sys.executable, "-c", code, "--device", "cpu", "--scale", "0.001"]
    table = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert "8,000 events" in table
    assert "150 x 330" in table
