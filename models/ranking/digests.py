"""Keeps the jobs that were sent out of the batch lists. Only Predict knows of them, so no model is trained again."""

from dataclasses import replace

import numpy as np

from jobrec.models.engine.top_k import TopK
from jobrec.models.ranking.batch import RetrievedFold
from jobrec.models.ranking.pipeline import Models
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.sparse import lookup


def without_pairs(fold: RetrievedFold, pairs: Sparse, models: Models, threads: int) -> RetrievedFold:
    """As if the pair filter had always had these pairs, which are queries x pool.

    A few digests can use up all that a recommender retrieved, so each list that holds such a pair is searched again.
    """
    before, found = fold.eval_set.pair_filter, dict(fold.retrieved.by_name)
    pair_filter = replace(before, pairs=(before.pairs + pairs).sorted_indices())
    queries = np.flatnonzero(np.diff(pairs.indptr))
    for name in filter(models.uses, fold.retrievers):
        lists, retriever = found[name].lists, fold.retrievers[name]
        rows, ranks = np.nonzero(lists.best[queries] >= 0)
        stale = queries[np.unique(rows[lookup(pairs, queries[rows], lists.best[queries[rows], ranks]) != 0])]
        if len(stale):
            recommender = replace(retriever.recommender, model=replace(retriever.recommender.model, threads=threads))
            fresh = replace(retriever, recommender=recommender).retrieve(
                fold.retrieved.queries.take(stale), pair_filter.take(stale), fold.depth
            )
            best, scores = lists.best.copy(), lists.scores.copy()
            best[stale], scores[stale] = fresh.lists.best, fresh.lists.scores
            found[name] = replace(found[name], lists=TopK(best, scores))
    eval_set = replace(fold.eval_set, pair_filter=pair_filter)
    return replace(fold, eval_set=eval_set, retrieved=replace(fold.retrieved, by_name=found))
