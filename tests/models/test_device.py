"""The PyTorch search against the numba one: on CPU tensors everywhere, and on CUDA where there is one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from jobrec.models.engine import device
from jobrec.models.engine.product import Product
from jobrec.models.fm import network
from jobrec.pipeline.arrays import Sparse
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.rules import CONTINUED, Barred

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
on_each_device = pytest.mark.parametrize("name", ["cpu", pytest.param("cuda", marks=needs_cuda)])


@on_each_device
@pytest.mark.parametrize(("targets", "pool", "length"), [(23, 400, 30), (23, 12, 30), (0, 5, 3), (4, 0, 3)])
def test_lists_equal_the_cpus_with_ties_barred_pairs_and_rules(monkeypatch, name, targets, pool, length):
    random = np.random.default_rng(0)
    product = Product.dot(random.integers(-2, 3, (targets, 5)), random.integers(-2, 3, (pool, 5)))
    points = [random.choice([0, 1, 2, np.nan], (size, 3)) for size in (targets, pool)]
    barred = Barred(Sparse((random.random((targets, pool)) < 0.2).astype("f4")), *points, np.array([1, CONTINUED, 2]))
    monkeypatch.setattr(device, "BLOCK_SCORES", 2000)
    found, expected = device.top(torch.device(name), product, length, barred), product.top(length, barred)
    np.testing.assert_array_equal(found.best, expected.best)
    np.testing.assert_array_equal(found.scores, expected.scores)


@on_each_device
def test_scores_with_a_prior_equal_the_cpus_up_to_rounding(name):
    random, barred = np.random.default_rng(0), Barred.nothing(50, 3000)
    product = Product.dot(random.normal(size=(50, 34)), random.normal(size=(3000, 34))).weighted(random.random(3000))
    found, expected = device.top(torch.device(name), product, 100, barred), product.top(100, barred)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
    assert (found.best == expected.best).mean() > 0.99


@pytest.mark.parametrize(("free", "automatic"), [(8e9, "cuda"), (1e9, "cpu")])
def test_auto_takes_a_gpu_only_if_it_has_room(monkeypatch, free, automatic):
    monkeypatch.setattr(network, "free_gpu_bytes", lambda: free)
    assert [network.choose_device(name).type for name in ("auto", "cuda", "cpu")] == [automatic, "cuda", "cpu"]
    assert device.search_on("cuda").args[0].type == "cuda"
    assert device.search_on("cpu") is Product.top


@pytest.mark.parametrize("is_counted", [False, True], ids=["none", "too old"])
def test_a_gpu_that_cannot_run_a_kernel_is_no_gpu(monkeypatch, is_counted):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_counted)
    monkeypatch.setattr(torch, "ones", fail)
    assert device.search_on("auto") is Product.top
    with pytest.raises(InputError, match="no CUDA device"):
        device.search_on("cuda")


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
