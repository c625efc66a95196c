"""The kind of work that a user looks for: the lift of every field but the place."""

from typing import ClassVar

import numpy as np

from jobrec.models.recommenders.base import ExplanationKind, State
from jobrec.models.recommenders.lift import LiftModel, Source, field_shares
from jobrec.pipeline.data.entities import Users
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.places import place_fields
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import from_pairs


class Interests(LiftModel):
    explanation_kind: ClassVar[ExplanationKind] = "interests"
    reads: ClassVar[tuple[str, ...]] = (*LiftModel.reads, "fields", "max_postings")
    impersonal: ClassVar[tuple[str, ...]] = ("mass", "event_weights", "tokens", "weights")

    def missing_input(self, fold: Fold) -> str | None:
        return None if self._columns(fold.jobs.side).any() else "no posting features but the place"

    def tables(self, fold: Fold, users: Array) -> State:
        # A word of just one posting would only bring back the job that the user has seen.
        counts = fold.job_token_counts
        usable = self._columns(fold.jobs.side) & (counts > 1) & (counts <= self.settings.max_postings)
        return {"tokens": fold.job_idf * usable}

    def prepare(self, state: State, fold: Fold) -> State:
        side, tokens = fold.jobs.side, np.flatnonzero(state["tokens"])
        by_term = from_pairs(side.term_of[tokens], tokens, (side.term_count, len(side.term_of)))
        return super().prepare(state, fold) | {"by_term": by_term}

    def sources(self, state: State, users: Users, visited: Sparse) -> list[Source]:
        stated = users.features.by_term(users.features.tokens).sign() @ state["by_term"]
        return [Source(field_shares(stated, state["tokens"], state["side"]), state["side"].field_of)]

    def _columns(self, side: Features) -> Array:
        return np.asarray(side.columns_of(self.settings.fields) & ~side.columns_of(place_fields(side)))
