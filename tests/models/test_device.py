"""The PyTorch search against the numba one: on CPU tensors everywhere, and on CUDA where there is one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from jobrec.models.engine import device
from jobrec.models.engine.product import Product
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


def test_the_setting_chooses_the_search(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [device.search_on(name).args[0].type for name in ("auto", "cuda")] == ["cuda", "cuda"]
    assert device.search_on("cpu") is Product.top
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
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
