"""Builds the ranker's features of pairs. Training, ranking and explanations all call `FeatureBuilder.build`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.intrinsics import AHEAD, prefetch
from jobrec.models.engine.scorer import DotScorer
from jobrec.models.ranker import affinity
from jobrec.models.ranker.embedding_features import embedding_features
from jobrec.models.ranker.entity_features import ItemFeatures, UserFeatures
from jobrec.models.ranker.features import MISSING, Columns, Feature, FeatureMatrix
from jobrec.models.ranker.global_stats import GlobalStats
from jobrec.models.recommenders.retrieval import Pool, Retrieved
from jobrec.pipeline.data.entities import Entities, Items, Users, users_and_jobs
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import I32, Array, F32x2
from jobrec.pipeline.numeric.jit import inline, kernel

EARTH_KM = 6371
UNLISTED_RANK = 10_000

PRIOR = Feature("prior", "prior", "Expected events in the coming days (the prior)")
SOURCES = Feature("sources", "agreement", "Number of recommenders that list the pair")
SCORE = Feature("score", "model", "Score from {}")
RANK = Feature("rank", "model", "Rank from {}")
SCORE_WITH_PRIOR = Feature("score_with_prior", "model", "Score with the prior from {}")
PREDICTION = Feature("prediction", "model", "Prediction from {}")
ACTIVE_AT_HOUR = Feature("active_at_hour", "routine", "The user's activity at the hour of posting")
ACTIVE_ON_WEEKDAY = Feature("active_on_weekday", "routine", "The user's activity on the weekday of posting")
KM_FROM_PROFILE = Feature("km_from_profile", "km_from_profile", "Distance from the user's own location")
KM_FROM_HISTORY = Feature("km_from_history", "km_from_history", "Distance from the user's past jobs")
PROFILE_MATCH = Feature("profile_match", "profile", "Match between the profile and the job's {}")
# By column of `affinity.by_pair`.
PAIR_EVENTS = {
    Event.click: Feature("clicks", "seen", "The user's clicks on this job"),
    Event.bookmark: Feature("bookmarks", "seen", "The user's bookmarks of this job"),
    Event.apply: Feature("applies", "seen", "The user's applications to this job"),
    Event.delete: Feature("deletes", "seen", "The user's dismissals of this job"),
    Event.recruiter: Feature("recruiter", "seen", "Recruiter contacts for this user and job"),
    affinity.DAYS_SINCE: Feature("days_since", "seen", "Days since the user last acted on this job"),
}
PAIR_IMPRESSIONS = {
    Event.impression: Feature("days_shown", "shown", "Days on which the user was shown this job"),
    affinity.DAYS_SINCE: Feature("days_since_shown", "shown", "Days since the user was shown this job"),
}


@dataclass(frozen=True)
class FeatureBuilder:
    """Holds all that depends only on the pool, so a call costs only what its queries and pairs do."""

    pool: Pool
    stats: GlobalStats
    pool_features: UserFeatures | ItemFeatures

    @classmethod
    def of(cls, pool: Pool) -> FeatureBuilder:
        stats = GlobalStats.of(pool.fold)
        return cls(pool, stats, _entity_features(stats, pool.entities))

    def build(self, retrieved: Retrieved, pairs: CandidateSet) -> FeatureMatrix:
        """A row for each pair. Its ranks are those in the lists of `retrieved`."""
        sides = (_entity_features(self.stats, retrieved.queries), pairs.rows), (self.pool_features, pairs.columns)
        (users, user), (jobs, job) = sides if self.pool.direction == "jobs" else reversed(sides)
        assert isinstance(users, UserFeatures) and isinstance(jobs, ItemFeatures)
        columns = self._recommenders(retrieved, pairs) | self._match(users, jobs, user, job)
        columns |= embedding_features(*users_and_jobs(retrieved.queries, self.pool.entities), user, job)
        each = np.arange(len(user), dtype=np.int32)
        parts = [*((own, each) for own in self._history(users, jobs, user, job)), (users.own, user), (jobs.own, job)]
        features = [*columns, *(feature for part, _ in parts for feature in part.features)]
        values, first = np.empty((len(user), len(features)), np.float32), len(columns)
        _put_columns(np.array(list(columns.values()), np.float32), values)
        for part, rows in parts:
            _put_rows(np.ascontiguousarray(part.values), rows.astype(np.int32), values, first)
            first += len(part.features)
        return FeatureMatrix(features, values)

    def _recommenders(self, retrieved: Retrieved, pairs: CandidateSet) -> Columns:
        prior = self.pool.prior[pairs.columns]
        columns = {PRIOR: prior, SOURCES: (pairs.ranks > 0).sum(axis=1)}
        for rank, (name, found) in zip(pairs.ranks.T, retrieved.by_name.items(), strict=True):
            scores = found.scorer.pairs(pairs.rows, pairs.columns)
            offsets = found.recommender.model.query_offsets(found.scorer.queries, self.pool.direction)
            if (
                offsets is not None
            ):  # They shift all of a query's scores alike, which only hides the rest from the trees.
                scores = scores - offsets[pairs.rows]
            columns |= {SCORE.of(name): scores, RANK.of(name): np.where(rank > 0, rank, UNLISTED_RANK)}
            if found.recommender.score_kind == "log_odds":
                columns[SCORE_WITH_PRIOR.of(name)] = scores + np.log(prior)
            if found.predict is not None:
                columns[PREDICTION.of(name)] = found.predict(pairs.rows, pairs.columns)
        return columns

    def _match(self, users: UserFeatures, jobs: ItemFeatures, user: I32, job: I32) -> Columns:
        routines = zip((ACTIVE_AT_HOUR, ACTIVE_ON_WEEKDAY), users.routines, jobs.posted_at, strict=True)
        columns = {feature: shares[user, slot[job]] for feature, shares, slot in routines}
        if self.stats.has_places:
            places = jobs.places[job]
            columns[KM_FROM_PROFILE] = _kilometres(users.profile_places[user], places)
            columns[KM_FROM_HISTORY] = _kilometres(users.history_centroids[user], places)
        for field, terms in jobs.shared_terms.items():
            columns[PROFILE_MATCH.of(field)] = DotScorer.dot(users.profile_terms, terms).pairs(user, job)
        return columns

    def _history(self, users: UserFeatures, jobs: ItemFeatures, user: I32, job: I32) -> Iterator[FeatureMatrix]:
        pairs = affinity.UserJobPairs.of(user, jobs.padded_rows[job])
        by_field = [feature.of(field) for field in self.stats.fields for feature in affinity.PER_FIELD]
        yield FeatureMatrix(by_field, affinity.by_field(users.events, self.stats, pairs, jobs.tokens, job))
        for history, features in ((users.events, PAIR_EVENTS), (users.impressions, PAIR_IMPRESSIONS)):
            yield FeatureMatrix(list(features.values()), affinity.by_pair(history, pairs)[:, list(features)])


def _entity_features(stats: GlobalStats, entities: Entities) -> UserFeatures | ItemFeatures:
    if isinstance(entities, Users):
        return UserFeatures.of(stats, entities)
    return ItemFeatures.of(stats, cast(Items, entities))


def _kilometres(directions: Array, places: Array) -> Array:
    """Great-circle distances. `places` are unit vectors, and `directions` have any length; zero gives NaN."""
    with np.errstate(invalid="ignore"):
        cosine = np.einsum("ij,ij->i", directions, places) / np.sqrt(np.einsum("ij,ij->i", directions, directions))
    return np.asarray(EARTH_KM * np.arccos(np.clip(cosine, -1, 1)))


@inline
def _or_missing(value: float) -> float:
    return value if value > np.float32(MISSING) else np.float32(MISSING)  # type: ignore[return-value]


@kernel
def _put_columns(columns: F32x2, values: F32x2) -> None:
    """values[:, : len(columns)] = columns.T"""
    for pair in range(len(values)):
        for column in range(len(columns)):
            values[pair, column] = _or_missing(columns[column, pair])


@kernel
def _put_rows(table: F32x2, rows: I32, values: F32x2, first: int) -> None:
    """values[:, first:] begins with table[rows]."""
    width = table.shape[1]
    for pair in range(len(rows)):
        for column in range(0, width, 16):
            prefetch(table, np.int64(rows[min(pair + AHEAD, len(rows) - 1)]) * width + column)
        source, target = table[rows[pair]], values[pair, first:]
        for column in range(width):
            target[column] = _or_missing(source[column])
