"""Content-based recommenders, on the words of postings and profiles. These models need no events for a job."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from jobrec.models.engine.scorer import DotScorer, SparseScorer
from jobrec.models.recommenders.base import HALF_LIVES, PRIORS, ExplanationKind, Recommender, State
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.history import POSITIVE_EVENTS, weights_of
from jobrec.pipeline.data.weights import are_searchable, token_counts, token_weights
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import column_counts, scaled, unit_rows

LIKES_LESS_DELETES = POSITIVE_EVENTS - weights_of([Event.delete])


class Concepts(Recommender):
    explanation_kind: ClassVar[ExplanationKind] = "concepts"
    reads: ClassVar[tuple[str, ...]] = ("fields", "max_postings")
    impersonal: ClassVar[tuple[str, ...]] = ("weights", "weighted", "jobs", "idf", "in_use")
    reads_fragments: ClassVar[bool] = False  # They suit a cosine of weighted words, and cost several times as much.

    def missing_input(self, fold: Fold) -> str | None:
        return None if fold.jobs.side.columns_of(self.settings.fields).any() else "no posting features"

    def fit(self, fold: Fold) -> State:
        """A token weighs its IDF, or nothing if it is too common to search by."""
        if self.reads_fragments:
            return {"weights": self._weights(fold, token_counts(fold))}
        usable = fold.jobs.side.columns_of(self.settings.fields) & (fold.job_token_counts <= self.settings.max_postings)
        return {"weights": fold.job_idf * usable}

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        has_fragments = len(state["weights"]) > len(jobs.side.term_of)
        tokens = jobs.features.all_tokens if has_fragments else jobs.features.tokens
        return jobs.side.by_term(scaled(tokens, columns=state["weights"]))

    def _weights(self, fold: Fold, counts: Array) -> Array:
        side, fields = fold.jobs.side, self.settings.fields
        is_chosen = np.array([fields is None or name in fields for name in side.fields], bool)[side.all_field_of]
        usable = is_chosen & are_searchable(counts, len(side.term_of), self.settings.max_postings)
        return np.asarray(token_weights(fold, counts) * usable)


class ConceptProfile(Concepts):
    """A user's weight for a concept is the share of their jobs that carry it, times its IDF among users."""

    reads: ClassVar[tuple[str, ...]] = (*Concepts.reads, "shrink", "history")
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"shrink": [0, 0.1, 1, 10], "prior": PRIORS}

    def fit(self, fold: Fold) -> State:
        state = super().fit(fold)
        carried, having = self.job_rows(state, fold.jobs).sign(), np.zeros(fold.jobs.side.term_count)
        for block in np.array_split(fold.known_users, len(fold.known_users) // 50_000 + 1):
            having += column_counts(self._history(fold.users.take(block)) @ carried)
        idf = (having > 0) * np.log(max(len(fold.known_users), 1) / np.maximum(having, 1))
        return state | {"weighted": scaled(carried, columns=idf)}

    def user_rows(self, state: State, users: Users) -> Sparse:
        history = self._history(users)
        return scaled(history, rows=1 / np.maximum(np.diff(history.indptr), 1)) @ state["weighted"]

    def scorer(self, queries: Sparse, pool: Sparse) -> DotScorer:
        return SparseScorer.cosine(queries, pool, self.settings.shrink)

    def _history(self, users: Users) -> Sparse:
        return users.events.matrix(latest=self.settings.history).sign()


class ConceptItems(Concepts):
    """A job's cosine to each job in the history, summed. Deleted jobs subtract."""

    reads_fragments: ClassVar[bool] = True
    reads: ClassVar[tuple[str, ...]] = (*Concepts.reads, "half_life_days", "history")
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"half_life_days": HALF_LIVES, "prior": PRIORS}

    def fit(self, fold: Fold) -> State:
        state = super().fit(fold)
        return state | {"jobs": self.job_rows(state, fold.jobs)}

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        return unit_rows(super().job_rows(state, jobs))

    def user_rows(self, state: State, users: Users) -> Sparse:
        history = users.events.matrix(LIKES_LESS_DELETES, self.settings.half_life_days, self.settings.history)
        history.data = np.clip(history.data, -1, 1)
        return history @ state["jobs"]


class ProfileMatch(Concepts):
    """The cosine of a user's own profile and a job, over the terms that the two sides share."""

    explanation_kind: ClassVar[ExplanationKind] = "profile terms"
    reads: ClassVar[tuple[str, ...]] = (*Concepts.reads, "shrink")

    def missing_input(self, fold: Fold) -> str | None:
        shared = np.isin(fold.users.side.all_term_of, fold.jobs.side.all_term_of).any()
        return None if shared else "profiles and postings share no terms"

    def fit(self, fold: Fold) -> State:
        counts, idf = token_counts(fold), np.zeros(fold.jobs.side.term_count, np.float32)
        np.maximum.at(idf, fold.jobs.side.all_term_of, token_weights(fold, counts))
        return {"weights": self._weights(fold, counts), "idf": idf}

    def user_rows(self, state: State, users: Users) -> Sparse:
        return scaled(users.features.by_term(users.features.all_tokens), columns=state["idf"])

    def scorer(self, queries: Sparse, pool: Sparse) -> DotScorer:
        return SparseScorer.cosine(queries, pool, self.settings.shrink)
