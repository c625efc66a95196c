"""Training batches cut by time, so that their negatives were open, or active, when the positives happened.

A period's pairs are dealt into groups. A pair's negatives are the other positives of its group, and some draws from the
prior (mixed negative sampling). A batch holds groups of any periods, so a thin period costs only what its pairs do.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from jobrec.models.recommenders import priors
from jobrec.pipeline.data.entities import Entities, Items
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array

# This share of a pair's negatives is drawn from the prior.
DRAWN_SHARE = 0.25
# A period's prior is computed for the rows that have a pair, and for as many others as it has pairs, or this many.
MIN_SAMPLED = 128
# A row with no event in the period is still expected to get this share of its prior, so it gets a small gradient.
IDLE_SHARE = 0.01
MIN_OFFSET = -6.0
# A small log gets smaller batches, so that an epoch has about this many steps.
MIN_STEPS = 16
PADDING = -1


@dataclass(frozen=True)
class TrainingBatch:
    """Each array has a row for each group. A group with fewer pairs than the others is filled with PADDING.

    Offsets are the logQ correction: log(expected share of the period's pairs / sampling probability).
    The first apply when id dropout hides the entry's id. They expect the prior, so tokens learn what the prior misses.
    The second apply otherwise. They expect the actual share, so an id learns whom it suits and not how popular it was.
    """

    direction: Direction
    queries: Array
    ranked: Array  # A positive for each query, then the draws.
    offsets: Array
    weights: Array  # Of each query's pair.
    starts: Array  # Of the groups' periods.


@dataclass(frozen=True)
class Pairs:
    """Some periods' distinct positive pairs in one direction, with the rows that may be ranked beside them."""

    direction: Direction
    starts: Array  # By period.
    # By pair, in order of period.
    sizes: Array  # How many each period has.
    queries: Array
    positives: Array  # Positions among the entries.
    weights: Array
    # By entry: a row in a period, in order of period.
    rows: Array
    shares: Array  # Entries x 3: its prior, its share of the period's weight, and its share of the period's pairs.
    cumulative: Array  # For drawing by the prior: the entries of period p cover the range from p to p + 1.

    def __len__(self) -> int:
        return len(self.queries)

    def batches(
        self, size: int, negatives: int, random: np.random.Generator, share: float = 1
    ) -> list[Callable[[], TrainingBatch]]:
        """Each is made when it is called for. With `share`, they hold only that much of each period."""
        draws = max(round(DRAWN_SHARE * negatives), 1)
        order, sizes = np.arange(len(self)), np.ceil(self.sizes * min(share, 1)).astype(int)
        firsts = np.cumsum(self.sizes) - self.sizes
        for first, count in zip(firsts, self.sizes, strict=True):
            random.shuffle(order[first : first + count])
        counts = -(-sizes // min(negatives - draws + 1, size))
        period, number = _numbered(counts)
        low, high = (firsts[period] + at * sizes[period] // counts[period] for at in (number, number + 1))
        drawn = np.searchsorted(self.cumulative, period[:, None] + random.random((len(period), draws)), side="right")
        drawn = drawn.clip(max=np.searchsorted(self.cumulative, period + 1.0)[:, None])

        def batch(groups: Array) -> TrainingBatch:
            at = low[groups, None] + np.arange((high - low)[groups].max())
            is_pair = at < high[groups, None]
            pairs = order[at * is_pair]
            entries = np.hstack([self.positives[pairs], drawn[groups]])
            is_entry = np.hstack([is_pair, np.ones((len(groups), draws), bool)])
            prior, taken, frequency = np.moveaxis(self.shares[entries], 2, 0)
            count = is_pair.sum(axis=1, keepdims=True, dtype=np.float32)
            probability = (count * frequency + draws * prior) / (count + draws)
            offsets = np.log(np.stack([prior, taken + IDLE_SHARE * prior]) / probability).clip(MIN_OFFSET)
            return TrainingBatch(
                self.direction,
                np.where(is_pair, self.queries[pairs], PADDING),
                np.where(is_entry, self.rows[entries], PADDING),
                np.where(is_entry, offsets, np.float32(-np.inf)),
                self.weights[pairs] * is_pair,
                self.starts[period[groups], None],
            )

        # Groups of about one size go together, to spare padding.
        groups = np.lexsort((random.random(len(low)), np.round(2 * np.log2(high - low))))
        step = np.cumsum((high - low)[groups]) // max(min(size, sizes.sum() // MIN_STEPS), negatives)
        return [partial(batch, own) for own in np.split(groups, np.flatnonzero(np.diff(step)) + 1) if len(own)]


class Periods:
    """A fold's positive events, to be cut into horizons."""

    def __init__(self, fold: Fold, prior_weights: Mapping[Direction, Array], closes: Array, seed: int) -> None:
        self.fold, self.prior_weights, self.closes, self.seed = fold, prior_weights, closes, seed
        events = fold.users.events
        users, entries = events.entries()
        positive = fold.event_weights[events.kind[entries]] > 0
        entries = entries[positive]
        self.users, self.jobs, self.times = users[positive], events.other[entries], events.time[entries]
        self.levels, level_of = np.unique(fold.event_weights, return_inverse=True)
        self.level = level_of.astype(np.int8)[events.kind[entries]]

    def starts(self, end: int) -> Array:
        """When each event's period starts, if periods are counted back from `end`."""
        return np.asarray(end - ((end - 1 - self.times) // self.fold.horizon + 1) * self.fold.horizon)

    def pairs(self, chosen: Array, starts: Array) -> list[Pairs]:
        """Of the chosen events, for each direction. `starts` has each event's period."""
        if not chosen.any():
            return []
        distinct, width = np.unique(starts[chosen]), len(self.fold.jobs)
        period, users, jobs = np.searchsorted(distinct, starts[chosen]), self.users[chosen], self.jobs[chosen]
        # Sorting puts a pair's heaviest event last.
        keys = ((period * len(self.fold.users) + users) * width + jobs) * len(self.levels) + self.level[chosen]
        keys, levels = np.divmod(np.sort(keys), len(self.levels))
        is_last = np.diff(keys, append=-1) != 0
        period, users, jobs = np.unravel_index(keys[is_last], (len(distinct), len(self.fold.users), width))
        # The full weights would leave too little of the clicks to learn tastes from. The ranker applies them in full.
        weights = np.sqrt(self.levels[levels[is_last]])
        weights = (weights / (np.bincount(period, weights) / np.bincount(period))[period]).astype(np.float32)
        sides = {"jobs": (users, jobs), "push": (jobs, users)}
        return [self._pairs(own, distinct, period, *sides[own], weights) for own in self.prior_weights]

    def _pairs(
        self, direction: Direction, starts: Array, period: Array, queries: Array, ranked: Array, weights: Array
    ) -> Pairs:
        side, sizes = self.fold.sides(direction)[1], np.bincount(period)
        taken = period * len(side) + ranked
        others, stands_for = self._sample(side, starts, sizes)
        keys = np.sort(np.concatenate([taken, others]))
        keys = keys[np.diff(keys, prepend=-1) != 0]
        positives, (own_period, rows) = np.searchsorted(keys, taken), np.divmod(keys, len(side))
        weighed, counted = (np.bincount(positives, own, len(keys)) / sizes[own_period] for own in (weights, None))
        prior = priors.rates(self.prior_weights[direction], side.take(rows), starts[own_period], self.fold.horizon)
        mass = prior * np.where(counted > 0, 1, stands_for[own_period])
        totals = np.bincount(own_period, mass)[own_period]
        cumulative = np.cumsum(mass / totals)
        cumulative[np.diff(own_period, append=-1) != 0] = np.arange(len(starts)) + 1  # Exactly, despite rounding.
        shares = np.stack([prior / totals, weighed, counted], axis=1, dtype=np.float32)
        queries, positives, rows = (own.astype(np.int32) for own in (queries, positives, rows))
        return Pairs(direction, starts, sizes, queries, positives, weights, rows, shares, cumulative)

    def _sample(self, side: Entities, starts: Array, sizes: Array) -> tuple[Array, Array]:
        """Evenly spaced rows that were there in each period, as keys; and by period, how many rows each stands for."""
        known = self.fold.known_jobs if isinstance(side, Items) else self.fold.known_users
        counts = sizes.clip(MIN_SAMPLED).clip(max=len(known))
        period, number = _numbered(counts)
        shift = np.random.default_rng([self.seed, self.fold.cutoff]).integers(max(len(known), 1), size=len(sizes))
        rows, start = known[(number * len(known) + shift[period]) // counts[period]], starts[period]
        if isinstance(side, Items):
            present = (side.posted[rows] < start + self.fold.horizon) & ~(self.closes[rows] < start)
        else:
            present = side.events.time[side.events.start[rows]] < start
        return (period * len(side) + rows)[present], len(known) / counts.clip(1)


def _numbered(counts: Array) -> tuple[Array, Array]:
    """For so many items of each owner: every item's owner, and its number among the owner's."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
