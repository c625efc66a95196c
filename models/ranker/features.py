"""The ranker's features of candidate pairs. Training and ranking both call `Describer.describe`."""

from collections.abc import Mapping

import numpy as np

from jobrec.models import priors
from jobrec.models.engine.product import Product
from jobrec.models.engine.union import Union
from jobrec.models.ranker import affinity, traits
from jobrec.models.ranker.traits import Columns
from jobrec.pipeline.arrays import I8, I32, I64, Array, parts, scaled
from jobrec.pipeline.encode import Features
from jobrec.pipeline.fold import Fold
from jobrec.pipeline.history import History
from jobrec.pipeline.names import DAY, Direction
from jobrec.pipeline.quests import Quest

LATEST_EVENTS = 1000
EARTH_KM = 6371
MISSING = -1e9


class Describer:
    def __init__(
        self, fold: Fold, direction: Direction, quest: Quest, products: Mapping[str, Product], prior: Array
    ) -> None:
        self.fold, self.direction, self.products = fold, direction, products
        user_rows, job_rows = (quest.targets, quest.pool) if direction == "jobs" else (quest.pool, quest.targets)
        self.users, self.jobs = fold.users.take(user_rows), fold.jobs.take(job_rows)
        self.prior = priors.chances(prior, self.jobs if direction == "jobs" else self.users, fold.cutoff, fold.horizon)
        of_users, of_jobs = traits.user_traits(fold, self.users), traits.job_traits(fold, self.jobs)
        self.trait_names = [f"user {name}" for name in of_users] + [f"job {name}" for name in of_jobs]
        self.traits = [np.stack(list(side.values()), axis=1, dtype=np.float32) for side in (of_users, of_jobs)]
        self.routines = traits.routines(self.users)
        self.posted_at = traits.clock((fold.cutoff - self.jobs.age_days() * DAY).astype(np.int64))
        people = np.diff(fold.jobs.events.matrix().indptr)
        self.usual = ((people @ fold.jobs.side.tokens + 1) / (people.sum() + 1)).astype(np.float32)
        self.token_starts, self.tokens, _ = parts(fold.jobs.side.tokens)
        self.shared = _shared_fields(self.users.features, self.jobs.features, fold.job_idf)
        self.located = not np.isnan(fold.jobs.side.places).all()
        self.places = _unit_vectors(self.jobs.features.places)
        history, visited = self.users.events.matrix(half_life_days=30), _unit_vectors(fold.jobs.side.places)
        self.homes = {"km_from_profile": _unit_vectors(self.users.features.places)}
        self.homes["km_from_history"] = history @ np.nan_to_num(visited)

    def describe(self, union: Union, first_target: int) -> tuple[list[str], Array]:
        """Names, and pairs x features, for a block of targets that starts at `first_target`."""
        targets = union.rows + np.int32(first_target)
        users, jobs = (targets, union.columns) if self.direction == "jobs" else (union.columns, targets)
        columns = self._models(union, targets) | self._match(users, jobs)
        past_names, past = self._past(users, jobs)
        blocks = [np.stack(list(columns.values()), dtype=np.float32).T, *past]
        matrix = np.hstack([*blocks, self.traits[0].take(users, axis=0), self.traits[1].take(jobs, axis=0)])
        # XGBoost is several times faster on a matrix without gaps.
        return [*columns, *past_names, *self.trait_names], np.fmax(matrix, np.float32(MISSING), out=matrix)

    def _models(self, union: Union, targets: Array) -> Columns:
        columns = {"prior": self.prior[union.columns], "sources": (union.ranks > 0).sum(axis=1)}
        for number, (name, product) in enumerate(self.products.items()):
            scores, rank = product.pairs(targets, union.columns), union.ranks[:, number]
            columns |= {f"{name} score": scores, f"{name} rank": np.where(rank > 0, rank, 10_000)}
            if isinstance(product.targets, np.ndarray) and product.pool.shape[1] > 1:
                # A target's own part shifts all its scores alike, which only hides the rest from the trees.
                columns[f"{name} score"] = scores - product.targets[targets, -2 if self.direction == "jobs" else -1]
                columns[f"{name} with prior"] = columns[f"{name} score"] + np.log(columns["prior"])
        return columns

    def _past(self, users: Array, jobs: Array) -> tuple[list[str], list[Array]]:
        order, side = np.argsort(users, kind="stable"), self.fold.jobs.side
        pairs, back = (users[order], self.jobs.rows[jobs[order]]), np.empty_like(order)
        back[order] = np.arange(len(order))
        events, shown = _latest(self.users.events), _latest(self.users.log("impressions"))
        vocabulary = side.field_of, len(side.fields), self.fold.job_idf, self.usual
        found = [
            affinity.by_field(*events, self.token_starts, self.tokens, *vocabulary, *pairs),
            affinity.by_pair(*events, len(self.fold.jobs), *pairs)[:, 1:],
            affinity.by_pair(*shown, len(self.fold.jobs), *pairs)[:, [0, 6]],
        ]
        names = [f"history {field} {name}" for field in side.fields for name in affinity.PER_FIELD]
        names += [f"pair {name}" for name in (*affinity.PER_PAIR, *affinity.SHOWN)]
        return names, [block.take(back, axis=0) for block in found]

    def _match(self, users: Array, jobs: Array) -> Columns:
        columns = {
            f"active at posting {name}": routine[users, slot[jobs]]
            for name, routine, slot in zip(("hour", "weekday"), self.routines, self.posted_at, strict=True)
        }
        if self.located:
            for name, homes in self.homes.items():
                with np.errstate(invalid="ignore"):
                    cosine = (homes[users] * self.places[jobs]).sum(axis=1) / np.linalg.norm(homes[users], axis=1)
                columns[name] = EARTH_KM * np.arccos(np.clip(cosine, -1, 1))
        return columns | {name: product.pairs(users, jobs) for name, product in self.shared.items()}


def _shared_fields(users: Features, jobs: Features, idf: Array) -> dict[str, Product]:
    """For each posting field whose terms also occur in profiles, the weight of those that a pair has in common."""
    profiles, products = users.by_term(users.tokens), {}
    for field in jobs.fields:
        own = jobs.columns_of([field])
        if np.isin(jobs.term_of[own], users.term_of).any():
            products[f"profile {field} match"] = Product.dot(
                profiles, jobs.by_term(scaled(jobs.tokens, columns=idf * own))
            )
    return products


def _latest(events: History) -> tuple[I64, I64, I32, I8, I64, int]:
    return (
        np.maximum(events.start, events.end - LATEST_EVENTS),
        events.end,
        events.other,
        events.kind,
        events.time,
        events.now,
    )


def _unit_vectors(places: Array) -> Array:
    latitude, longitude = np.radians(places.astype(np.float64)).T
    return np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
