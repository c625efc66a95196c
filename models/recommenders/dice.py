"""Content matching by the Dice coefficient: twice the shared concepts, over the sizes of the two sets."""

from dataclasses import replace

import numpy as np

from jobrec.models.engine.product import Product
from jobrec.models.recommenders.base import State
from jobrec.models.recommenders.content import Concepts
from jobrec.pipeline.arrays import Sparse, column_counts, scaled
from jobrec.pipeline.fold import Cohort, Fold


class Dice(Concepts):
    """A user's concepts are those of the jobs in their history, and those that their profile names."""

    def fit(self, fold: Fold) -> State:
        state = super().fit(fold)
        concepts = self.job_rows(state, fold.jobs)
        return state | {"jobs": concepts, "in_use": column_counts(concepts[fold.known_jobs]) > 0}

    def job_rows(self, state: State, jobs: Cohort) -> Sparse:
        return super().job_rows(state, jobs).sign()

    def user_rows(self, state: State, users: Cohort) -> Sparse:
        stated = scaled(users.features.by_term(users.features.tokens), columns=state["in_use"])
        return (users.events.matrix(latest=self.settings.history) @ state["jobs"] + stated).sign()

    def product(self, targets: Sparse, pool: Sparse) -> Product:
        plain = Product.dot(targets, pool)
        own, other = (np.diff(side.indptr).astype(np.float32) for side in (targets, pool))
        return replace(plain, slope=np.full_like(own, 0.5), norm=other, intercept=own / 2)
