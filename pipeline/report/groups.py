"""Splits users or postings into the groups of an audit, none of them small enough to point to a person."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.schema import kinds
from jobrec.pipeline.schema.cells import whole, without_placeholders
from jobrec.pipeline.schema.numerals import decide_decimal, parse_numbers

BANDS, MOST_GROUPS = 5, 20
MOST_LEVELS = 8  # A number with no more values than this, such as a career level, is not banded.
UNKNOWN, OTHERS = "(unknown)", "(others)"


class Groups(NamedTuple):
    labels: list[str]
    of_row: Array  # A position in `labels`.


def by_value(name: str, column: pa.Array | pa.ChunkedArray) -> Groups:
    """Numbers in bands, dates in bands of years, and other values whatever their letter case. Blanks come last."""
    text, name = without_placeholders(whole(column), name), name.replace(".", "_")
    distinct = text.drop_null().unique()
    if len(distinct) > MOST_LEVELS and not kinds.is_code(name):
        if kinds.is_date(name, distinct):
            return _bands(_years(text))
        numbers = parse_numbers(text, decide_decimal(distinct) or ".")
        if np.isfinite(numbers).sum() >= 0.75 * (len(text) - text.null_count) and not kinds.share(distinct, r"^0\d\d"):
            return _bands(numbers)
    folded = pc.utf8_lower(text)
    values = folded.drop_null().unique().sort()
    labels = text.take(pc.index_in(values, folded)).to_pylist()
    return Groups([*labels, UNKNOWN], pc.index_in(folded, values).fill_null(len(labels)).to_numpy())


def merged(groups: Groups, members: Array, least: int) -> Groups:
    """Groups with fewer than `least` of the rows `members` become one, as do those beyond the largest."""
    sizes = np.bincount(groups.of_row[members], minlength=len(groups.labels))
    kept = np.flatnonzero(can_show(sizes, least, MOST_GROUPS))
    positions = np.full(len(sizes), len(kept))
    positions[kept] = np.arange(len(kept))
    return Groups([*(groups.labels[group] for group in kept), OTHERS], positions[groups.of_row])


def can_show(sizes: Array, least: int, most: int | None = None) -> Array:
    """The groups of at least that size. If the rest are so few that subtraction reveals them, one more is hidden."""
    shown = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= least)][:most]
    if 0 < sizes.sum() - sizes[shown].sum() < least:
        shown = shown[:-1]
    return np.isin(np.arange(len(sizes)), shown)


def _years(text: pa.Array) -> Array:
    stamps = pc.match_substring_regex(text, r"^\d{10}(\d{3})?(\.\d+)?$")
    seconds = pc.if_else(stamps, pc.utf8_slice_codeunits(text, 0, 10), None).cast(pa.int64())
    written = pc.struct_field(pc.extract_regex(text, r"(?P<year>(?:19|20)\d\d)"), "year").cast(pa.int64())
    years = pc.coalesce(pc.year(seconds.cast(pa.timestamp("s"))), written)
    return np.asarray(years.to_numpy(zero_copy_only=False), float)


def _bands(numbers: Array) -> Groups:
    """Of about equal size. Edges are rounded and the outer bands open, so that no label is one person's value."""
    known = numbers[np.isfinite(numbers)]
    if not len(known):
        return Groups([UNKNOWN], np.zeros(len(numbers), int))
    edges = np.quantile(known, np.arange(1, BANDS) / BANDS)
    spread = (edges[-1] - edges[0]) or np.ptp(known) or 1
    digits = -int(np.floor(np.log10(spread / BANDS)))
    edges = np.unique(np.round(edges, min(digits, 0) if (known % 1 == 0).all() else digits))
    names = [np.format_float_positional(edge, trim="-") for edge in edges]
    labels = [f"under {names[0]}", *(f"{low} to under {high}" for low, high in pairwise(names)), f"{names[-1]} or more"]
    return Groups([*labels, UNKNOWN], np.where(np.isnan(numbers), len(labels), np.digitize(numbers, edges)))
