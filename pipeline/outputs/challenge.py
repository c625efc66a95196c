"""The extra files of the XING layouts, which `jobrec score` takes."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.names import Direction, Event, Layout
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows
from jobrec.pipeline.outputs.writers import ID_COLUMNS, write_csv

# For each challenge, the direction that it scored and its longest list.
SUBMISSIONS: dict[Layout, tuple[Direction, int]] = {"xing2016": ("jobs", 30), "xing2017": ("push", 100)}


def write_submission(queries: pa.Array, pool: pa.Array, best: Array, path: Path) -> None:
    """The challenges' format: a target, a tab, and its entries with commas between."""
    listed = best >= 0
    starts = np.concatenate([[0], np.cumsum(listed.sum(axis=1))]).astype(np.int32)
    entries = pc.binary_join(pa.ListArray.from_arrays(starts, pool.take(best[listed]).cast(pa.string())), ",")
    lines = zip(queries.to_pylist(), entries.to_pylist(), strict=True)
    path.write_text("".join(f"{target}\t{line}\n" for target, line in lines if line), encoding="utf-8")


def write_truth(
    direction: Direction, queries: pa.Array, pool: pa.Array, truth: Sparse, moment: int, path: Path
) -> None:
    """A fold's ground truth as an events file, with every event dated `moment`."""
    pairs, kinds = np.nonzero(truth.data.astype(int)[:, None] >> np.arange(len(Event)) & 1)
    ids = queries.take(entry_rows(truth)[pairs]), pool.take(truth.indices[pairs])
    columns = dict(zip(ID_COLUMNS[direction], ids, strict=True))
    write_csv(pa.table(columns | {"interaction_type": kinds, "created_at": np.full(len(kinds), moment)}), path)
