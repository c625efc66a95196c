"""People return to jobs that they have met: history x identity, ordered by recency and count."""

from typing import ClassVar

import numpy as np

from jobrec.models.recommenders.base import ExplanationKind, Recommender, State
from jobrec.pipeline.data.entities import NEW, Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.history import ALL_EVENTS
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.sparse import from_pairs


class PastInteractions(Recommender):
    explanation_kind: ClassVar[ExplanationKind] = "events"

    def fit(self, fold: Fold) -> State:
        return {"jobs": len(fold.jobs)}

    def user_rows(self, state: State, users: Entities) -> Sparse:
        return users.events.matrix(half_life_days=self.settings.half_life_days, latest=self.settings.history)

    def job_rows(self, state: State, jobs: Entities) -> Sparse:
        known = np.flatnonzero(jobs.rows != NEW)
        return from_pairs(known, jobs.rows[known], (len(jobs), state["jobs"]))


class PastImpressions(PastInteractions):
    explanation_kind: ClassVar[ExplanationKind] = "impressions"

    def missing_input(self, fold: Fold) -> str | None:
        return None if fold.users.history("impressions").sizes.any() else "no impressions"

    def user_rows(self, state: State, users: Entities) -> Sparse:
        return users.history("impressions").matrix(ALL_EVENTS, self.settings.half_life_days, self.settings.history)
