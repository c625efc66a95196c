"""The ranker's features of candidate pairs. Training, ranking and serving all call `Describer.describe`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jobrec.models.engine.product import Product
from jobrec.models.engine.union import Union
from jobrec.models.ranker import affinity
from jobrec.models.ranker.background import Background
from jobrec.models.ranker.forest import Forest
from jobrec.models.ranker.traits import Columns, JobTraits, UserTraits
from jobrec.pipeline.arrays import I32, Array, F32x2
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.fold import Cohort
from jobrec.pipeline.names import Direction
from jobrec.pipeline.store import storable

EARTH_KM = 6371
MISSING = -1e9


@storable
@dataclass(frozen=True)
class Describer:
    """Holds all that concerns the pool. A call then costs only what its targets and pairs do."""

    background: Background
    direction: Direction
    pool: Any  # Its JobTraits, or its UserTraits.
    prior: Array

    @classmethod
    def of(cls, background: Background, direction: Direction, pool: Cohort, prior: Array) -> Describer:
        """`prior` has the pool's chances."""
        traits = JobTraits.of(background, pool) if direction == "jobs" else UserTraits.of(background, pool)
        return cls(background, direction, traits, prior)

    def describe(
        self, targets: Cohort, union: Union, products: Mapping[str, Product], first: int = 0
    ) -> tuple[list[str], F32x2]:
        """Names, and pairs x features. The targets' rows in the products start at `first`."""
        if self.direction == "jobs":
            users, jobs, user, job = UserTraits.of(self.background, targets), self.pool, union.rows, union.columns
        else:
            users, jobs, user, job = self.pool, JobTraits.of(self.background, targets), union.columns, union.rows
        columns = self._models(union, products, union.rows + np.int32(first)) | self._match(users, jobs, user, job)
        past_names, past = self._past(users, jobs, user, job)
        blocks = [np.array(list(columns.values()), np.float32).T, *past, users.values[user], jobs.values[job]]
        names = [*columns, *past_names, *users.names, *jobs.names]
        matrix = np.concatenate(blocks, axis=1, out=np.empty((len(user), len(names)), np.float32))
        # The trees then need no third branch, and XGBoost is several times faster.
        return names, np.fmax(matrix, np.float32(MISSING), out=matrix)

    def _models(self, union: Union, products: Mapping[str, Product], targets: I32) -> Columns:
        columns = {"prior": self.prior[union.columns], "sources": (union.ranks > 0).sum(axis=1)}
        for number, (name, product) in enumerate(products.items()):
            scores, rank = product.pairs(targets, union.columns), union.ranks[:, number]
            columns |= {f"{name} score": scores, f"{name} rank": np.where(rank > 0, rank, 10_000)}
            if isinstance(product.targets, np.ndarray) and product.pool.shape[1] > 1:
                # A target's own part shifts all its scores alike, which only hides the rest from the trees.
                columns[f"{name} score"] = scores - product.targets[targets, -2 if self.direction == "jobs" else -1]
                columns[f"{name} with prior"] = columns[f"{name} score"] + np.log(columns["prior"])
        return columns

    def _past(self, users: UserTraits, jobs: JobTraits, user: I32, job: I32) -> tuple[list[str], list[Array]]:
        rows = jobs.rows[job]
        found = [
            affinity.by_field(users.events, self.background, jobs.token_starts, jobs.tokens, user, job, rows),
            affinity.by_pair(users.events, user, rows)[:, 1:],
            affinity.by_pair(users.shown, user, rows)[:, ::6],
        ]
        names = [f"history {field} {name}" for field in self.background.fields for name in affinity.PER_FIELD]
        return names + [f"pair {name}" for name in (*affinity.PER_PAIR, *affinity.SHOWN)], found

    def _match(self, users: UserTraits, jobs: JobTraits, user: I32, job: I32) -> Columns:
        columns = {
            f"active at posting {name}": routine[user, slot[job]]
            for name, routine, slot in zip(("hour", "weekday"), users.routines, jobs.posted_at, strict=True)
        }
        if self.background.located:
            places = jobs.places[job]
            for name, homes in users.homes.items():
                home = homes[user]
                with np.errstate(invalid="ignore"):
                    cosine = np.einsum("ij,ij->i", home, places) / np.sqrt(np.einsum("ij,ij->i", home, home))
                columns[name] = EARTH_KM * np.arccos(np.clip(cosine, -1, 1))
        for field, terms in jobs.shared.items():
            columns[f"profile {field} match"] = Product.dot(users.profiles, terms).pairs(user, job)
        return columns


@storable
@dataclass(frozen=True)
class Ranker:
    """The final fold's, as a saved model holds it."""

    describer: Describer
    forest: Forest
    names: list[str]
    candidates: int

    def features(self, targets: Cohort, union: Union, products: Mapping[str, Product], first: int = 0) -> F32x2:
        names, features = self.describer.describe(targets, union, products, first)
        if names != self.names:
            raise InputError("The model's ranker was trained on other features than this jobrec's. Run again.")
        return features
