"""Some users or some jobs, with their features and their events up to a cutoff."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.history import History
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import from_parts
from jobrec.pipeline.store import storable

# The age given to a posting with no date and no event: neither the newest nor the oldest.
UNDATED_DAYS = 14
# The row of a user or job that arrived after training.
NEW = -1


@storable
@dataclass(frozen=True)
class Entities:
    """Some users or some jobs, with what is known of each at a cutoff."""

    rows: Array
    events: History
    side: Features  # Of the whole side; `features` has these rows alone.
    impressions: History | None = None  # Users only.
    posted: Array | None = None  # Jobs only: Unix seconds, NaN if unknown.
    given: Features | None = None  # In place of the side's, where some rows are NEW.

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Array) -> Entities:
        return replace(
            self,
            rows=self.rows[chosen],
            events=self.events.take(chosen),
            impressions=None if self.impressions is None else self.impressions.take(chosen),
            posted=None if self.posted is None else self.posted[chosen],
            given=None if self.given is None else self.given.take(chosen),
        )

    @cached_property
    def features(self) -> Features:
        return self.given or self.side.take(self.rows)

    def rows_in(self, matrix: Sparse) -> Sparse:
        """From a matrix with a row for each of the side. A NEW one's is empty."""
        known = self.rows != NEW
        part = matrix[self.rows[known]]
        return from_parts(part.indptr[np.append(0, np.cumsum(known))], part.indices, part.data, matrix.shape[1])

    def age_days(self, moment: int | None = None) -> Array:
        """Negative for a posting that has yet to appear."""
        assert self.posted is not None
        return np.asarray(np.nan_to_num(((moment or self.events.now) - self.posted) / DAY, nan=UNDATED_DAYS))

    def history(self, name: str) -> History:
        if name == "events":
            return self.events
        assert self.impressions is not None
        return self.impressions
