"""People return to jobs that they have met: history x identity, ordered by recency and count."""

from typing import ClassVar

import numpy as np

from jobrec.models.recommenders.base import Grounds, Recommender, State
from jobrec.pipeline.arrays import Sparse, from_pairs
from jobrec.pipeline.fold import NEW, Cohort, Fold
from jobrec.pipeline.history import ALL_EVENTS


class PastInteractions(Recommender):
    rests_on: ClassVar[Grounds] = "events"

    def fit(self, fold: Fold) -> State:
        return {"jobs": len(fold.jobs)}

    def user_rows(self, state: State, users: Cohort) -> Sparse:
        return users.events.matrix(half_life_days=self.settings.half_life_days, latest=self.settings.history)

    def job_rows(self, state: State, jobs: Cohort) -> Sparse:
        known = np.flatnonzero(jobs.rows != NEW)
        return from_pairs(known, jobs.rows[known], (len(jobs), state["jobs"]))


class PastImpressions(PastInteractions):
    rests_on: ClassVar[Grounds] = "impressions"

    def lacks(self, fold: Fold) -> str | None:
        return None if fold.users.log("impressions").sizes.any() else "no impressions"

    def user_rows(self, state: State, users: Cohort) -> Sparse:
        return users.log("impressions").matrix(ALL_EVENTS, self.settings.half_life_days, self.settings.history)
