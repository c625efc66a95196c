"""Lists that are the same for every target."""

from typing import ClassVar

import numpy as np

from jobrec.models.recommenders.base import Grounds, Recommender, State
from jobrec.pipeline.arrays import Array
from jobrec.pipeline.fold import Cohort

# Keeps every row above zero, so that a target with no events still orders the other side.
FLOOR = 1e-6


class Popular(Recommender):
    """Jobs by their recent positive events, and users by theirs."""

    rests_on: ClassVar[Grounds] = "activity"

    def user_rows(self, state: State, users: Cohort) -> Array:
        return users.events.totals(half_life_days=self.settings.half_life_days)[:, None] + FLOOR

    def job_rows(self, state: State, jobs: Cohort) -> Array:
        return self.user_rows(state, jobs)


class Newest(Recommender):
    """Jobs by how near their date is to the cutoff, and users by how near their last event is."""

    rests_on: ClassVar[Grounds] = "recency"

    def user_rows(self, state: State, users: Cohort) -> Array:
        return np.asarray(np.nan_to_num(1 / (1 + users.events.days_since()), nan=FLOOR)[:, None])

    def job_rows(self, state: State, jobs: Cohort) -> Array:
        return np.asarray(1 / (1 + np.abs(jobs.age_days()))[:, None])
