"""What every reader produces: a source, and its batches of rows as text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa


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
