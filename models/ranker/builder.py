"""The ranker's features of candidate pairs. Training, ranking and serving all call `FeatureBuilder.describe`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.scorer import DotScorer
from jobrec.models.ranker import affinity
from jobrec.models.ranker.entity_features import Columns, ItemFeatures, UserFeatures
from jobrec.models.ranker.forest import Forest
from jobrec.models.ranker.global_stats import GlobalStats
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import I32, Array, F32x2
from jobrec.pipeline.store import storable

EARTH_KM = 6371
MISSING = -1e9


@storable
@dataclass(frozen=True)
class FeatureBuilder:
    """Holds all that concerns the pool. A call then costs only what its targets and pairs do."""

    stats: GlobalStats
    direction: Direction
    pool: Any  # Its JobTraits, or its UserTraits.
    prior: Array

    @classmethod
    def of(cls, stats: GlobalStats, direction: Direction, pool: Entities, prior: Array) -> FeatureBuilder:
        """`prior` has the pool's chances."""
        traits = ItemFeatures.of(stats, pool) if direction == "jobs" else UserFeatures.of(stats, pool)
        return cls(stats, direction, traits, prior)

    def describe(
        self, queries: Entities, candidates: CandidateSet, scorers: Mapping[str, DotScorer], first: int = 0
    ) -> tuple[list[str], F32x2]:
        """Names, and pairs x features. The targets' rows in the products start at `first`."""
        if self.direction == "jobs":
            users, jobs, user, job = (
                UserFeatures.of(self.stats, queries),
                self.pool,
                candidates.rows,
                candidates.columns,
            )
        else:
            users, jobs, user, job = (
                self.pool,
                ItemFeatures.of(self.stats, queries),
                candidates.columns,
                candidates.rows,
            )
        columns = self._models(candidates, scorers, candidates.rows + np.int32(first)) | self._match(
            users, jobs, user, job
        )
        past_names, past = self._past(users, jobs, user, job)
        blocks = [np.array(list(columns.values()), np.float32).T, *past, users.values[user], jobs.values[job]]
        names = [*columns, *past_names, *users.names, *jobs.names]
        matrix = np.concatenate(blocks, axis=1, out=np.empty((len(user), len(names)), np.float32))
        # The trees then need no third branch, and XGBoost is several times faster.
        return names, np.fmax(matrix, np.float32(MISSING), out=matrix)

    def _models(self, candidates: CandidateSet, scorers: Mapping[str, DotScorer], queries: I32) -> Columns:
        columns = {"prior": self.prior[candidates.columns], "sources": (candidates.ranks > 0).sum(axis=1)}
        for number, (name, scorer) in enumerate(scorers.items()):
            scores, rank = scorer.pairs(queries, candidates.columns), candidates.ranks[:, number]
            columns |= {f"{name} score": scores, f"{name} rank": np.where(rank > 0, rank, 10_000)}
            if isinstance(scorer.queries, np.ndarray) and scorer.pool.shape[1] > 1:
                # A target's own part shifts all its scores alike, which only hides the rest from the trees.
                columns[f"{name} score"] = scores - scorer.queries[queries, -2 if self.direction == "jobs" else -1]
                columns[f"{name} with prior"] = columns[f"{name} score"] + np.log(columns["prior"])
        return columns

    def _past(self, users: UserFeatures, jobs: ItemFeatures, user: I32, job: I32) -> tuple[list[str], list[Array]]:
        rows = jobs.rows[job]
        found = [
            affinity.by_field(users.events, self.stats, jobs.token_starts, jobs.tokens, user, job, rows),
            affinity.by_pair(users.events, user, rows)[:, 1:],
            affinity.by_pair(users.shown, user, rows)[:, ::6],
        ]
        names = [f"history {field} {name}" for field in self.stats.fields for name in affinity.PER_FIELD]
        return names + [f"pair {name}" for name in (*affinity.PER_PAIR, *affinity.SHOWN)], found

    def _match(self, users: UserFeatures, jobs: ItemFeatures, user: I32, job: I32) -> Columns:
        columns = {
            f"active at posting {name}": routine[user, slot[job]]
            for name, routine, slot in zip(("hour", "weekday"), users.routines, jobs.posted_at, strict=True)
        }
        if self.stats.located:
            places = jobs.places[job]
            for name, homes in users.homes.items():
                home = homes[user]
                with np.errstate(invalid="ignore"):
                    cosine = np.einsum("ij,ij->i", home, places) / np.sqrt(np.einsum("ij,ij->i", home, home))
                columns[name] = EARTH_KM * np.arccos(np.clip(cosine, -1, 1))
        for field, terms in jobs.shared.items():
            columns[f"profile {field} match"] = DotScorer.dot(users.profiles, terms).pairs(user, job)
        return columns


@storable
@dataclass(frozen=True)
class Ranker:
    """The final fold's, as a saved model holds it."""

    describer: FeatureBuilder
    forest: Forest
    names: list[str]
    candidates: int

    def features(
        self, queries: Entities, candidates: CandidateSet, scorers: Mapping[str, DotScorer], first: int = 0
    ) -> F32x2:
        names, features = self.describer.describe(queries, candidates, scorers, first)
        if names != self.names:
            raise InputError("The model's ranker was trained on other features than this jobrec's. Run again.")
        return features
