"""The values of a field, from its ingested text."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import BadValue
from jobrec.pipeline.schema.cells import map_distinct, split, whole, without_placeholders
from jobrec.pipeline.schema.fields import Field
from jobrec.pipeline.schema.kinds import POINT
from jobrec.pipeline.schema.numerals import parse_numbers


def numbers(column: pa.Array | pa.ChunkedArray, field: Field) -> NDArray[np.float64]:
    """NaN for what is blank, infinite or unreadable. Also reads a category of numeric codes."""
    text = whole(column)
    values = parse_numbers(text, field.decimal)
    # A frame's floats have a decimal point, whichever mark the exports had.
    return values if field.decimal == "." else np.where(np.isnan(values), parse_numbers(text, "."), values)


def coordinates(table: pa.Table, field: Field) -> NDArray[np.float64]:
    """Latitude and longitude in degrees. Both are NaN where either is missing, off the globe or at 0,0."""
    absent = pa.nulls(len(table), pa.string())
    columns = [whole(table[name]) if name in table.column_names else absent for name in field.columns]
    if len(columns) == 1:
        columns = pc.extract_regex(columns[0], POINT).flatten()
    # Degrees have no thousands, so a comma can only be the decimal mark.
    points = np.column_stack([parse_numbers(pc.replace_substring(text, ",", "."), ".") for text in columns])
    points[~(np.abs(points) <= (90, 180)).all(axis=1) | (points == 0).all(axis=1)] = np.nan
    return points


def entries(column: pa.Array | pa.ChunkedArray, field: Field) -> pa.ListArray:
    """Each row's trimmed, case-folded, non-empty entries. A missing value is an empty list."""
    text = whole(column)
    if pc.any(pc.is_in(pc.utf8_slice_codeunits(text, 0, 1), pa.array(["[", "{"]))).as_py():
        text = pc.replace_substring_regex(text, r"(?s)^[\[{](.*)[\]}]$", r"\1")  # JSON, Python and SQL arrays.

    def tidy(flat: pa.Array) -> pa.Array:
        encoded = flat.dictionary_encode()
        distinct = map_distinct(encoded.dictionary, folded, pa.string())
        return without_placeholders(distinct, field.name).take(encoded.indices)

    try:
        return split(text, field.separator, field.name, tidy)
    except BadValue as error:
        raise InputError(f"Row {error.row + 1}: {error}") from None


def folded(entry: str) -> str | None:
    return " ".join(unicodedata.normalize("NFKC", entry).casefold().split()).strip(" \"'") or None
