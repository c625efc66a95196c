"""Content matching by meaning: the embeddings of a text model, or those that the exports bring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from jobrec.models.engine.scorer import DenseScorer, DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.recommenders.base import HALF_LIVES, PRIORS, ExplanationKind, Recommender, State
from jobrec.models.recommenders.content import LIKES_LESS_DELETES
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.vectors import spaces_of, unit_length
from jobrec.pipeline.numeric.arrays import Array, F32x2
from jobrec.pipeline.numeric.blocks import blocks
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.rules.pair_filter import PairFilter

# The principal components that are kept, and the postings that they are found from.
COMPONENTS, SAMPLE_JOBS = 64, 20_000
BLOCK_ROWS = 50_000
# A profile counts as much as this share of the whole history.
PROFILE_WEIGHT = 0.5


@storable
@dataclass(frozen=True)
class PositiveScorer(DenseScorer):
    """Lists only scores above zero, as a sparse scorer does. A user with no vector then gets no list."""

    def top(self, length: int, pair_filter: PairFilter, threads: int = 1) -> TopK:
        lists = super().top(length, pair_filter, threads)
        lists.best[lists.scores <= 0], lists.scores[lists.scores <= 0] = -1, -np.inf
        return lists


class Embedding(Recommender):
    """The cosine of a job with the user's past jobs and profile.

    Vectors are centred, since all postings are somewhat alike, and reduced by PCA, which makes the search faster.
    """

    explanation_kind: ClassVar[ExplanationKind] = "meaning"
    reads: ClassVar[tuple[str, ...]] = ("half_life_days", "history")
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"half_life_days": HALF_LIVES, "prior": PRIORS}
    impersonal: ClassVar[tuple[str, ...]] = ("centre", "axes")

    def missing_input(self, fold: Fold) -> str | None:
        return None if fold.jobs.side.vectors else "no text model or vector column"

    def fit(self, fold: Fold) -> State:
        sample = fold.jobs.side.embeddings(fold.known_jobs[:: len(fold.known_jobs) // SAMPLE_JOBS + 1])
        sample = sample[sample.any(axis=1)]
        centre = sample.sum(axis=0) / np.float32(len(sample) + 1)  # Shrunk, or a lone posting would be all zeros.
        sample -= centre
        axes = np.linalg.eigh((sample.T @ sample).astype(np.float64)).eigenvectors[:, ::-1][:, :COMPONENTS]
        return {"centre": centre, "axes": np.ascontiguousarray(axes, np.float32)}

    def prepare(self, state: State, fold: Fold) -> State:
        state = state | {"spaces": spaces_of(fold.jobs.side.vectors)}
        return state | {"jobs": _reduced(state, fold.jobs.side, fold.jobs.rows)}

    def job_rows(self, state: State, jobs: Items) -> F32x2:
        if jobs.given is None:
            return np.asarray(state["jobs"][jobs.rows])
        return _reduced(state, jobs.given, np.arange(len(jobs)))

    def user_rows(self, state: State, users: Users) -> F32x2:
        history = users.events.matrix(LIKES_LESS_DELETES, self.settings.half_life_days, self.settings.history)
        history.data = np.clip(history.data, -1, 1)
        profiles = _reduced(state, users.features, np.arange(len(users)))
        return unit_length(unit_length(history @ state["jobs"]) + PROFILE_WEIGHT * profiles)

    def scorer(self, queries: Array, pool: Array) -> DotScorer:
        plain = DenseScorer.of(queries, pool)
        return PositiveScorer(plain.queries, plain.pool, plain.bias)


def _reduced(state: State, features: Features, rows: Array) -> F32x2:
    found = np.zeros((len(rows), state["axes"].shape[1]), np.float32)
    for block in blocks(len(rows), BLOCK_ROWS) if features.vectors else ():
        vectors = features.embeddings(rows[block], state["spaces"])
        # In 64 bits, so that a row's result does not depend on how the BLAS blocks the rows around it.
        centred = (vectors - state["centre"]) * vectors.any(axis=1, keepdims=True)
        found[block] = unit_length(centred @ state["axes"].astype(np.float64))
    return found
