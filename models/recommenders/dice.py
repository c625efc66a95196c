"""Content matching by the Dice coefficient: twice the shared concepts, over the sizes of the two sets."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from jobrec.models.engine.scorer import DotScorer, SparseScorer
from jobrec.models.recommenders.base import State
from jobrec.models.recommenders.content import Concepts
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.sparse import column_counts, scaled


class Dice(Concepts):
    """A user's concepts are those of the jobs in their history, and those that their profile names."""

    reads: ClassVar[tuple[str, ...]] = (*Concepts.reads, "history")

    def fit(self, fold: Fold) -> State:
        state = super().fit(fold)
        concepts = self.job_rows(state, fold.jobs)
        return state | {"jobs": concepts, "in_use": column_counts(concepts[fold.known_jobs]) > 0}

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        return super().job_rows(state, jobs).sign()

    def user_rows(self, state: State, users: Users) -> Sparse:
        stated = scaled(users.features.by_term(users.features.tokens), columns=state["in_use"])
        return (users.events.matrix(latest=self.settings.history) @ state["jobs"] + stated).sign()

    def scorer(self, queries: Sparse, pool: Sparse) -> DotScorer:
        plain = SparseScorer.of(queries, pool)
        own, other = (np.diff(side.indptr).astype(np.float32) for side in (queries, pool))
        return replace(plain, slope=np.full_like(own, 0.5), norm=other, intercept=own / 2)
