"""Nearest neighbours by the shrunk cosine, over ratings of log(all interactions / the job's interactions)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jobrec.models.engine.scorer import SparseScorer
from jobrec.models.recommenders.base import HALF_LIVES, PRIORS, ExplanationKind, Recommender, State
from jobrec.pipeline.data.entities import Entities, Items, Users
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.history import POSITIVE_EVENTS, weights_of
from jobrec.pipeline.names import Event, HistoryName
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import column_counts, scaled
from jobrec.pipeline.rules.pair_filter import PairFilter

EVIDENCE = POSITIVE_EVENTS + weights_of([Event.impression])


class NeighbourIndex(NamedTuple):
    scorer: SparseScorer
    searched: (
        Array  # By column. A very common column is slow to search and says little, so it counts only in the norms.
    )


class Neighbourhood(Recommender):
    """Neighbours are found only for the rows that are asked for."""

    reads: ClassVar[tuple[str, ...]] = (
        "neighbours", "shrink", "history", "half_life_days", "max_postings", "neighbours_from", "jobs_from",
    )  # fmt: skip
    needs_job_events: ClassVar[bool] = True

    def missing_input(self, fold: Fold) -> str | None:
        needs_impressions = "impressions" in (self.settings.neighbours_from, self.settings.jobs_from)
        return "no impressions" if needs_impressions and not fold.users.impressions.sizes.any() else None

    def pairs(self, users: Users, history: HistoryName) -> Sparse:
        return users.history(history).matrix(EVIDENCE, latest=self.settings.history).sign()

    def rarity(self, pairs: Sparse) -> Array:
        return np.asarray(np.log(max(pairs.nnz, 1) / np.maximum(column_counts(pairs), 1)), np.float32)

    def recent(self, users: Users) -> Sparse:
        """The jobs to recommend from, each counted once and fading with age."""
        settings = self.settings
        return users.history(settings.jobs_from).matrix(EVIDENCE, settings.half_life_days, settings.history).minimum(1)

    def index(self, vectors: Sparse) -> NeighbourIndex:
        searched = column_counts(vectors) <= self.settings.max_postings
        return NeighbourIndex(SparseScorer.cosine(vectors[:0], vectors).indexed(), searched)

    def neighbours(self, entities: Entities, vectors: Sparse, index: NeighbourIndex) -> Sparse:
        """These entities x their whole side: the similarities of each one's nearest others."""
        cosine = SparseScorer.cosine(vectors, index.scorer.queries, self.settings.shrink)
        scorer = replace(index.scorer.with_queries_of(cosine), queries=scaled(vectors, columns=index.searched))
        not_itself = PairFilter.of(entities.one_hot())
        return self.search(scorer, self.settings.neighbours, not_itself, self.threads).matrix(len(entities.ids))


class CosineKNN(Neighbourhood):
    """Its state's "vectors" have a row for each user or job that can be a neighbour."""

    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        "neighbours": [20, 50, 100, 200], "shrink": [0, 3, 10, 30], "half_life_days": HALF_LIVES, "prior": PRIORS,
    }  # fmt: skip
    impersonal: ClassVar[tuple[str, ...]] = ("rarity",)

    def prepare(self, state: State, fold: Fold) -> State:
        return state | {"index": self.index(state["vectors"])}


class UserKNN(CosineKNN):
    """Neighbours x their histories."""

    explanation_kind: ClassVar[ExplanationKind] = "neighbours"

    def fit(self, fold: Fold) -> State:
        pairs = self.pairs(fold.users, self.settings.neighbours_from)
        rarity = self.rarity(pairs)
        return {"rarity": rarity, "vectors": scaled(pairs, columns=rarity), "by_job": self.ratings_by_job(fold)}

    def ratings_by_job(self, fold: Fold) -> Sparse:
        recent = self.recent(fold.users)
        return scaled(recent, columns=self.rarity(recent)).T.tocsr()

    def user_rows(self, state: State, users: Users) -> Sparse:
        ratings = scaled(self.pairs(users, self.settings.neighbours_from), columns=state["rarity"])
        return self.neighbours(users, ratings, state["index"])

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        return jobs.rows_in(state["by_job"])


class ItemKNN(CosineKNN):
    """History x each job's neighbours."""

    explanation_kind: ClassVar[ExplanationKind] = "past jobs"

    def fit(self, fold: Fold) -> State:
        pairs = self.pairs(fold.users, self.settings.neighbours_from)
        rarity = self.rarity(pairs)
        return {"rarity": rarity, "vectors": scaled(pairs, columns=rarity).T.tocsr()}

    def user_rows(self, state: State, users: Users) -> Sparse:
        return scaled(self.recent(users), columns=state["rarity"])

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        return self.neighbours(jobs, jobs.rows_in(state["vectors"]), state["index"])
