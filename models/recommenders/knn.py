"""Nearest neighbours by the shrunk cosine, over ratings of log(all interactions / the job's interactions)."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.recommenders.base import ExplanationKind, Recommender, State
from jobrec.pipeline.data.entities import NEW, Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.history import POSITIVE_EVENTS, weights_of
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import column_counts, from_parts, scaled
from jobrec.pipeline.rules.pair_filter import PairFilter

EVIDENCE = POSITIVE_EVENTS + weights_of([Event.impression])


class Neighbourhood(Recommender):
    """Neighbours are found only for the rows that are asked for."""

    def pairs(self, users: Entities, log: str) -> Sparse:
        return users.history(log).matrix(EVIDENCE, latest=self.settings.history).sign()

    def rarity(self, pairs: Sparse) -> Array:
        return np.asarray(np.log(max(pairs.nnz, 1) / np.maximum(column_counts(pairs), 1)), np.float32)

    def recent(self, users: Entities) -> Sparse:
        """The jobs to recommend from, each counted once and fading with age."""
        settings = self.settings
        return users.history(settings.jobs_from).matrix(EVIDENCE, settings.half_life_days, settings.history).minimum(1)

    def searchable(self, everyone: Sparse) -> State:
        """A very common column costs much and says little, so it counts in the norms alone."""
        scorer = DotScorer.cosine(everyone[:0], everyone).indexed()
        return {"scorer": scorer, "rare": column_counts(everyone) <= self.settings.max_postings}

    def neighbours(self, rows: Sparse, own_rows: Array, everyone: State) -> Sparse:
        """Rows x everyone: each row's nearest others. `everyone` comes from `searchable`."""
        pool, known = everyone["scorer"], own_rows != NEW
        itself = from_parts(np.append(0, np.cumsum(known)), own_rows[known], np.ones(known.sum()), len(pool.norm))
        cosine = DotScorer.cosine(rows, pool.queries, self.settings.shrink)
        scorer = replace(pool.with_queries_of(cosine), queries=scaled(rows, columns=everyone["rare"]))
        return self.top(scorer, self.settings.neighbours, PairFilter.of(itself), self.threads).matrix(len(pool.norm))


class UserKNN(Neighbourhood):
    """Neighbours x their histories."""

    explanation_kind: ClassVar[ExplanationKind] = "neighbours"

    def fit(self, fold: Fold) -> State:
        pairs, recent = self.pairs(fold.users, self.settings.neighbours_from), self.recent(fold.users)
        rarity = self.rarity(pairs)
        by_job = scaled(recent, columns=self.rarity(recent)).T.tocsr()
        return {"rarity": rarity, "everyone": self.searchable(scaled(pairs, columns=rarity)), "by_job": by_job}

    def user_rows(self, state: State, users: Entities) -> Sparse:
        ratings = scaled(self.pairs(users, self.settings.neighbours_from), columns=state["rarity"])
        return self.neighbours(ratings, users.rows, state["everyone"])

    def job_rows(self, state: State, jobs: Entities) -> Sparse:
        return jobs.rows_in(state["by_job"])


class ItemKNN(Neighbourhood):
    """History x each job's neighbours."""

    explanation_kind: ClassVar[ExplanationKind] = "past jobs"

    def fit(self, fold: Fold) -> State:
        pairs = self.pairs(fold.users, self.settings.neighbours_from)
        rarity = self.rarity(pairs)
        return {"rarity": rarity, "everyone": self.searchable(scaled(pairs, columns=rarity).T.tocsr())}

    def user_rows(self, state: State, users: Entities) -> Sparse:
        return scaled(self.recent(users), columns=state["rarity"])

    def job_rows(self, state: State, jobs: Entities) -> Sparse:
        return self.neighbours(jobs.rows_in(state["everyone"]["scorer"].pool), jobs.rows, state["everyone"])
