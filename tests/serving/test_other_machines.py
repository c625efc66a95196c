"""An index is shared between a cluster's machines, so it must mean the same on every CPU."""

import os
import subprocess
import sys

import numpy as np

from jobrec.models.engine.scorer import DotScorer
from jobrec.pipeline.numeric import store
from jobrec.pipeline.rules.pair_filter import PairFilter

SEARCH = """
import sys, pathlib
from jobrec.pipeline.numeric import store
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.models.engine.scorer import DotScorer
here = pathlib.Path(sys.argv[1])
scorer = store.load(here / "scorer")
own = DotScorer.dot(scorer.queries, scorer.pool).indexed()
store.save(here / "found", [scorer.top(30, PairFilter.nothing(50, 5000)).best, own.index])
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
    np.testing.assert_equal(index, scorer.index)
