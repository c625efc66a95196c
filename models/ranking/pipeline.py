"""The one path from queries to finished lists. Evaluation, the batch lists and the saved model all take it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from jobrec.models.engine.scorer import DenseScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.engine.variety import varied_lists
from jobrec.models.ensembles.stack import Stack
from jobrec.models.explain.explainer import Explainer
from jobrec.models.explain.words import Words
from jobrec.models.ranker.builder import FeatureBuilder
from jobrec.models.ranker.tree_ranker import TreeRanker, Trees
from jobrec.models.ranking import caps
from jobrec.models.recommenders.retrieval import Pool, Retrieved, Retriever
from jobrec.pipeline.data.entities import Entities, Users
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.blocks import map_blocks
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.rules.pair_filter import PairFilter

# Entries that are explained at a time. Each has a row of the ranker's features.
EXPLAINED_ENTRIES = 50_000


@storable
class Models(NamedTuple):
    """What ranks the lists of one direction."""

    default: Stack | Trees
    returning: Stack | Trees | None = None  # For users with a history, if they have a model of their own.

    def uses(self, recommender: str) -> bool:
        return any(isinstance(own, Trees) or recommender in own.recommenders for own in self if own is not None)


def are_returning(queries: Entities) -> Array:
    """Which queries are users with a positive event."""
    return queries.events.totals() > 0 if isinstance(queries, Users) else np.zeros(len(queries), bool)


@dataclass(frozen=True)
class RankingPipeline:
    """Retrieve, rank, backfill, explain: for one direction of one fold."""

    pool: Pool
    retrievers: Mapping[str, Retriever]
    reranker: Stack | TreeRanker
    depth: int  # Entries in each recommender's list, and in a ranked one.
    threads: int = 1
    returning: Stack | TreeRanker | None = None  # In place of `reranker`, for users with a history.

    @classmethod
    def of(
        cls, pool: Pool, retrievers: Mapping[str, Retriever], models: Models, depth: int, threads: int = 1
    ) -> RankingPipeline:
        builder = cache(partial(FeatureBuilder.of, pool))

        def reranker(model: Stack | Trees) -> Stack | TreeRanker:
            return TreeRanker(model, builder()) if isinstance(model, Trees) else model

        returning = None if models.returning is None else reranker(models.returning)
        return cls(pool, retrievers, reranker(models.default), depth, threads, returning)

    def retrieve(self, queries: Entities, pair_filter: PairFilter) -> Retrieved:
        """Each recommender's lists. In a run, the Recommend tasks make these same calls side by side and cache them."""
        found = {name: own.retrieve(queries, pair_filter, self.depth) for name, own in self.retrievers.items()}
        return Retrieved(queries, found)

    def rank(self, retrieved: Retrieved) -> TopK:
        """One list for each query, from the recommenders' lists. It may be short."""
        lists = TopK.unset(len(retrieved), self.depth)
        for rows, reranker in self._segments(retrieved):
            own = reranker.rank(retrieved.take(rows), self.depth, self.threads)
            lists.best[rows], lists.scores[rows] = own.best, own.scores
        return lists

    def finish(
        self, retrieved: Retrieved, ranked: TopK, length: int, pair_filter: PairFilter, capacity: Array | None = None
    ) -> TopK:
        """Applies the variety rules, cuts the lists to `length`, and backfills short ones in the order of the prior.

        With `capacity`, each pool entry is in at most that many lists, so all queries must come at once.
        """
        order, groups = self.pool.backfill_order, self.pool.groups
        if capacity is None:
            return varied_lists(ranked, length, groups, order, pair_filter)
        # Log-odds rank the whole pool, so such a recommender can find entries that no list had reached.
        dense = next((own for own in retrieved.by_name.values() if own.recommender.score_kind == "log_odds"), None)
        spare = (
            None if dense is None else cast(DenseScorer, dense.recommender.with_prior(dense.scorer, self.pool.prior))
        )
        return caps.capped(ranked, length, capacity, pair_filter, order, spare, self.threads, groups)

    def recommend(self, retrieved: Retrieved, length: int, pair_filter: PairFilter) -> TopK:
        """Ranks and finishes, without caps."""
        return self.finish(retrieved, self.rank(retrieved), length, pair_filter)

    def explain(self, retrieved: Retrieved, lists: TopK, words: Words) -> pa.ChunkedArray:
        """A reason for each entry, list by list."""

        def reasons(rows: slice) -> pa.Array:
            entries, explainers = zip(*self._explainers(retrieved.take(rows), lists.take(rows), words), strict=True)
            return pa.concat_arrays([own.reasons() for own in explainers]).take(np.argsort(np.concatenate(entries)))

        block = max(EXPLAINED_ENTRIES // lists.best.shape[1], 1)
        return pa.chunked_array(map_blocks(reasons, len(lists), block, self.threads), pa.string())

    def breakdown(self, retrieved: Retrieved, lists: TopK, words: Words) -> tuple[Array, pa.Table]:
        """As `Explainer.breakdown`."""
        found = [(entries, *own.breakdown()) for entries, own in self._explainers(retrieved, lists, words)]
        positions = np.concatenate([entries[own] for entries, own, _ in found])
        order = np.argsort(positions, kind="stable")
        return positions[order], pa.concat_tables([parts for _, _, parts in found]).take(order)

    def _explainers(self, retrieved: Retrieved, lists: TopK, words: Words) -> Iterator[tuple[Array, Explainer]]:
        """One for each segment, with the positions of its entries among all."""
        positions, is_listed = np.cumsum(lists.best >= 0).reshape(lists.best.shape) - 1, lists.best >= 0
        for rows, reranker in self._segments(retrieved):
            explainer = Explainer(words, self.pool, reranker, retrieved.take(rows), lists.take(rows), self.depth)
            yield positions[rows][is_listed[rows]], explainer

    def _segments(self, retrieved: Retrieved) -> list[tuple[Array | slice, Stack | TreeRanker]]:
        """The queries that each reranker ranks. With no queries, every reranker is tried on none."""
        if self.returning is None:
            return [(slice(None), self.reranker)]
        is_returning = are_returning(retrieved.queries)
        segments = (is_returning, self.returning), (~is_returning, self.reranker)
        return [
            (slice(None) if rows.all() else np.flatnonzero(rows), reranker)
            for rows, reranker in segments
            if rows.any() or not len(rows)
        ]
