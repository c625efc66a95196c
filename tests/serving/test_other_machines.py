"""A stored index must mean the same on every CPU, and kernels must compile where nothing can be cached."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from jobrec.models import load
from jobrec.models.engine import dense
from jobrec.models.engine.scorer import DotScorer
from jobrec.models.serving.formats import folder
from jobrec.pipeline.numeric import store
from jobrec.pipeline.rules.pair_filter import PairFilter

SEARCH = """
import sys, pathlib
from jobrec.pipeline import store
from jobrec.pipeline.rules.pair_filter import Barred
from jobrec.models.engine.scorer import Product
here = pathlib.Path(sys.argv[1])
product = store.load(here / "scorer")
own = Product.dot(product.targets, product.pool).indexed()
store.save(here / "found", [product.top(30, Barred.nothing(50, 5000)).best, own.index])
"""


def test_a_generic_cpu_with_no_cache_folder_reads_and_writes_the_same_index(tmp_path):
    random = np.random.default_rng(0)
    scorer = DotScorer.dot(random.integers(-9, 9, (50, 34)), random.integers(-9, 9, (5000, 34))).indexed()
    store.save(tmp_path / "scorer", scorer)
    # This locator alone, without a NUMBA_CACHE_DIR, finds no folder.
    machine = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "",
    }
    subprocess.run([sys.executable, "-P", "-c", SEARCH, tmp_path], env=os.environ | machine, check=True)
    best, index = store.load(tmp_path / "found")
    np.testing.assert_array_equal(best, np.argsort(-scorer.queries @ scorer.pool.T, kind="stable")[:, :30])
    np.testing.assert_array_equal(best, scorer.top(30, PairFilter.nothing(50, 5000)).best)
    np.testing.assert_equal(index, list(scorer.index))


@pytest.mark.parametrize("width", [16, 64])
def test_format_1_is_repaired_whichever_cpu_wrote_it(first_run, tmp_path, width):
    old = shutil.copytree(first_run / "out/model", tmp_path / "model")
    manifest = json.loads((old / "manifest.json").read_text())
    stem = old / f"recommender-{manifest['recommenders'].index('fm'):02}"
    member = store.load(stem, mapped=False)
    for scorer in (prepared.weighted for prepared in member.prepared.values()):
        _, bias, _, reach = scorer.index
        scorer.index[2] = dense._rounded(scorer.pool, bias, np.ones(len(bias)), dense.UNIT / reach, width)
    store.save(stem, member)
    (old / "manifest.json").unlink()
    folder.write_manifest(old, {"format": 1, "recommenders": manifest["recommenders"]})
    repaired, right = load(old), load(first_run / "out/model")
    jobs = right.catalogue.ids["items"].to_pylist()[:200]
    with pytest.warns(UserWarning, match="not open"):
        assert repaired.candidates_for(jobs).equals(right.candidates_for(jobs))
