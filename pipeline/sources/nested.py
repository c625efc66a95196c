"""Events that name a list of postings, as GA4's `items` does."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.sources.batch import Batch


def one_row_per_posting(
    header: list[str], item_id: int, batches: Callable[[], Iterator[Batch]]
) -> Callable[[], Iterator[Batch]]:
    """If the id is a nested column, such as `items.item_id`, each of its lines gets a row, with its sibling fields."""
    parent = header[item_id].rpartition(".")[0]
    if not parent:
        return batches
    siblings = {position for position, name in enumerate(header) if name.startswith(f"{parent}.")}
    return lambda: (_unnested(batch, item_id, siblings) for batch in batches())


def _unnested(batch: Batch, item_id: int, siblings: set[int]) -> Batch:
    text = batch.cells[item_id].buffers()[2]
    if text is None or b"\n" not in text.to_pybytes():  # A flat file may have dots in its names too.
        return batch
    ids = _lines(batch.cells[item_id])
    rows, counts = pc.list_parent_indices(ids).to_numpy(), pc.list_value_length(ids).to_numpy()
    within = np.arange(len(rows)) - ids.offsets.to_numpy()[rows]

    def entries(column: pa.Array) -> pa.Array:
        """Blank where a value's own line breaks make it unclear which posting it belongs to."""
        lists = _lines(column)
        aligned = (pc.list_value_length(lists).to_numpy() == counts)[rows]
        own = lists.values.take(pa.array(lists.offsets.to_numpy()[rows] + within, mask=~aligned))
        return pc.if_else(pa.array(counts[rows] == 1), column.take(rows), own)

    cells = [entries(column) if n in siblings else column.take(rows) for n, column in enumerate(batch.cells)]
    return Batch(cells, partial(_place, batch.place, rows), batch.share)


def _lines(column: pa.Array) -> pa.ListArray:
    return pc.split_pattern(column.fill_null(""), "\n")


def _place(place: Callable[[int], str], rows: Array, row: int) -> str:
    return place(int(rows[row]))
