"""Lists as files, with the ids exactly as they came in."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array

FILE_STEMS: dict[Direction, str] = {"jobs": "recommendations", "push": "candidates"}
ID_COLUMNS: dict[Direction, tuple[str, str]] = {"jobs": ("user_id", "item_id"), "push": ("item_id", "user_id")}
FORMULA, NUMBER = r"^[=+\-@\t\r]", r"^[+\-]?\d+([.,]\d+)?([eE][+\-]?\d+)?$"
# A spreadsheet may split at a semicolon or a tab, and would run what follows one outside quotes.
NEEDS_QUOTES = r'[",;\t\r\n]'
CSV_ROWS = 1 << 19


def lists_table(direction: Direction, queries: pa.Array, pool: pa.Array, best: Array, scores: Array) -> pa.Table:
    """The id columns are dictionaries, so that millions of rows hold each id once."""
    rows, ranks = np.nonzero(best >= 0)
    target, entry = ID_COLUMNS[direction]
    columns = {
        target: pa.DictionaryArray.from_arrays(rows.astype(np.int32), queries),
        entry: pa.DictionaryArray.from_arrays(best[rows, ranks], pool),
    }
    return pa.table(columns | {"rank": (ranks + 1).astype(np.int32), "score": scores[rows, ranks]})


def write_parquet(table: pa.Table, path: Path) -> None:
    # Without Arrow's own schema, readers see the ids as plain text.
    pq.write_table(table, path, store_schema=False)


def write_csv(table: pa.Table, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(csv_blocks(table))


def csv_blocks(table: pa.Table) -> Iterator[bytes]:
    """Text that a spreadsheet would run gets a leading apostrophe. Only the values that need quotes have them.

    Arrow's writer quotes either all text or none, so one reason with a comma would put every id in quotes.
    """
    yield f"{','.join(table.column_names)}\n".encode()
    for batch in table.to_batches(CSV_ROWS):
        lines = pc.binary_join_element_wise(*map(_cells, batch.columns), ",", null_handling="replace")
        if len(lines):
            yield pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer().to_pybytes()
            yield b"\n"


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.string())
    # Each distinct text is looked at once.
    encoded = column.cast(pa.string()).dictionary_encode()
    text = encoded.dictionary
    runs = pc.and_not(pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, NUMBER))
    text = pc.if_else(runs, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, NEEDS_QUOTES), quoted, text).take(encoded.indices)
