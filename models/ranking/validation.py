"""Two-way cross-validation over the validation folds. Ensembles and the ranker share it, so they compare fairly."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from jobrec.models.ranking.batch import RetrievedFold
from jobrec.models.ranking.pipeline import RankingPipeline, are_returning
from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.blocks import map_threads

HALVES, IN_TEST = (0, 1), -1
# Given a fold's position and a half: a pipeline for each model, from a fit that did not see that half.
HeldOut = Callable[[int, int], Mapping[str, RankingPipeline]]


def halves(folds: Sequence[RetrievedFold]) -> list[Array]:
    """The half that each query of each fold is in: alternate folds, or with one fold, alternate queries."""
    if len(folds) == 1:
        return [np.arange(len(folds[0])) % 2]
    return [np.full(len(fold), number % 2) for number, fold in enumerate(folds)]


def halves_with_test(validation: Sequence[RetrievedFold], test: RetrievedFold) -> list[Array]:
    return [*halves(validation), np.full(len(test), IN_TEST)]


def held_out_ndcg(
    folds: Sequence[RetrievedFold], pipelines: HeldOut, threads: int = 1, only_returning: bool = False
) -> dict[str, Array]:
    """For each model, the nDCG of every query of every fold, with the event weights as gains.

    With `only_returning`, the other queries get 0.
    """
    half_of, starts = halves(folds), np.cumsum([0, *map(len, folds)])
    if only_returning:
        half_of = [
            np.where(are_returning(fold.retrieved.queries), own, -1) for fold, own in zip(folds, half_of, strict=True)
        ]

    def score(part: tuple[int, int]) -> tuple[Array, dict[str, Array]]:
        number, half = part
        fold, rows = folds[number], np.flatnonzero(half_of[number] == half)
        pair_filter, gains, scores = fold.eval_set.pair_filter.take(rows), fold.gains[rows], {}
        retrieved = fold.retrieved if len(rows) == len(fold) else fold.retrieved.take(rows)
        for name, pipeline in pipelines(number, half).items():
            lists = pipeline.recommend(retrieved, fold.length, pair_filter)
            scores[name] = metrics.graded_ndcg(lists.best, gains)
        return starts[number] + rows, scores

    parts = [(number, half) for number, own in enumerate(half_of) for half in HALVES if (own == half).any()]
    ndcg: dict[str, Array] = {}
    for rows, scores in map_threads(score, parts, threads):
        for name, values in scores.items():
            ndcg.setdefault(name, np.zeros(starts[-1]))[rows] = values
    return ndcg
