"""Matching by what postings and profiles say. These models need no events for a job."""

from typing import ClassVar

import numpy as np

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.recommenders.base import ExplanationKind, Recommender, State
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.history import POSITIVE_EVENTS, weights_of
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.sparse import column_counts, scaled, unit_rows

LIKES_LESS_DELETES = POSITIVE_EVENTS - weights_of([Event.delete])


class Concepts(Recommender):
    explanation_kind: ClassVar[ExplanationKind] = "concepts"

    def missing_input(self, fold: Fold) -> str | None:
        return None if fold.jobs.side.columns_of(self.settings.fields).any() else "no posting features"

    def fit(self, fold: Fold) -> State:
        """A token weighs its IDF, or nothing if it is too common to search by."""
        usable = fold.jobs.side.columns_of(self.settings.fields) & (fold.job_token_counts <= self.settings.max_postings)
        return {"weights": fold.job_idf * usable}

    def job_rows(self, state: State, jobs: Entities) -> Sparse:
        return jobs.side.by_term(scaled(jobs.features.tokens, columns=state["weights"]))


class ConceptProfile(Concepts):
    """A user's weight for a concept is the share of their jobs that carry it, times its IDF among users."""

    def fit(self, fold: Fold) -> State:
        state = super().fit(fold)
        carried, having = self.job_rows(state, fold.jobs).sign(), np.zeros(fold.jobs.side.terms)
        for block in np.array_split(fold.known_users, len(fold.known_users) // 50_000 + 1):
            having += column_counts(self._history(fold.users.take(block)) @ carried)
        idf = (having > 0) * np.log(max(len(fold.known_users), 1) / np.maximum(having, 1))
        return state | {"weighted": scaled(carried, columns=idf)}

    def user_rows(self, state: State, users: Entities) -> Sparse:
        history = self._history(users)
        return scaled(history, rows=1 / np.maximum(np.diff(history.indptr), 1)) @ state["weighted"]

    def scorer(self, queries: Sparse, pool: Sparse) -> DotScorer:
        return DotScorer.cosine(queries, pool, self.settings.shrink)

    def _history(self, users: Entities) -> Sparse:
        return users.events.matrix(latest=self.settings.history).sign()


class ConceptItems(Concepts):
    """A job's cosine to each job in the history, summed. Deleted jobs subtract."""

    def fit(self, fold: Fold) -> State:
        state = super().fit(fold)
        return state | {"jobs": self.job_rows(state, fold.jobs)}

    def job_rows(self, state: State, jobs: Entities) -> Sparse:
        return unit_rows(super().job_rows(state, jobs))

    def user_rows(self, state: State, users: Entities) -> Sparse:
        history = users.events.matrix(LIKES_LESS_DELETES, self.settings.half_life_days, self.settings.history)
        history.data = np.clip(history.data, -1, 1)
        return history @ state["jobs"]


class ProfileMatch(Concepts):
    """The cosine of a user's own profile and a job, over the terms that the two sides share."""

    explanation_kind: ClassVar[ExplanationKind] = "profile terms"

    def missing_input(self, fold: Fold) -> str | None:
        shared = np.isin(fold.users.side.term_of, fold.jobs.side.term_of).any()
        return None if shared else "profiles and postings share no terms"

    def fit(self, fold: Fold) -> State:
        idf = np.zeros(fold.jobs.side.terms, np.float32)
        np.maximum.at(idf, fold.jobs.side.term_of, fold.job_idf)
        return super().fit(fold) | {"idf": idf}

    def user_rows(self, state: State, users: Entities) -> Sparse:
        return scaled(users.features.by_term(users.features.tokens), columns=state["idf"])

    def scorer(self, queries: Sparse, pool: Sparse) -> DotScorer:
        return DotScorer.cosine(queries, pool, self.settings.shrink)
