"""Numbers as people write them: with either decimal mark, grouped digits and a currency sign."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jobrec.pipeline.schema.cells import map_distinct, mask, null_where


def parse_numbers(column: pa.Array, decimal: str) -> NDArray[np.float64]:
    """NaN for what is blank, infinite or not a number."""
    encoded = column.dictionary_encode()
    text = _plain(encoded.dictionary)
    text = null_where(pc.invert(pc.match_substring_regex(text, _pattern(decimal))), text)
    text = pc.replace_substring(pc.replace_substring_regex(text, f"[{_grouping(decimal)}]", ""), ",", ".")
    numbers = np.asarray(text.cast(pa.float64()).take(encoded.indices).to_numpy(zero_copy_only=False))
    return np.where(np.isfinite(numbers), numbers, np.nan)


def decide_decimal(column: pa.Array) -> str | None:
    """The decimal mark that parses the most values. None if both do but give different numbers, as for 1,234."""
    point, comma = (parse_numbers(column, decimal) for decimal in ".,")
    by_point, by_comma = np.isfinite(point), np.isfinite(comma)
    if by_point.sum() != by_comma.sum():
        return "." if by_point.sum() > by_comma.sum() else ","
    return None if (by_point & by_comma & (point != comma)).any() else "."


def _grouping(decimal: str) -> str:
    return ("," if decimal == "." else ".") + " '\u2019"


def _pattern(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_grouping(decimal)}]\d{{3}})+"
    return rf"^[+-]?((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d{{1,3}})?$"


def _plain(text: pa.Array) -> pa.Array:
    """Ordinary digits and spaces, the minus in front, and no currency or per cent sign."""
    if not mask(pc.string_is_ascii(text)).all():
        text = map_distinct(
            text, lambda value: unicodedata.normalize("NFKC", value).replace("\u2212", "-"), pa.string()
        )
    text = pc.utf8_trim(text, " $€£¥%")
    return pc.replace_substring_regex(text, r"^(?:\((.+)\)|(.+)-|-[$€£¥](.+))$", r"-\1\2\3")
