"""Lists that are the same for every target."""

from typing import ClassVar

import numpy as np

from jobrec.models.recommenders.base import ExplanationKind, Recommender, State
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.numeric.arrays import Array

# Keeps every row above zero, so that a target with no events still orders the other side.
FLOOR = 1e-6


class Popular(Recommender):
    """Jobs by their recent positive events, and users by theirs."""

    explanation_kind: ClassVar[ExplanationKind] = "activity"

    def user_rows(self, state: State, users: Entities) -> Array:
        return users.events.totals(half_life_days=self.settings.half_life_days)[:, None] + FLOOR

    def job_rows(self, state: State, jobs: Entities) -> Array:
        return self.user_rows(state, jobs)


class Newest(Recommender):
    """Jobs by how near their date is to the cutoff, and users by how near their last event is."""

    explanation_kind: ClassVar[ExplanationKind] = "recency"

    def user_rows(self, state: State, users: Entities) -> Array:
        return np.asarray(np.nan_to_num(1 / (1 + users.events.days_since()), nan=FLOOR)[:, None])

    def job_rows(self, state: State, jobs: Entities) -> Array:
        return np.asarray(1 / (1 + np.abs(jobs.age_days()))[:, None])
