"""Every job's and every user's 100 nearest neighbours by the cosine, which all the peers can compute."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp
import similaripy
from implicit.nearest_neighbours import all_pairs_knn
from sparse_dot_topn import sp_matmul_topn

from benchmarks.exports import Export
from benchmarks.results import same_work, timed
from jobrec.models.engine.scorer import SparseScorer
from jobrec.pipeline.data.history import ALL_EVENTS
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.sparse import column_counts, scaled, unit_rows
from jobrec.pipeline.rules.pair_filter import PairFilter

K = 100
CHECKED_ROWS = 2000


def rows(export: Export, threads: int) -> Iterator[str]:
    pairs = export.artifacts.dataset.by_user.matrix(ALL_EVENTS).sign()
    ratings = scaled(pairs, columns=np.log(pairs.nnz / np.maximum(column_counts(pairs), 1)))
    for work, matrix in (("item kNN", ratings.T.tocsr()), ("user kNN", ratings)):
        matrix = matrix[np.diff(matrix.indptr) > 0]
        checked = np.random.default_rng(0).integers(matrix.shape[0], size=CHECKED_ROWS)
        ours, lists = timed(partial(_jobrec, matrix, threads))
        expected, peers = lists.scores[checked].clip(0), {}
        del lists
        for name, peer in PEERS.items():
            peers[name], found = timed(partial(peer, matrix, threads))
            # Tools break ties differently, so the scores are compared and not the neighbours.
            np.testing.assert_allclose(_sorted_scores(found.tocsr()[checked]), expected, atol=1e-4, err_msg=name)
            del found
        data = f"{export.name}: {matrix.nnz:,} pairs"
        yield same_work(f"{work}, k={K}", data, ours, peers, 2, f"same scores in {CHECKED_ROWS:,} rows")


def _jobrec(matrix: Sparse, threads: int):
    return SparseScorer.cosine(matrix, matrix).top(K, PairFilter.nothing(matrix.shape[0], matrix.shape[0]), threads)


def _similaripy(matrix: Sparse, threads: int):
    return similaripy.cosine(matrix, k=K, verbose=False, format_output="csr", num_threads=threads)


def _implicit(matrix: Sparse, threads: int):
    by_column = sp.csr_matrix(unit_rows(matrix).T, dtype=np.float64)
    return all_pairs_knn(by_column, K, show_progress=False, num_threads=threads)


def _sparse_dot_topn(matrix: Sparse, threads: int):
    unit = sp.csr_matrix(unit_rows(matrix))
    return sp_matmul_topn(unit, unit.T.tocsr(), top_n=K, n_threads=threads)


def _sorted_scores(found: Sparse) -> np.ndarray:
    scores = np.zeros((found.shape[0], K))
    for row, own in zip(scores, np.split(found.data, found.indptr[1:-1]), strict=True):
        row[: len(own)] = -np.sort(-own)
    return scores


PEERS = {"similaripy": _similaripy, "implicit": _implicit, "sparse_dot_topn": _sparse_dot_topn}
