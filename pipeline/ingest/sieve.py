"""Finds forgotten users among many ids, and keeps their rows from being read."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.names import Table
from jobrec.pipeline.numeric.arrays import Mask
from jobrec.pipeline.schema import cells
from jobrec.pipeline.schema.columns import id_column
from jobrec.pipeline.sources.batch import Batch, Source
from jobrec.pipeline.sources.forgotten import Forgotten


class Sieve:
    """Hashing is slow and a log repeats its users, so each distinct id is hashed once."""

    def __init__(self, forgotten: Forgotten) -> None:
        self.forgotten, self.is_forgotten = forgotten, lru_cache(None)(forgotten.__contains__)

    def found(self, ids: pa.Array | pa.ChunkedArray) -> list[str]:
        """The distinct forgotten ones."""
        return list(filter(self.is_forgotten, ids.unique().drop_null().to_pylist())) if self.forgotten else []

    def mask(self, ids: pa.Array | pa.ChunkedArray) -> Mask:
        if not (found := self.found(ids)):
            return np.zeros(len(ids), bool)
        return cells.mask(pc.is_in(cells.whole(ids), pa.array(found, pa.string())))


def without_forgotten(source: Source, table: Table, forgotten: Forgotten) -> Source:
    """Their rows become blank ones, which are passed over. So no message quotes them, and line numbers still hold."""
    if not forgotten or id_column(table) == "item_id":
        return source
    sieve, position = Sieve(forgotten), source.names.index("id" if id_column(table) else "user_id")

    def batches() -> Iterator[Batch]:
        for batch in source.batches():
            theirs = pa.array(sieve.mask(cells.trimmed(batch.cells[position])))
            yield replace(batch, cells=[cells.null_where(theirs, column) for column in batch.cells])

    return replace(source, batches=batches)
