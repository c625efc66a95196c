"""Training batches cut by time, so that their negatives were open, or active, when the positives happened."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jobrec.models.recommenders import priors
from jobrec.pipeline.data.entities import Entities, Items
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.history import History
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array

# Negatives are drawn once for a period, this many per positive pair, and batches pick among them.
DRAWS_PER_PAIR = 2
MIN_DRAWS = 2048
# A row with no event in the period is still expected to get this share of its prior, so it gets a small gradient.
IDLE_SHARE = 0.01
MIN_OFFSET = -6.0


@dataclass(frozen=True)
class TrainingBatch:
    """Offsets are the logQ correction: log(expected share of the period's pairs / sampling probability).

    Row 0 applies when id dropout hides the entry's id. It expects the prior, so tokens learn what the prior misses.
    Row 1 applies otherwise. It expects the actual share, so an id learns whom it suits and not how popular it was.
    """

    direction: Direction
    queries: Array
    ranked: Array  # A positive for each query, then the shared negatives.
    offsets: Array
    weights: Array  # Of each query's pair.
    start: int  # Of its period.


@dataclass(frozen=True)
class Period:
    """One horizon's distinct positive pairs in one direction, with negatives drawn for it."""

    direction: Direction
    queries: Array
    ranked: Array  # The positives, then the drawn negatives.
    offsets: Array
    weights: Array
    start: int

    def batches(self, size: int, negatives: int, random: np.random.Generator) -> Iterator[TrainingBatch]:
        pairs = len(self.queries)
        for chosen in np.array_split(random.permutation(pairs), -(-pairs // size)):
            entries = np.concatenate([chosen, random.integers(pairs, len(self.ranked), negatives)])
            ranked = self.ranked[entries], self.offsets[:, entries]
            yield TrainingBatch(self.direction, self.queries[chosen], *ranked, self.weights[chosen], self.start)

    def sample(self, size: int, random: np.random.Generator) -> "Period":
        """At most so many of its pairs, with all of its negatives."""
        chosen = random.permutation(len(self.queries))[:size]
        entries = np.concatenate([chosen, np.arange(len(self.queries), len(self.ranked))])
        ranked = {"ranked": self.ranked[entries], "offsets": self.offsets[:, entries]}
        return replace(self, queries=self.queries[chosen], weights=self.weights[chosen], **ranked)


class Periods:
    """A fold's past in horizons, numbered back from the cutoff: 0 is the latest."""

    def __init__(self, fold: Fold, prior_weights: Mapping[Direction, Array], closes: Array, seed: int) -> None:
        self.fold, self.prior_weights, self.closes, self.seed = fold, prior_weights, closes, seed
        self.levels, self.level_of = np.unique(fold.event_weights, return_inverse=True)
        self.ranked: dict[Direction, Entities] = {
            "jobs": fold.jobs.take(fold.known_jobs),
            "push": fold.users.take(fold.known_users),
        }

    @cached_property
    def pairs(self) -> dict[int, Array]:
        """By period, for those that have any."""
        pairs, times = self.positives(self.fold.users.events)
        period = (self.fold.cutoff - 1 - times) // self.fold.horizon
        numbers, sizes = np.unique(period, return_counts=True)
        return dict(zip(numbers, np.split(pairs[np.argsort(period, kind="stable")], np.cumsum(sizes)), strict=False))

    def positives(self, events: History) -> tuple[Array, Array]:
        """Each positive event's key and time. A key is a pair and then a level, so a pair's heaviest sorts last."""
        users, entries = events.entries()
        positive = self.fold.event_weights[events.kind[entries]] > 0
        entries = entries[positive]
        pairs = users[positive].astype(np.int64) * len(self.fold.jobs) + events.other[entries]
        return pairs * len(self.levels) + self.level_of[events.kind[entries]], events.time[entries]

    def prepare(self, numbers: Array) -> list[Period]:
        cutoff, horizon = self.fold.cutoff, self.fold.horizon
        return [
            self._period(self.pairs[number], cutoff - (number + 1) * horizon, number, direction)
            for number in map(int, numbers)
            for direction in self.prior_weights
        ]

    def between(self, start: int, end: int) -> list[Period]:
        """A period of at most a horizon, at any time. It does not sort the rest of the log."""
        pairs, _ = self.positives(self.fold.users.events.since(start).before(end))
        number = (self.fold.cutoff - end) // self.fold.horizon
        return [self._period(pairs, start, number, direction) for direction in self.prior_weights if len(pairs)]

    def _period(self, pairs: Array, start: int, number: int, direction: Direction) -> Period:
        fold, entities = self.fold, self.ranked[direction]
        pairs, levels = np.divmod(np.sort(pairs), len(self.levels))
        is_last = np.diff(pairs, append=-1) != 0
        users, jobs = np.divmod(pairs[is_last], len(fold.jobs))
        # The full weights would leave too little of the clicks to learn tastes from. The ranker applies them in full.
        weights = np.sqrt(self.levels[levels[is_last]])
        weights = (weights / weights.mean(dtype=np.float64)).astype(np.float32)
        queries, positives = (users, jobs) if direction == "jobs" else (jobs, users)
        taken = np.bincount(positives, weights, len(fold.sides(direction)[1]))
        if isinstance(entities, Items):
            present = (entities.age_days(start + fold.horizon) > 0) & ~(self.closes[entities.rows] < start)
        else:
            present = entities.events.before(start).sizes > 0
        entities = entities.take(np.flatnonzero(present | (taken[entities.rows] > 0)))
        position_of = np.zeros(len(taken), np.int64)
        position_of[entities.rows] = np.arange(len(entities))
        positions, taken = position_of[positives], taken[entities.rows]
        prior = priors.rates(self.prior_weights[direction], entities, start, fold.horizon)
        prior = prior / prior.sum(dtype=np.float64)
        share = taken / len(positions)
        probability = (prior + share) / 2
        random = np.random.default_rng([self.seed, fold.cutoff, number])
        draws = random.multinomial(max(DRAWS_PER_PAIR * len(positions), MIN_DRAWS), probability / probability.sum())
        positions = np.concatenate([positions, np.repeat(np.arange(len(entities)), draws)])
        expected = np.stack([prior[positions], share[positions] + IDLE_SHARE * prior[positions]])
        offsets = np.log(expected / probability[positions]).clip(MIN_OFFSET).astype(np.float32)
        return Period(direction, queries, entities.rows[positions], offsets, weights, start)
