"""The trained factorization machine as a recommender. Scoring needs its weights, and not PyTorch."""

from typing import ClassVar

import numpy as np

from jobrec.models.recommenders.base import ExplanationKind, Recommender, ScoreKind, State
from jobrec.models.recommenders.fm.embeddings import Embeddings
from jobrec.models.recommenders.fm.inputs import design
from jobrec.pipeline.data.entities import Entities, Items, Users
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array, F32x2


class FM(Recommender):
    """A user's vector is (factors, bias, 1) and a job's is (factors, 1, bias), each summed over its features."""

    score_kind: ClassVar[ScoreKind] = "log_odds"
    explanation_kind: ClassVar[ExplanationKind] = "factors"
    impersonal: ClassVar[tuple[str, ...]] = (
        "user_tokens",
        "job_tokens",
        "job_ids",
        "epochs",
        "events",
        "cutoff",
        "curve",
    )

    def prepare(self, state: State, fold: Fold) -> State:
        users, jobs = Embeddings.of(state, "user", fold.users), Embeddings.of(state, "job", fold.jobs)
        if users.weights.shape[1] != jobs.weights.shape[1]:
            raise ValueError("the FM's users and jobs have different numbers of factors")
        return {"user": users, "job": jobs}

    def user_rows(self, state: State, users: Users) -> Array:
        factors, bias = _sums(state["user"], users)
        return np.column_stack([factors, bias, np.ones_like(bias)])

    def job_rows(self, state: State, jobs: Items) -> Array:
        factors, bias = _sums(state["job"], jobs)
        return np.column_stack([factors, np.ones_like(bias), bias])

    def query_offsets(self, queries: Array, direction: Direction) -> Array:
        return queries[:, -2 if direction == "jobs" else -1]

    def token_rows(self, state: State, jobs: Items) -> F32x2:
        keys, weights, _ = state["job"]
        rows = np.zeros((len(jobs.side.token_ids), weights.shape[1] + 1), np.float32)
        is_token = keys < len(rows)
        rows[keys[is_token]] = np.insert(weights[is_token], -1, 0, axis=1)
        return rows


def _sums(embeddings: Embeddings, entities: Entities) -> tuple[Array, Array]:
    totals = design(entities, embeddings.keys) @ embeddings.weights
    return totals[:, :-1], totals[:, -1]
