"""Some users or some jobs, with their features and their events up to a cutoff."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.history import History
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.names import DAY, HistoryName
from jobrec.pipeline.numeric.arrays import I32, Array, Sparse
from jobrec.pipeline.numeric.sparse import from_parts

# The age given to a posting with no date and no event: neither the newest nor the oldest.
UNDATED_DAYS = 14


@dataclass(frozen=True, kw_only=True)
class Entities:
    """What `Users` and `Items` have in common. One that arrived after training has a row past the last of `ids`."""

    ids: IdMap  # Of the whole side.
    side: Features  # Of the whole side; `features` has these rows alone.
    rows: Array
    events: History
    given: Features | None = None  # Features that came with a call to a saved model, in place of the side's.

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Array | slice) -> Self:
        given = None if self.given is None else self.given.take(positions)
        return replace(self, rows=self.rows[positions], events=self.events.take(positions), given=given)

    @cached_property
    def features(self) -> Features:
        return self.given or self.side.take(self.rows)

    @property
    def is_new(self) -> Array:
        return np.asarray(self.rows >= len(self.ids))

    @property
    def padded_rows(self) -> I32:
        """Indices into an array over the whole side that has one more entry, the default for new rows."""
        return np.minimum(self.rows, len(self.ids)).astype(np.int32)

    def rows_in(self, matrix: Sparse) -> Sparse:
        """These rows of a matrix over the whole side. A new row is empty."""
        known = ~self.is_new
        part = matrix[self.rows[known]]
        return from_parts(part.indptr[np.append(0, np.cumsum(known))], part.indices, part.data, matrix.shape[1])

    def one_hot(self) -> Sparse:
        """These x the whole side, with a 1 at each one's own row. A new row is empty."""
        known = ~self.is_new
        starts, ones = np.append(0, np.cumsum(known)), np.ones(np.count_nonzero(known), np.float32)
        return from_parts(starts, self.rows[known].astype(np.int32), ones, len(self.ids))


@dataclass(frozen=True, kw_only=True)
class Users(Entities):
    impressions: History

    def take(self, positions: Array | slice) -> Self:
        return replace(super().take(positions), impressions=self.impressions.take(positions))

    def history(self, name: HistoryName) -> History:
        return self.events if name == "events" else self.impressions


@dataclass(frozen=True, kw_only=True)
class Items(Entities):
    posted: Array  # Unix seconds; NaN if unknown.

    def take(self, positions: Array | slice) -> Self:
        return replace(super().take(positions), posted=self.posted[positions])

    def age_days(self, moment: int | Array | None = None) -> Array:
        """At the cutoff, or at `moment`. Negative for a posting that has yet to appear."""
        moment = self.events.now if moment is None else moment
        return np.asarray(np.nan_to_num((moment - self.posted) / DAY, nan=UNDATED_DAYS))


def users_and_jobs(queries: Entities, pool: Entities) -> tuple[Users, Items]:
    """The two sides in a fixed order, whichever of them gets the lists."""
    users, jobs = (queries, pool) if isinstance(queries, Users) else (pool, queries)
    assert isinstance(users, Users) and isinstance(jobs, Items)
    return users, jobs
