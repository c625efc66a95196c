"""XING's 2017 baseline: small boosted trees over six ways in which a profile can match a posting."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import xgboost as xgb

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.recommenders.base import ExplanationKind, State
from jobrec.models.recommenders.columns import category, missing_roles, terms
from jobrec.models.recommenders.rescorer import PairScorer, Rescorer
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import I32, Array, Sparse

COMPARED = ("career_level", "industry_id", "discipline_id", "country", "region")
MOST_SHARED = 31
ROUNDS = 25
PARAMETERS = {"objective": "reg:squarederror", "max_depth": 2, "eta": 0.1, "base_score": 0, "nthread": 1}
# A pair's features are a count and five flags. So few cases exist that both training and scoring work on a table.
_CASES = np.arange((MOST_SHARED + 1) << len(COMPARED))
CASE_FEATURES = np.column_stack([_CASES >> len(COMPARED), _CASES[:, None] >> np.arange(len(COMPARED)) & 1])


class XGBoostBaseline(Rescorer):
    """Candidates share a term between job roles and title. The label is 0 for a delete and 1 for any other event."""

    explanation_kind: ClassVar[ExplanationKind] = "profile terms"
    reads: ClassVar[tuple[str, ...]] = ("candidates", "min_score")
    impersonal: ClassVar[tuple[str, ...]] = ("predictions",)

    def missing_input(self, fold: Fold) -> str | None:
        return missing_roles(fold)

    def fit(self, fold: Fold) -> State:
        users, jobs = fold.users.take(fold.known_users), fold.jobs
        rows, entries = users.events.entries()
        if not len(rows):
            return {"predictions": np.zeros(len(_CASES), np.float32)}
        cases = _cases(users, jobs, self.user_rows({}, users), self.job_rows({}, jobs))(
            rows, users.events.other[entries]
        )
        events = np.bincount(cases, minlength=len(_CASES))
        kept, seen = np.bincount(cases, users.events.kind[entries] != Event.delete, len(_CASES)), events > 0
        # Under squared error, a case's mean label weighted by its count gives the same trees as its rows.
        data = xgb.DMatrix(CASE_FEATURES[seen], kept[seen] / events[seen], weight=events[seen], nthread=1)
        return {"predictions": xgb.train(PARAMETERS, data, ROUNDS).inplace_predict(CASE_FEATURES)}

    def user_rows(self, state: State, users: Users) -> Sparse:
        return terms(users.features, "jobroles")

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        return terms(jobs.features, "title")

    def pair_scorer(self, state: State, users: Users, jobs: Items, user_rows: Sparse, job_rows: Sparse) -> PairScorer:
        cases = _cases(users, jobs, user_rows, job_rows)
        return lambda user, job: state["predictions"][cases(user, job)]


def _cases(users: Users, jobs: Items, roles: Sparse, titles: Sparse) -> Callable[[I32, I32], Array]:
    shared = DotScorer.dot(roles, titles)
    values = [(category(users.features, field), category(jobs.features, field)) for field in COMPARED]

    def of_pairs(user: I32, job: I32) -> Array:
        cases = np.minimum(shared.pairs(user, job), MOST_SHARED).astype(np.int64) << len(COMPARED)
        for bit, (of_users, of_jobs) in enumerate(values):
            own = of_users[user]
            cases += ((own == of_jobs[job]) & (own >= 0)) << bit
        return np.asarray(cases)

    return of_pairs
