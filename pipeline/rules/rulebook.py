"""The user's rules, applied alike to the rows of the exports and to rows that arrive after training."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from jobrec.pipeline.names import DAY, SideName
from jobrec.pipeline.numeric.arrays import F64, Array, F64x2, Sparse
from jobrec.pipeline.rules.matching import NOWHERE, Match, fingerprints, folded, text_of
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.store import storable


@storable
@dataclass(frozen=True)
class RuleAttributes:
    """What the rules need to know of some users, or of some postings."""

    points: F64x2
    blocked: Array  # These get no list and are in none.
    named: Array  # Each one's row or column in `Rulebook.pairs`.

    def take(self, rows: Array) -> RuleAttributes:
        return RuleAttributes(self.points[rows], self.blocked[rows], self.named[rows])


@storable
@dataclass(frozen=True)
class Rulebook:
    """Holds values and ids as fingerprints, and nothing by row number."""

    max_age_days: float | None
    matches: list[Match]
    blocked: dict[SideName, dict[str, F64]]  # By column.
    pairs: Sparse  # Blocked pairs, by place in `pair_ids`. The last row and column, for all other ids, are empty.
    pair_ids: dict[SideName, F64]

    def attributes(self, side: SideName, table: pa.Table) -> RuleAttributes:
        """From an ingested users or items table, which may lack any column."""
        blocked = np.zeros(len(table), bool)
        for column, unwanted in self.blocked[side].items():
            blocked |= np.isin(block_keys(text_of(table, column), column), unwanted)
        points = [np.zeros((len(table), 0)), *(match.points(side, table) for match in self.matches)]
        if self._blocks_rows:
            points.append(np.where(blocked, NOWHERE[side], 0)[:, None])
        named = np.full(len(table), -1)
        if self.pairs.nnz:
            named = pd.Index(self.pair_ids[side]).get_indexer(pd.Index(fingerprints(text_of(table, "id"))))
        named = (named % (len(self.pair_ids[side]) + 1)).astype(np.int32)
        return RuleAttributes(np.ascontiguousarray(np.hstack(points)), blocked, named)

    def pair_filter(self, users: RuleAttributes, jobs: RuleAttributes, seen: Sparse) -> PairFilter:
        """Users x jobs. `seen` has the pairs that their own events rule out (see `fold.excluded_pairs`)."""
        pairs = seen + self.pairs[users.named][:, jobs.named] if self.pairs.nnz else seen
        limits = [limit for match in self.matches for limit in match.limits] + [0.0] * self._blocks_rows
        return PairFilter(pairs.sorted_indices(), users.points, jobs.points, np.array(limits, np.float64))

    def axes(self) -> Iterator[tuple[Match, slice]]:
        """Each pair rule, and its coordinates in a `RuleAttributes`."""
        end = 0
        for match in self.matches:
            yield match, slice(end, end := end + len(match.limits))

    def live(self, jobs: RuleAttributes, posted: Array, closes: Array, moment: int) -> Array:
        """Which postings are neither blocked, closed nor too old. An unknown date rules nothing out."""
        oldest = -np.inf if self.max_age_days is None else moment - self.max_age_days * DAY
        return np.asarray(~(jobs.blocked | (closes < moment) | (posted < oldest)))

    def next_change(self, posted: Array, closes: Array, moment: int) -> int | None:
        """The first second after `moment` at which one of these postings goes up, closes or is too old."""
        too_old = posted + (self.max_age_days or np.inf) * DAY
        changes = np.concatenate([posted, np.floor(np.fmin(closes, too_old)) + 1])
        later = changes[np.isfinite(changes) & (changes > moment)]
        return int(later.min()) if len(later) else None

    @property
    def _blocks_rows(self) -> bool:
        return any(self.blocked.values())


@storable
@dataclass(frozen=True)
class Rules:
    """The rulebook, and the standing of every user and posting of a run, by row number."""

    book: Rulebook
    users: RuleAttributes
    jobs: RuleAttributes


def block_keys(text: pa.Array, column: str) -> Array:
    """Ids are exact; other values match whatever their case and spacing."""
    return fingerprints(text if column == "id" else folded(text))
