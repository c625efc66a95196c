"""The trained factorization machine as a recommender. Scoring needs its weights, and not PyTorch."""

from typing import ClassVar

import numpy as np

from jobrec.models.recommenders.base import ExplanationKind, Recommender, State
from jobrec.models.recommenders.fm.inputs import design
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.numeric.arrays import Array


class FM(Recommender):
    """A side's row is the sum of its factors, its own part of the score, and a 1 that picks up the other side's."""

    explanation_kind: ClassVar[ExplanationKind] = "factors"

    def user_rows(self, state: State, users: Entities) -> Array:
        sums, own = _side(state["users"], users)
        return np.column_stack([sums, own, np.ones_like(own)])

    def job_rows(self, state: State, jobs: Entities) -> Array:
        sums, own = _side(state["jobs"], jobs)
        return np.column_stack([sums, np.ones_like(own), own])


def _side(side: State, entities: Entities) -> tuple[Array, Array]:
    totals = design(entities, side["keys"]) @ side["weights"]
    return totals[:, :-1], totals[:, -1]
