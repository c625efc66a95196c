"""What a recommender is: a fitted state, a row for each user and a row for each job. The engine does the rest."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from jobrec.models import priors
from jobrec.models.engine.lists import Lists
from jobrec.models.engine.product import Product
from jobrec.pipeline.arrays import Array
from jobrec.pipeline.fold import Cohort, Fold
from jobrec.pipeline.names import Direction
from jobrec.pipeline.quests import Quest
from jobrec.pipeline.settings.models import ModelSettings

State = dict[str, Any]


@dataclass(frozen=True)
class Recommender(ABC):
    settings: ModelSettings
    threads: int = 1

    def lacks(self, fold: Fold) -> str | None:
        """The input that this model needs and the exports do not have, if any."""
        logs = (self.settings.neighbours_from, self.settings.jobs_from)
        return "no impressions" if "impressions" in logs and not fold.users.log("impressions").sizes.any() else None

    def fit(self, fold: Fold) -> State:
        return {}

    @abstractmethod
    def user_rows(self, state: State, users: Cohort) -> Any:
        """A CSR matrix or an array, with a row for each of these users."""

    @abstractmethod
    def job_rows(self, state: State, jobs: Cohort) -> Any:
        """The same for jobs, in the same columns."""

    def product(self, targets: Any, pool: Any) -> Product:
        return Product.dot(targets, pool)

    def recommend(
        self, state: State, fold: Fold, direction: Direction, quest: Quest, prior: Array, depth: int
    ) -> tuple[Lists, Product]:
        """The lists, and the product behind them without the prior, from which the ranker scores pairs."""
        targeted, ranked = fold.sides(direction)
        targets, pool = targeted.take(quest.targets), ranked.take(quest.pool)
        if direction == "jobs":
            product = self.product(self.user_rows(state, targets), self.job_rows(state, pool))
        else:
            product = self.product(self.job_rows(state, targets), self.user_rows(state, pool))
        weighted = product
        if self.settings.prior:
            weighted = product.weighted(priors.chances(prior, pool, fold.cutoff, fold.horizon) ** self.settings.prior)
        return weighted.top(depth, quest.barred, self.threads), product
