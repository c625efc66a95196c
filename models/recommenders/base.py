"""What a recommender is: a fitted state, a row for each user and a row for each job. The engine does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.recommenders import priors
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.evaluation.eval_sets import EvalSet
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.settings.models import ModelSettings
from jobrec.pipeline.store import storable

State = dict[str, Any]
# What a score rests on, which decides how a reason words it. "Past jobs", "concepts" and "profile terms" promise that
# the product's columns are jobs or terms, so that the largest can be named; "profile" promises nothing.
ExplanationKind = Literal[
    "activity", "recency", "events", "impressions", "past jobs", "neighbours", "concepts", "profile terms", "profile",
    "factors", "nothing to name",
]  # fmt: skip


@storable
@dataclass(frozen=True)
class Prepared:
    """A pool that is ready for any targets: products that have none yet, without the prior and with it."""

    plain: DotScorer
    weighted: DotScorer


@dataclass(frozen=True)
class Recommender(ABC):
    settings: ModelSettings
    threads: int = 1
    top: Callable[[DotScorer, int, PairFilter, int], TopK] = DotScorer.top  # Or its equal on a cluster.
    explanation_kind: ClassVar[ExplanationKind] = "nothing to name"

    def missing_input(self, fold: Fold) -> str | None:
        """The input that this model needs and the exports do not have, if any."""
        logs = (self.settings.neighbours_from, self.settings.jobs_from)
        return "no impressions" if "impressions" in logs and not fold.users.history("impressions").sizes.any() else None

    def fit(self, fold: Fold) -> State:
        return {}

    @abstractmethod
    def user_rows(self, state: State, users: Entities) -> Any:
        """A CSR matrix or an array, with a row for each of these users. Some may be NEW, and so not in the state."""

    @abstractmethod
    def job_rows(self, state: State, jobs: Entities) -> Any:
        """The same for jobs, in the same columns."""

    def scorer(self, queries: Any, pool: Any) -> DotScorer:
        return DotScorer.dot(queries, pool)

    def rows(self, state: State, entities: Entities) -> Any:
        return self.user_rows(state, entities) if entities.posted is None else self.job_rows(state, entities)

    def prepare(self, pool_rows: Any, rates: Array) -> Prepared:
        plain = self.scorer(pool_rows[:0], pool_rows)
        return Prepared(plain, (plain.weighted(rates**self.settings.prior) if self.settings.prior else plain).indexed())

    def search(
        self, state: State, queries: Entities, pool: Entities, prepared: Prepared, pair_filter: PairFilter, depth: int
    ) -> tuple[TopK, DotScorer]:
        """The lists, and the product behind them without the prior, from which the ranker scores pairs."""
        own = self.scorer(self.rows(state, queries), prepared.plain.queries)
        weighted = prepared.weighted.with_queries_of(own)
        return self.top(weighted, depth, pair_filter, self.threads), prepared.plain.with_queries_of(own)

    def recommend(
        self, state: State, fold: Fold, direction: Direction, eval_set: EvalSet, prior: Array, depth: int
    ) -> tuple[TopK, DotScorer]:
        querying, ranked = fold.sides(direction)
        pool = ranked.take(eval_set.pool)
        rates = priors.rates(prior, pool, fold.cutoff, fold.horizon) if self.settings.prior else np.ones(len(pool))
        prepared = self.prepare(self.rows(state, pool), rates)
        return self.search(state, querying.take(eval_set.queries), pool, prepared, eval_set.pair_filter, depth)
