"""Lists for all the queries of a fold, from what the Recommend tasks retrieved."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from jobrec.models.engine.top_k import TopK
from jobrec.models.explain.words import Words
from jobrec.models.ranking import caps
from jobrec.models.ranking.pipeline import Models, RankingPipeline
from jobrec.models.recommenders.retrieval import Pool, Retrieved, Retriever
from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.evaluation.eval_sets import EvalSet
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.store import storable


@dataclass(frozen=True)
class RetrievedFold:
    """One direction of one fold, after retrieval."""

    eval_set: EvalSet
    pool: Pool
    retrievers: dict[str, Retriever]
    retrieved: Retrieved
    length: int  # Entries in a published list.
    depth: int

    def __len__(self) -> int:
        return len(self.retrieved)

    @cached_property
    def gains(self) -> Sparse:
        """What each pair of the ground truth is worth."""
        return metrics.gains(self.eval_set.ground_truth, self.pool.fold.event_weights)

    def pipeline(self, models: Models, threads: int) -> RankingPipeline:
        return RankingPipeline.of(self.pool, self.retrievers, models, self.depth, threads)


@storable
@dataclass(frozen=True)
class Published:
    """A fold's lists as users would get them."""

    lists: TopK
    uncapped: TopK | None  # Under a cap: as they would be without it.


@dataclass(frozen=True)
class Cap:
    lists_per_entry: int
    queries: int  # How many lists share the pool. A fold with fewer queries gets that share of the cap.
    seed: int


def published_lists(fold: RetrievedFold, pipeline: RankingPipeline, cap: Cap | None) -> Published:
    finish = partial(
        pipeline.finish, fold.retrieved, pipeline.rank(fold.retrieved), fold.length, fold.eval_set.pair_filter
    )
    if cap is None:
        return Published(finish(), None)
    share, random = len(fold) / max(cap.queries, 1), np.random.default_rng(cap.seed)
    return Published(finish(caps.share_of(cap.lists_per_entry, share, len(fold.pool), random)), uncapped=finish())


def predict(
    fold: RetrievedFold, models: Models, cap: Cap | None, words: Words, threads: int
) -> tuple[Published, pa.ChunkedArray]:
    """The lists to publish, and a reason for each of their entries."""
    pipeline = fold.pipeline(models, threads)
    published = published_lists(fold, pipeline, cap)
    return published, pipeline.explain(fold.retrieved, published.lists, words)
