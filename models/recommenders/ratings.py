"""Textbook rating prediction from neighbours: Pearson between users, and adjusted cosine between jobs.

The two are one method, transposed. A *subject* is a row of the side that has neighbours.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.recommenders.base import ExplanationKind, State
from jobrec.models.recommenders.knn import Neighbourhood
from jobrec.models.recommenders.rescorer import PairScorer, Rescorer
from jobrec.pipeline.data.entities import Entities, Items, Users
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import I32, Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs, from_parts

EVENT_RATINGS = {Event.delete: 1, Event.click: 3, Event.bookmark: 4, Event.apply: 5, Event.recruiter: 5}
# Correlations are computed for this many times the wanted neighbours: those whose rated sets overlap most.
SHORTLIST = 3


class RatingKNN(Rescorer, Neighbourhood):
    reads: ClassVar[tuple[str, ...]] = (*Neighbourhood.reads, "centred", "candidates", "min_score")

    def fitted(self, ratings: Sparse, deviations: Sparse) -> State:
        """Both are subjects x others; the deviations are from each user's mean."""
        return {"deviations": deviations, "by_other": ratings.T.tocsr(), "means": _means(ratings)}

    def similarities(self, state: State, subjects: Entities) -> Sparse:
        """Subjects x all subjects: the highest correlations, whose sums run over the shared entries alone."""
        everyone, wanted = state["deviations"], self.settings.neighbours
        rated, squares = _refilled(everyone, np.ones(everyone.nnz)), _refilled(everyone, everyone.data**2)
        wider = replace(self, settings=self.settings.model_copy(update={"neighbours": SHORTLIST * wanted, "shrink": 0}))
        shortlist = wider.neighbours(subjects, subjects.rows_in(rated), self.index(rated))
        rows, others = entry_rows(shortlist), shortlist.indices.astype(np.int32)
        dots, own, theirs = (
            DotScorer.dot(subjects.rows_in(left), right).pairs(rows, others)
            for left, right in ((everyone, everyone), (squares, rated), (rated, squares))
        )
        kept = dots != 0
        correlations = dots[kept] / (np.sqrt(own * theirs)[kept] + self.settings.shrink)
        return TopK.of_pairs(rows[kept], others[kept], correlations, len(subjects), wanted).matrix(everyone.shape[0])

    def predictions(self, state: State, subjects: Entities, similarities: Sparse, ratings: Sparse) -> PairScorer:
        """By position among the subjects, then among the others. With no neighbour's rating, the subject's mean."""
        means, subject_rows = np.append(state["means"], np.float32(0)), subjects.padded_rows
        origins = means if self.settings.centred else np.zeros_like(means)
        votes = DotScorer.dot(similarities, _refilled(ratings, ratings.data - origins[ratings.indices]))
        weights = DotScorer.dot(abs(similarities), _refilled(ratings, np.ones(ratings.nnz)))

        def predict(subject: I32, other: I32) -> Array:
            weight, rows = weights.pairs(subject, other), subject_rows[subject]
            average = votes.pairs(subject, other) / np.where(weight > 0, weight, 1)
            return np.asarray(np.where(weight > 0, origins[rows] + average, means[rows]))

        return predict


class PearsonKNN(RatingKNN):
    explanation_kind: ClassVar[ExplanationKind] = "neighbours"

    def fit(self, fold: Fold) -> State:
        return self.fitted(*_ratings(fold))

    def user_rows(self, state: State, users: Users) -> Sparse:
        return self.similarities(state, users)

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        return jobs.rows_in(state["by_other"])

    def pair_scorer(self, state: State, users: Users, jobs: Items, user_rows: Sparse, job_rows: Sparse) -> PairScorer:
        return self.predictions(state, users, user_rows, job_rows)


class AdjustedCosineKNN(RatingKNN):
    explanation_kind: ClassVar[ExplanationKind] = "past jobs"

    def fit(self, fold: Fold) -> State:
        return self.fitted(*(matrix.T.tocsr() for matrix in _ratings(fold)))

    def user_rows(self, state: State, users: Users) -> Sparse:
        return users.rows_in(state["by_other"])

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        return self.similarities(state, jobs)

    def pair_scorer(self, state: State, users: Users, jobs: Items, user_rows: Sparse, job_rows: Sparse) -> PairScorer:
        predict = self.predictions(state, jobs, job_rows, user_rows)
        return lambda user, job: predict(job, user)


def _ratings(fold: Fold) -> tuple[Sparse, Sparse]:
    """Users x jobs, and the same less each user's mean. A rating of zero is a stored entry.

    A pair has its latest stated rating. Only in a log with none do events stand in, so that two scales never mix.
    """
    events = fold.users.events
    users, entries = events.entries()
    values, precedence = fold.ratings[entries], entries
    if np.isnan(values).all():
        values = precedence = np.array([EVENT_RATINGS.get(kind, np.nan) for kind in Event])[events.kind[entries]]
    pairs, rated = users.astype(np.int64) * events.width + events.other[entries], np.flatnonzero(~np.isnan(values))
    order = rated[np.lexsort((precedence[rated], pairs[rated]))]
    last = order[np.diff(pairs[order], append=-1) != 0]
    ratings = from_pairs(users[last], events.other[entries[last]], (len(fold.users), events.width), values[last])
    return ratings, _refilled(ratings, ratings.data - _means(ratings)[entry_rows(ratings)])


def _means(ratings: Sparse) -> Array:
    totals = np.bincount(entry_rows(ratings), ratings.data, ratings.shape[0])
    return np.asarray(totals / np.maximum(np.diff(ratings.indptr), 1), np.float32)


def _refilled(matrix: Sparse, values: Array) -> Sparse:
    return from_parts(matrix.indptr, matrix.indices, values.astype(np.float32), matrix.shape[1])
