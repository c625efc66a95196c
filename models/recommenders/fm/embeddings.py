"""The FM's learned vectors under the names of their features, so that they outlive any numbering of rows or tokens.

A state has a table for each of "user_tokens", "user_ids", "job_tokens" and "job_ids". A table holds "names", and for
each name a row of "weights" (the factors, then the linear weight) and Adagrad's "accumulator".
"""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from jobrec.models.recommenders.base import State
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.ids import UNKNOWN
from jobrec.pipeline.numeric.arrays import Array

FMSide = Literal["user", "job"]


class Embeddings(NamedTuple):
    """One side's vectors in the numbering of one dataset."""

    keys: Array  # Sorted. A token's key is its column, and an id's is its row plus the number of tokens.
    weights: Array
    accumulator: Array

    @classmethod
    def of(cls, state: State, side: FMSide, entities: Entities) -> Embeddings:
        """Vectors of tokens or ids that this dataset lacks are left out."""
        tokens, ids = state[f"{side}_tokens"], state[f"{side}_ids"]
        columns, rows = entities.side.token_ids.rows(tokens["names"]), entities.ids.rows(ids["names"])
        keys = np.concatenate([columns, rows.astype(np.int64) + len(entities.side.token_ids)])
        present = np.flatnonzero(np.concatenate([columns, rows]) != UNKNOWN)
        order = present[np.argsort(keys[present], kind="stable")]
        weights, accumulator = (np.concatenate([tokens[name], ids[name]])[order] for name in ("weights", "accumulator"))
        return cls(keys[order], weights, accumulator)

    def named(self, side: FMSide, entities: Entities) -> State:
        """The side's two tables of a state."""
        token_count = len(entities.side.token_ids)
        first_id = int(np.searchsorted(self.keys, token_count))

        def table(names: pa.Array, rows: slice) -> State:
            return {"names": names, "weights": self.weights[rows], "accumulator": self.accumulator[rows]}

        return {
            f"{side}_tokens": table(entities.side.token_ids.ids.take(self.keys[:first_id]), slice(first_id)),
            f"{side}_ids": table(entities.ids.ids.take(self.keys[first_id:] - token_count), slice(first_id, None)),
        }
