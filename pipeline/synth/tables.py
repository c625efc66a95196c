"""Writes columns as delimited text, a chunk at a time."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.synth.sampling import Array

# A column's name, and its values as a NumPy or Arrow array.
Columns = dict[str, Any]

ROWS_PER_WRITE = 200_000


def write_table(path: Path, chunks: Iterable[Columns], delimiter: str, header_prefix: str | None = "") -> int:
    """Returns the number of rows. Nothing is quoted, and a null drops its field. A prefix of None omits the header."""
    rows = 0
    with path.open("wb") as file:
        for number, chunk in enumerate(chunks):
            if number == 0 and header_prefix is not None:
                file.write((delimiter.join(header_prefix + name for name in chunk) + "\n").encode())
            for batch in pa.table(chunk).to_batches(ROWS_PER_WRITE):
                lines = pc.binary_join_element_wise(*map(text, batch.columns), delimiter, null_handling="skip")
                file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
                file.write(b"\n")
                rows += len(lines)
    return rows


def text(values: Any) -> Any:
    return pc.cast(values, pa.string())


def spell_missing(values: Any, missing: Array, spelling: str | None) -> Any:
    return pc.if_else(missing, pa.scalar(spelling, pa.string()), text(values))


def look_up(words: Iterable[str], positions: Array) -> Any:
    return pa.array(list(words), pa.string()).take(positions)


def join_lists(entries: Any, starts: Array, separator: str) -> Any:
    """One text for each run of `entries` that begins at one of `starts`."""
    return pc.binary_join(pa.ListArray.from_arrays(np.append(starts, len(entries)), text(entries)), separator)


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins, for values that are not negative."""
    return np.flatnonzero(np.diff(values, prepend=-1))


def join_sets(owners: Array, entries: Array, vocabulary: Any, separator: str) -> Any:
    """One text for each owner, ascending: its distinct `entries`, as they are spelled in `vocabulary`."""
    pairs = np.sort(owners * len(vocabulary) + entries)
    owners, entries = np.divmod(pairs[run_starts(pairs)], len(vocabulary))
    return join_lists(text(vocabulary).take(entries), run_starts(owners), separator)
