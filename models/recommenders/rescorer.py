"""Models whose score is no product. A product finds their candidates, and they score those pairs."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.recommenders.base import Prepared, Recommender, State
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.numeric.arrays import I32, Array, Sparse
from jobrec.pipeline.rules.pair_filter import PairFilter

BLOCK = 4096
# From places among the users and places among the jobs to the scores of those pairs.
PairScorer = Callable[[I32, I32], Array]


class Rescorer(Recommender):
    """The prior acts on the choice of candidates and on ties, so that a score stays the model's own prediction."""

    @abstractmethod
    def pair_scorer(
        self, state: State, users: Entities, jobs: Entities, user_rows: Sparse, job_rows: Sparse
    ) -> PairScorer:
        """Given the two cohorts and their rows of the product."""

    def search(
        self, state: State, queries: Entities, pool: Entities, prepared: Prepared, pair_filter: PairFilter, depth: int
    ) -> tuple[TopK, DotScorer]:
        found, scorer = super().search(
            state, queries, pool, prepared, pair_filter, max(depth, self.settings.candidates)
        )
        users_first = slice(None, None, 1 if queries.posted is None else -1)
        users, jobs = [queries, pool][users_first]
        user_rows, job_rows = (scorer.queries, scorer.pool)[users_first]
        score = self.pair_scorer(state, users, jobs, user_rows, job_rows)
        floor = -np.inf if self.settings.min_score is None else self.settings.min_score
        blocks = []
        for first in range(0, max(len(found), 1), BLOCK):
            best = found.best[first : first + BLOCK]
            rows, columns = np.nonzero(best >= 0)[0], best[best >= 0]
            scores = score(*((rows + first).astype(np.int32), columns)[users_first])
            kept = scores > floor
            blocks.append(TopK.of_pairs(rows[kept], columns[kept], scores[kept], len(best), depth))
        return TopK.stack(blocks), scorer
