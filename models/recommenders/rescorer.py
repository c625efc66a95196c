"""Models whose score is no product. A product finds their candidates, and they score those pairs."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from jobrec.models.engine.lists import Lists
from jobrec.models.engine.product import Product
from jobrec.models.recommenders.base import Prepared, Recommender, State
from jobrec.pipeline.arrays import I32, Array, Sparse
from jobrec.pipeline.fold import Cohort
from jobrec.pipeline.rules import Barred

BLOCK = 4096
# From places among the users and places among the jobs to the scores of those pairs.
Scorer = Callable[[I32, I32], Array]


class Rescorer(Recommender):
    """The prior acts on the choice of candidates and on ties, so that a score stays the model's own prediction."""

    @abstractmethod
    def scorer(self, state: State, users: Cohort, jobs: Cohort, user_rows: Sparse, job_rows: Sparse) -> Scorer:
        """Given the two cohorts and their rows of the product."""

    def search(
        self, state: State, targets: Cohort, pool: Cohort, prepared: Prepared, barred: Barred, depth: int
    ) -> tuple[Lists, Product]:
        found, product = super().search(state, targets, pool, prepared, barred, max(depth, self.settings.candidates))
        users_first = slice(None, None, 1 if targets.posted is None else -1)
        users, jobs = [targets, pool][users_first]
        user_rows, job_rows = (product.targets, product.pool)[users_first]
        score = self.scorer(state, users, jobs, user_rows, job_rows)
        floor = -np.inf if self.settings.min_score is None else self.settings.min_score
        blocks = []
        for first in range(0, max(len(found), 1), BLOCK):
            best = found.best[first : first + BLOCK]
            rows, columns = np.nonzero(best >= 0)[0], best[best >= 0]
            scores = score(*((rows + first).astype(np.int32), columns)[users_first])
            kept = scores > floor
            blocks.append(Lists.of_pairs(rows[kept], columns[kept], scores[kept], len(best), depth))
        return Lists.stack(blocks), product
