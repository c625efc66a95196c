"""The trained factorization machine as a recommender. Scoring needs its weights, and not PyTorch."""

from typing import ClassVar

import numpy as np

from jobrec.models.fm.inputs import design
from jobrec.models.recommenders.base import Grounds, Recommender, State
from jobrec.pipeline.arrays import Array
from jobrec.pipeline.fold import Cohort


class FM(Recommender):
    """A side's row is the sum of its factors, its own part of the score, and a 1 that picks up the other side's."""

    rests_on: ClassVar[Grounds] = "factors"

    def user_rows(self, state: State, users: Cohort) -> Array:
        sums, own = _side(state["users"], users)
        return np.column_stack([sums, own, np.ones_like(own)])

    def job_rows(self, state: State, jobs: Cohort) -> Array:
        sums, own = _side(state["jobs"], jobs)
        return np.column_stack([sums, np.ones_like(own), own])


def _side(side: State, cohort: Cohort) -> tuple[Array, Array]:
    totals = design(cohort, side["keys"]) @ side["weights"]
    return totals[:, :-1], totals[:, -1]
