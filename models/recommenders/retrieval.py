"""Runs a fitted recommender: from some queries to their top-k lists in a pool. The batch and serving both use this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from jobrec.models.engine.scorer import DenseScorer, DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.engine.variety import Groups, spread
from jobrec.models.recommenders.base import Recommender, ScoreKind, State
from jobrec.models.recommenders.rescorer import PairScorer, Rescorer, rescored
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import I32, Array, F32x2, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.rules.rulebook import Rules


@dataclass(frozen=True)
class Pool:
    """What the lists of one direction may hold in one fold, with the prior."""

    direction: Direction
    fold: Fold
    rows: Array
    prior: Array  # For each entry; see `priors`.
    rules: Rules | None = None  # For variety within lists of jobs.

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def entities(self) -> Entities:
        return self.fold.sides(self.direction)[1].take(self.rows)

    @cached_property
    def backfill_order(self) -> I32:
        return spread(np.argsort(-self.prior, kind="stable").astype(np.int32), self.groups)

    @cached_property
    def groups(self) -> Groups:
        if self.rules is None or self.direction == "push":
            return Groups.none()
        return Groups(self.rules.jobs.groups[self.rows], self.rules.book.variety.limits)

    @cached_property
    def position_of(self) -> I32:
        """For each row of the whole side, its position in the pool, or -1."""
        positions = np.full(len(self.entities.ids), -1, np.int32)
        positions[self.rows] = np.arange(len(self.rows))
        return positions

    def select_columns(self, pairs: Sparse) -> Sparse:
        """From a column for each row of the whole side to one for each entry of the pool."""
        positions = self.position_of[pairs.indices]
        return from_pairs(entry_rows(pairs)[positions >= 0], positions[positions >= 0], (pairs.shape[0], len(self)))


@dataclass(frozen=True)
class FittedRecommender:
    kind: str  # Its name in the registry.
    model: Recommender
    fold: Fold
    stored: State | Callable[[], State]  # What `fit` or the trainer returned, or a function that loads it.
    score_kind: ScoreKind  # The model's at the time of the fit. A saved model keeps it.

    @classmethod
    def of(cls, kind: str, model: Recommender, fold: Fold, stored: State | Callable[[], State]) -> FittedRecommender:
        return cls(kind, model, fold, stored, model.score_kind)

    @cached_property
    def saved(self) -> State:
        return self.stored() if callable(self.stored) else self.stored

    @cached_property
    def state(self) -> State:
        return self.model.prepare(self.saved, self.fold)

    @cached_property
    def token_rows(self) -> F32x2 | None:
        return self.model.token_rows(self.state, self.fold.jobs)

    def rows(self, entities: Entities) -> Any:
        return self.model.rows(self.state, entities)

    def retriever(self, pool: Pool) -> Retriever:
        rows = self.rows(pool.entities)
        return Retriever(self, pool, rows if sp.issparse(rows) else np.ascontiguousarray(rows, np.float32))

    def with_prior(self, scorer: DotScorer, prior: Array) -> DotScorer:
        if not (power := self.model.settings.prior):
            return scorer
        if self.score_kind == "log_odds":
            assert isinstance(scorer, DenseScorer), "a recommender with log-odds needs dense vectors"
            return scorer.with_odds(prior**power)
        return scorer.weighted(prior**power)


@dataclass(frozen=True)
class Retriever:
    """A fitted recommender with its vectors for one pool."""

    recommender: FittedRecommender
    pool: Pool
    pool_rows: Any  # A CSR matrix, or a float32 array.

    @cached_property
    def scorers(self) -> tuple[DotScorer, DotScorer]:
        """With no queries yet: one without the prior, and an indexed one with it."""
        plain = self.recommender.model.scorer(self.pool_rows[:0], self.pool_rows)
        return plain, self.recommender.with_prior(plain, self.pool.prior).indexed()

    def retrieve(self, queries: Entities, pair_filter: PairFilter, depth: int) -> Retrieval:
        model, (plain, with_prior) = self.recommender.model, self.scorers
        own = model.scorer(self.recommender.rows(queries), plain.queries)
        length = max(depth, model.settings.candidates) if isinstance(model, Rescorer) else depth
        lists = model.search(with_prior.with_queries_of(own), length, pair_filter, model.threads)
        found = self.retrieval(queries, lists, plain.with_queries_of(own))
        if found.predict is None:
            return found
        return replace(found, lists=rescored(lists, found.predict, model.settings.min_score, depth))

    def retrieval(self, queries: Entities, lists: TopK, scorer: DotScorer) -> Retrieval:
        """From lists and a scorer that `retrieve` made, now or in another process."""
        model, predict = self.recommender.model, None
        if isinstance(model, Rescorer):
            predict = model.predictor(self.recommender.state, queries, self.pool.entities, scorer)
        return Retrieval(self.recommender, lists, scorer, predict)


@dataclass(frozen=True)
class Retrieval:
    """One recommender's lists for some queries, and the means to score any other pair for them."""

    recommender: FittedRecommender
    lists: TopK
    scorer: DotScorer  # Without the prior.
    predict: PairScorer | None  # A re-scorer's own score, by query and pool position.

    def take(self, rows: Array | slice) -> Retrieval:
        predict = None
        if (of_all := self.predict) is not None:
            queries = np.arange(len(self.lists), dtype=np.int32)[rows]
            predict = partial(_for_some_queries, of_all, queries)
        return Retrieval(self.recommender, self.lists.take(rows), self.scorer.take(rows), predict)


def _for_some_queries(predict: PairScorer, chosen: I32, queries: I32, pool: I32) -> Array:
    return predict(chosen[queries], pool)


@dataclass(frozen=True)
class Retrieved:
    """What all the recommenders found for some queries."""

    queries: Entities
    by_name: dict[str, Retrieval]

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def lists(self) -> dict[str, TopK]:
        return {name: retrieval.lists for name, retrieval in self.by_name.items()}

    def take(self, rows: Array | slice) -> Retrieved:
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self  # A call to a saved model is one block, and slicing every matrix would slow it.
        queries = self.queries.take(rows)
        return Retrieved(queries, {name: retrieval.take(rows) for name, retrieval in self.by_name.items()})
