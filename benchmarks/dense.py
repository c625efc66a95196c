"""The exact top 100 of a dense product. The vectors are random and in no order, so no tool can skip any."""

import os
from collections.abc import Iterator
from functools import partial

import numpy as np
from implicit.cpu.topk import topk
from threadpoolctl import threadpool_info

from benchmarks.exports import Export
from benchmarks.results import same_work, timed
from jobrec.models.engine.scorer import DotScorer
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.pair_filter import PairFilter

K, FACTORS, USERS, JOBS = 100, 32, 10_000, 330_000


def rows(export: Export, threads: int) -> Iterator[str]:
    jobs = round(JOBS * export.scale) if export.scale else len(export.artifacts.fold("final").jobs)
    users, pool = (np.random.default_rng(size).standard_normal((size, FACTORS), np.float32) for size in (USERS, jobs))
    ours, lists = timed(lambda: DotScorer.dot(users, pool).top(K, PairFilter.nothing(USERS, jobs), threads))
    peers = {}
    for name, peer in {"implicit": _implicit, "faiss": _faiss}.items():
        peers[name], scores = timed(partial(peer, users, pool, threads))
        np.testing.assert_allclose(scores, lists.scores, atol=1e-4, err_msg=name)
    yield same_work(f"dense top-{K}", f"random: {USERS:,} x {jobs:,} x {FACTORS}", ours, peers, 2, "same scores")


def _implicit(users: Array, pool: Array, threads: int) -> Array:
    return topk(pool, users, K, num_threads=threads)[1]


def _faiss(users: Array, pool: Array, threads: int) -> Array:
    # faiss ships an old OpenBLAS, which takes a new CPU for a very old one. It gets the kernel that NumPy's chose.
    for library in threadpool_info():
        if library["internal_api"] == "openblas":
            os.environ.setdefault("OPENBLAS_CORETYPE", library["architecture"])
    import faiss

    faiss.omp_set_num_threads(threads)
    index = faiss.IndexFlatIP(FACTORS)
    index.add(pool)
    return index.search(users, K)[0]
