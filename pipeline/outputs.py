"""Lists as files, with the ids exactly as they came in."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from jobrec.pipeline.arrays import Array
from jobrec.pipeline.names import Direction

FILE_STEMS: dict[Direction, str] = {"jobs": "recommendations", "push": "candidates"}
ID_COLUMNS: dict[Direction, tuple[str, str]] = {"jobs": ("user_id", "item_id"), "push": ("item_id", "user_id")}
FORMULA, NUMBER = r"^[=+\-@\t\r]", r"^[+\-]?\d+([.,]\d+)?([eE][+\-]?\d+)?$"


def lists_table(direction: Direction, targets: pa.Array, pool: pa.Array, best: Array, scores: Array) -> pa.Table:
    """The id columns are dictionaries, so that millions of rows hold each id once."""
    rows, ranks = np.nonzero(best >= 0)
    target, entry = ID_COLUMNS[direction]
    columns = {
        target: pa.DictionaryArray.from_arrays(rows.astype(np.int32), targets),
        entry: pa.DictionaryArray.from_arrays(best[rows, ranks], pool),
    }
    return pa.table(columns | {"rank": (ranks + 1).astype(np.int32), "score": scores[rows, ranks]})


def write_parquet(table: pa.Table, path: Path) -> None:
    # Without Arrow's own schema, readers see the ids as plain text.
    pq.write_table(table, path, store_schema=False)


def write_csv(table: pa.Table, path: Path) -> None:
    """Text that a spreadsheet would run gets a leading apostrophe. Quotes appear only if some value needs them."""
    columns = [_as_text(column) for column in table.combine_chunks().columns]
    texts = [column for column in columns if pa.types.is_string(column.type) or pa.types.is_large_string(column.type)]
    texts += [chunk.dictionary for column in columns if pa.types.is_dictionary(column.type) for chunk in column.chunks]
    quoted = any(pc.any(pc.match_substring_regex(text, r'[",\r\n]')).as_py() for text in texts)
    with path.open("wb") as file:
        file.write(f"{','.join(table.column_names)}\n".encode())
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
        pyarrow.csv.write_csv(pa.table(columns, table.column_names), file, options)


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        chunks = [pa.DictionaryArray.from_arrays(chunk.indices, _as_text(chunk.dictionary)) for chunk in column.chunks]
        return pa.chunked_array(chunks, column.type)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    runs = pc.and_not(pc.match_substring_regex(column, FORMULA), pc.match_substring_regex(column, NUMBER))
    return pc.if_else(runs, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def write_submission(targets: pa.Array, pool: pa.Array, best: Array, path: Path) -> None:
    """The challenges' format: a target, a tab, and its entries with commas between."""
    listed = best >= 0
    starts = np.concatenate([[0], np.cumsum(listed.sum(axis=1))]).astype(np.int32)
    entries = pc.binary_join(pa.ListArray.from_arrays(starts, pool.take(best[listed]).cast(pa.string())), ",")
    lines = zip(targets.to_pylist(), entries.to_pylist(), strict=True)
    path.write_text("".join(f"{target}\t{line}\n" for target, line in lines if line), encoding="utf-8")
