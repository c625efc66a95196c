"""Recommenders whose score is not a dot product. Their vectors retrieve pairs, and a second model scores those."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.recommenders.base import Recommender, ScoreKind, State
from jobrec.pipeline.data.entities import Entities, Items, Users, users_and_jobs
from jobrec.pipeline.numeric.arrays import I32, Array, Sparse
from jobrec.pipeline.numeric.blocks import map_blocks

BLOCK = 4096
# From positions on one side and positions on the other to the scores of those pairs.
PairScorer = Callable[[I32, I32], Array]


class Rescorer(Recommender):
    """The prior acts only on what is retrieved and on ties, so that a score stays the model's own prediction."""

    score_kind: ClassVar[ScoreKind] = "prediction"

    @abstractmethod
    def pair_scorer(self, state: State, users: Users, jobs: Items, user_rows: Sparse, job_rows: Sparse) -> PairScorer:
        """Scores pairs by position among `users`, then among `jobs`. The rows are their vectors."""

    def predictor(self, state: State, queries: Entities, pool: Entities, scorer: DotScorer) -> PairScorer:
        """`pair_scorer` by query and pool position, in either direction."""
        users, jobs = users_and_jobs(queries, pool)
        if users is queries:
            return self.pair_scorer(state, users, jobs, scorer.queries, scorer.pool)
        score = self.pair_scorer(state, users, jobs, scorer.pool, scorer.queries)
        return lambda job, user: score(user, job)


def rescored(lists: TopK, predict: PairScorer, min_score: float | None, length: int) -> TopK:
    """The entries that score above `min_score`, in the order of their predictions."""

    def rescore(block: slice) -> TopK:
        own = lists.take(block)
        rows, columns = own.entries()
        scores = predict(rows + np.int32(block.start), columns)
        kept = scores > (-np.inf if min_score is None else min_score)
        return TopK.of_pairs(rows[kept], columns[kept], scores[kept], len(own), length)

    return TopK.stack(map_blocks(rescore, len(lists), BLOCK))
