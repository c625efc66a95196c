"""Small operations on arrays of text."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jobrec.pipeline.messages import BadValue, quoted
from jobrec.pipeline.schema.limits import MAX_LIST_LENGTH

# NULLS are how databases and spreadsheets write a missing value; PLACEHOLDERS adds those of web forms.
# Neither applies to ids, where "NA" is a real value.
NULLS = (
    *("\\n", "null", "(null)", "<null>", "[null]", "none", "(none)", "nil", "nan", "nat", "undefined"),
    *("na", "<na>", "n/a", "n.a.", "#n/a", "-", "--", "---", "\u2013", "\u2014", "(blank)", "(not set)"),
)
PLACEHOLDERS = (
    *NULLS,
    *("?", "k.a.", "unknown", "unbekannt", "unspecified", "not specified", "not provided", "not available", "tbd"),
)
# In these columns NA is Namibia or North America.
_PLACE_CODES = "countr|nation|land|pays|pais|region|continent|market"
_SAMPLE_ROWS, _SAMPLE_BYTES = 20_000, 2_000_000


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    column = column.cast(pa.string())
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def mean_bytes(column: pa.Array | pa.ChunkedArray) -> float:
    """Of the cells that are not blank."""
    return float(pc.mean(pc.binary_length(column)).as_py() or 0)


def spread_sample(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Evenly spaced cells that are not blank. The column is never copied, since it may be larger than one array can."""
    present = np.flatnonzero(column.is_valid())
    count = min(len(present), _SAMPLE_ROWS, max(int(_SAMPLE_BYTES / (mean_bytes(column) + 1)), 20))
    rows, taken, first = present[np.linspace(0, len(present) - 1, count, dtype=np.int64)], [], 0
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        taken.append(chunk.take(rows[slice(*rows.searchsorted([first, first + len(chunk)]))] - first))
        first += len(chunk)
    return whole(pa.chunked_array(taken, column.type))


def mask(condition: pa.Array) -> NDArray[np.bool_]:
    """A boolean array for numpy, false where it was null."""
    return np.asarray(condition.fill_null(False).to_numpy(zero_copy_only=False), dtype=np.bool_)


def null_where(condition: pa.Array, column: pa.Array) -> pa.Array:
    return pc.if_else(condition, pa.scalar(None, column.type), column) if condition.true_count else column


def trimmed(column: pa.Array) -> pa.Array:
    """Without padding, and null where nothing else is left."""
    text = column.buffers()[2] if isinstance(column, pa.StringArray) else None
    if not text or np.frombuffer(text, np.int8).min() <= ord(" "):  # Ids need no trimming, which is slow.
        column = pc.utf8_trim(column, " \t\r\n\0\u00a0\u3000")
    return null_where(pc.equal(pc.binary_length(column), pa.scalar(0, pa.int32())), column)


def null_if_in(column: pa.Array, values: tuple[str, ...]) -> pa.Array:
    return null_where(pc.is_in(column, pa.array(values)), column)


def without_placeholders(column: pa.Array, name: str = "") -> pa.Array:
    """Placeholders such as "unknown" become null, so that two missing values never count as a match."""
    placeholders = [text for text in PLACEHOLDERS if text != "na" or not re.search(_PLACE_CODES, name)]
    return null_where(pc.is_in(pc.ascii_lower(column), pa.array(placeholders)), column)


def without_nulls(column: pa.Array) -> pa.Array:
    return null_where(pc.is_in(pc.ascii_lower(column), pa.array(NULLS)), column)


def map_distinct(column: pa.Array, function: Callable[[Any], object], result: pa.DataType) -> pa.Array:
    """Apply a Python function once for each distinct value."""
    encoded = column.dictionary_encode()
    return pa.array([function(value) for value in encoded.dictionary.to_pylist()], result).take(encoded.indices)


def composed(column: pa.Array) -> pa.Array:
    """Unicode NFC normalisation, with ordinary spaces, so that text that looks the same is equal."""
    if pc.all(pc.string_is_ascii(column), min_count=0).as_py():
        return column
    return map_distinct(column, lambda text: unicodedata.normalize("NFC", text).replace("\u00a0", " "), pa.string())


def split(column: pa.Array, separator: str, name: str, tidy: Callable[[pa.Array], pa.Array]) -> pa.ListArray:
    """Splits each row into entries and applies `tidy`, dropping those that it makes null. A null row has no entries.

    A line break always ends an entry, so a list from a frame is split whatever separator the exports had.
    """
    lists = pc.split_pattern(
        pc.replace_substring(column.fill_null(""), "\n", separator), separator, max_splits=MAX_LIST_LENGTH
    )
    too_long = pc.greater(pc.list_value_length(lists), MAX_LIST_LENGTH)
    refuse(too_long, column, name, f"has more than the limit of {MAX_LIST_LENGTH:,} entries")
    entries = tidy(lists.flatten())
    if not entries.null_count:
        return pa.ListArray.from_arrays(lists.offsets, entries)
    offsets = lists.offsets.to_numpy()
    dropped = np.flatnonzero(mask(entries.is_null()))
    return pa.ListArray.from_arrays(pa.array(offsets - dropped.searchsorted(offsets), pa.int32()), entries.drop_null())


def refuse(bad: pa.Array, column: pa.Array, name: str, cause: str) -> None:
    """Raise for the first bad row, if there is one."""
    if bad.true_count:
        row = pc.index(bad, True).as_py()
        value = column[row].as_py()
        raise BadValue(row, f"{name} is empty." if value is None else f"{name} {quoted(value)} {cause}.")
