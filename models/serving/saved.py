"""All that a model folder holds, as it is in memory. `formats` writes and reads it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jobrec.models.ensembles import stack
from jobrec.models.ensembles.stack import Node, Stack
from jobrec.models.explain.words import Words
from jobrec.models.live.columns import PostingColumns
from jobrec.models.live.ranker import Trained
from jobrec.models.ranker.tree_ranker import Trees
from jobrec.models.ranking.batch import RetrievedFold
from jobrec.models.ranking.fits import RANKER
from jobrec.models.ranking.pipeline import Models
from jobrec.models.recommenders.retrieval import FittedRecommender, Pool, Retriever
from jobrec.models.serving.catalogue import Catalogue
from jobrec.pipeline.names import Direction


@dataclass(frozen=True)
class SavedList:
    """What makes the lists of one direction."""

    pool: Pool
    retrievers: dict[str, Retriever]
    models: Models
    length: int
    depth: int
    evaluated: bool

    @classmethod
    def of(cls, fold: RetrievedFold, models: Models) -> SavedList:
        """With only the recommenders that `models` need."""
        retrievers = {name: own for name, own in fold.retrievers.items() if models.uses(name)}
        return cls(fold.pool, retrievers, models, fold.length, fold.depth, evaluated=True)

    @classmethod
    def borrowed(
        cls, other: RetrievedFold, nodes: Mapping[str, Node], pool: Pool, length: int, depth: int
    ) -> SavedList:
        """For a direction that the run did not make: the other direction's default ensemble, with no ranker."""
        model, retrievers = Stack.of(stack.default(nodes, list(other.retrievers)), nodes), {}
        has_rows = np.array_equal(other.eval_set.queries, pool.rows)  # Its queries are this pool.
        for name, found in other.retrieved.by_name.items():
            recommender = found.recommender
            # Candidates are mostly wanted for new jobs, so the models that cannot score those are not worth their size.
            if name in model.recommenders and not (pool.direction == "push" and recommender.model.needs_job_events):
                retrievers[name] = (
                    Retriever(recommender, pool, found.scorer.queries) if has_rows else recommender.retriever(pool)
                )
        return cls(pool, retrievers, Models(model), length, depth, evaluated=False)


def model_name(model: Stack | Trees) -> str:
    return model.name if isinstance(model, Stack) else RANKER


@dataclass(frozen=True)
class SavedModel:
    catalogue: Catalogue
    words: Words
    lists: dict[Direction, SavedList]
    columns: PostingColumns
    live: Trained | None
    dense_name: str | None  # The recommender whose vectors the live ranker reads,
    dense: FittedRecommender | None  # which the lists need not use.

    @property
    def recommenders(self) -> dict[str, FittedRecommender]:
        found = {name: own.recommender for saved in self.lists.values() for name, own in saved.retrievers.items()}
        return found | ({self.dense_name: self.dense} if self.dense_name and self.dense else {})
