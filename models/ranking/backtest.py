"""Scores every model on the test fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jobrec.models.engine.top_k import TopK
from jobrec.models.ranker.tree_ranker import BLOCK, shortlist
from jobrec.models.ranking.batch import Cap, RetrievedFold, published_lists
from jobrec.models.ranking.fits import PERSONAL, RANKER, Fits, RankerFit, Selection
from jobrec.models.ranking.pipeline import Models
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.evaluation import metrics, top_ten
from jobrec.pipeline.names import MIN_TEST_TARGETS, UNCAPPED
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.blocks import map_blocks, map_threads
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.report.facts import FINAL


@storable
@dataclass(frozen=True)
class Evaluation:
    """All by model."""

    tested: bool  # False if too few queries had an event for the figures to mean anything.
    lists: dict[str, TopK]
    tops: dict[str, Array]  # The top tens. A recommender's are backfilled here, to compare on equal terms.
    per_query: dict[str, dict[str, Array]]
    metrics: dict[str, dict[str, float]]
    shortlist_recall: dict[str, Any] | None  # With a ranker.

    def published_metrics(self) -> dict[str, dict[str, Any]]:
        """The figures of an untested list are null, since a zero or a lucky hit would be taken for a score."""
        if self.tested:
            return {model: dict(own) for model, own in self.metrics.items()}
        return {model: dict.fromkeys(own) | {"targets": own["targets"]} for model, own in self.metrics.items()}


def evaluate(
    fold: RetrievedFold, fits: Fits, chosen: Selection, cap: Cap | None, dataset: Dataset, threads: int
) -> Evaluation:
    """Recommenders are scored on their own lists, and ensembles and the ranker after backfilling."""
    test, retrieved, recall, names = fold.eval_set, fold.retrieved, None, list(fits.ensembles.test)
    if isinstance(fits.ranker, RankerFit):
        names.append(RANKER)
        recall = _shortlist_recall(fold, fits.ranker.test.shortlist)
    if fits.personal is not None:
        names.append(PERSONAL)
    published = published_lists(fold, fold.pipeline(fits.chosen(chosen, "test"), threads), cap)

    def uncapped(name: str) -> TopK:
        if name == chosen.model and chosen.returning is None:
            return published.lists if published.uncapped is None else published.uncapped
        return fold.pipeline(Models(fits.model(name, "test")), threads).recommend(
            retrieved, fold.length, test.pair_filter
        )

    lists = {name: own.head(fold.length) for name, own in retrieved.lists.items()}
    lists |= dict(zip(names, map_threads(uncapped, names, threads), strict=True))
    if published.uncapped is not None:
        lists[UNCAPPED] = published.uncapped
    lists[FINAL] = published.lists

    premium, paid = np.zeros(len(test.pool), bool), np.zeros(len(test.queries), bool)
    if fold.pool.direction == "push":
        premium, paid = dataset.premium[test.pool], dataset.paid[test.queries]
    per_query = {name: metrics.per_query(own.best, test.ground_truth, premium, paid) for name, own in lists.items()}
    tops = {name: own.best[:, : top_ten.TOP] for name, own in lists.items()}
    for name in retrieved.lists:
        tops[name] = lists[name].head(top_ten.TOP).filled(fold.pool.backfill_order, test.pair_filter).best
    return Evaluation(
        tested=bool(np.count_nonzero(metrics.relevant_counts(test.ground_truth)) >= MIN_TEST_TARGETS),
        lists=lists,
        tops=tops,
        per_query=per_query,
        metrics={
            name: metrics.summarise(per_query[name], own.best, len(test.pool))
            | top_ten.counts(tops[name], test.ground_truth)
            for name, own in lists.items()
        },
        shortlist_recall=recall,
    )


def _shortlist_recall(fold: RetrievedFold, size: int) -> dict[str, Any]:
    """How many of the positive pairs the ranker's shortlists hold, and how many each recommender lists, or it alone."""
    truth, sources = fold.eval_set.ground_truth, list(fold.retrievers)

    def count(rows: slice) -> tuple[int, Array]:
        pairs = shortlist(fold.retrieved.take(rows), size)
        return len(pairs.rows), pairs.ranks[pairs.hits(truth[rows])] > 0

    sizes, hits = zip(*map_blocks(count, len(fold), BLOCK), strict=True)
    listed_by = np.concatenate(hits)
    return {
        "true_pairs": int(metrics.relevant_counts(truth).sum()),
        "held": len(listed_by),
        "per_target": sum(sizes) / max(len(fold), 1),
        "listed": dict(zip(sources, listed_by.sum(axis=0).tolist(), strict=True)),
        "alone": dict(zip(sources, listed_by[listed_by.sum(axis=1) == 1].sum(axis=0).tolist(), strict=True)),
    }
