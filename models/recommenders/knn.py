"""Nearest neighbours by the shrunk cosine, over ratings of log(all interactions / the job's interactions)."""

import numpy as np

from jobrec.models.engine.product import Product
from jobrec.models.recommenders.base import Recommender, State
from jobrec.pipeline.arrays import Array, Sparse, column_counts, from_pairs, scaled
from jobrec.pipeline.fold import Cohort, Fold
from jobrec.pipeline.history import POSITIVE_EVENTS, weights_of
from jobrec.pipeline.names import Event
from jobrec.pipeline.rules import Barred

EVIDENCE = POSITIVE_EVENTS + weights_of([Event.impression])


class Neighbourhood(Recommender):
    """Neighbours are found only for the rows that are asked for."""

    def pairs(self, users: Cohort, log: str) -> Sparse:
        return users.log(log).matrix(EVIDENCE, latest=self.settings.history).sign()

    def rarity(self, pairs: Sparse) -> Array:
        return np.asarray(np.log(max(pairs.nnz, 1) / np.maximum(column_counts(pairs), 1)), np.float32)

    def recent(self, users: Cohort) -> Sparse:
        """The jobs to recommend from, each counted once and fading with age."""
        settings = self.settings
        return users.log(settings.jobs_from).matrix(EVIDENCE, settings.half_life_days, settings.history).minimum(1)

    def neighbours(self, rows: Sparse, own_rows: Array, everyone: Sparse) -> Sparse:
        """Rows x everyone: each row's nearest others. A very common column costs much and says little."""
        itself = from_pairs(np.arange(len(own_rows)), own_rows, (len(own_rows), everyone.shape[0]))
        cosine = Product.cosine(rows, everyone, self.settings.shrink)
        rare = scaled(rows, columns=column_counts(everyone) <= self.settings.max_postings)
        product = Product(rare, everyone, cosine.slope, cosine.intercept, cosine.norm, cosine.scale)
        return product.top(self.settings.neighbours, Barred.of(itself), self.threads).matrix(everyone.shape[0])


class UserKNN(Neighbourhood):
    """Neighbours x their histories."""

    def fit(self, fold: Fold) -> State:
        pairs, recent = self.pairs(fold.users, self.settings.neighbours_from), self.recent(fold.users)
        rarity = self.rarity(pairs)
        by_job = scaled(recent, columns=self.rarity(recent)).T.tocsr()
        return {"rarity": rarity, "ratings": scaled(pairs, columns=rarity), "by_job": by_job}

    def user_rows(self, state: State, users: Cohort) -> Sparse:
        ratings = scaled(self.pairs(users, self.settings.neighbours_from), columns=state["rarity"])
        return self.neighbours(ratings, users.rows, state["ratings"])

    def job_rows(self, state: State, jobs: Cohort) -> Sparse:
        return state["by_job"][jobs.rows]


class ItemKNN(Neighbourhood):
    """History x each job's neighbours."""

    def fit(self, fold: Fold) -> State:
        pairs = self.pairs(fold.users, self.settings.neighbours_from)
        rarity = self.rarity(pairs)
        return {"rarity": rarity, "by_job": scaled(pairs, columns=rarity).T.tocsr()}

    def user_rows(self, state: State, users: Cohort) -> Sparse:
        return scaled(self.recent(users), columns=state["rarity"])

    def job_rows(self, state: State, jobs: Cohort) -> Sparse:
        return self.neighbours(state["by_job"][jobs.rows], jobs.rows, state["by_job"])
