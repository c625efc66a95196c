"""Fits the ensembles for the test and final folds, and cross-validates them."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles.fitting import fit_ensembles
from jobrec.models.ensembles.stack import Node, Stack
from jobrec.models.ranking.batch import RetrievedFold
from jobrec.models.ranking.fits import EnsembleFit
from jobrec.models.ranking.pipeline import Models, RankingPipeline, are_returning
from jobrec.models.ranking.validation import HALVES, IN_TEST, halves_with_test, held_out_ndcg
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.blocks import map_threads
from jobrec.pipeline.numeric.sparse import from_parts
from jobrec.pipeline.settings.schema import Settings

# A handful of weights is settled long before this many queries.
MAX_FITTED_QUERIES = 4000


def train_ensembles(
    validation: Sequence[RetrievedFold], test: RetrievedFold, settings: Settings, threads: int = 1
) -> EnsembleFit:
    folds = [*validation, test]
    members = {name: TopK.stack([fold.retrieved.by_name[name].lists for fold in folds]) for name in test.retrievers}
    truth = _stack_rows([fold.eval_set.ground_truth for fold in folds])
    half_of = np.concatenate(halves_with_test(validation, test))

    def fitted_on(queries: Array) -> dict[str, Node]:
        rows = np.flatnonzero(queries & (np.diff(truth.indptr) > 0))
        rows = np.random.default_rng(settings.seed).permutation(rows)[:MAX_FITTED_QUERIES]
        return fit_ensembles(settings, {name: lists.take(rows) for name, lists in members.items()}, truth[rows])

    chosen = [*(half_of == other for other in reversed(HALVES)), half_of != IN_TEST, np.ones(len(half_of), bool)]
    *without_half, for_test, final = map_threads(fitted_on, chosen, threads)

    def pipelines(number: int, half: int) -> dict[str, RankingPipeline]:
        nodes = without_half[half]
        return {name: validation[number].pipeline(Models(Stack.of(name, nodes)), threads=1) for name in nodes}

    ndcg = held_out_ndcg(validation, pipelines, threads)
    is_returning = np.concatenate([are_returning(fold.retrieved.queries) for fold in folds])[half_of != IN_TEST]
    return EnsembleFit(for_test, final, ndcg, is_returning)


def _stack_rows(matrices: Sequence[Sparse]) -> Sparse:
    width = max(matrix.shape[1] for matrix in matrices)
    return sp.vstack([from_parts(m.indptr, m.indices, m.data, width) for m in matrices], format="csr")
