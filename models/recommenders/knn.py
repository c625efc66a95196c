"""Nearest neighbours by the shrunk cosine, over ratings of log(all interactions / the job's interactions)."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from jobrec.models.engine.product import Product
from jobrec.models.recommenders.base import Grounds, Recommender, State
from jobrec.pipeline.arrays import Array, Sparse, column_counts, from_parts, scaled
from jobrec.pipeline.fold import NEW, Cohort, Fold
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

    def searchable(self, everyone: Sparse) -> State:
        """A very common column costs much and says little, so it counts in the norms alone."""
        product = Product.cosine(everyone[:0], everyone).indexed()
        return {"product": product, "rare": column_counts(everyone) <= self.settings.max_postings}

    def neighbours(self, rows: Sparse, own_rows: Array, everyone: State) -> Sparse:
        """Rows x everyone: each row's nearest others. `everyone` comes from `searchable`."""
        pool, known = everyone["product"], own_rows != NEW
        itself = from_parts(np.append(0, np.cumsum(known)), own_rows[known], np.ones(known.sum()), len(pool.norm))
        cosine = Product.cosine(rows, pool.targets, self.settings.shrink)
        product = replace(pool.with_targets_of(cosine), targets=scaled(rows, columns=everyone["rare"]))
        return self.top(product, self.settings.neighbours, Barred.of(itself), self.threads).matrix(len(pool.norm))


class UserKNN(Neighbourhood):
    """Neighbours x their histories."""

    rests_on: ClassVar[Grounds] = "neighbours"

    def fit(self, fold: Fold) -> State:
        pairs, recent = self.pairs(fold.users, self.settings.neighbours_from), self.recent(fold.users)
        rarity = self.rarity(pairs)
        by_job = scaled(recent, columns=self.rarity(recent)).T.tocsr()
        return {"rarity": rarity, "everyone": self.searchable(scaled(pairs, columns=rarity)), "by_job": by_job}

    def user_rows(self, state: State, users: Cohort) -> Sparse:
        ratings = scaled(self.pairs(users, self.settings.neighbours_from), columns=state["rarity"])
        return self.neighbours(ratings, users.rows, state["everyone"])

    def job_rows(self, state: State, jobs: Cohort) -> Sparse:
        return jobs.rows_in(state["by_job"])


class ItemKNN(Neighbourhood):
    """History x each job's neighbours."""

    rests_on: ClassVar[Grounds] = "past jobs"

    def fit(self, fold: Fold) -> State:
        pairs = self.pairs(fold.users, self.settings.neighbours_from)
        rarity = self.rarity(pairs)
        return {"rarity": rarity, "everyone": self.searchable(scaled(pairs, columns=rarity).T.tocsr())}

    def user_rows(self, state: State, users: Cohort) -> Sparse:
        return scaled(self.recent(users), columns=state["rarity"])

    def job_rows(self, state: State, jobs: Cohort) -> Sparse:
        return self.neighbours(jobs.rows_in(state["everyone"]["product"].pool), jobs.rows, state["everyone"])
