"""What every reader produces: a source, and its batches of rows as text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.schema.limits import MAX_FIELD_LENGTH

THOUSANDS_OR_FRACTION = r"^(-?[1-9]\d{0,2}\.\d{3})$"


@dataclass(frozen=True)
class Batch:
    cells: list[pa.Array]  # A string array for each column of the header.
    place: Callable[[int], str]  # Where a row is, for a message.
    share: float = 1.0  # How much of the source has been read.


@dataclass(frozen=True)
class Source:
    """A file or a frame. `batches` can be called again, for checks that need a whole column."""

    names: list[str]
    batches: Callable[[], Iterator[Batch]]
    header: Sequence[str] = ()  # The export's own names.


def from_rows(rows: Sequence[Sequence[str | None]], place: Callable[[int], str], share: float = 1.0) -> Batch:
    """For the readers that give Python's strings, row by row."""
    try:
        cells = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
    except UnicodeEncodeError:
        row = next(n for n, own in enumerate(rows) if re.search("[\ud800-\udfff]", "".join(filter(None, own))))
        raise InputError(f"{place(row)}: not UTF-8 text. Repair the character.") from None
    for text in cells:
        check_lengths(text, place)
    return Batch(cells, place, share)


def check_lengths(text: pa.Array, place: Callable[[int], str]) -> None:
    if (row := pc.index(pc.greater(pc.utf8_length(text), MAX_FIELD_LENGTH), True).as_py()) >= 0:
        raise InputError(f"{place(row)}: a field is longer than the limit of {MAX_FIELD_LENGTH:,} characters.")


def float_text(number: str) -> str:
    """7.0 as 7, since it may be an id; 12.345 as 12.3450, whose point cannot be taken for a thousands separator."""
    return f"{number}0" if re.fullmatch(THOUSANDS_OR_FRACTION, number) else number.removesuffix(".0")
