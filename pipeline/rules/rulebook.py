"""The user's rules. They apply in the same way to the exports' rows and to rows that arrive after training."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from jobrec.pipeline.data.history import History, weights_of
from jobrec.pipeline.names import Event, EventName, SideName
from jobrec.pipeline.numeric.arrays import F64, Array, F64x2, Mask, Sparse
from jobrec.pipeline.numeric.sparse import CsrArrays, csr_arrays
from jobrec.pipeline.numeric.store import storable
from jobrec.pipeline.rules.hashing import HashName, fingerprints
from jobrec.pipeline.rules.learned import HALF_LIFE_DAYS, LATEST, learned_points
from jobrec.pipeline.rules.matching import Match, folded, text_of
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.rules.variety import Reposts, Variety


@storable
@dataclass(frozen=True)
class RuleAttributes:
    """What the rules need to know of some users, or of some jobs."""

    points: F64x2  # For the pair rules; see `PairFilter`.
    blocked: Mask  # These get no list and are in none.
    pair_rows: Array  # Each one's row or column in `Rulebook.pairs`.
    groups: F64x2  # See `Variety`. Users have none.

    def take(self, rows: Array) -> RuleAttributes:
        return RuleAttributes(self.points[rows], self.blocked[rows], self.pair_rows[rows], self.groups[rows])


@storable
@dataclass(frozen=True)
class Rulebook:
    """Holds values and ids as hashes, and nothing by row number."""

    matches: list[Match]
    blocked: dict[SideName, dict[str, F64]]  # By column.
    pairs: Sparse  # Blocked pairs, by position in `pair_ids`. The last row and column, for all other ids, are empty.
    pair_ids: dict[SideName, F64]
    hash_name: HashName
    variety: Variety

    def attributes(self, side: SideName, table: pa.Table) -> RuleAttributes:
        """From an ingested users or items table, which may lack any column."""
        blocked = np.zeros(len(table), bool)
        for column, unwanted in self.blocked[side].items():
            blocked |= np.isin(block_keys(text_of(table, column), column, self.hash_name), unwanted)
        points = [np.zeros((len(table), 0)), *(match.points(side, table, self.hash_name) for match in self.matches)]
        pair_rows = np.full(len(table), len(self.pair_ids[side]), np.int32)
        if self.pairs.nnz:
            ids = fingerprints(text_of(table, "id"), self.hash_name)
            found = pd.Index(self.pair_ids[side]).get_indexer(pd.Index(ids))
            pair_rows[found >= 0] = found[found >= 0]
        groups = self.variety.groups(table, self.hash_name) if side == "items" else np.zeros((len(table), 0))
        return RuleAttributes(np.ascontiguousarray(np.hstack(points)), blocked, pair_rows, groups)

    @property
    def learns(self) -> bool:
        return any(match.learned for match in self.matches)

    def learned(self, users: RuleAttributes, jobs: RuleAttributes, history: CsrArrays) -> RuleAttributes:
        """With the values that `learned` rules take from the users' weighted past jobs."""
        return replace(users, points=learned_points(self.axes(), users.points, jobs.points, history))

    def pair_filter(self, users: RuleAttributes, jobs: RuleAttributes, seen: Sparse) -> PairFilter:
        """Users x jobs. `seen` has the pairs that their own events rule out (see `Rules.excluded_pairs`)."""
        pairs = seen + self.pairs[users.pair_rows][:, jobs.pair_rows] if self.pairs.nnz else seen
        return PairFilter(pairs.sorted_indices(), users.points, jobs.points, self.limits, users.blocked, jobs.blocked)

    @property
    def limits(self) -> F64:
        """For each column of `RuleAttributes.points`; see `PairFilter`."""
        return np.array([limit for match in self.matches for limit in match.limits], np.float64)

    def axes(self) -> Iterator[tuple[Match, slice]]:
        """Each pair rule, and its columns of `RuleAttributes.points`."""
        first = 0
        for match in self.matches:
            yield match, slice(first, first + len(match.limits))
            first += len(match.limits)


@storable
@dataclass(frozen=True)
class Rules:
    """The rulebook, and the attributes of every user and job of a run, by row number."""

    book: Rulebook
    users: RuleAttributes
    jobs: RuleAttributes
    exclude: list[EventName]
    max_age_days: float | None

    @cached_property
    def reposts(self) -> Reposts:
        return Reposts(self.jobs.groups)

    def excluded_pairs(self, events: History, impressions: History) -> Sparse:
        """Users x jobs: the pairs that the users' own past rules out, with the reposts of those jobs."""
        weights = weights_of(Event[name] for name in self.exclude)
        pairs = events.matrix(weights)
        return self.reposts.widened(pairs + impressions.matrix(weights) if "impression" in self.exclude else pairs)

    def given_events(self, users: RuleAttributes, events: History) -> RuleAttributes:
        """What the rules know of these users, once their events count."""
        if not self.book.learns:
            return users
        return self.book.learned(
            users, self.jobs, csr_arrays(events.matrix(half_life_days=HALF_LIFE_DAYS, latest=LATEST))
        )


def block_keys(text: pa.Array, column: str, hash_name: HashName) -> Array:
    """Ids are exact; other values match whatever their case and spacing."""
    return fingerprints(text if column == "id" else folded(text), hash_name)
