"""The one path from queries to finished lists. Evaluation, the batch lists and the saved model all take it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import pyarrow as pa

from jobrec.models.engine.scorer import DenseScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles.stack import Stack
from jobrec.models.explain.explainer import Explainer
from jobrec.models.explain.words import Words
from jobrec.models.ranker.builder import FeatureBuilder
from jobrec.models.ranker.tree_ranker import TreeRanker, Trees
from jobrec.models.ranking import caps
from jobrec.models.recommenders.retrieval import Pool, Retrieved, Retriever
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.blocks import map_blocks
from jobrec.pipeline.rules.pair_filter import PairFilter

# Entries that are explained at a time. Each has a row of the ranker's features.
EXPLAINED_ENTRIES = 50_000


@dataclass(frozen=True)
class RankingPipeline:
    """Retrieve, rank, backfill, explain: for one direction of one fold."""

    pool: Pool
    retrievers: Mapping[str, Retriever]
    reranker: Stack | TreeRanker
    depth: int  # Entries in each recommender's list, and in a ranked one.
    threads: int = 1

    @classmethod
    def of(
        cls, pool: Pool, retrievers: Mapping[str, Retriever], fitted: Stack | Trees, depth: int, threads: int = 1
    ) -> RankingPipeline:
        reranker = TreeRanker(fitted, FeatureBuilder.of(pool)) if isinstance(fitted, Trees) else fitted
        return cls(pool, retrievers, reranker, depth, threads)

    def retrieve(self, queries: Entities, pair_filter: PairFilter) -> Retrieved:
        """Each recommender's lists. In a run, the Recommend tasks make these same calls side by side and cache them."""
        found = {name: own.retrieve(queries, pair_filter, self.depth) for name, own in self.retrievers.items()}
        return Retrieved(queries, found)

    def rank(self, retrieved: Retrieved) -> TopK:
        """One list for each query, from the recommenders' lists. It may be short."""
        return self.reranker.rank(retrieved, self.depth, self.threads)

    def finish(
        self, retrieved: Retrieved, ranked: TopK, length: int, pair_filter: PairFilter, capacity: Array | None = None
    ) -> TopK:
        """Cuts the ranked lists to `length`, and backfills short ones in the order of the prior.

        With `capacity`, each pool entry is in at most that many lists, so all queries must come at once.
        """
        order = self.pool.backfill_order
        if capacity is None:
            return ranked.head(length).filled(order, pair_filter)
        # Log-odds rank the whole pool, so such a recommender can find entries that no list had reached.
        dense = next((own for own in retrieved.by_name.values() if own.recommender.score_kind == "log_odds"), None)
        spare = (
            None if dense is None else cast(DenseScorer, dense.recommender.with_prior(dense.scorer, self.pool.prior))
        )
        return caps.capped(ranked, length, capacity, pair_filter, order, spare, self.threads)

    def recommend(self, retrieved: Retrieved, length: int, pair_filter: PairFilter) -> TopK:
        """Ranks and finishes, without caps."""
        return self.finish(retrieved, self.rank(retrieved), length, pair_filter)

    def explain(self, retrieved: Retrieved, lists: TopK, words: Words) -> pa.ChunkedArray:
        """A reason for each entry, list by list."""

        def reasons(rows: slice) -> pa.Array:
            return self.explainer(retrieved.take(rows), lists.take(rows), words).reasons()

        block = max(EXPLAINED_ENTRIES // lists.best.shape[1], 1)
        return pa.chunked_array(map_blocks(reasons, len(lists), block, self.threads), pa.string())

    def explainer(self, retrieved: Retrieved, lists: TopK, words: Words) -> Explainer:
        return Explainer(words, self.pool, self.reranker, retrieved, lists, self.depth)
