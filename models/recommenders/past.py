"""Lists the jobs that a user has already seen, by recency and count, since people return to them."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from jobrec.models.recommenders.base import HALF_LIVES, PRIORS, ExplanationKind, Recommender, State
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.history import ALL_EVENTS
from jobrec.pipeline.numeric.arrays import Sparse


class PastInteractions(Recommender):
    explanation_kind: ClassVar[ExplanationKind] = "events"
    reads: ClassVar[tuple[str, ...]] = ("half_life_days", "history")
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"half_life_days": HALF_LIVES, "prior": PRIORS}
    needs_job_events: ClassVar[bool] = True

    def user_rows(self, state: State, users: Users) -> Sparse:
        return users.events.matrix(half_life_days=self.settings.half_life_days, latest=self.settings.history)

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        return jobs.one_hot()


class PastImpressions(PastInteractions):
    explanation_kind: ClassVar[ExplanationKind] = "impressions"
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {}

    def missing_input(self, fold: Fold) -> str | None:
        return None if fold.users.impressions.sizes.any() else "no impressions"

    def user_rows(self, state: State, users: Users) -> Sparse:
        return users.impressions.matrix(ALL_EVENTS, self.settings.half_life_days, self.settings.history)
