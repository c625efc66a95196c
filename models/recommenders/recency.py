"""Lists that are the same for every query."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from jobrec.models.recommenders.base import HALF_LIVES, ExplanationKind, Recommender, State
from jobrec.pipeline.data.entities import Entities, Items, Users
from jobrec.pipeline.numeric.arrays import Array

# Keeps every row above zero, so that a query with no events still orders the other side.
FLOOR = 1e-6


class Popular(Recommender):
    """Jobs by their recent positive events, and users by theirs."""

    explanation_kind: ClassVar[ExplanationKind] = "activity"
    reads: ClassVar[tuple[str, ...]] = ("half_life_days",)
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"half_life_days": [1, 2, *HALF_LIVES]}

    def user_rows(self, state: State, users: Users) -> Array:
        return self._activity(users)

    def job_rows(self, state: State, jobs: Items) -> Array:
        return self._activity(jobs)

    def _activity(self, entities: Entities) -> Array:
        return entities.events.totals(half_life_days=self.settings.half_life_days)[:, None] + FLOOR


class Newest(Recommender):
    """Jobs by how near their date is to the cutoff, and users by how near their last event is."""

    explanation_kind: ClassVar[ExplanationKind] = "recency"

    def user_rows(self, state: State, users: Users) -> Array:
        return np.asarray(np.nan_to_num(1 / (1 + users.events.days_since()), nan=FLOOR)[:, None])

    def job_rows(self, state: State, jobs: Items) -> Array:
        return np.asarray(1 / (1 + np.abs(jobs.age_days()))[:, None])
