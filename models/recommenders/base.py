"""What a recommender is: a fitted state, a row for each user and a row for each job. The engine does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from jobrec.models import priors
from jobrec.models.engine.lists import Lists
from jobrec.models.engine.product import Product
from jobrec.pipeline.arrays import Array
from jobrec.pipeline.fold import Cohort, Fold
from jobrec.pipeline.names import Direction
from jobrec.pipeline.quests import Quest
from jobrec.pipeline.rules import Barred
from jobrec.pipeline.settings.models import ModelSettings
from jobrec.pipeline.store import storable

State = dict[str, Any]
# What a score rests on, which decides how a reason words it. "Past jobs", "concepts" and "profile terms" promise that
# the product's columns are jobs or terms, so that the largest can be named; "profile" promises nothing.
Grounds = Literal[
    "activity", "recency", "events", "impressions", "past jobs", "neighbours", "concepts", "profile terms", "profile",
    "factors", "nothing to name",
]  # fmt: skip


@storable
@dataclass(frozen=True)
class Prepared:
    """A pool that is ready for any targets: products that have none yet, without the prior and with it."""

    plain: Product
    weighted: Product


@dataclass(frozen=True)
class Recommender(ABC):
    settings: ModelSettings
    threads: int = 1
    top: Callable[[Product, int, Barred, int], Lists] = Product.top  # Or its equal on a cluster.
    rests_on: ClassVar[Grounds] = "nothing to name"

    def lacks(self, fold: Fold) -> str | None:
        """The input that this model needs and the exports do not have, if any."""
        logs = (self.settings.neighbours_from, self.settings.jobs_from)
        return "no impressions" if "impressions" in logs and not fold.users.log("impressions").sizes.any() else None

    def fit(self, fold: Fold) -> State:
        return {}

    @abstractmethod
    def user_rows(self, state: State, users: Cohort) -> Any:
        """A CSR matrix or an array, with a row for each of these users. Some may be NEW, and so not in the state."""

    @abstractmethod
    def job_rows(self, state: State, jobs: Cohort) -> Any:
        """The same for jobs, in the same columns."""

    def product(self, targets: Any, pool: Any) -> Product:
        return Product.dot(targets, pool)

    def rows(self, state: State, cohort: Cohort) -> Any:
        return self.user_rows(state, cohort) if cohort.posted is None else self.job_rows(state, cohort)

    def prepare(self, pool_rows: Any, chances: Array) -> Prepared:
        plain = self.product(pool_rows[:0], pool_rows)
        return Prepared(
            plain, (plain.weighted(chances**self.settings.prior) if self.settings.prior else plain).indexed()
        )

    def search(
        self, state: State, targets: Cohort, pool: Cohort, prepared: Prepared, barred: Barred, depth: int
    ) -> tuple[Lists, Product]:
        """The lists, and the product behind them without the prior, from which the ranker scores pairs."""
        own = self.product(self.rows(state, targets), prepared.plain.targets)
        weighted = prepared.weighted.with_targets_of(own)
        return self.top(weighted, depth, barred, self.threads), prepared.plain.with_targets_of(own)

    def recommend(
        self, state: State, fold: Fold, direction: Direction, quest: Quest, prior: Array, depth: int
    ) -> tuple[Lists, Product]:
        targeted, ranked = fold.sides(direction)
        pool = ranked.take(quest.pool)
        chances = priors.chances(prior, pool, fold.cutoff, fold.horizon) if self.settings.prior else np.ones(len(pool))
        prepared = self.prepare(self.rows(state, pool), chances)
        return self.search(state, targeted.take(quest.targets), pool, prepared, quest.barred, depth)
